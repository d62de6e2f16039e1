"""The table as it was at one moment, spooled to disk, so that an export can sort and join it in little memory."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from pipeline.domain.records import (
    PROBE,
    AnyRecord,
    Entry,
    Format,
    Memory,
    Receipt,
    Tombstone,
    Version,
    Versioned,
    version_id,
)
from pipeline.store.versions import abridged_history, confined

if TYPE_CHECKING:
    from pipeline.store.table import Table

T = TypeVar("T")
Visible = Callable[[str], bool]

RECORDS_BETWEEN_PAUSES, IDS_AT_ONCE = 32, 2048
KINDS: tuple[Any, ...] = tuple(kind for kind in get_args(AnyRecord) if kind not in (Receipt, Format))
"""What a backup holds. The other two belong to one data folder."""

_SCHEMA = """
pragma journal_mode = off;
pragma synchronous = off;
create table record (
    id text, kind text, subject text, version integer, entry text, project text, time real, place integer, body blob
);
"""
_INDEXES = """
create index by_subject on record (subject);
create index in_order on record (kind, project, time, place);
"""
_ORDERED = "select body from record where kind = ? order by project, time, place"
_VERSIONS = "select body from record indexed by by_subject where subject = ? order by version"
# Sorted, so that SQLite has read all that it needs before the first row is added.
_WITH_GAPS = """select subject, max(version), json_group_array(version) from record where version is not null
    group by subject having count(*) < max(version) and max(id = subject) order by 2"""
_MISSING_ENTRIES = "select entry from record where entry != '' except select id from record where kind = 'entry'"
_decode = msgspec.json.Decoder(AnyRecord).decode


class Snapshot:
    """`projects` is None for all of them. Versions and entries of a project that is not visible are left out."""

    def __init__(self, database: sqlite3.Connection, projects: Collection[str] | None, is_visible: Visible) -> None:
        self._database, self._projects, self._is_visible = database, projects, is_visible

    def memories(self) -> Iterator[Memory]:
        return self._read(_ORDERED, "memory")

    def others(self) -> Iterator[Any]:
        """Tombstones come last, so that a restore isn't held to deletions that its own records came after."""
        yield from self._read(_ORDERED, "other")
        for stone in self._read(_ORDERED, "tombstone"):
            # A tombstone doesn't know its project, so it may name another's conversation.
            yield stone if self._projects is None else replace(stone, session=None, turn=None)

    def earlier(self, record: Versioned) -> list[Any]:
        if record.version <= 1:
            return []
        found = self._read(_VERSIONS, record.id)
        history = abridged_history(version.was if isinstance(version, Version) else version for version in found)
        return confined(list(history), self._is_visible)[:-1]

    def ledger(self) -> Iterator[Entry]:
        """A record that has moved between projects has entries in both."""
        for entry in self._read(_ORDERED, "entry"):
            if self._projects is None:
                yield entry
            elif not self._is_visible(entry.project):
                continue
            elif changes := tuple(change for change in entry.changes if self._holds(change.id)):
                yield replace(entry, changes=changes)
            elif not entry.changes and entry.project in self._projects:
                yield entry

    def _holds(self, record_id: str) -> bool:
        query = "select 1 from record indexed by by_subject where subject = ?1 and id = ?1"
        return bool(self._database.execute(query, [record_id]).fetchone())

    def _read(self, query: str, value: str) -> Iterator[Any]:
        return (_decode(body) for (body,) in self._database.execute(query, [value]))


@contextmanager
def snapshot(
    table: "Table",
    folder: Path,
    projects: Collection[str] | None,
    kinds: Collection[Any],
    pause: Callable[[], None],
    is_visible: Visible,
) -> Iterator[Snapshot]:
    from pipeline.store.table import again_if_cleaned

    def keep(records: Iterable[Any]) -> None:
        rows = (_row(record) for record in paced(records, pause) if record.project != PROBE)
        database.executemany("insert into record values (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def fill() -> None:
        database.execute("delete from record")
        # One scan sees one version of the table, whatever is committed meanwhile.
        keep(table.stream(kinds) if projects is None else table.stream(kinds, project=projects))

    def fetch(kind: type[Version | Entry], ids: Iterator[str]) -> None:
        while some := set(islice(ids, IDS_AT_ONCE)):
            keep(table.records(kind, id=some))

    with (
        TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch,
        closing(sqlite3.connect(Path(scratch, "snapshot.db"))) as database,
    ):
        database.executescript(_SCHEMA)
        again_if_cleaned(fill)
        database.executescript(_INDEXES)
        if projects is not None and Version in kinds:
            # Part of the history of a record that has moved lies in other projects. Those rows never change.
            fetch(Version, _missing_versions(database))
            fetch(Entry, (entry for (entry,) in database.execute(_MISSING_ENTRIES)))
        yield Snapshot(database, projects, is_visible)


def paced(records: Iterable[T], pause: Callable[[], None]) -> Iterator[T]:
    """An export runs in the worker, and must let recalls through."""
    for number, record in enumerate(records):
        if not number % RECORDS_BETWEEN_PAUSES:
            pause()
        yield record


def _missing_versions(database: sqlite3.Connection) -> Iterator[str]:
    for subject, latest, held in database.execute(_WITH_GAPS):
        yield from (version_id(subject, n) for n in set(range(1, latest)) - set(msgspec.json.decode(held)))


def _row(record: Any) -> tuple[object, ...]:
    kind = type(record).__name__.lower() if isinstance(record, Memory | Version | Entry | Tombstone) else "other"
    subject = record.was if isinstance(record, Version) else record
    step = (subject.version, subject.entry) if isinstance(subject, Versioned) else (None, None)
    time = record.said_at if isinstance(record, Memory) else record.at if isinstance(record, Entry) else None
    place = record.order if isinstance(record, Memory) else 0
    order = record.project, time and time.timestamp(), place
    return record.id, kind, subject.id, *step, *order, msgspec.json.encode(record)
