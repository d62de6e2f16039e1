"""A slip is a command that failed and the commands that then did its job, with no file edited in between."""

import re
from typing import NamedTuple

from pipeline.domain.records import Memory
from pipeline.language.shell import Words, simple_commands

_FAILURE = re.compile(r"^`(.+?)` failed: (.*)\nThen (worked|ran): (`.+`)$", re.M)
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:-]*")


class Slip(NamedTuple):
    failed: Words
    error: str
    steps: tuple[str, ...]
    """The last is the failed command again, or what took its place."""
    instead: Words

    @property
    def is_substitution(self) -> bool:
        return self.instead != self.failed

    @property
    def shape(self) -> tuple[Words, ...]:
        """Equal for two slips that differ only in their arguments."""
        if head(self.instead) == head(self.failed) and self.is_substitution:
            return head(self.failed), self.added
        earlier = (head(words) for step in self.steps for words in _work(step) if words != self.instead)
        return head(self.failed), head(self.instead), *(() if self.is_substitution else earlier)

    @property
    def added(self) -> Words:
        """The options that the working command has and the failed one lacks."""
        return tuple(sorted(word for word in self.instead if word.startswith("-") and word not in self.failed))


def head(words: Words) -> Words:
    """The program, and its subcommand if it has one."""
    return words[:2] if len(words) > 1 and _SUBCOMMAND.fullmatch(words[1]) else words[:1]


def slips_of(memory: Memory) -> list[Slip]:
    found = _FAILURE.findall(memory.parts.failures()) if memory.kind == "episode" else []
    return [slip for parts in found if (slip := _slip(*parts))]


def _slip(line: str, error: str, how: str, then: str) -> Slip | None:
    if "`, edited " in then or len(failed := _work(line)) != 1:
        return None
    steps, words = then[1:-1].split("`, `"), failed[0]
    for number, step in enumerate(steps, 1):
        for other in _work(step):
            if other == words:
                slip = Slip(words, error, tuple(steps[:number]), words)
                # With nothing done in between, it was only flaky.
                return slip if len(slip.shape) > 2 else None
            if _stands_in(other, words, is_retry=how == "worked" and number == len(steps)):
                slip = Slip(words, error, (step,), other)
                # Otherwise an argument was mistyped, which teaches nothing.
                return slip if head(other) != head(words) or slip.added else None
    return None


def _stands_in(other: Words, failed: Words, *, is_retry: bool) -> bool:
    """It takes the same arguments, wraps the failed command, or is the same program's retry."""
    if len(failed) > 1 and other[1:] == failed[1:]:
        return True
    return other[-len(failed) :] == failed or (is_retry and head(other) == head(failed))


def _work(line: str) -> list[Words]:
    """Without what only moves to a folder or trims the output."""
    return [words for words in simple_commands(re.split(r" \d?>| \| ", line)[0]) if words[0] != "cd"]
