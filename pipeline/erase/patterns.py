"""A pattern is worded from its members, and a skill or a guard from its pattern, so an erasure takes those along."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from pipeline.domain.records import Ability, Memory
from pipeline.language.text_matcher import TextMatcher
from pipeline.store.history import versions_of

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


def patterns_telling(
    table: Table, histories: Mapping[str, list[Memory]], matcher: TextMatcher, trimmed: Collection[str]
) -> list[Memory]:
    """Those that repeat the text, or whose skill or guard does. One made from a trimmed memory may paraphrase it."""
    texts = {
        versions[-1].id: [text for version in versions for text in (version.content, version.title, version.summary)]
        for versions in histories.values()
        if any(version.members for version in versions)
    }
    for ability in table.records(Ability) if texts else ():
        texts.get(ability.pattern, []).extend((ability.text, ability.when))

    def tells(pattern: str) -> bool:
        has_lost = any(member in trimmed for version in histories[pattern] for member in version.members)
        return any(matcher.split(text, paraphrases=has_lost)[1] for text in set(texts[pattern]))

    return [histories[pattern][-1] for pattern in texts if tells(pattern)]


def turns_behind(table: Table, versions: Collection[Memory]) -> set[str]:
    """Deleting a pattern takes the turns that it came from."""
    members = table.records(Memory, id={member for version in versions for member in version.members})
    lessons = {source.episode for member in members if member.is_lesson() for source in member.sources}
    return lessons | {member.id for member in members if member.kind == "episode"}
