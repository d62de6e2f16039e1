"""Lets a recall overtake background work, which would otherwise compete for the cores and the interpreter."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_PAUSE_SECONDS = 0.02
"""So that a steady stream of recalls slows the queue but never stops it."""


class Foreground:
    def __init__(self) -> None:
        self._busy = 0
        self._changed = threading.Condition()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._changed:
            self._busy += 1
        try:
            yield
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def pause(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, LONGEST_PAUSE_SECONDS)


def lower_thread_priority() -> None:
    # Only Linux gives each thread a niceness of its own.
    if sys.platform == "linux":
        os.nice(5)
