"""How fresh a lesson is. Work moves on by conversations more than by days."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from pipeline.domain.records import Memory
from pipeline.store.cache import ProjectCache

HALF_LIFE = 8
"""In conversations. A week counts as one too."""
_WEEK = 7 * 86400


class Freshness:
    """From 1, for what was said in the latest conversation, down to 0."""

    def __init__(self, caches: Sequence[ProjectCache]) -> None:
        self._caches, self._now = caches, time.time()

    @cached_property
    def _ends(self) -> list[float]:
        """When each conversation that a chat model has read ended."""
        return sorted(c.memories[note].said_at.timestamp() for c in self._caches for note in c.links["handoff"])

    def of(self, memory: Memory) -> float:
        said = memory.last_said().timestamp()
        since = len(self._ends) - bisect_right(self._ends, said) + max(self._now - said, 0) / _WEEK
        return float(2 ** (-since / HALF_LIFE))
