"""Picks, from a commit that is about to be made, the memories that may start, join or weaken a pattern."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pipeline.domain.jobs import Erase, Examine, Job, Restore
from pipeline.domain.records import GLOBAL, PROBE, Conflict, Memory, Tombstone
from pipeline.evolve.abilities import holds
from pipeline.evolve.command_fixes import fixes_of
from pipeline.evolve.support import is_repeated_lesson, with_turns
from pipeline.store.draft import Draft

EXAMINED_AT_ONCE = 32
_WATCHED = ("project", "body", "state", "rejected", "repeats", "sources")


def examinations(draft: Draft, done: Sequence[Job]) -> Iterator[Examine]:
    """The jobs that this commit calls for; most call for none. A backup brings its own patterns."""
    if any(isinstance(job, Restore) for job in done):
        return
    noticed: dict[str, dict[str, None]] = defaultdict(dict)
    for project, memory_id in _noticed(draft, done):
        noticed[project][memory_id] = None
    for project, found in noticed.items():
        ids = tuple(found)
        for start in range(0, len(ids) if project not in (GLOBAL, PROBE) else 0, EXAMINED_AT_ONCE):
            yield Examine(project=project, ids=ids[start : start + EXAMINED_AT_ONCE])


def _noticed(draft: Draft, done: Sequence[Job]) -> Iterator[tuple[str, str]]:
    rows = draft.changed()
    deleted = {named for job in done if isinstance(job, Erase) for named in job.named}
    erased = {row.id for row in rows if isinstance(row, Tombstone)}
    for row in rows:
        old = draft.held(row.id) if isinstance(row, Memory | Tombstone) else None
        if isinstance(row, Conflict):
            sides = (side for side in map(draft.get, (row.old, row.new)) if isinstance(side, Memory))
            yield from ((side.project, side.id) for side in sides if not row.open or _is_member(draft, side))
        elif isinstance(row, Tombstone) and isinstance(old, Memory) and holds(old) and old.id not in deleted:
            # It went with some of its evidence, and what is left may be enough for another.
            yield from ((old.project, member) for member in old.members if member not in erased)
        elif isinstance(row, Memory) and row.category == "handoff":
            continue
        elif isinstance(row, Memory) and not (old and all(getattr(old, f) == getattr(row, f) for f in _WATCHED)):
            if isinstance(old, Memory) and _is_member(draft, old):
                yield old.project, old.id
            if row.state == "active" and not row.rejected and (fixes_of(row) or _may_support(draft, row)):
                yield row.project, row.id


def _is_member(draft: Draft, memory: Memory) -> bool:
    """Whether it, or a turn that it was learned from, supports a pattern."""
    caches = [draft.store.cache(project) for project in (memory.project, GLOBAL)]
    return any(cache.links.count(("member", told)) for cache in caches for told in with_turns(memory))


def _may_support(draft: Draft, memory: Memory) -> bool:
    return is_repeated_lesson(memory) or (memory.is_lesson() and _is_member(draft, memory))
