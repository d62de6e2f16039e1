"""Learns from a model's answers how long a prompt it reads, how much it thinks, and how long it takes."""

import time
from dataclasses import dataclass

from pipeline.chat.messages import CALL_SECONDS, Answer, Prompt, without_thought
from pipeline.text import estimate_tokens

LONGEST_CALL_SECONDS = 600
LEAST_THOUGHT, MOST_THOUGHT = 4000, 16_000
USEFUL_TOKENS = 3000
"""One turn, a few known lessons and the reply."""
CONTEXT_KEPT_SECONDS = 3600
"""The user may enlarge the context, and a count may have looked cut by chance."""
SMALLEST_CONTEXT = 2048
CONTEXT_MARGIN = 4


@dataclass
class Limits:
    thought: int = 0
    """The tokens added to each reply's allowance."""
    seconds: float = CALL_SECONDS
    _context: int = 0
    _context_until: float = 0

    def within_context(self, tokens: int) -> int:
        return min(tokens, self._context) if time.monotonic() < self._context_until else tokens

    def shorten(self, prompt: Prompt, read: int = 0) -> None:
        """Later prompts are to be shorter than this one. `read` is how many of its tokens the model took, if known."""
        sent = prompt.tokens + prompt.max_tokens
        self._set_context(min(max(read or sent // 2, USEFUL_TOKENS), sent * 3 // 4))

    def _set_context(self, tokens: int) -> None:
        self._context, self._context_until = self.within_context(tokens), time.monotonic() + CONTEXT_KEPT_SECONDS

    def note_timeout(self, prompt: Prompt) -> None:
        """Allows more time, and sends fewer turns. It may have been the network, so the known lessons stay."""
        self.seconds = min(self.seconds * 2, LONGEST_CALL_SECONDS)
        self._set_context(max((prompt.tokens + prompt.max_tokens) // 2, USEFUL_TOKENS))

    def allow_more_thought(self) -> bool:
        """False if it already has the most."""
        before, self.thought = self.thought, min(max(self.thought * 4, LEAST_THOUGHT), MOST_THOUGHT)
        self.seconds = LONGEST_CALL_SECONDS
        return self.thought > before


def tokens_read_if_cut(prompt: Prompt, answer: Answer) -> int:
    """How many tokens the server kept of a prompt that it silently cut, and otherwise 0.

    Only its count shows that: it stops at the context's size, a power of two, or lies far below our estimate.
    """
    read = answer.tokens.uncached + answer.tokens.cached if answer.tokens else 0
    if read < SMALLEST_CONTEXT // 2:  # Some servers count nothing, or only what they had not cached.
        return 0
    size = 1 << (read + CONTEXT_MARGIN).bit_length() - 1
    fills_context = size >= SMALLEST_CONTEXT and read <= size + CONTEXT_MARGIN
    return read if fills_context or read < prompt.tokens // 2 else 0


def was_spent_on_thought(answer: Answer) -> bool:
    """Whether the output ran out with most of it used for reasoning."""
    said = without_thought(answer.text).strip()
    output = answer.tokens.output if answer.tokens else estimate_tokens(answer.text)
    return answer.end == "cut" and (not said or estimate_tokens(said) < output // 2)
