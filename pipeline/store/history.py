"""Reads a memory's past."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from pipeline.domain.records import Entry, Memory, Version, version_id
from pipeline.domain.views import MOST_ITEMS, quoted, whole
from pipeline.store.versions import confined

if TYPE_CHECKING:
    from pipeline.store.store import Store
    from pipeline.store.table import Table

LEFT_OUT = (
    "version",
    "entry",
    "content",
    "parts",
    "steps",
    "distilled",
    "sources",
    "sourceCount",
    "repeats",
    "differs",
    "scope",
    "refiled",
)


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One version of a memory, and the ledger entry that made it."""

    entry: str
    version: int
    at: datetime
    action: str
    cause: str
    actor: str
    content: str | None
    """Given for the first version and wherever it changed."""
    changes: dict[str, tuple[Any, Any]]
    """The other fields that changed, before and after."""
    replaced: list[dict[str, str]]
    """The first few memories that this step superseded, in brief."""
    by: str | None = None


def versions_of(table: "Table", memories: Collection[Memory], since: int = 1) -> dict[str, list[Memory]]:
    """Each memory's versions, oldest first, the current one last. The earlier ones are abridged (see `versions`)."""
    wanted = [version_id(memory.id, number) for memory in memories for number in range(since, memory.version)]
    versions = {memory.id: [memory] for memory in memories}
    for version in table.records(Version, id=wanted):
        if isinstance(version.was, Memory):
            versions[version.was.id].append(version.was)
    return {memory_id: sorted(found, key=lambda memory: memory.version) for memory_id, found in versions.items()}


def as_they_were(table: "Table", wanted: Iterable[tuple[Memory, int]]) -> dict[tuple[str, int], Memory]:
    """These versions of these memories, by id and number."""
    found = {(memory.id, number): memory for memory, number in wanted}
    earlier = [version_id(*key) for key, memory in found.items() if key[1] != memory.version]
    stored = (row.was for row in table.records(Version, id=earlier) if isinstance(row.was, Memory))
    return found | {(was.id, was.version): was for was in stored}


def successor_of(memory: Memory, get: Callable[[str], object]) -> Memory | None:
    """The active memory that has taken this one's place, however many replacements later."""
    passed = {memory.id}
    while memory.superseded_by and memory.superseded_by not in passed:
        passed.add(memory.superseded_by)
        if not isinstance(following := get(memory.superseded_by), Memory):
            return None
        if following.state == "active":
            return following
        memory = following
    return None


def history(store: "Store", memory: Memory, numbers: range, is_visible: Callable[[str], bool]) -> list[Step]:
    """The steps that made these versions. What the memory said in a project that is not visible is left out."""
    wanted = [version_id(memory.id, number) for number in range(numbers.start - 1, numbers.stop)]
    stored = (row.was for row in store.table.records(Version, id=wanted) if isinstance(row.was, Memory))
    earlier = sorted((was for was in stored if was.version < memory.version), key=lambda was: was.version)
    versions = confined([*earlier, memory], is_visible)
    entries = {entry.id: entry for entry in store.table.records(Entry, id={version.entry for version in versions})}
    cache = store.cache(memory.project)
    steps = []
    for before, after in zip([None, *versions], versions, strict=False):
        if after.version not in numbers:
            continue
        entry = entries[after.entry]
        others = (cache.held.get(change.id) for change in entry.changes)  # What is superseded is never sealed.
        replaced = [other for other in others if other and other.superseded_by == memory.id]
        steps.append(
            Step(
                entry=entry.id,
                version=after.version,
                at=entry.at,
                action=entry.action,
                cause=entry.cause,
                actor=entry.actor,
                by=entry.by,
                content=None if before and before.content == after.content else after.content,
                changes=changes_between(before, after) if before else {},
                replaced=[{"id": other.id, "content": quoted(other.content)} for other in replaced[:MOST_ITEMS]],
            )
        )
    return steps


def changes_between(before: Memory, after: Memory) -> dict[str, tuple[Any, Any]]:
    old, new = (whole(v) | {"title": v.title, "summary": v.summary, "state": v.state} for v in (before, after))
    changes = {name: (old[name], new[name]) for name in old if name not in LEFT_OUT and old[name] != new[name]}
    differs = (
        {repeat.id for repeat in {*before.repeats} ^ {*after.repeats}} if before.differs is None else before.differs
    )
    left, joined = ([quoted(r.content) for r in side.repeats if r.id in differs] for side in (before, after))
    if left or joined:
        # A fold pushes the oldest repeat out of the current version, which takes nothing back.
        changes["repeats"] = ([] if joined else left[-MOST_ITEMS:], joined[-MOST_ITEMS:])
    return changes
