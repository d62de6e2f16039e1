"""Conflicts are stored as pairs of memories. The pairs that hang together are one subject, and show as one conflict."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from pipeline.domain.records import Conflict, Memory, now
from pipeline.domain.trust import is_the_users

MOST_PAIRS = 6
"""A few pairs join a new value to its subject, and keep it joined when one of its rivals goes."""


class Subject(NamedTuple):
    memories: list[Memory]
    """The current ones, said last first."""
    pairs: list[Conflict]

    def conflict(self) -> Conflict:
        """The pair that stands for all: the value said last, against its strongest rival."""
        last, memories = self.memories[0], {memory.id: memory for memory in self.memories}
        rivals = {p.old if p.new == last.id else p.new: p for p in self.pairs if last.id in (p.old, p.new)}
        return rivals[max(rivals, key=lambda rival: strength(memories[rival]))]


def strength(memory: Memory) -> tuple[bool, float, datetime, int, str]:
    return is_the_users(memory), memory.confidence, *recency(memory)


def recency(memory: Memory) -> tuple[datetime, int, str]:
    return memory.known_said(), memory.order, memory.id


def subject_of(
    memory: Memory, open_pairs: Callable[[Memory], Iterable[Conflict]], get: Callable[[str], object]
) -> Subject:
    at = now()
    memories, reached = [memory], {memory.id}
    pairs: dict[str, Conflict] = {}
    for member in memories if memory.is_current(at) else ():
        for pair in open_pairs(member):
            other = get(pair.old if pair.new == member.id else pair.new)
            if isinstance(other, Memory) and other.project == memory.project and other.is_current(at):
                pairs[pair.id] = pair
                if other.id not in reached:
                    reached.add(other.id)
                    memories.append(other)
    return Subject(sorted(memories, key=recency, reverse=True), list(pairs.values()))
