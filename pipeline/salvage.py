"""Finds out whether a SQLite file is damaged, and moves what can still be read of it into a new one."""

import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pipeline.home import SCRATCH, Home, back_up, unwritable

DAMAGE = ("CORRUPT", "NOTADB")
PAGE_BYTES = 4096
PAGE_COUNT_AT = 28


def _is(error: BaseException, *codes: str) -> bool:
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(codes)


def database_fault(error: BaseException) -> str | None:
    """What the user can do about an error of SQLite's."""
    if _is(error, *DAMAGE):
        return "A database file in the data folder is damaged. Run `evolving-memory doctor --fix`."
    return str(unwritable(error)) if _is(error, "FULL", "READONLY", "CANTOPEN", "IOERR") else None


def is_sound(file: Path) -> bool:
    if not file.exists():
        return True
    try:
        with closing(sqlite3.connect(file, timeout=30)) as database:
            return bool(database.execute("pragma quick_check(1)").fetchone() == ("ok",))
    except sqlite3.DatabaseError as error:
        if _is(error, *DAMAGE):
            return False
        raise


def salvage(home: Home, file: Path, create: Callable[[Home], None]) -> str:
    """`create` makes an empty file of this kind in a data folder, and closes it. Returns what was done."""
    log, index = (file.with_name(file.name + suffix) for suffix in ("-wal", "-shm"))
    backup = back_up(home, f"damaged-{file.stem}", file, log)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=home.backups) as scratch:
        create(Home(Path(scratch)))
        fresh, damaged = Path(scratch, file.name), shutil.copytree(backup, Path(scratch, "damaged")) / file.name
        _mend_first_page(damaged, fresh)
        rows = _copy_rows(damaged, fresh)
        for stale in (log, index):
            stale.unlink(missing_ok=True)
        fresh.replace(file)
    return f"{file.name} was made anew, with the {rows} rows that could be read. It is kept in backups/{backup.name}."


def _mend_first_page(damaged: Path, fresh: Path) -> None:
    """It says where the tables begin, which is the same in each file of a kind. Without it, none can be read."""
    page = bytearray(fresh.read_bytes()[:PAGE_BYTES])
    page[PAGE_COUNT_AT : PAGE_COUNT_AT + 4] = bytes(4)  # SQLite then goes by the file's size.
    with damaged.open("r+b") as stream:
        stream.write(page)


def _copy_rows(damaged: Path, fresh: Path) -> int:
    with closing(sqlite3.connect(damaged)) as source, closing(sqlite3.connect(fresh)) as target, target:
        source.execute("pragma writable_schema = on")  # Lets it read a file that has been cut short.
        query = "select name from sqlite_master where type = 'table' and name not like 'sqlite%'"
        for (name,) in target.execute(query).fetchall():
            for row in _readable(source, name):
                with suppress(sqlite3.Error):
                    target.execute(f"insert or ignore into {name} values ({', '.join('?' * len(row))})", row)
        return target.total_changes


def _readable(source: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """From the first row up to the damage, then from the last row down to it."""
    seen: set[int] = set()
    for beyond, order, place in ((">", "asc", -1), ("<", "desc", 2**63 - 1)):
        query = f"select rowid, * from {table} where rowid {beyond} ? order by rowid {order} limit 1"
        with suppress(sqlite3.Error):
            while (row := source.execute(query, (place,)).fetchone()) and row[0] not in seen:
                seen.add(place := row[0])
                yield row[1:]
