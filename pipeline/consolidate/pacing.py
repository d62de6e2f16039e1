"""Decides when a conversation's waiting turns are distilled, and how much the call may cost."""

import time
from collections import defaultdict

TOKENS_A_TURN = 1350
"""What distilling may cost on average, reply included."""
IDLE_SECONDS = 40
"""So that a conversation opened a minute after the last one has its lessons."""
LONGEST_TURN_SECONDS = 600
MOST_SAVED, MOST_OWED = 15_000, 3000
LEAST_KNOWN, MOST_KNOWN = 200, 2200
"""The tokens that a prompt spends on the lessons already known."""


class Pacing:
    """Turns that are read together share one prompt's overhead, and what that saves pays for a turn read alone."""

    def __init__(self) -> None:
        self._saved: dict[str, int] = defaultdict(int)
        self._ended: dict[str, float] = {}
        self._opened: dict[str, tuple[str, float]] = {}
        self._prompted: dict[str, float] = {}

    def note_prompt(self, project: str, session: str) -> None:
        """A turn has begun. Its conversation goes on, and the project's other conversations are wanted now."""
        if session not in self._prompted:
            self._opened[project] = session, time.time()
        self._prompted[session] = time.time()

    def note_end(self, session: str) -> None:
        self._ended[session] = time.time()

    def is_due(self, project: str, session: str, turns: int, last_queued: float) -> bool:
        """Whether these waiting turns are to be read now. In debt, a pause is not enough until more have gathered."""
        opener, opened = self._opened.get(project, (session, 0))
        if last_queued <= self._ended.get(session, 0) or (opener != session and last_queued <= opened):
            return True
        at, prompted = time.time(), self._prompted.get(session, 0)
        is_in_a_turn = last_queued < prompted > at - LONGEST_TURN_SECONDS
        is_affordable = self._saved[project] + TOKENS_A_TURN * (turns - 1) > -MOST_OWED
        return abs(at - last_queued) >= IDLE_SECONDS and not is_in_a_turn and is_affordable

    def room_for_known(self, project: str, turns: int, other_tokens: int) -> int:
        return min(max(self._saved[project] + TOKENS_A_TURN * turns - other_tokens, LEAST_KNOWN), MOST_KNOWN)

    def note_call(self, project: str, turns: int, tokens: int) -> None:
        self._saved[project] = min(
            max(self._saved[project] + TOKENS_A_TURN * turns - tokens, -2 * MOST_OWED), MOST_SAVED
        )
