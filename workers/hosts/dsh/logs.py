"""Finds DSH's session logs, and reads the turns out of them."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from pipeline.domain.records import now
from pipeline.errors import Fault
from pipeline.exchange.reading import BadLine
from pipeline.text import well_formed
from workers.hosts.dsh.events import parse_turn

Event = dict[str, Any]

VERSIONS = (3, 4)
MAX_LINE_BYTES = 16 << 20
MAX_TURN_BYTES = 256 << 20
ABANDONED_AFTER = timedelta(days=1)
"""Until then a turn that has no end may still be running, and live capture must get it whole."""
_NAME = re.compile(r"session(?:\.v(\d{1,4}))?\.jsonl(\.zstd)?")
_MEMORY_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
_READ = ("user/message", "assistant/message", "tool/call", "tool/result", "request/header", "turn/end")


class Header(Struct, frozen=True, rename="camel"):
    id: str
    version: int = 0
    created_at: float = 0
    cwd: str | None = None
    origin: Any = None
    parent_session: str | None = None
    is_seeded: bool = False


class LoggedTurn(NamedTuple):
    number: int
    line: int
    events: list[Event]
    model: tuple[str, str] | None
    """The provider and the model that it ran on."""
    shown: frozenset[str]
    """The ids of the memories that the model came to see since the turn before, by recall or by a tool."""
    inherited: tuple[str, ...] = ()
    """On a fork's first turn: what the user said before the fork."""


def find_logs(dsh_home: Path) -> Iterator[Path]:
    """A migration leaves the older file in place, so each conversation's highest version counts."""
    for folder in sorted(dsh_home.glob("sessions/*/*/")):
        named = [(name, file) for file in folder.glob("session*") if (name := _NAME.fullmatch(file.name))]
        if named:
            yield max((int(name[1] or 0), bool(name[2]), file) for name, file in named)[2]


def read_header(file: Path) -> list[Header]:
    """Empty if DSH has written nothing yet."""
    for _, _, fields in _events(file):
        if isinstance(fields, BadLine):
            raise fields
        header = msgspec.convert(json.loads(well_formed(json.dumps(fields, ensure_ascii=False))), Header)
        if header.version not in VERSIONS:
            raise Fault(f"the log has version {header.version}, and only versions 3 and 4 can be read.")
        return [header]
    return []


def read_turns(file: Path, header: Header) -> Iterator[LoggedTurn | BadLine]:
    # A fork's file begins with a copy of its parent's events.
    markers = _events(file) if header.is_seeded else ()
    inherited = max((line for line, _, event in markers if _ends_inheritance(event)), default=0)
    reader = _Turns()
    for line, size, event in _events(file):
        try:
            if isinstance(event, BadLine):
                raise event
            yield from reader.read(line, size, event, own=line > inherited)
        except BadLine as error:
            yield error
        except (LookupError, TypeError, AttributeError, msgspec.ValidationError):
            yield BadLine(line, "the event is not in a form that DSH writes.")
    if reader.last_time / 1000 < (now() - ABANDONED_AFTER).timestamp():
        yield from reader.close()


class _Turns:
    def __init__(self) -> None:
        self.last_time = 0.0
        self._number: int | None = None
        self._line = self._size = 0
        self._events: list[Event] = []
        self._model: tuple[str, str] | None = None
        self._shown: set[str] = set()
        self._memory_calls: set[str] = set()
        self._inherited: list[str] = []

    def read(self, line: int, size: int, event: Event, *, own: bool) -> Iterator[LoggedTurn]:
        kind, data = event.get("type"), event.get("data")
        if kind == "turn/start" and own:
            yield from self.close()
            self._number, self._line, self._size = msgspec.convert(event["data"]["turn"], int), line, 0
        self.last_time = msgspec.convert(event.get("time", self.last_time), float)
        if kind == "user/message" and not own:
            self._inherited.append(parse_turn([event]).request)
        if kind in _READ:
            self._notice(str(kind), data)
            if self._number is not None:
                self._events.append(event)
                if (size := self._size + size) > MAX_TURN_BYTES:
                    self._number, self._events = None, []
                    raise BadLine(self._line, f"the turn has more than {MAX_TURN_BYTES:,} bytes.")
                self._size = size
        if kind == "turn/end":
            yield from self.close()

    def close(self) -> Iterator[LoggedTurn]:
        if self._number is not None:
            before = frozenset(self._shown), tuple(self._inherited)
            yield LoggedTurn(self._number, self._line, self._events, self._model, *before)
            self._shown, self._inherited = set(), []
        self._number, self._events = None, []

    def _notice(self, kind: str, data: Any) -> None:
        if kind == "request/header":
            config = data["header"]["config"]
            self._model = str(config["provider"]), str(config["model"])
        elif kind == "tool/call" and "memory_" in data["name"]:
            self._memory_calls.add(data["callId"])
        elif kind == "user/message" and "memories" in (data.get("source") or {}):
            self._shown.update(_MEMORY_ID.findall(json.dumps(data["source"])))
        elif kind == "tool/result" and self._memory_calls:
            result = json.dumps(data)
            if answered := {call for call in self._memory_calls if json.dumps(call) in result}:
                self._memory_calls -= answered
                self._shown.update(_MEMORY_ID.findall(result))


def _ends_inheritance(event: Event | BadLine) -> bool:
    if isinstance(event, BadLine) or event.get("type") != "session/end-seed":
        return False
    return isinstance(event.get("data"), dict) and bool(event["data"].get("inherited"))


class _Frames(RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._frames = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A read that went on to fill the buffer would lose the sound frames in it on meeting a damaged one.
        return int(self._frames.readinto1(buffer))


def _events(file: Path) -> Iterator[tuple[int, int, Event | BadLine]]:
    """Each line's number, size and event."""
    number = 0
    with file.open("rb") as raw:
        log = BufferedReader(_Frames(raw)) if file.suffix == ".zstd" else raw
        try:
            for number, line in enumerate(iter(lambda: log.readline(MAX_LINE_BYTES + 1), b""), start=1):
                if len(line) > MAX_LINE_BYTES:
                    while line and not line.endswith(b"\n"):
                        line = log.readline(MAX_LINE_BYTES)
                    yield number, 0, BadLine(number, f"it is longer than {MAX_LINE_BYTES:,} bytes.")
                elif isinstance(event := _parsed(line), dict):
                    yield number, len(line), event
                elif line.endswith(b"\n") and line.strip():  # Without its end, it was torn when DSH stopped.
                    yield number, 0, BadLine(number, "it is not a JSON object.")
        except zstandard.ZstdError:
            yield number + 1, 0, BadLine(number + 1, "the file is damaged from here on.")


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
