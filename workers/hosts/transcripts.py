"""What reading one agent's transcripts has in common with reading another's.

An agent's `logs.py` turns its rows into entries, and `turns_of` gathers those into numbered turns. Live capture and
backfill both read them here, so they give a turn the same number, and none is stored twice.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import msgspec

from pipeline.chat.messages import ChatModel
from pipeline.domain.records import now
from pipeline.domain.turn import NO_OUTPUT, Action, Call, RawTurn
from pipeline.exchange.reading import BadLine
from pipeline.text import well_formed
from workers.hosts.dsh.events import DENIAL

T = TypeVar("T")
Json = dict[str, Any]
Tools = Mapping[str, tuple[Action, str]]
"""What each of an agent's tools does, and the argument that names its target."""

MAX_LINE_BYTES = 16 << 20
ABANDONED_AFTER = timedelta(days=1)
"""Until then a turn that has no end may still be running, and live capture must get it whole."""
UNKNOWN_FORM = "it is not in a form that this version can read."
MEMORY_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError, msgspec.DecodeError)
_ENTRY = re.compile(r"^- \[([0-9a-f]{8}), ", re.M)


class Header(NamedTuple):
    id: str
    cwd: str | None = None
    created_at: str = ""
    """Sorts as the time does."""
    is_subagent: bool = False
    parent: str | None = None
    """The conversation that this one was forked from."""


class LoggedTurn(NamedTuple):
    number: int
    line: int
    turn: RawTurn
    model: ChatModel | None = None
    shown: frozenset[str] = frozenset()
    """The ids, or their beginnings, of the memories that the model came to see since the turn before."""
    key: str = ""
    """The agent's own id for it."""
    is_copy: bool = False
    """A fork begins with its parent's turns."""


class Prompt(NamedTuple):
    text: str
    at: datetime | None = None
    key: str = ""
    least_number: int = 1
    needs_answer: bool = False
    """It may be a command that the agent carries out by itself, so it is a turn only if the model takes it up."""


class Addition(NamedTuple):
    """What the user added while the turn ran."""

    text: str


class Answer(NamedTuple):
    text: str
    is_last: bool = True


class Shown(NamedTuple):
    """Text that may name memories."""

    text: str


class Mark(Enum):
    INTERRUPTED = auto()
    COPIED = auto()


Entry = Prompt | Addition | Answer | Call | Shown | Mark | ChatModel
Entries = Iterator[tuple[int, Entry | BadLine]]
"""Each with its line."""


@dataclass
class _Turn:
    number: int
    line: int
    prompt: Prompt
    additions: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    model: ChatModel | None = None
    result: str = ""
    completed: bool = False
    is_copy: bool = False
    damage: BadLine | None = None

    def add(self, entry: Entry | BadLine) -> None:
        match entry:
            case BadLine():
                self.damage = self.damage or entry
            case ChatModel():
                self.model = entry
            case Addition():
                self.additions.append(entry.text)
            case Answer():
                self.result, self.completed = entry.text.strip() or self.result, entry.is_last
            case Call():
                self.calls.append(entry)
                self.completed = False
            case Mark.INTERRUPTED:
                self.completed = False
            case Mark.COPIED:
                self.is_copy = True

    def close(self, shown: set[str]) -> LoggedTurn | BadLine:
        request = "\n".join([self.prompt.text, *self.additions])
        turn = RawTurn(
            request=request,
            result=self.result,
            calls=tuple(self.calls),
            completed=self.completed,
            said_at=self.prompt.at,
        )
        logged = LoggedTurn(self.number, self.line, turn, self.model, frozenset(shown), self.prompt.key, self.is_copy)
        return self.damage or logged


def turns_of(entries: Entries) -> Iterator[LoggedTurn | BadLine]:
    """A turn with a row that cannot be read keeps its number, and comes as a fault."""
    turn: _Turn | None = None
    waiting: _Turn | None = None
    shown: set[str] = set()
    unasked = 0
    for line, entry in entries:
        if isinstance(entry, Prompt):
            waiting = _Turn(max(turn.number + 1 if turn else 1, entry.least_number), line, entry)
        if waiting and (not waiting.prompt.needs_answer or isinstance(entry, ChatModel)):
            if turn:
                yield turn.close(shown)
                shown = set()
            turn, waiting = waiting, None
        if isinstance(entry, Shown):
            shown.update(MEMORY_ID.findall(entry.text), _ENTRY.findall(entry.text))
        elif waiting and entry is Mark.INTERRUPTED:
            continue  # That command broke off, and not the turn before it.
        elif turn:
            turn.add(entry)
        elif isinstance(entry, BadLine):
            yield entry
        elif isinstance(entry, Answer):
            unasked = line
    if turn:
        yield turn.close(shown)
    elif unasked:
        yield BadLine(unasked, UNKNOWN_FORM)


def sound_turns(entries: Entries) -> list[LoggedTurn]:
    """For live capture, which is about the last turn, and so fails only if that cannot be read."""
    turns = list(turns_of(entries))
    if turns and isinstance(turns[-1], BadLine):
        raise turns[-1]
    return [turn for turn in turns if isinstance(turn, LoggedTurn)]


def ended_turns(entries: Entries) -> Iterator[LoggedTurn | BadLine]:
    """For backfill, which must leave alone a turn that may still be running."""
    last: LoggedTurn | BadLine | None = None
    for each in turns_of(entries):
        yield from [last] if last else []
        last = each
    if (
        isinstance(last, LoggedTurn)
        and not last.turn.completed
        and (last.turn.said_at or now()) > now() - ABANDONED_AFTER
    ):
        return
    yield from [last] if last else []


def lines_of(log: BinaryIO) -> Iterator[tuple[int, bytes | BadLine]]:
    for number, line in enumerate(iter(lambda: log.readline(MAX_LINE_BYTES + 1), b""), start=1):
        if len(line) > MAX_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                line = log.readline(MAX_LINE_BYTES)
            yield number, BadLine(number, f"it is longer than {MAX_LINE_BYTES:,} bytes.")
        else:
            yield number, line


def read_rows(file: Path, shape: type[T], read: Callable[[T], Iterable[Any]]) -> Iterator[tuple[int, Any]]:
    """All that `read` finds in the rows of a JSON Lines file, each with its line, or the fault of that line."""
    with file.open("rb") as log:
        for number, line in lines_of(log):
            # Such a row is a picture or a tool's output, and no reason to lose the turn.
            if isinstance(line, BadLine) or line.isspace():
                continue
            try:
                yield from ((number, found) for found in read(decode(line, shape)))
            except WRONG_SHAPE:
                if line.endswith(b"\n"):  # Without its end, it is still being written.
                    yield number, BadLine(number, UNKNOWN_FORM)


def decode(data: bytes | str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, msgspec.DecodeError):
        # JavaScript writes half a surrogate pair where it has cut a text short, which msgspec refuses.
        return msgspec.json.decode(well_formed(json.dumps(json.loads(data), ensure_ascii=False)), type=shape)


def first_header(found: Iterable[tuple[int, Header | BadLine]]) -> Header | None:
    """None if the agent has written nothing of a conversation yet."""
    damage = None
    for _, header in found:
        if isinstance(header, Header):
            return header
        damage = damage or header
    if damage:
        raise damage
    return None


def call_entries(tools: Tools, name: str, arguments: Json, output: str, *, failed: bool) -> Iterator[Call | Shown]:
    if "memory_" in name:  # Each agent puts a prefix of its own before it.
        yield Shown(output)
        yield Call("erase", "memory_delete") if name.endswith("memory_delete") else Call("memory", failed=failed)
    elif name not in tools:
        yield Call("other", output=output, failed=failed)
    elif not (failed and DENIAL in output):  # A call that a guard stopped never ran, so it is no evidence.
        action, argument = tools[name]
        target = arguments.get(argument)
        printed = output.strip() or NO_OUTPUT if failed else output
        yield Call(action, target if isinstance(target, str) else "", printed, failed)


def split_context(text: str, opening: str, closing: str) -> tuple[str, Shown]:
    """A text, and apart from it the context that was added at its end."""
    if not text.rstrip().endswith(closing):
        return text, Shown("")
    own, found, context = text.rpartition(opening)
    return (own.rstrip(), Shown(context)) if found else (text, Shown(""))
