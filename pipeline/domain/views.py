"""Memories as users and models are shown them."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.depths import summary_of, title_of
from pipeline.domain.records import GLOBAL, SHORT_ID, Memory, now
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


_SHOWN_APART = frozenset(("body", *Brief.__struct_fields__))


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
    rivals = " and ".join(other[:SHORT_ID] for other in shown.get("disputedBy", ())[-2:])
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
    fields: dict[str, Any] = msgspec.to_builtins(every_field(shown))
    if "parts" in fields:  # The content has the rest.
        fields["steps"] = fields.pop("parts")["steps"]
    return fields | ({"sourceCount": len(memory.sources)} if len(memory.sources) > MOST_ITEMS else {})


def quoted(text: str) -> str:
    return text if len(text) <= QUOTE_LENGTH else shorten(text, QUOTE_LENGTH)


def every_field(memory: Memory) -> dict[str, Any]:
    """Under the names that the tools' arguments have. Dates and tuples are left for the encoder."""
    fields = _fields(brief(memory))
    fields["scope"], fields["content"] = "global" if memory.project == GLOBAL else "project", memory.content
    if isinstance(memory.body, Turn):
        fields["parts"] = _fields(memory.body)
    fields |= _fields(memory, _SHOWN_APART)
    if memory.differs is None:
        del fields["differs"]
    return fields


def _fields(value: Struct, skip: frozenset[str] = frozenset()) -> dict[str, Any]:
    names, read, nested = _layout(type(value), skip)
    fields = dict(zip(names, read(value), strict=False))
    for name in nested:
        if inner := fields[name]:
            fields[name] = [_fields(item) for item in inner] if isinstance(inner, tuple) else _fields(inner)
    return fields


@cache
def _layout(kind: type[Struct], skip: frozenset[str]) -> tuple[list[str], Callable[[Struct], Any], list[str]]:
    """The shown names, what reads their values, and the names that hold structs. An export shows millions of fields."""
    fields = [field for field in msgspec.structs.fields(kind) if field.name not in skip]
    nested = [_camel(field.name) for field in fields if _holds_struct(field.type)]
    return [_camel(field.name) for field in fields], attrgetter(*(field.name for field in fields)), nested


def _holds_struct(annotation: object) -> bool:
    return isinstance(annotation, type(Struct)) or any(map(_holds_struct, get_args(annotation)))


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(part.title() for part in rest)
