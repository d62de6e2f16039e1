"""How fresh a lesson is. Work moves on by conversations more than by days."""

import heapq
import time
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from pipeline.domain.records import UNKNOWN_TIME, Memory
from pipeline.store.cache import ProjectCache

HALF_LIFE = 8
"""In conversations. A week counts as one too."""
LATEST_LESSONS = 30
"""About as many as a brief holds."""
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

    @cached_property
    def _latest_since(self) -> datetime:
        lessons = (cache.memories[lesson] for cache in self._caches for lesson in cache.links["lesson"])
        latest = heapq.nlargest(LATEST_LESSONS, (lesson.said_at for lesson in lessons if lesson.is_lesson()))
        return latest[-1] if len(latest) == LATEST_LESSONS else UNKNOWN_TIME

    def is_bygone(self, memory: Memory) -> bool:
        """Whether it is a lesson on one piece of work that never came up again, while many others were learned.

        A trap that gives no error is never one, since nothing else would warn of it.
        """
        is_one_off = memory.conversations() == 1 and memory.version - memory.refiled <= 1
        is_silent_trap = memory.category == "trap" and not (memory.cues and memory.cues.error)
        is_lasting = memory.standing or memory.pinned or memory.broad or is_silent_trap
        return memory.is_lesson() and is_one_off and not is_lasting and memory.said_at < self._latest_since
