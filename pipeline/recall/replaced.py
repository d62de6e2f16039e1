"""Values that the user has moved away from. An older turn that names one would pass it off as current."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from pipeline.domain.records import Memory
from pipeline.language.corrections import dropped_values
from pipeline.recall.outdated import without_naming
from pipeline.store.cache import ProjectCache
from pipeline.store.history import successor_of

_LATEST = 64


class Replacement(NamedTuple):
    values: frozenset[str]
    cache: ProjectCache
    by: Memory


def replacements(caches: Sequence[ProjectCache], at: datetime) -> list[Replacement]:
    return [found for cache in caches for found in _replacements(cache, at) if found.values]


def brought_up_to_date(memory: Memory, known: Sequence[Replacement]) -> tuple[str, list[Replacement]]:
    """What is left of the content, and the facts that say what holds instead."""
    content = memory.content
    instead: list[Replacement] = []
    if memory.speaker == "user" and memory.kind == "fact":
        return content, instead
    lowered = content.casefold()
    for replacement in known:
        if (values := [v for v in replacement.values if v in lowered]) and memory.known_said() < replacement.by.said_at:
            # Not `\b`, which finds no edge between a Latin word and the Chinese around it.
            named = re.compile(rf"(?<![a-z0-9_])(?:{'|'.join(map(re.escape, values))})(?![a-z0-9_])", re.IGNORECASE)
            if named.search(memory.content):
                content = without_naming(content, named) if memory.kind == "episode" else content
                instead.append(replacement)
    return content, instead


def _replacements(cache: ProjectCache, at: datetime) -> Iterator[Replacement]:
    for old in map(cache.memories.__getitem__, cache.links.latest("superseded", _LATEST)):
        if (current := successor_of(old, cache.memories.get)) and current.is_current(at):
            yield Replacement(dropped_values(old.content, current.content), cache, current)
