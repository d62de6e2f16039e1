"""Makes a pattern of a lesson or a command fix that three conversations share, and keeps it true to its members."""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.domain.jobs import Examine
from pipeline.domain.records import GLOBAL, Memory, derived_id, new_id, now
from pipeline.domain.trust import LESSON_CONFIDENCE, is_the_users
from pipeline.domain.turn import Turn
from pipeline.evolve import abilities
from pipeline.evolve.command_fixes import CommandFix, common_fix, fixes_of, head, is_same_error
from pipeline.evolve.support import (
    FEWEST_CONVERSATIONS,
    MOST_MEMBERS,
    conversations,
    is_enough_to_keep,
    is_repeated_lesson,
    is_sound,
    with_turns,
)
from pipeline.evolve.templates import Description, describe_fix, describe_lesson
from pipeline.store.draft import Draft
from pipeline.store.proposing import propose

MOST_COMPARED = 1000


class _Occasions(NamedTuple):
    """The turns that share a command fix, oldest first, and the fix as each of them has it."""

    turns: list[Memory]
    fixes: list[CommandFix]

    def describe(self) -> Description:
        return describe_fix(self.fixes, self.turns[-1].parts.request)


def examine(draft: Draft, job: Examine) -> None:
    """Reviews the patterns that these memories support, then makes or joins those that they belong in."""
    examiner = _Examiner(draft, draft.store.resolve(job.project))
    for memory_id in job.ids:
        draft.pause()
        memory = examiner.cache.memories.get(memory_id)
        for pattern in examiner.patterns_over(with_turns(memory) if memory else [memory_id]):
            examiner.review(pattern)
        if memory and memory.project != GLOBAL and is_sound(examiner.cache, memory):
            for fix in fixes_of(memory):
                examiner.take_fix(memory, fix)
            if memory.kind == "fact":
                examiner.take_lesson(memory)


class _Examiner:
    def __init__(self, draft: Draft, project: str) -> None:
        self._draft, self._run, self.cache = draft, new_id(), draft.store.cache(project)
        self._failures: dict[str, list[Memory]] = {}

    def patterns_over(self, members: Iterable[str]) -> list[Memory]:
        """The patterns, in any state, that have one of these members."""
        labels = [(place, ("member", member)) for member in members for place in (self.cache.project, GLOBAL)]
        return list({p.id: p for place, label in labels for p in self._draft.linked(Memory, place, label)}.values())

    def take_fix(self, turn: Memory, fix: CommandFix) -> None:
        alike = (other for other in self._latest_failures(fix.failed[0]) if any(map(fix.is_like, fixes_of(other))))
        shared = _occasions(fix, [turn, *(other for other in alike if is_sound(self.cache, other))])
        ids, common = [member.id for member in shared.turns], common_fix(shared.fixes)
        lessons = [m for m in self._lessons_of(ids) if common.is_told_by(m.content)]
        known = [p for p in self.patterns_over(ids) if _may_be_about(p, fix)]
        known += self.patterns_over(lesson.id for lesson in lessons)
        if settled := next((pattern for pattern in known if not self._is_retired(pattern)), None):
            self._join(settled, turn)
        elif conversations(shared.turns) >= FEWEST_CONVERSATIONS:
            self._create([*shared.turns[1 - MOST_MEMBERS :], *lessons[:1]], shared.describe(), known)

    def take_lesson(self, lesson: Memory) -> None:
        """A lesson that tells a command fix joins that fix's pattern, so that one thing makes one proposal."""
        known = self.patterns_over([lesson.id])
        if not all(map(self._is_retired, known)):
            return
        for pattern in self.patterns_over(with_turns(lesson)):
            members = self._members(pattern)
            shared = None if self._is_retired(pattern) else _fix_behind(pattern, members)
            is_of_turns = all(member.kind == "episode" for member in members)
            if shared and is_of_turns and common_fix(shared.fixes).is_told_by(lesson.content):
                self._join(pattern, lesson)
                return
        if is_repeated_lesson(lesson):
            self._create([lesson], describe_lesson(lesson), known)

    def review(self, pattern: Memory) -> None:
        """Drops the members that no longer hold, and retires the pattern if too few are left."""
        if not pattern.is_current(now()) or pattern.rejected:
            return
        members = self._members(pattern)
        kept = [member for member in members if self._supports(member, pattern)]
        if not _is_ours(pattern):
            if not is_enough_to_keep(kept):
                propose(self._draft, "archive", pattern, run=self._run)
        elif not is_enough_to_keep(kept):
            retired = replace(pattern, state="archived", members=tuple(member.id for member in kept))
            self._change("retired", "too little evidence is left", retired)
        elif kept != members or _is_outdated_copy(pattern, kept):
            shared = _fix_behind(pattern, kept)
            description = shared.describe() if shared else describe_lesson(max(kept, key=lambda m: m.kind == "fact"))
            revised = _described(pattern, kept, description)
            self._change("revised", "its evidence has changed", revised)
            if revised.content != pattern.content:
                abilities.propose(self._draft, revised, description.ability, self._run)

    def _latest_failures(self, program: str) -> list[Memory]:
        """The latest turns in which this program may have failed. Reading their fixes costs far more than this."""
        if program not in self._failures:
            turns = (memory for memory in self.cache.held.values() if isinstance(memory.body, Turn))
            failed = (t for t in turns if any(step.failed and program in step.target for step in t.parts.steps))
            self._failures[program] = heapq.nlargest(MOST_COMPARED, failed, key=Memory.last_said)
            self._draft.pause()
        return self._failures[program]

    def _supports(self, member: Memory, pattern: Memory) -> bool:
        is_here = member.project in (self.cache.project, GLOBAL)
        return is_here and is_sound(self.cache, member) and not _was_revised_after(member, pattern)

    def _members(self, pattern: Memory) -> list[Memory]:
        return [member for member in map(self._draft.get, pattern.members) if isinstance(member, Memory)]

    def _lessons_of(self, turns: Iterable[str]) -> list[Memory]:
        facts = dict.fromkeys(fact for turn in turns for fact in self.cache.derived_from(turn))
        return [m for m in facts if m.is_lesson() and m.category != "handoff" and is_sound(self.cache, m)]

    def _is_retired(self, pattern: Memory) -> bool:
        """Whether it was archived for want of evidence, and may come back. One that the user set aside stays away."""
        return pattern.state == "archived" and not pattern.rejected and not is_enough_to_keep(self._members(pattern))

    def _join(self, pattern: Memory, member: Memory) -> None:
        if not _is_ours(pattern) or member.id in pattern.members:
            return
        members = [*self._members(pattern), member]
        # The oldest turns make room, and a lesson never does.
        surplus = [m for m in members if m.kind == "episode"][: max(len(members) - MOST_MEMBERS, 0)]
        joined = replace(pattern, members=tuple(m.id for m in members if m not in surplus))
        if not pattern.cues and (shared := _fix_behind(pattern, members)):
            joined = replace(joined, cues=shared.describe().cues)
        self._change("supported", "it was met again", joined)

    def _create(self, members: list[Memory], description: Description, retired: Sequence[Memory]) -> None:
        project = self.cache.project
        name = derived_id("pattern", sorted(member.id for member in members), description.cues)
        old = retired[0] if retired else self._draft.get(name)
        if not isinstance(old, Memory):
            old = Memory(
                id=new_id() if self._draft.taken([name]) else name,
                project=project,
                kind="pattern",
                body="",
                origin="generalized",
                confidence=LESSON_CONFIDENCE,
                speaker="assistant",
                said_at=now(),
            )
        elif old.project != project or not self._is_retired(old):
            return
        pattern = replace(_described(old, members, description), state="active")
        self._change("created", "several conversations teach it", pattern)
        abilities.propose(self._draft, pattern, description.ability, self._run)
        if description.cues and self._recurs_elsewhere(pattern):
            propose(self._draft, "globalize", pattern, run=self._run)

    def _recurs_elsewhere(self, pattern: Memory) -> bool:
        table, at = self._draft.store.table, now()
        same = (p for p in table.records(Memory, id=table.patterns()) if p.title == pattern.title and p.is_current(at))
        places = {other.project for other in same} - {pattern.project}
        return bool(places) and GLOBAL not in places

    def _change(self, action: str, cause: str, pattern: Memory) -> None:
        stopped = abilities.without_pattern(self._draft, pattern) if pattern.state == "archived" else []
        self._draft.change(action, cause, abilities.EVOLUTION, pattern, *stopped, run=self._run)


def _occasions(fix: CommandFix, turns: Iterable[Memory]) -> _Occasions:
    """Of these turns, the most that met the same failure and share one of this fix's changes."""
    ordered = sorted(turns, key=lambda turn: (turn.said_at, turn.id))
    alike = [(turn, other) for turn in ordered for other in fixes_of(turn) if fix.is_like(other)]
    groups = ({turn: other for turn, other in alike if change in other.changes} for change in fix.changes)
    most = max(groups, key=conversations)
    return _Occasions(list(most), list(most.values()))


def _fix_behind(pattern: Memory, members: Sequence[Memory]) -> _Occasions | None:
    """The command fix that most of its turns share, if it is the pattern of one."""
    turns = [member for member in members if member.kind == "episode"]
    fixes = (fix for turn in turns[-3:] for fix in fixes_of(turn) if _may_be_about(pattern, fix))
    shared = max((_occasions(fix, turns) for fix in fixes), key=lambda found: len(found.turns), default=None)
    return shared if shared and 2 * len(shared.turns) > len(turns) else None


def _may_be_about(pattern: Memory, fix: CommandFix) -> bool:
    """A turn may have several fixes, and the cues tell their patterns apart."""
    if not (pattern.cues and pattern.cues.commands):
        return True
    command = tuple(pattern.cues.commands[0].split())
    return head(command) == head(fix.failed) and is_same_error(pattern.cues.error, fix.error)


def _is_ours(pattern: Memory) -> bool:
    """Only the user changes one that they have reworded, pinned, made global or set aside."""
    return pattern.is_current(now()) and not (pattern.rejected or is_the_users(pattern) or pattern.project == GLOBAL)


def _was_revised_after(member: Memory, pattern: Memory) -> bool:
    """A revision may say anything. A lesson that the model words better, or that is said again, is not one."""
    is_revised = any(source.outdated for source in member.sources) or (member.version > 1 and not member.sources)
    return member.kind == "fact" and is_revised and member.said_at > pattern.said_at and not is_repeated_lesson(member)


def _is_outdated_copy(pattern: Memory, members: Sequence[Memory]) -> bool:
    return len(members) == 1 and members[0].kind == "fact" and members[0].content != pattern.content


def _described(pattern: Memory, members: Sequence[Memory], description: Description) -> Memory:
    """The pattern of a single lesson holds where and for as long as the lesson does."""
    if len(members) == 1 and members[0].kind == "fact":
        pattern = replace(pattern, only=members[0].only, branch=members[0].branch, expires_at=members[0].expires_at)
    return replace(
        pattern,
        title=description.title,
        summary="",
        body=description.content,
        cues=description.cues,
        members=tuple(member.id for member in members),
        said_at=max(member.last_said() for member in members),
    )
