"""Walks a JSON document of any size, one record at a time. Streaming libraries don't tell a record's line."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from pipeline.exchange.reading import BadLine

MAX_VALUE_CHARS = 64 << 20
"""A memory in a backup holds all of its versions."""
READ_CHARS = 1 << 16
_LONGEST_TOKEN = 32
_SPACE = re.compile(r"\s*")
_decode = json.JSONDecoder().raw_decode


class Member(NamedTuple):
    name: str
    """Its key in the outermost object; empty if the document is a list."""
    line: int
    value: Any
    listed: bool
    """Whether it is one item of a list."""


def members(file: TextIO) -> Iterator[Member]:
    """The outermost values, with each list taken apart."""
    cursor = _Cursor(file)
    if cursor.peek() == "[":
        yield from _items(cursor, "")
    else:
        for _ in cursor.between("{", "}"):
            name = str(cursor.value())
            cursor.expect(":")
            if cursor.peek() == "[":
                yield from _items(cursor, name)
            else:
                yield Member(name, cursor.line, cursor.value(), False)
    if cursor.peek():
        raise cursor.broken("more text follows the document")


def _items(cursor: "_Cursor", name: str) -> Iterator[Member]:
    for _ in cursor.between("[", "]"):
        cursor.peek()
        yield Member(name, cursor.line, cursor.value(), True)


class _Cursor:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character after any space; empty at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._advance(space.end())
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise self.broken(f"`{mark}` is missing" if found else "the file ends too soon")
        self._at += 1

    def between(self, opening: str, closing: str) -> Iterator[None]:
        self.expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self.expect(",")
        self.expect(closing)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not (cut_off and self._fill()):
                    self.line += self._text.count("\n", self._at, error.pos)
                    raise self.broken(error.msg) from error
            except RecursionError:
                raise self.broken("it is nested too deeply") from None
            else:
                # A number at the end of what has been read may go on.
                if end < len(self._text) - _LONGEST_TOKEN or not self._fill():
                    self._advance(end)
                    return value

    def broken(self, cause: str) -> BadLine:
        return BadLine(self.line, f"the JSON cannot be read from here on ({cause}).")

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_VALUE_CHARS:
            raise self.broken(f"one record has more than {MAX_VALUE_CHARS:,} characters")
        # Doubling keeps the time for a long record linear.
        if more := self._file.read(min(max(READ_CHARS, held), MAX_VALUE_CHARS + 1 - held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
