"""Brings a table of format 1 up to today's format, in one commit."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa

from pipeline.domain import format1
from pipeline.domain.records import Entry, Format, Record, Version, now, version_id
from pipeline.home import Home, back_up
from pipeline.log import log
from pipeline.store import upkeep
from pipeline.store.table import CHUNK, FORMAT, NAME, SCHEMA, STORAGE, Table, connect, row_of
from pipeline.store.versions import abridged_history

ROWS_AT_ONCE = 1024
BODIES_AT_ONCE = 64
"""In format 1, one version of an often repeated memory can have hundreds of kilobytes."""

_MEMORY_ROWS = f"memory_id IS NOT NULL AND record != '{CHUNK}'"
_OTHER_ROWS = f"(memory_id IS NULL OR record = '{CHUNK}') AND id != 'format'"
_SPOOL = """
pragma journal_mode = off;
create table version (id text primary key, memory text, number integer, project text, body text);
create index in_order on version (memory, number);
create table turn (episode text primary key, session text, number integer) without rowid;
create table lesson (id text primary key) without rowid;
create table guess (id text primary key) without rowid;
"""


def open_table(home: Home, indexer: str) -> Table:
    """Opens the data folder's table, after backing up and migrating an old one. The caller holds the worker's lock."""
    table = Table(home.table, indexer)
    if table.format == FORMAT:
        return table
    # The table is as it was until the commit, so the backup from an interrupted attempt still holds.
    label = f"format-{table.format}-version-{table.lance.version}"
    if not any(home.backups.glob(f"{label}-*")):
        back_up(home, label, home.table)
    with _spooled(table) as spool:
        upgraded = _batches(chain(spool.upgraded(), [Format(id="format", number=FORMAT)]))
        rows = pa.RecordBatchReader.from_batches(SCHEMA, chain(_scan(table, _OTHER_ROWS, ROWS_AT_ONCE), upgraded))
        connect(home.table).create_table(
            NAME, rows, schema=SCHEMA, mode="overwrite", on_bad_vectors="null", storage_options=STORAGE
        )
    log("migrated", former=table.format, format=FORMAT)
    table = Table(home.table, indexer)
    upkeep.tidy(table)
    return table


def migrate_by_commit(table: Table) -> None:
    """Migrates a team's table by an ordinary commit, which needs the writer's lease and which followers can follow."""
    table.read_format()  # Another writer may have migrated it since it was opened.
    if table.format == FORMAT:
        return
    with _spooled(table) as spool:
        table.commit([*filter(spool.is_changed, spool.upgraded()), Format(id="format", number=FORMAT)], {})
    log("migrated", former=table.format, format=FORMAT)
    table.read_format()


class _Spool:
    """The memories of format 1 on disk, so that each history can be read in order, in little memory."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._sql = database.execute
        self._context = format1.Context(
            turn_of=lru_cache(maxsize=1 << 15)(self._turn_of),
            is_lesson=lambda lesson: bool(self._one("select 1 from lesson where id = ?", lesson)),
            is_guess=lambda entry: bool(self._one("select 1 from guess where id = ?", entry)),
        )

    def add_memory(self, body: str) -> None:
        row = msgspec.json.decode(body)
        memory = row.get("was", row)
        place = row["id"], memory["id"], memory.get("version", 0), row.get("project", "*")
        self._sql("insert or replace into version values (?, ?, ?, ?, ?)", (*place, body))
        held = {said["id"] for said in (memory, *memory.get("repeats", ()))}
        for episode, said_in in format1.turns_in([memory]).items():
            self._sql("insert or ignore into turn values (?, ?, ?)", (episode, *said_in))
            if (lesson := format1.lesson_id(episode)) in held:
                self._sql("insert or ignore into lesson values (?)", [lesson])

    def add_guess(self, entry: str) -> None:
        self._sql("insert or ignore into guess values (?)", [entry])

    def upgraded(self) -> Iterator[Record]:
        """Every memory and its earlier versions, with the ledger entries of the versions that are new."""
        at = now()
        for memory_id, project, _ in self._sql("select memory, project, max(number) from version group by memory"):
            bodies = self._sql("select body from version where memory = ? order by number", [memory_id])
            rows = (msgspec.json.decode(body) for (body,) in bodies)
            history = format1.upgrade_history((row.get("was", row) for row in rows), self._context)
            for memory in abridged_history(history):
                if memory.differs is not None:
                    yield Version(id=version_id(memory.id, memory.version), project=project, was=memory)
                else:
                    yield from filter(None, (memory, format1.unhiding_entry(memory, at)))

    def is_changed(self, record: Record) -> bool:
        stored = self._one("select body from version where id = ?", record.id)
        return not stored or stored[0] != row_of(record)["body"]

    def _turn_of(self, episode: str) -> tuple[str, int] | None:
        return self._one("select session, number from turn where episode = ?", episode) or None

    def _one(self, query: str, value: str) -> Any:
        return self._sql(query, [value]).fetchone()


@contextmanager
def _spooled(table: Table) -> Iterator[_Spool]:
    # SQLite removes a database that has no name, however the process ends. Lance reads it on a thread of its own.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.executescript(_SPOOL)
        spool = _Spool(database)
        for batch in _scan(table, _MEMORY_ROWS, BODIES_AT_ONCE):
            for body in batch["body"].to_pylist():
                spool.add_memory(body)
        for entry in table.stream([Entry]):
            if entry.cause == format1.GUESSED_REJECTION:
                spool.add_guess(entry.id)
        yield spool


def _scan(table: Table, where: str, size: int) -> Iterator[Any]:
    yield from table.lance.search().where(where).limit(None).to_batches(size)


def _batches(records: Iterable[Record]) -> Iterator[Any]:
    rows = map(row_of, records)
    while some := list(islice(rows, ROWS_AT_ONCE)):
        yield pa.RecordBatch.from_pylist(some, schema=SCHEMA)
