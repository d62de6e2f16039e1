"""A pattern is worded from its members, and a skill or a guard from its pattern, so an erasure takes those along."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from pipeline.store.history import versions_of
from pipeline.store.records import Memory

if TYPE_CHECKING:
    from pipeline.store.table import Table


def patterns_of(table: Table, erased: Collection[str]) -> list[Memory]:
    """Those that have ever had one of these memories as a member, in any project."""
    histories = versions_of(table, table.records(Memory, id=table.patterns())).values()
    return [
        versions[-1]
        for versions in histories
        if versions[-1].id not in erased and any(member in erased for version in versions for member in version.members)
    ]


def turns_behind(table: Table, versions: Collection[Memory]) -> set[str]:
    """Deleting a pattern takes the turns that it came from, as deleting a fact does."""
    members = table.records(Memory, id={member for version in versions for member in version.members})
    lessons = {member.evidence[0].episode for member in members if member.is_lesson()}
    return lessons | {member.id for member in members if member.kind == "episode"}
