"""Finds DSH's session logs, and reads the turns out of them."""

import json
import re
from collections.abc import Iterator
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import zstandard
from msgspec import Struct

from pipeline.chat.messages import ChatModel
from pipeline.domain.records import now
from pipeline.errors import Fault
from pipeline.exchange.reading import BadLine
from pipeline.text import well_formed
from workers.hosts.dsh.events import parse_turn
from workers.hosts.transcripts import ABANDONED_AFTER, MEMORY_ID, Header, LoggedTurn, lines_of

Event = dict[str, Any]

VERSIONS = (3, 4)
MAX_TURN_BYTES = 256 << 20
_NAME = re.compile(r"session(?:\.v(\d{1,4}))?\.jsonl(\.zstd)?")
_READ = ("user/message", "assistant/message", "tool/call", "tool/result", "request/header", "turn/end")


class _Header(Struct, frozen=True, rename="camel"):
    id: str
    version: int = 0
    created_at: float = 0
    cwd: str | None = None
    origin: Any = None
    parent_session: str | None = None
    is_seeded: bool = False


def find_logs(dsh_home: Path) -> Iterator[Path]:
    """A migration leaves the older file in place, so each conversation's highest version counts."""
    for folder in sorted(dsh_home.glob("sessions/*/*/")):
        named = [(name, file) for file in folder.glob("session*") if (name := _NAME.fullmatch(file.name))]
        if named:
            yield max((int(name[1] or 0), bool(name[2]), file) for name, file in named)[2]


def read_header(file: Path) -> Header | None:
    """None if DSH has written nothing yet."""
    if not (own := _header(file)):
        return None
    return Header(own.id, own.cwd, f"{own.created_at:020.0f}", own.origin == "subagent", own.parent_session)


def _header(file: Path) -> _Header | None:
    for _, _, fields in _events(file):
        if isinstance(fields, BadLine):
            raise fields
        header = msgspec.convert(json.loads(well_formed(json.dumps(fields, ensure_ascii=False))), _Header)
        if header.version not in VERSIONS:
            raise Fault(f"the log has version {header.version}, and only versions 3 and 4 can be read.")
        return header
    return None


def read_turns(file: Path) -> Iterator[LoggedTurn | BadLine]:
    # A fork's file begins with a copy of its parent's events.
    markers = _events(file) if (header := _header(file)) and header.is_seeded else ()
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
        self._model: ChatModel | None = None
        self._shown: set[str] = set()
        self._memory_calls: set[str] = set()

    def read(self, line: int, size: int, event: Event, *, own: bool) -> Iterator[LoggedTurn | BadLine]:
        kind, data = event.get("type"), event.get("data")
        if kind == "turn/start" and own:
            yield from self.close()
            self._number, self._line, self._size = msgspec.convert(event["data"]["turn"], int), line, 0
        self.last_time = msgspec.convert(event.get("time", self.last_time), float)
        if kind == "user/message" and not own:
            yield from _parsed_turn(0, line, [event], is_copy=True)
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

    def close(self) -> Iterator[LoggedTurn | BadLine]:
        if self._number is not None:
            yield from _parsed_turn(
                self._number, self._line, self._events, model=self._model, shown=frozenset(self._shown)
            )
            self._shown = set()
        self._number, self._events = None, []

    def _notice(self, kind: str, data: Any) -> None:
        if kind == "request/header":
            config = data["header"]["config"]
            self._model = ChatModel(str(config["provider"]), str(config["model"]))
        elif kind == "tool/call" and "memory_" in data["name"]:
            self._memory_calls.add(data["callId"])
        elif kind == "user/message" and "memories" in (data.get("source") or {}):
            self._shown.update(MEMORY_ID.findall(json.dumps(data["source"])))
        elif kind == "tool/result" and self._memory_calls:
            result = json.dumps(data)
            if answered := {call for call in self._memory_calls if json.dumps(call) in result}:
                self._memory_calls -= answered
                self._shown.update(MEMORY_ID.findall(result))


def _parsed_turn(number: int, line: int, events: list[Event], **more: Any) -> Iterator[LoggedTurn | BadLine]:
    try:
        yield LoggedTurn(number, line, parse_turn(events), **more)
    except Fault as fault:
        yield BadLine(line, str(fault))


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
            for number, line in lines_of(log):
                if isinstance(line, BadLine):
                    yield number, 0, line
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
