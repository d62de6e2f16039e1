"""Walks a JSON document of any size, one record at a time. Streaming libraries don't tell a record's line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TextIO

from pipeline.exchange.reading import BadLine

MAX_VALUE_CHARS = 64 << 20
WHOLE_CHARS = 1 << 20
"""A longer record is read in parts: a memory in a backup holds all of its versions, however many."""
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
        yield Member(name, cursor.line, _record(cursor), True)


def _record(cursor: "_Cursor") -> Any:
    if cursor.peek() != "{":
        return cursor.value()
    with suppress(_TooLong):
        return cursor.value(WHOLE_CHARS)
    record: dict[str, Any] = {}
    for _ in cursor.between("{", "}"):
        name = str(cursor.value())
        cursor.expect(":")
        record[name] = _long_list(cursor) if cursor.peek() == "[" else cursor.value()
    return record


def _long_list(cursor: "_Cursor") -> list[Any]:
    """In a backup of release 0.1.0 each version repeats the lists of the one before. In memory they share the items."""
    items: list[Any] = []
    known: dict[str, Any] = {}
    for _ in cursor.between("[", "]"):
        items.append(item := cursor.value())
        for name, value in item.items() if isinstance(item, dict) else ():
            if isinstance(value, list):
                item[name] = [known.setdefault(repr(part), part) for part in value]
    return items


class _TooLong(Exception):
    pass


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

    def value(self, most: int | None = None) -> Any:
        """Stays where it is, and raises `_TooLong`, if the value goes on past `most` characters."""
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if cut_off and most and len(self._text) - self._at > most:
                    raise _TooLong from None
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
            raise self.broken(f"one value has more than {MAX_VALUE_CHARS:,} characters")
        # Doubling keeps the time for a long record linear.
        if more := self._file.read(min(max(READ_CHARS, held), MAX_VALUE_CHARS + 1 - held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
