"""The JSON export, which is the backup: memories as the tools show them, and every other record as it is stored."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from pipeline.domain.records import GLOBAL, AnyRecord, Memory, Version, Versioned, version_id
from pipeline.domain.views import every_field
from pipeline.errors import Fault
from pipeline.exchange.reading import Stored, redacted
from pipeline.exchange.snapshot import KINDS, Snapshot
from pipeline.settings import MAX_CONTENT_BYTES
from pipeline.store.cache import wording
from pipeline.store.versions import abridged_history

FORMAT = "evolving-memory/1"
SECTIONS = ("ledger", "memories", "records")
"""In the order in which they are restored, so that a restore that stops midway leaves no memory without its history."""
DEPTHS = ("title", "summary")
# `#` and `@` mark the rows of chunks and versions.
_ID = re.compile(r"[^#@]{1,200}")


def write_backup(store: Snapshot) -> Iterator[bytes]:
    yield b'{"format": "%s"' % FORMAT.encode()
    sections: tuple[Iterable[object], ...] = store.ledger(), _memories(store), _others(store)
    for name, items in zip(SECTIONS, sections, strict=True):
        yield b',\n"%s": [' % name.encode()
        for number, item in enumerate(items):
            yield (b",\n" if number else b"\n") + msgspec.json.encode(item)
        yield b"\n]"
    yield b"}\n"


def _memories(store: Snapshot) -> Iterator[dict[str, Any]]:
    seen: set[int] = set()
    for memory in store.memories():
        labels = [wording(memory.content), *filter(None, [memory.key])] if memory.state == "active" else []
        marks = {hash((memory.project, memory.kind, label)) for label in labels}
        apart = {"apart": True} if marks & seen else {}
        seen |= marks
        yield _shown(memory) | apart | {"versions": list(map(_shown, store.earlier(memory)))}


def _shown(memory: Memory) -> dict[str, Any]:
    return every_field(memory) | {"derived": [depth for depth in DEPTHS if not getattr(memory, depth)]}


def _others(store: Snapshot) -> Iterator[object]:
    for record in store.others():
        yield msgspec.to_builtins(record) | (
            {"versions": store.earlier(record)} if isinstance(record, Versioned) else {}
        )


def read_stored(section: str, value: Any) -> list[Stored]:
    fields = msgspec.convert(value, dict[str, Any])
    history = [*msgspec.convert(fields.pop("versions", []), list[dict[str, Any]]), fields]
    stored = map(_unshown, history) if section == "memories" else history
    # Abridged first, so that what each version of an older backup holds again is redacted only once.
    records = abridged_history(msgspec.convert(version, AnyRecord) for version in stored)
    *earlier, record = (_checked(_redacted(record)) for record in records)
    if isinstance(record, Versioned) or earlier:
        _check_history([*earlier, record])
    versions = [Version(id=version_id(was.id, was.version), project=record.project, was=was) for was in earlier]
    return [Stored((*versions, record), apart=bool(fields.get("apart")))]


def _unshown(shown: dict[str, Any]) -> dict[str, Any]:
    derived = msgspec.convert(shown.get("derived", []), list[str])
    fields: dict[str, Any] = _snake_keys({name: value for name, value in shown.items() if name not in derived})
    if "parts" in fields:
        fields["content"] = fields.pop("parts")
    if fields.get("state") == "expired":
        fields["state"] = "active"
    return fields | {"record": "memory", "project": fields.get("project") or GLOBAL}


def _snake_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {_snake(name): _snake_keys(item) for name, item in value.items()}
    return list(map(_snake_keys, value)) if isinstance(value, list) else value


@lru_cache(maxsize=256)
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _redacted(record: Any) -> Any:
    if not isinstance(record, KINDS) or isinstance(record, Version) or not _ID.fullmatch(record.id):
        raise Fault("it is not a record that a backup holds.")
    return msgspec.convert(redacted(msgspec.to_builtins(record)), AnyRecord)


def _checked(record: Any) -> Any:
    for part in record.sayings() if isinstance(record, Memory) else [record]:
        for name, value in msgspec.structs.asdict(part).items():
            if isinstance(value, datetime) and not value.tzinfo:
                raise Fault(f"`{name}` has no time zone. Write it like 2027-01-31T09:30:00Z.")
    # Redaction can make a text longer than it was allowed to be when it came in.
    if isinstance(record, Memory) and not 0 < len(record.content.encode()) <= 2 * MAX_CONTENT_BYTES:
        raise Fault("`content` is empty or too long.")
    return record


def _check_history(history: list[Any]) -> None:
    record = history[-1]
    if not all(isinstance(was, Versioned) and (type(was), was.id) == (type(record), record.id) for was in history):
        raise Fault("its `versions` belong to another record.")
    if isinstance(record, Memory) and record.differs is not None:
        raise Fault("it is an earlier version, and the current one is missing.")
    if [was.version for was in history] != list(range(1, len(history) + 1)) or not all(was.entry for was in history):
        raise Fault("its `versions` are not complete.")
