"""Reads JSON Lines and JSON documents: ours, mem0's, OpenMemory's and the MCP memory server's."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from io import TextIOWrapper
from typing import Annotated, Any, BinaryIO, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.checks import safe_project
from pipeline.domain.records import Memory, derived_id, new_id, now
from pipeline.domain.trust import DOCUMENT_CONFIDENCE, TURN_CONFIDENCE
from pipeline.errors import Fault
from pipeline.exchange.backup import FORMAT_PREFIX, READABLE_FORMATS, SECTIONS, BackupReader
from pipeline.exchange.json_stream import members
from pipeline.exchange.reading import (
    MAX_RECORD_BYTES,
    BadLine,
    Found,
    Remark,
    attempt,
    catalog_path,
    extra_of,
    imported,
    optional_time,
)
from pipeline.times import parse_time

DEFAULT_CONFIDENCE = {"fact": DOCUMENT_CONFIDENCE, "episode": TURN_CONFIDENCE}
MEM0_PAGE = 20
MEM0_KEPT = ("metadata", "categories", "user_id", "agent_id", "run_id", "actor_id", "role", "attributed_to")
# How other programs mark a record that is no longer in use: by its state, or by a field that is set.
DELETED_STATES = ("deleted", "removed", "trashed", "forgotten")
DELETED_FIELDS = ("deleted", "is_deleted", "isDeleted", "deleted_at", "deletedAt")
ARCHIVED_STATES = ("archived", "paused", "superseded", "deprecated", "inactive")
ARCHIVED_FIELDS = ("archived", "is_archived", "isArchived", "archived_at", "archivedAt")
LISTS = ("", "memories", "results", "entities", "items")
"""Each of their items must be a memory. Under any other name, those are read that look like one."""
GRAPH_SOURCE = "mcp-memory"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

Time = str | int | float | None


class Line(Struct, frozen=True):
    content: str
    kind: Literal["fact", "episode"] = "fact"
    project: str | None = None
    key: str | None = None
    title: str = ""
    summary: str = ""
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    created_at: Time = None
    expires_at: Time = None
    session: str | int | None = None
    source: str | int | None = None


class Mem0(Struct, frozen=True):
    memory: str
    id: str | int = ""
    created_at: Time = None
    updated_at: Time = None
    expiration_date: Time = None


class Entity(Struct, frozen=True, rename="camel"):
    name: str
    entity_type: str = ""
    observations: list[str] = []


class Relation(Struct, frozen=True, rename={"start": "from", "kind": "relationType"}):
    start: str
    to: str
    kind: str


class Deleted:
    """Stands for a record that its own program had deleted."""


def read_lines(file: BinaryIO, name: str, project: str) -> Iterator[Found]:
    return _count_deleted(_lines(file, name, project))


def _count_deleted(records: Iterator[Found | Deleted]) -> Iterator[Found]:
    deleted = 0
    for record in records:
        if isinstance(record, Deleted):
            deleted += 1
        else:
            yield record
    if deleted:
        yield Remark(f"Left out because the file marks them as deleted: {deleted:,}.")


def _lines(file: BinaryIO, name: str, project: str) -> Iterator[Found | Deleted]:
    started = now()

    def read(line: bytes, number: int) -> Sequence[Memory | Deleted]:
        if len(line) > MAX_RECORD_BYTES:
            while line and not line.endswith(b"\n"):
                line = file.readline(MAX_RECORD_BYTES)
            raise Fault(f"it is longer than {MAX_RECORD_BYTES:,} bytes")
        if not (text := line.decode("utf-8-sig").strip()):
            return []
        try:
            return _memories(json.loads(text), project, started, number)
        except json.JSONDecodeError as error:
            raise Fault(f"it is not one JSON object ({error.msg}, column {error.colno})") from error

    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES + 1), b""), start=1):
        yield from attempt(name, number, read, line, number)


def read_document(file: BinaryIO, name: str, project: str) -> Iterator[Found]:
    return _count_deleted(attempt(name, 1, _document, file, name, project))


def _document(file: BinaryIO, name: str, project: str) -> Iterator[Found | Deleted]:
    started, from_mem0, paged = now(), 0, False
    text, backup = TextIOWrapper(file, encoding="utf-8-sig"), BackupReader()
    has_list = has_others = False
    for number, (section, line, value, listed) in enumerate(members(text)):
        fields = value if isinstance(value, dict) else {}
        has_list |= listed or section == "format"
        has_others |= isinstance(value, dict) or section in ("content", "memory")
        if not listed:
            paged |= section == "next" and value is not None
            if section == "format" and str(value).startswith(FORMAT_PREFIX) and value not in READABLE_FORMATS:
                raise BadLine(line, "a newer release wrote this backup. Upgrade this package.")
        elif section in SECTIONS and (section != "memories" or "entry" in fields):
            yield from attempt(name, line, backup.read, section, value)
        elif section in LISTS or fields.keys() & {"content", "memory", "relationType"}:
            from_mem0 += "memory" in fields
            yield from attempt(name, line, _memories, value, project, started, number)
    if has_others and not has_list:
        raise Fault('it has no list of memories at its top, such as {"memories": [{"content": "…"}]}.')
    if paged or from_mem0 == MEM0_PAGE:
        yield Remark(
            f"{name} may be one page of a longer list: mem0's `get_all` gives {MEM0_PAGE} items unless `top_k` is "
            "raised, and its hosted client links to the rest in `next`."
        )


def _memories(value: Any, project: str, started: datetime, order: int) -> Sequence[Memory | Deleted]:
    if not isinstance(value, dict):
        raise Fault("it is not a JSON object")
    fields = {name: item for name, item in value.items() if item not in (None, "") or name in ("content", "memory")}
    if _is_marked(fields, DELETED_STATES, DELETED_FIELDS):
        return [Deleted()]
    memories = _from_fields(fields, project, started, order)
    if _is_marked(fields, ARCHIVED_STATES, ARCHIVED_FIELDS):
        # An archived memory folds into nothing, so a lasting id is what tells it again once its text has changed.
        if "content" in fields and _UUID.fullmatch(str(fields.get("id"))):
            memories = [replace(memory, id=derived_id("mem0", memory.project, fields["id"])) for memory in memories]
        return [replace(memory, state="archived") for memory in memories]
    return memories


def _is_marked(fields: dict[str, Any], states: tuple[str, ...], flags: tuple[str, ...]) -> bool:
    stated = {str(fields.get(name)).strip().lower() for name in ("state", "status")}
    # OpenMemory keeps `deleted_at` and `archived_at` when a memory is made active again, so the state decides.
    if stated.intersection(("active", *DELETED_STATES, *ARCHIVED_STATES)):
        return not stated.isdisjoint(states)
    return any(str(fields.get(name) or 0).lower() not in ("0", "false") for name in flags)


def _from_fields(fields: dict[str, Any], project: str, started: datetime, order: int) -> list[Memory]:
    if "content" not in fields:
        if "memory" in fields:
            return [_from_mem0(fields, project, started, order)]
        if fields.get("type") in ("entity", "relation") or fields.keys() & {"entityType", "relationType"}:
            return _from_graph(fields, project, started, order)
    line = msgspec.convert(fields, Line, strict=False)
    memory = imported(
        safe_project(line.project) if line.project else project,
        line.content,
        optional_time(line.created_at, "created_at") or started,
        kind=line.kind,
        title=line.title,
        summary=line.summary,
        key=line.key,
        confidence=DEFAULT_CONFIDENCE[line.kind] if line.confidence is None else line.confidence,
        expires_at=optional_time(line.expires_at, "expires_at"),
        order=order,
        session=None if line.session is None else str(line.session),
        source=None if line.source is None else str(line.source),
    )
    return [memory]


def _from_mem0(fields: dict[str, Any], project: str, started: datetime, order: int) -> Memory:
    item = msgspec.convert(fields, Mem0)
    last_day = None if item.expiration_date is None else parse_time(item.expiration_date, "expiration_date", UTC)
    return imported(
        project,
        item.memory,
        optional_time(item.updated_at, "updated_at") or optional_time(item.created_at, "created_at") or started,
        # Any other kind of id may be used again in another dump, or be a hash of the text.
        id=derived_id("mem0", project, item.id) if _UUID.fullmatch(str(item.id)) else new_id(),
        source=f"mem0:{item.id}".rstrip(":"),
        expires_at=last_day and last_day + timedelta(days=1),
        order=order,
        extra=extra_of({name: fields[name] for name in MEM0_KEPT if fields.get(name)}),
    )


def _from_graph(fields: dict[str, Any], project: str, started: datetime, order: int) -> list[Memory]:
    if fields.get("type") == "relation" or "relationType" in fields:
        relation = msgspec.convert(fields, Relation)
        texts, path = [f"{relation.start} {relation.kind.replace('_', ' ')} {relation.to}"], []
    else:
        entity = msgspec.convert(fields, Entity)
        said = [text for text in entity.observations if text.strip()] or [entity.entity_type]
        texts, path = [f"{entity.name}: {text}".removesuffix(": ") for text in said], [entity.entity_type]
    filed = catalog_path(path)
    return [imported(project, text, started, source=GRAPH_SOURCE, path=filed, order=order) for text in texts]
