"""Reads memories from JSON Lines."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, BinaryIO, Literal

import msgspec

from pipeline.errors import Fault
from pipeline.store.checks import safe_name, safe_project, safe_text
from pipeline.store.records import Memory, new_id, now
from pipeline.store.trust import DOCUMENT_CONFIDENCE, TURN_CONFIDENCE
from pipeline.times import parse_time

MAX_LINE_BYTES = 1 << 20
DEFAULT_CONFIDENCE = {"fact": DOCUMENT_CONFIDENCE, "episode": TURN_CONFIDENCE}


class Line(msgspec.Struct, frozen=True):
    content: str
    kind: Literal["fact", "episode"] = "fact"
    project: str | None = None
    key: str | None = None
    title: str = ""
    summary: str = ""
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    created_at: str | int | float | None = None
    expires_at: str | int | float | None = None
    session: str | int | None = None
    source: str | int | None = None


def read_jsonl(file: BinaryIO, project: str) -> Iterator[Memory | Fault]:
    """A bad line comes as a fault that names it, and the rest still come."""
    started = now()
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
        try:
            if len(line) > MAX_LINE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_LINE_BYTES)
                raise Fault(f"it is longer than {MAX_LINE_BYTES:,} bytes")
            if text := line.decode("utf-8-sig").strip():
                yield _memory(_parse(text), project, started, number)
        except UnicodeDecodeError:
            yield Fault(f"line {number}: it is not UTF-8. Save the file as UTF-8.")
        except (Fault, ValueError, RecursionError, msgspec.ValidationError) as error:
            yield Fault(f"line {number}: {error}")


def _parse(text: str) -> Line:
    try:
        fields = json.loads(text)
    except json.JSONDecodeError as error:
        raise Fault(f"it is not one JSON object ({error.msg}, column {error.colno})") from error
    if isinstance(fields, dict):
        fields = {name: value for name, value in fields.items() if value not in (None, "") or name == "content"}
    return msgspec.convert(fields, Line, strict=False)


def _memory(line: Line, project: str, started: datetime, number: int) -> Memory:
    return Memory(
        id=new_id(),
        project=safe_project(line.project or project),
        kind=line.kind,
        content=safe_text("content", line.content),
        title=safe_text("title", line.title),
        summary=safe_text("summary", line.summary),
        key=safe_name("key", line.key),
        confidence=DEFAULT_CONFIDENCE[line.kind] if line.confidence is None else line.confidence,
        speaker="import",
        said_at=started if line.created_at is None else parse_time(line.created_at, "created_at"),
        expires_at=None if line.expires_at is None else parse_time(line.expires_at, "expires_at"),
        order=number,
        session=None if line.session is None else safe_name("session", str(line.session)),
        source=None if line.source is None else safe_name("source", str(line.source)),
    )
