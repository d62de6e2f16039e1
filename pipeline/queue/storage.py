"""Huey's SQLite storage, made at-least-once.

Stock Huey deletes a job when it hands it out, and again on its way back from the schedule, so a kill loses it.
Here a job's row stays in Huey's `task` table until it is acknowledged; leases, back-off and dead letters are columns.
"""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huey.storage import SqliteStorage

from pipeline.queue.contract import THROUGHPUT_SECONDS, JobState, Row, first_batch

SPARE_PAGES = 256
"""How much empty room the file and its write-ahead log may each keep."""
UNIX_TIME = "(julianday('now') - 2440587.5) * 86400"
COLUMNS = ", ".join(Row._fields)
_TAKE = "update task set state = 'running', attempts = attempts + 1 where id = ?"


def _file_number(filename: str) -> int | None:
    try:
        return Path(filename).stat().st_ino
    except FileNotFoundError:
        return None


class _Connection(sqlite3.Connection):
    """Syncs fully, overwrites what it deletes, keeps the log short, and knows which file it opened."""

    def __init__(self, filename: str, **options: Any) -> None:
        super().__init__(filename, **options)
        self.file_number = _file_number(filename)
        self.execute("pragma fullfsync = on")  # On macOS a plain sync leaves the data in the drive's cache.
        self.execute("pragma secure_delete = on")
        self.execute(f"pragma wal_autocheckpoint = {SPARE_PAGES}")
        self.execute(f"pragma journal_size_limit = {SPARE_PAGES * 4096}")


class LeasedStorage(SqliteStorage):  # type: ignore[misc]
    """Implements `Storage`. What Huey calls a receipt is the job's row id."""

    ddl = (
        *(statement for statement in SqliteStorage.ddl if "task" not in statement),
        f"""create table if not exists task (
            id integer primary key autoincrement, queue text not null, data blob not null,
            priority real not null default 0, state text not null default 'pending',
            attempts integer not null default 0, enqueued_at real not null default ({UNIX_TIME}),
            retry_at real not null default 0, error text)""",
        "create index if not exists task_order on task (queue, state, priority desc, id)",
        "create table if not exists done (second integer primary key, jobs integer not null)",
    )

    def __init__(self, name: str, file: Path) -> None:
        super().__init__(name, filename=str(file), fsync=True, timeout=30, factory=_Connection)

    def initialize_schema(self) -> None:
        # Creating tables takes the write lock, which a hook must not wait for each time it starts.
        if not self.sql("select 1 from sqlite_master where name = 'done'", results=True):
            super().initialize_schema()

    @contextmanager
    def db(self, commit: bool = False, close: bool = False) -> Iterator[sqlite3.Cursor]:
        """A cursor on the file that is there now. A hook lives as long as its agent, and the file may be replaced."""
        with self.lock:
            is_replaced = self.conn.file_number != _file_number(self.filename)
        if is_replaced:
            self.close()
            self.initialize_schema()
        try:
            with super().db(commit, close) as cursor:
                yield cursor
        except sqlite3.Error:
            self.close()  # One that was opened while the file was read-only stays so.
            raise

    def enqueue_together(self, jobs: Iterable[tuple[str, bytes, int]]) -> None:
        """Stores jobs, each a queue's name, a message and a priority, with one sync."""
        with self.db(commit=True) as cursor:
            cursor.executemany("insert into task (queue, data, priority) values (?, ?, ?)", jobs)

    def lease(self, most: int, most_bytes: int) -> list[Row]:
        # A retry never lies further ahead than its back-off, unless the clock has jumped back.
        due = f"""select {COLUMNS}, priority from task where queue = ? and state = 'pending'
            and retry_at not between {UNIX_TIME} and {UNIX_TIME} + 60 order by priority desc, id limit ?"""
        if not self.sql(due, (self.name, 1), results=True):
            return []
        with self.db(commit=True) as cursor:
            found = cursor.execute(due, (self.name, most))
            rows = first_batch(((Row(*fields), priority) for *fields, priority in found), most_bytes)
            cursor.executemany(_TAKE, [(row.id,) for row in rows])
        return rows

    def take(self, *receipts: int) -> None:
        """Lease these jobs, which the caller has picked."""
        with self.db(commit=True) as cursor:
            cursor.executemany(_TAKE, [(receipt,) for receipt in receipts])

    def matching(self, fields: dict[str, str], most: int) -> list[tuple[Row, float]]:
        """The next pending jobs whose fields have these values, each with the seconds until it is due."""
        tests = "".join(" and json_extract(cast(data as text), ?) = ?" for _ in fields)
        values = [part for name, value in fields.items() for part in (f"$.value.kwargs.{name}", value)]
        query = f"""select {COLUMNS}, retry_at - {UNIX_TIME} from task
            where queue = ? and state = 'pending' and json_valid(cast(data as text)) {tests}
            order by priority desc, id limit ?"""
        found = self.sql(query, (self.name, *values, most), results=True)
        return [(Row(*row), wait if 0 < wait <= 60 else 0) for *row, wait in found]

    def count_unfinished(self, least_priority: int) -> int:
        query = "select count(*) from task where queue = ? and state in ('pending', 'running') and priority >= ?"
        return int(self.sql(query, (self.name, least_priority), results=True)[0][0])

    def unfinished(self, priority: int, most: int) -> list[Row]:
        query = f"""select {COLUMNS} from task
            where queue = ? and state in ('pending', 'running') and priority = ? order by id limit ?"""
        return [Row(*fields) for fields in self.sql(query, (self.name, priority, most), results=True)]

    def first_unfinished(self, least_priority: int) -> int | None:
        query = "select min(id) from task where queue = ? and state in ('pending', 'running') and priority >= ?"
        return self.sql(query, (self.name, least_priority), results=True)[0][0]  # type: ignore[no-any-return]

    def job_ids(self) -> set[str]:
        query = """select json_extract(cast(data as text), '$.value.id') from task
            where queue = ? and json_valid(cast(data as text))"""
        return {job_id for (job_id,) in self.sql(query, (self.name,), results=True)}

    def postpone(self, seconds: float, *receipts: int) -> None:
        """Give jobs back, with the attempt counted."""
        with self.db(commit=True) as cursor:
            cursor.executemany(
                f"update task set state = 'pending', retry_at = {UNIX_TIME} + ? where id = ?",
                [(seconds, receipt) for receipt in receipts],
            )

    def drop_older(self, seconds: float, queue: str) -> None:
        query = f"delete from task where queue = ? and state != 'running' and enqueued_at < {UNIX_TIME} - ?"
        self.sql(query, (queue, seconds), commit=True)

    def reserve(self) -> tuple[bytes | None, int | None]:
        return next(((row.data, row.id) for row in self.lease(1, 0)), (None, None))

    def ack(self, *receipts: int) -> None:
        second = int(time.time())
        with self.db(commit=True) as cursor:
            cursor.executemany("delete from task where id = ?", [(receipt,) for receipt in receipts])
            cursor.execute("delete from done where second < ?", (second - THROUGHPUT_SECONDS,))
            cursor.execute(
                "insert into done values (?, ?) on conflict do update set jobs = jobs + excluded.jobs",
                (second, len(receipts)),
            )

    def fail(self, row: int, error: str, retry_in: float | None) -> None:
        self.sql(
            f"""update task set error = ?, state = ?, retry_at = iif(?, {UNIX_TIME} + ?, 0)
                where id = ? and state = 'running'""",
            (error, "failed" if retry_in is None else "pending", bool(retry_in), retry_in, row),
            commit=True,
        )

    def release(self, *receipts: int) -> None:
        with self.db(commit=True) as cursor:
            cursor.executemany(
                "update task set state = 'pending', attempts = attempts - 1 where id = ? and state = 'running'",
                [(receipt,) for receipt in receipts],
            )

    def running(self) -> list[Row]:
        query = f"select {COLUMNS} from task where queue = ? and state = 'running'"
        return [Row(*fields) for fields in self.sql(query, (self.name,), results=True)]

    def dlq_size(self) -> int:
        return self.counts().get((self.name, "failed"), 0)

    def dlq_requeue(self, count: int | None = None, receipt: int | None = None) -> int:
        with self.db(commit=True) as cursor:
            cursor.execute(
                """update task set state = 'pending', attempts = 0, retry_at = 0 where id in
                    (select id from task where state = 'failed' and id = coalesce(?, id) order by id limit ?)""",
                (receipt, count or -1),
            )
            return int(cursor.rowcount)

    def drop(self, row: int, *, running: bool = False) -> bool:
        with self.db(commit=True) as cursor:
            query = "delete from task where id = ? and (? or state != 'running')"
            return bool(cursor.execute(query, (row, running)).rowcount)

    def rewrite(self, row: int, data: bytes) -> None:
        self.sql("update task set data = ? where id = ?", (data, row), commit=True)

    def rows(self, *, after: int = 0, limit: int = 100, state: JobState | None = None) -> list[Row]:
        query = f"select {COLUMNS} from task where id > ? and state = coalesce(?, state) order by id limit ?"
        return [Row(*fields) for fields in self.sql(query, (after, state, limit), results=True)]

    def counts(self) -> dict[tuple[str, JobState], int]:
        found = self.sql("select queue, state, count(*) from task group by queue, state", results=True)
        return {(queue, state): count for queue, state, count in found}

    def oldest_seconds(self) -> float | None:
        query = "select enqueued_at from task where +queue = ? and state != 'failed' order by id limit 1"
        return next((max(0.0, time.time() - at) for (at,) in self.sql(query, (self.name,), results=True)), None)

    def done_lately(self) -> int:
        query = "select total(jobs) from done where second >= ?"
        return int(self.sql(query, (time.time() - THROUGHPUT_SECONDS,), results=True)[0][0])

    def shrink(self) -> None:
        free, pages = (self.sql(f"pragma {count}", results=True)[0][0] for count in ("freelist_count", "page_count"))
        if free > max(SPARE_PAGES, pages * 0.9):
            self.sql("vacuum")

    def scrub(self) -> None:
        """Empties the write-ahead log, where acknowledged payloads stay readable."""
        if self.sql("pragma wal_checkpoint(truncate)", results=True)[0][0]:
            raise sqlite3.OperationalError("another process keeps the queue's log open")
