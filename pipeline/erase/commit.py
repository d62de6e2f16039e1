"""The commit that carries out a planned erasure."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pipeline.domain.jobs import Erase
from pipeline.domain.records import (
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
    new_id,
    now,
    turn_id,
    version_id,
)
from pipeline.erase.catalog import Pruning, plan_pruning
from pipeline.erase.plan import Erasure
from pipeline.erase.trimming import ERASED
from pipeline.index.chunking import chunk_texts
from pipeline.store.history import versions_of

if TYPE_CHECKING:
    from pipeline.store.draft import Draft
    from pipeline.store.store import Store


def forgotten_ids(*, project: str | None, session: str | None) -> list[str]:
    """The ids of the tombstones for a whole project and a whole conversation."""
    return [derived_id(whole, name) for whole, name in (("project", project), ("session", session)) if name]


def erase(draft: Draft, job: Erase, plan: Erasure) -> None:
    table = draft.store.table
    cleaned, deleted = _clean_records(draft.store, job, plan)
    draft.read_sealed(memory.id for memory in plan.touched())
    deleted |= table.ids(memory_id={memory.id for memory in plan.memories})
    if job.project and not _stays_in(draft.store, job.project, plan):
        deleted |= table.ids(project=job.project)
    kept = [record for record in cleaned if record.id not in deleted]
    draft.overwrite([*kept, *_tombstones(draft, job, plan)], deleted)
    reworded = [memory for memory, _ in plan.trimmed if _texts(memory) != _texts(draft.held(memory.id))]
    # The commit writes the new chunks over the old, and deletes those that are left over.
    draft.overwrite([], table.ids(record="chunk", memory_id=[memory.id for memory in reworded]))
    for memory in reworded:
        draft.pause()
        draft.reindex(memory)
    project = plan.memories[0].project if job.named else GLOBAL
    deed = Entry(id=new_id(), project=project, at=now(), action="deleted", cause="asked for", actor="user", changes=())
    draft.append(replace(deed, by=job.by))


def _clean_records(store: Store, job: Erase, plan: Erasure) -> tuple[list[Record], set[str]]:
    """The records and versions that change, and the ids of those that go."""
    gone, trimmed = {memory.id for memory in plan.memories}, {memory.id for memory, _ in plan.trimmed}
    projects = {memory.project for memory in plan.touched()}
    projects |= {ability.project for ability in store.table.records(Ability) if ability.pattern in gone}
    prunings = plan_catalogs(store, job, plan)
    deleted: set[str] = set()
    entries: set[str] = set()
    cut_nodes: set[str] = set()
    cleaned: list[Record] = []
    for record in _with_copies(store, plan, prunings, None if job.session else projects | prunings.keys()):
        subject = record.was if isinstance(record, Version) else record
        clean = None if gone.intersection(_about(subject)) else subject
        if isinstance(clean, Memory) and clean.id in trimmed:
            left = plan.trim(clean)
            clean = replace(left, body=left.body if left.content else ERASED)
        if isinstance(clean, Memory) and gone.intersection(clean.members):  # A pattern that was spared.
            clean = replace(clean, members=tuple(member for member in clean.members if member not in gone))
        if isinstance(clean, Memory | Node) and clean.path:
            # An earlier version may lie in the project that its record has since left.
            for project in {clean.project, (store.held(clean.id) or clean).project} & prunings.keys():
                clean = clean and prunings[project].prune(clean)
        if clean is None:
            deleted |= {record.id, subject.id}
            entries.add(subject.entry)
            cut_nodes.update([subject.id] if isinstance(subject, Node) else [])
        # A sealed turn is written again even if only an earlier version loses words, since its volume lists those.
        elif clean != subject or record.id in trimmed:
            cleaned.append(replace(record, was=clean) if isinstance(record, Version) else clean)
    for entry in store.table.records(Entry, id=entries):
        if all(change.id in deleted for change in entry.changes):
            deleted.add(entry.id)
        elif cut_nodes.intersection(change.id for change in entry.changes):
            # A node's id is a hash of its title.
            cleaned.append(replace(entry, changes=tuple(c for c in entry.changes if c.id not in cut_nodes)))
    return cleaned, deleted


def _tombstones(draft: Draft, job: Erase, plan: Erasure) -> list[Tombstone]:
    at = now()
    stones = {stone: Tombstone(id=stone, at=at) for stone in plan.ids}
    stones |= {m.id: Tombstone(id=m.id, at=at, session=m.session, turn=m.turn) for m in plan.memories}
    stones |= {stone: Tombstone(id=stone, at=at) for stone in forgotten_ids(project=job.project, session=job.session)}
    if job.asked_in:
        asked = turn_id(*job.asked_in)
        stones[asked] = Tombstone(id=asked, at=at, session=job.asked_in[0], turn=job.asked_in[1])
    # A duplicate that was unfolded, for one, has become a memory that nobody asked to erase.
    staying = draft.store.table.ids(record="memory", id=stones.keys() - {memory.id for memory in plan.memories})
    return [stone for stone in stones.values() if stone.id not in staying]


def _stays_in(store: Store, project: str, plan: Erasure) -> bool:
    """Whether a memory of a forgotten project is spared, or was not in the preview."""
    return bool(store.cache(project).memories.keys() - {memory.id for memory in plan.memories})


def _texts(memory: Versioned | None) -> list[str]:
    return chunk_texts(memory) if isinstance(memory, Memory) else []


def plan_catalogs(store: Store, job: Erase, plan: Erasure) -> dict[str, Pruning]:
    """By project, what its catalog loses. A project that goes whole needs no such plan."""
    if job.project and not _stays_in(store, job.project, plan):
        return {}
    erased = [version for versions in versions_of(store.table, plan.memories).values() for version in versions]
    # What a memory loses may have named its node.
    erased += [
        replace(memory, id=new_id(), body=" ".join(lost), title="", summary="", key=None, repeats=())
        for memory, lost in plan.trimmed
    ]
    projects = {store.resolve(memory.project) for memory in erased}
    projects = set(store.count_by_project()) if GLOBAL in projects else projects
    trimmed = {memory.id: memory for memory, _ in plan.trimmed}
    return {project: plan_pruning(store, project, erased, trimmed) for project in projects}


def _about(record: Versioned) -> tuple[str, ...]:
    """The ids whose erasure takes this record along."""
    if isinstance(record, Conflict):
        return record.old, record.new
    if isinstance(record, Ability):
        return (record.pattern,)
    return record.memories if isinstance(record, Proposal) else (record.id,)


def _with_copies(
    store: Store, plan: Erasure, prunings: dict[str, Pruning], projects: set[str] | None
) -> Iterable[Versioned | Version]:
    """Every record that may hold a copy. An earlier version may lie in a project that the memory has since left."""
    found: list[Versioned | Version] = []
    for cache in map(store.cache, store.count_by_project() if projects is None else projects):
        found += (*cache.held.values(), *cache.others.values())
    # Those that are sealed, or once were, are read only if the plan touches them.
    touched = plan.touched()
    found += (
        m for project, pruning in prunings.items() for path in pruning.cut for m in store.cache(project).under(path)
    )
    found += store.table.records(Memory, id=[memory.id for memory in touched])
    found += store.table.records(Version, id=[version_id(m.id, number) for m in touched for number in range(m.version)])
    found += store.table.unsealed([Version], None)
    return {record.id: record for record in found}.values()
