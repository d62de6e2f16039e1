"""Finds the memories that teach the same thing, makes a pattern of them, and keeps it true to them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pipeline.domain.jobs import DescribePattern, Examine
from pipeline.domain.records import GLOBAL, Memory, derived_id, new_id, now
from pipeline.domain.trust import LESSON_CONFIDENCE, is_the_users
from pipeline.evolve import abilities
from pipeline.evolve.command_fixes import slips_of
from pipeline.evolve.likeness import ALIKE_COSINE, overlap, says_the_same, shared_slip
from pipeline.evolve.support import MOST_MEMBERS, is_enough, is_sound, kin
from pipeline.evolve.templates import plain_ability, plain_wording
from pipeline.index.chunking import passages
from pipeline.models.serve import Vector
from pipeline.store.cache import ProjectCache
from pipeline.store.draft import Draft
from pipeline.store.proposing import propose

NEIGHBOURS = 16
_CENTRES = 3
_COMPARED_ELSEWHERE = 8


def examine(draft: Draft, job: Examine) -> None:
    cache, run = draft.store.cache(draft.store.resolve(job.project)), new_id()
    for memory in filter(None, map(cache.memories.get, job.ids)):
        draft.pause()
        for pattern in patterns_over(draft, memory):
            _review(draft, cache, pattern, run)
        covering = patterns_over(draft, memory)
        if cache.project != GLOBAL and is_sound(cache, memory) and all(_is_retired(draft, p) for p in covering):
            _gather(draft, cache, memory, run)
    # One of its members may have left the project.
    for pattern in {
        p.id: p for i in job.ids if i not in cache.memories for p in _over(draft, cache.project, i)
    }.values():
        _review(draft, cache, pattern, run)


def patterns_over(draft: Draft, memory: Memory) -> list[Memory]:
    """In any state."""
    return list({p.id: p for told in kin(memory) for p in _over(draft, memory.project, told)}.values())


def _over(draft: Draft, project: str, member: str) -> list[Memory]:
    return [pattern for place in (project, GLOBAL) for pattern in draft.linked(Memory, place, ("member", member))]


def _members(draft: Draft, pattern: Memory) -> list[Memory]:
    return [member for member in map(draft.get, pattern.members) if isinstance(member, Memory)]


def _is_retired(draft: Draft, pattern: Memory) -> bool:
    """For want of evidence, so that it may come back. One that was set aside with enough of it stays away."""
    return pattern.state == "archived" and not pattern.rejected and not is_enough(_members(draft, pattern))


def _gather(draft: Draft, cache: ProjectCache, seed: Memory, run: str) -> None:
    alike = _alike(draft, cache, seed)
    for pattern in dict.fromkeys(pattern for other in alike for pattern in patterns_over(draft, other)):
        if not _is_retired(draft, pattern) and _fits(seed, _members(draft, pattern)):
            if _is_ours(pattern):
                joined = replace(pattern, members=(*pattern.members, seed.id)[-MOST_MEMBERS:])
                draft.change("supported", "it was met again", abilities.EVOLUTION, joined, run=run)
            return
    for group in _groups(draft, cache, seed, alike):
        if is_enough(group):
            _form(draft, sorted(group, key=lambda member: (member.said_at, member.id)), run)
            return


def _groups(draft: Draft, cache: ProjectCache, seed: Memory, alike: list[Memory]) -> Iterator[list[Memory]]:
    """The one that all the others are like may have come before this one."""
    for centre in (seed, *alike[:_CENTRES]):
        group = [centre]
        for other in alike if centre is seed else _alike(draft, cache, centre):
            if _fits(other, group) and all(_is_retired(draft, pattern) for pattern in patterns_over(draft, other)):
                group.append(other)
        yield group


def _alike(draft: Draft, cache: ProjectCache, memory: Memory) -> list[Memory]:
    def near(vector: Vector) -> Iterator[Memory]:
        for other, cosine in cache.index.nearest(vector, ["fact", "episode"], NEIGHBOURS):
            if other != memory.id and cosine >= ALIKE_COSINE and is_sound(cache, cache.memories[other]):
                yield cache.memories[other]

    found = [other for other in near(cache.index.openings([memory.id])[0]) if says_the_same(memory, other)]
    if slips_of(memory):
        # The same slip happens in tasks that have nothing else in common.
        found += [other for other in near(draft.vector(passages(memory.parts)[-1])) if shared_slip(memory, other)]
    return list(dict.fromkeys(found))


def _fits(memory: Memory, group: Sequence[Memory]) -> bool:
    """With two thirds of them, or a chain of look-alikes would become a pattern."""
    return 3 * sum(says_the_same(memory, other) for other in group) >= 2 * len(group)


def _is_ours(pattern: Memory) -> bool:
    """Only the user changes one that they have reworded, pinned, made global or set aside."""
    return pattern.is_current(now()) and not (pattern.rejected or is_the_users(pattern) or pattern.project == GLOBAL)


def _form(draft: Draft, members: list[Memory], run: str) -> None:
    name = derived_id("pattern", sorted(member.id for member in members))
    old = next((pattern for member in members for pattern in patterns_over(draft, member)), None) or draft.get(name)
    if not isinstance(old, Memory):
        old = Memory(
            id=new_id() if draft.taken([name]) else name,
            project=members[0].project,
            kind="pattern",
            body="",
            origin="generalized",
            confidence=LESSON_CONFIDENCE,
            speaker="assistant",
            said_at=now(),
        )
    elif old.project != members[0].project or not _is_retired(draft, old):
        return
    pattern = replace(_reworded(old, members), state="active")
    draft.change("created", "several conversations teach it", abilities.EVOLUTION, pattern, run=run)
    abilities.propose(draft, pattern, plain_ability(pattern, members), run)
    if _recurs_elsewhere(draft, pattern, members):
        propose(draft, "globalize", pattern, run=run)


def _reworded(pattern: Memory, members: Sequence[Memory]) -> Memory:
    """Without a summary, it waits for a model's wording."""
    title, content = plain_wording(members)
    ids, said_at = tuple(member.id for member in members), max(member.last_said() for member in members)
    return replace(pattern, title=title, summary="", body=content, members=ids, said_at=said_at)


def _review(draft: Draft, cache: ProjectCache, pattern: Memory, run: str) -> None:
    if not pattern.is_current(now()) or pattern.rejected:
        return
    members = _members(draft, pattern)
    sound = [m for m in members if m.project == cache.project and is_sound(cache, m)]
    kept = [m for m in sound if len(sound) == 1 or any(says_the_same(m, other) for other in sound if other is not m)]
    if not _is_ours(pattern):
        if not is_enough(kept):
            propose(draft, "archive", pattern, run=run)
    elif not is_enough(kept):
        retired = replace(pattern, state="archived", members=tuple(member.id for member in kept))
        stopped = abilities.without_pattern(draft, pattern)
        draft.change("retired", "too little evidence is left", abilities.EVOLUTION, retired, *stopped, run=run)
    elif kept != members or any(
        member.version > member.refiled + 1 and member.said_at > pattern.said_at for member in kept
    ):
        draft.change("revised", "its evidence has changed", abilities.EVOLUTION, _reworded(pattern, kept), run=run)


def _recurs_elsewhere(draft: Draft, pattern: Memory, members: Sequence[Memory]) -> bool:
    table, at = draft.store.table, now()
    others = [
        p for p in table.records(Memory, id=table.patterns()) if p.project != pattern.project and p.is_current(at)
    ]
    others = sorted(others, key=lambda other: -overlap(other.content, pattern.content))[:_COMPARED_ELSEWHERE]
    theirs = {m.id: m for m in table.records(Memory, id={i for other in others for i in other.members[-_CENTRES:]})}
    places = {
        other.project
        for other in others
        if any(says_the_same(theirs[i], member) for i in other.members if i in theirs for member in members[:_CENTRES])
    }
    return bool(places) and GLOBAL not in places


def word(draft: Draft, job: DescribePattern) -> None:
    """Takes a model's wording, unless what it saw has changed since."""
    pattern, run = draft.get(job.shown[0]), new_id()
    if not (isinstance(pattern, Memory) and _is_ours(pattern)) or pattern.summary:
        return
    if pattern.said_at != job.said_at or not set(job.shown[1:]) <= set(pattern.members):
        return
    if not job.content:
        retired, stopped = replace(pattern, state="archived"), abilities.without_pattern(draft, pattern)
        draft.change("retired", "the model saw no common lesson", abilities.EVOLUTION, retired, *stopped, run=run)
        return
    pattern = replace(pattern, title=job.title, summary=job.summary, body=job.content)
    draft.change("revised", "worded by the model", abilities.EVOLUTION, pattern, run=run)
    abilities.propose(draft, pattern, job.ability, run)
