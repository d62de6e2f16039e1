"""Memories as users and models are shown them."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.depths import summary_of, title_of
from pipeline.domain.records import GLOBAL, Memory, now
from pipeline.domain.turn import Turn
from pipeline.text import shorten

MOST_ITEMS, MOST_IDS = 10, 50
QUOTE_LENGTH = 200


class Brief(Struct, frozen=True, kw_only=True, rename="camel"):
    id: str
    kind: str
    title: str
    summary: str
    state: str
    project: str | None
    """None for a global memory."""
    said_at: datetime
    source: str | None
    category: str | None = None
    rejected: bool = False
    stale: str | None = None


def brief(memory: Memory) -> Brief:
    return Brief(
        id=memory.id,
        kind=memory.kind,
        title=title_of(memory),
        summary=summary_of(memory),
        state=state_of(memory),
        project=None if memory.project == GLOBAL else memory.project,
        said_at=memory.said_at,
        source=memory.source,
        category=memory.category,
        rejected=memory.rejected,
        stale=memory.stale,
    )


def marks(shown: Mapping[str, Any]) -> str:
    """What a reader must know before believing a memory, given as any operation returns it. It goes before its text."""
    rivals = " and ".join(other[:8] for other in shown.get("disputedBy", ())[-2:])
    found = (
        shown.get("state", "active") != "active" and shown["state"],
        shown.get("rejected") and "rejected",
        f"disputed by {rivals}" if rivals else shown.get("conflicts") and "disputed",
        shown.get("stale") and "stale",
    )
    return "".join(f"[{mark}] " for mark in found if mark)


def state_of(memory: Memory) -> str:
    return "expired" if memory.state == "active" and memory.is_expired(now()) else memory.state


def whole(memory: Memory) -> dict[str, Any]:
    """Its own texts in full. Of the lists that grow with use, only the latest items, and those in brief."""
    shown = replace(
        memory,
        sources=tuple(replace(each, sentence=quoted(each.sentence)) for each in memory.sources[-MOST_ITEMS:]),
        repeats=tuple(replace(each, content=quoted(each.content)) for each in memory.repeats[-MOST_ITEMS:]),
        related=memory.related[-MOST_IDS:],
        members=memory.members[-MOST_IDS:],
    )
    fields = every_field(shown)
    if "parts" in fields:  # The content has the rest.
        fields["steps"] = fields.pop("parts")["steps"]
    return fields | ({"sourceCount": len(memory.sources)} if len(memory.sources) > MOST_ITEMS else {})


def quoted(text: str) -> str:
    return text if len(text) <= QUOTE_LENGTH else shorten(text, QUOTE_LENGTH)


def every_field(memory: Memory) -> dict[str, Any]:
    """Under the names that the tools' arguments have."""
    scope = "global" if memory.project == GLOBAL else "project"
    skip = ("body", *Brief.__struct_fields__, *(("differs",) if memory.differs is None else ()))
    parts = {"parts": _fields(memory.body)} if isinstance(memory.body, Turn) else {}
    return _fields(brief(memory)) | {"scope": scope, "content": memory.content} | parts | _fields(memory, skip)


def _fields(value: Struct, skip: tuple[str, ...] = ()) -> dict[str, Any]:
    return {_camel(name): _shown(field) for name, field in msgspec.structs.asdict(value).items() if name not in skip}


def _shown(value: object) -> object:
    if value is None or isinstance(value, str | int | float):  # Most are, and an export shows millions.
        return value
    if isinstance(value, tuple):
        return [_shown(item) for item in value]
    return _fields(value) if isinstance(value, Struct) else msgspec.to_builtins(value)


@cache
def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(part.title() for part in rest)
