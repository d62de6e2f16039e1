"""The JSON export, which is the backup: memories as the tools show them, and every other record as it is stored."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any

import msgspec
from msgspec.structs import replace

from pipeline.domain import format1
from pipeline.domain.records import GLOBAL, AnyRecord, Entry, Memory, Source, Version, Versioned, now, version_id
from pipeline.domain.turn import Turn
from pipeline.domain.views import every_field
from pipeline.errors import Fault
from pipeline.exchange.reading import Stored, redacted
from pipeline.exchange.snapshot import KINDS, Snapshot
from pipeline.settings import MAX_CONTENT_BYTES
from pipeline.store.cache import wording
from pipeline.store.versions import abridged_history

FORMAT_PREFIX = "evolving-memory/"
FORMAT = f"{FORMAT_PREFIX}2"
READABLE_FORMATS = (f"{FORMAT_PREFIX}1", FORMAT)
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
        is_apart = not marks.isdisjoint(seen)
        seen |= marks
        earlier = store.earlier(memory)
        if memory.kind == "episode":
            memory = replace(memory, sources=_turns_of([*earlier, memory]))
        shown = _shown(memory)
        if is_apart:
            shown["apart"] = True
        shown["versions"] = list(map(_shown, earlier))
        yield shown


def _turns_of(history: list[Memory]) -> tuple[Source, ...]:
    """An episode's own turn, and those that folded into it. The store holds them as its session, turn and repeats."""
    episode = history[-1]
    if len(history) == 1 and not episode.repeats:  # As nearly all are.
        return (Source.of(episode.session, episode.turn),) if episode.session and episode.turn is not None else ()
    # Only the latest repeats stay in the current version: a fold that adds one may push out the oldest.
    pushed_out = (
        repeat
        for was, following in pairwise(history)
        for repeat in was.repeats
        if repeat.id in (was.differs or ()) and following.repeats and following.repeats[-1].id in (was.differs or ())
    )
    repeats = ((repeat.session, repeat.turn) for repeat in (*pushed_out, *episode.repeats))
    turns = dict.fromkeys([(episode.session, episode.turn), *repeats])
    return tuple(Source.of(session, turn) for session, turn in turns if session and turn is not None)


def _shown(memory: Memory) -> dict[str, Any]:
    fields = every_field(memory)
    fields["derived"] = [depth for depth in DEPTHS if not getattr(memory, depth)]
    return fields


def _others(store: Snapshot) -> Iterator[object]:
    for record in store.others():
        yield msgspec.to_builtins(record) | (
            {"versions": store.earlier(record)} if isinstance(record, Versioned) else {}
        )


class BackupReader:
    """Reads the items of one backup, in order. Its ledger tells what becomes of the memories of format 1."""

    def __init__(self) -> None:
        self._lessons: set[str] = set()
        self._guesses: set[str] = set()

    def read(self, section: str, value: Any) -> list[Stored]:
        fields = msgspec.convert(value, dict[str, Any])
        history = [*msgspec.convert(fields.pop("versions", []), list[dict[str, Any]]), fields]
        if section == "memories" and "origin" not in fields:
            versions: Iterable[Any] = self._upgraded(history)
        else:
            stored = map(_unshown, history) if section == "memories" else history
            versions = (msgspec.convert(version, AnyRecord) for version in stored)
        # Abridged first, so that what each version of an older backup holds again is redacted only once.
        *earlier, record = (_checked(_redacted(record)) for record in abridged_history(versions))
        if isinstance(record, Versioned) or earlier:
            _check_history([*earlier, record])
        if isinstance(record, Entry):
            self._note(record)
        rows = [Version(id=version_id(was.id, was.version), project=record.project, was=was) for was in earlier]
        is_extended = len(earlier) == len(history)
        entry = format1.unhiding_entry(record, now()) if is_extended else None
        return [*([Stored((entry,))] if entry else []), Stored((*rows, record), apart=bool(fields.get("apart")))]

    def _note(self, entry: Entry) -> None:
        if entry.cause == "distilled":
            self._lessons.update(change.id for change in entry.changes)
        elif entry.cause == format1.GUESSED_REJECTION:
            self._guesses.add(entry.id)

    def _upgraded(self, history: list[dict[str, Any]]) -> Iterator[Memory]:
        try:
            turns = format1.turns_in(history)
            context = format1.Context(turns.get, self._lessons.__contains__, self._guesses.__contains__)
            yield from format1.upgrade_history(map(_unshown, history), context)
        except (LookupError, TypeError, AttributeError) as error:
            raise Fault("it is not a memory as a backup holds it.") from error


def _unshown(shown: dict[str, Any]) -> dict[str, Any]:
    derived = msgspec.convert(shown.get("derived", []), list[str])
    fields: dict[str, Any] = _snake_keys({name: value for name, value in shown.items() if name not in derived})
    # A turn whose content was edited in the file is that text from now on.
    if "parts" in fields and str(msgspec.convert(fields["parts"], Turn)) == fields.get("content"):
        fields["content"] = fields["parts"]
    if fields.get("kind") == "episode":
        fields["sources"] = []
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
