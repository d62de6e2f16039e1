"""What a confirmed delete takes with it, and the commit that removes it. `scrub` then clears the disk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pipeline.errors import Refused
from pipeline.queue.jobs import Erase
from pipeline.store.erase_catalog import Pruning, plan_pruning
from pipeline.store.erase_patterns import patterns_of, turns_behind
from pipeline.store.history import versions_of
from pipeline.store.records import (
    GLOBAL,
    Ability,
    Conflict,
    Entry,
    Memory,
    Node,
    Proposal,
    Record,
    Tombstone,
    Version,
    Versioned,
    derived_id,
    lesson_id,
    new_id,
    now,
    turn_id,
)
from pipeline.store.telling import Telling
from pipeline.text import plain

if TYPE_CHECKING:
    from pipeline.store.draft import Draft
    from pipeline.store.library import Library


@dataclass(frozen=True)
class Erasure:
    memories: list[Memory]
    derived: list[Memory]
    """Facts from an erased turn, and the memory's rivals. They stay until they are deleted themselves."""
    ids: set[str]
    """The memories, the duplicates folded into them, and the turns that they came from, captured yet or not."""
    texts: set[str]
    """Every wording that a single deleted memory has had."""


def forgotten_ids(*, project: str | None, session: str | None) -> list[str]:
    """The ids of the tombstones for a whole project and a whole conversation."""
    return [derived_id(whole, name) for whole, name in (("project", project), ("session", session)) if name]


def plan_erasure(library: Library, job: Erase) -> Erasure:
    target = library.find(job.id) if job.id else None
    if job.id and not isinstance(target, Memory):
        raise Refused(f"There is no memory with the id {job.id}.")
    versions = versions_of(library.table, [target])[target.id] if isinstance(target, Memory) else []
    texts = {plain(wording.content) for version in versions for wording in version.sayings()}
    sources = {evidence.episode for version in versions for evidence in version.evidence}
    sources |= turns_behind(library.table, versions)
    projects = {version.project for version in versions} or {job.project or GLOBAL}
    candidates = _memories(library, projects if GLOBAL not in projects else library.table.projects())
    # The same text under another key, such as a port's number, is another fact.
    keys = {None, *(version.key for version in versions)}
    tellings = [Telling.of(text) for text in texts]
    memories = [
        memory
        for memory in candidates
        if memory.id == job.id
        or memory.id in sources
        or (memory.project in projects and memory.key in keys and plain(memory.content) in texts)
        or job.project == memory.project
        or (job.session and job.session == memory.session)
        or any(telling.is_in(text) for text in _retold(memory) for telling in tellings)
    ]
    # A lesson is its turn in other words.
    named = {memory.id for memory in memories}
    turns = sources | {told.id for memory in memories if memory.kind == "episode" for told in memory.sayings()}
    lessons = set(map(lesson_id, turns))
    memories += [memory for memory in candidates if memory.id in lessons and memory.id not in named]
    memories += patterns_of(library.table, {memory.id for memory in memories})
    memories.sort(key=lambda memory: memory.id != job.id)
    ids = sources | {told.id for memory in (*memories, *versions) for told in memory.sayings()}
    rivals = _rivals(library, target) if isinstance(target, Memory) else set()
    derived = [
        m
        for m in candidates
        if m.id not in ids and (m.id in rivals or m.superseded_by in ids or any(e.episode in ids for e in m.evidence))
    ]
    ids |= lessons & {told.id for memory in derived for told in memory.repeats}
    return Erasure(memories, derived, ids, texts)


def _rivals(library: Library, memory: Memory) -> set[str | None]:
    with library.reading([memory.project]) as (shelf,):
        return {memory.superseded_by, *(side for c in shelf.conflicts(memory.id) for side in (c.old, c.new))}


def _retold(memory: Memory) -> tuple[str, ...]:
    """The texts in which a model may have repeated another memory."""
    if memory.kind == "episode":
        return (memory.content,)
    return (memory.content, memory.title, memory.summary) if memory.is_lesson() or memory.members else ()


def erase(draft: Draft, job: Erase, plan: Erasure) -> None:
    table, at = draft.library.table, now()
    gone = {memory.id for memory in plan.memories}
    projects = {memory.project for memory in plan.memories}
    projects |= {ability.project for ability in table.records(Ability) if ability.pattern in gone}
    deleted = table.ids(memory_id=gone) | (table.ids(project=job.project) if job.project else set())
    prunings = _plan_catalogs(draft.library, job, plan)
    entries: set[str] = set()
    cut_nodes: set[str] = set()
    cleaned: list[Record] = []
    for record in _with_copies(draft.library, None if job.session else projects | prunings.keys()):
        subject = record.was if isinstance(record, Version) else record
        clean = None if gone.intersection(_about(subject)) else subject
        if isinstance(clean, Memory):
            clean = _without_copies(clean, job, plan)
        if isinstance(clean, Memory | Node) and clean.path:
            # An earlier version may lie in the project that its record has since left.
            for project in {clean.project, (draft.library.held(clean.id) or clean).project} & prunings.keys():
                clean = clean and prunings[project].prune(clean)
        if clean is None:
            deleted |= {record.id, subject.id}
            entries.add(subject.entry)
            cut_nodes.update([subject.id] if isinstance(subject, Node) else [])
        elif clean != subject and record.id not in deleted:
            cleaned.append(replace(record, was=clean) if isinstance(record, Version) else clean)
    for entry in table.records(Entry, id=entries):
        if all(change.id in deleted for change in entry.changes):
            deleted.add(entry.id)
        elif entry.id not in deleted and cut_nodes.intersection(change.id for change in entry.changes):
            # A node's id is a hash of its title.
            cleaned.append(replace(entry, changes=tuple(c for c in entry.changes if c.id not in cut_nodes)))
    stones = {stone: Tombstone(id=stone, at=at) for stone in plan.ids}
    stones |= {m.id: Tombstone(id=m.id, at=at, session=m.session, turn=m.turn) for m in plan.memories}
    stones |= {stone: Tombstone(id=stone, at=at) for stone in forgotten_ids(project=job.project, session=job.session)}
    if job.asked_in:
        asked = turn_id(*job.asked_in)
        stones[asked] = Tombstone(id=asked, at=at, session=job.asked_in[0], turn=job.asked_in[1])
    # A duplicate that was unfolded, for one, has become a memory that nobody asked to erase.
    unfolded = table.ids(record="memory", id=stones.keys() - gone)
    draft.overwrite([*cleaned, *(stone for stone in stones.values() if stone.id not in unfolded)], deleted)
    project = plan.memories[0].project if job.id else GLOBAL
    deed = Entry(id=new_id(), project=project, at=at, action="deleted", cause="asked for", actor="user", changes=())
    draft.append(replace(deed, by=job.by))


def _plan_catalogs(library: Library, job: Erase, plan: Erasure) -> dict[str, Pruning]:
    if job.project:
        return {}
    erased = [version for versions in versions_of(library.table, plan.memories).values() for version in versions]
    # A lesson that was folded into another memory may have named that one's node.
    erased += [
        replace(host, id=repeat.id, content=repeat.content, title="", summary="", key=None, repeats=())
        for host in plan.derived
        for repeat in host.repeats
        if repeat.id in plan.ids
    ]
    projects = {library.resolve(memory.project) for memory in erased}
    projects = library.table.projects() if GLOBAL in projects else projects
    return {project: plan_pruning(library, project, erased) for project in projects}


def _about(record: Versioned) -> tuple[str, ...]:
    """The ids whose erasure takes this record along."""
    if isinstance(record, Conflict):
        return record.old, record.new
    if isinstance(record, Ability):
        return (record.pattern,)
    return record.memories if isinstance(record, Proposal) else (record.id,)


def _memories(library: Library, projects: Iterable[str]) -> list[Memory]:
    with library.reading(projects) as shelves:
        return [memory for shelf in shelves for memory in shelf.memories.values()]


def _with_copies(library: Library, projects: set[str] | None) -> Iterator[Versioned | Version]:
    """Every record that may hold a copy. An earlier version may lie in a project that the memory has since left."""
    for project in library.table.projects() if projects is None else projects:
        shelf = library.shelf(project)
        yield from (*shelf.memories.values(), *shelf.others.values())
    yield from library.table.stream([Version])


def _without_copies(memory: Memory, job: Erase, plan: Erasure) -> Memory:
    """Another memory may hold the erased words as a duplicate that was folded into it."""
    erased = [r for r in memory.repeats if r.id in plan.ids or (job.session and r.session == job.session)]
    return memory.without_repeats(erased)
