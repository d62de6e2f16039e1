"""Reads a memory's past."""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from pipeline.store.records import Entry, Memory, Version, version_id
from pipeline.store.views import whole

if TYPE_CHECKING:
    from pipeline.store.library import Library
    from pipeline.store.table import Table

LEFT_OUT = ("version", "entry", "content", "evidence", "scope", "refiled")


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
    """The memories that this step superseded."""
    by: str | None = None


def versions_of(table: "Table", memories: Collection[Memory]) -> dict[str, list[Memory]]:
    """Each memory's versions, oldest first, the current one last."""
    wanted = [version_id(memory.id, number) for memory in memories for number in range(1, memory.version)]
    versions = {memory.id: [memory] for memory in memories}
    for version in table.records(Version, id=wanted):
        if isinstance(version.was, Memory):
            versions[version.was.id].append(version.was)
    return {memory_id: sorted(found, key=lambda memory: memory.version) for memory_id, found in versions.items()}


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


def history(library: "Library", memory: Memory) -> list[Step]:
    versions = versions_of(library.table, [memory])[memory.id]
    entries = {entry.id: entry for entry in library.table.records(Entry, id={version.entry for version in versions})}
    shelf = library.shelf(memory.project)
    steps = []
    for before, after in zip([None, *versions], versions, strict=False):
        entry = entries[after.entry]
        others = (shelf.memories.get(change.id) for change in entry.changes)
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
                changes=_changes(before, after) if before else {},
                replaced=[{"id": m.id, "content": m.content} for m in others if m and m.superseded_by == memory.id],
            )
        )
    return steps


def _changes(before: Memory, after: Memory) -> dict[str, tuple[Any, Any]]:
    old, new = (whole(v) | {"title": v.title, "summary": v.summary, "state": v.state} for v in (before, after))
    changes = {name: (old[name], new[name]) for name in old if old[name] != new[name] and name not in LEFT_OUT}
    if "repeats" in changes:
        left, joined = set(before.repeats) - set(after.repeats), set(after.repeats) - set(before.repeats)
        changes["repeats"] = ([repeat.content for repeat in left], [repeat.content for repeat in joined])
    return changes
