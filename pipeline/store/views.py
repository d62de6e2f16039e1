"""Memories as users and models are shown them."""

from datetime import datetime
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from pipeline.store.depths import summary_of, title_of
from pipeline.store.records import GLOBAL, Memory, now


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
    )


def state_of(memory: Memory) -> str:
    return "expired" if memory.state == "active" and memory.is_expired(now()) else memory.state


def whole(memory: Memory) -> dict[str, Any]:
    """Every field, under the names that the tools' arguments have."""
    scope = "global" if memory.project == GLOBAL else "project"
    return _fields(brief(memory)) | {"scope": scope} | _fields(memory, skip=Brief.__struct_fields__)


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
