"""Which of this machine's memories have a copy on a team's server. It holds ids only, and outlasts a link."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from pipeline.home import Home
from workers.team.link import Link

ERASED = ("erased",)
"""The `changed` of a `Send` that follows a delete."""
_SCHEMA = """create table if not exists copy (
    memory text, url text, name text, person text, owed integer not null default 0,
    primary key (memory, url, name, person))"""
_AT = "url = ? and name = ? and person = ?"


class Place(NamedTuple):
    """A server, the project's id there, and the person whose copies they are."""

    url: str
    name: str
    person: str

    @classmethod
    def of(cls, link: Link) -> Self:
        return cls(link.url, link.name, link.person)


def copies_file(home: Home) -> Path:
    return home.root / "team.db"


class Copies:
    """`owed` counts the deletes here that a copy has yet to follow."""

    def __init__(self, home: Home) -> None:
        self._file = copies_file(home)

    def exists(self) -> bool:
        return self._file.exists()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._file.touch(0o600)
        with closing(sqlite3.connect(self._file, timeout=30)) as db, db:
            db.execute("pragma fullfsync = on")
            db.execute(_SCHEMA)
            yield db

    def add(self, copies: Iterable[tuple[str, Place]]) -> None:
        rows = [(memory_id, *place) for memory_id, place in copies]
        with self._transaction() as db:
            db.executemany("insert or ignore into copy values (?, ?, ?, ?, 0)", rows)

    def places(self, ids: Collection[str]) -> dict[Place, list[str]]:
        """Where these memories have copies."""
        return self._by_place("memory in (select value from json_each(?))", msgspec.json.encode(list(ids)).decode())

    def owed(self) -> dict[Place, list[str]]:
        """The copies that still hold what was deleted here."""
        return self._by_place("owed > 0")

    def _by_place(self, condition: str, *values: str) -> dict[Place, list[str]]:
        found = defaultdict(list)
        if self.exists():
            with self._transaction() as db:
                query = f"select memory, url, name, person from copy where {condition}"
                for memory_id, *place in db.execute(query, values):
                    found[Place(*place)].append(memory_id)
        return dict(found)

    def owe(self, ids: Iterable[str]) -> None:
        with self._transaction() as db:
            db.executemany("update copy set owed = owed + 1 where memory = ?", [(memory_id,) for memory_id in ids])

    def times_owed(self, memory_id: str, place: Place) -> int:
        with self._transaction() as db:
            row = db.execute(f"select owed from copy where memory = ? and {_AT}", (memory_id, *place)).fetchone()
        return int(row[0]) if row else 0

    def trimmed(self, memory_id: str, place: Place, times: int) -> None:
        """The copy has followed this many deletes. Another may have come meanwhile."""
        with self._transaction() as db:
            db.execute(f"update copy set owed = owed - ? where memory = ? and {_AT}", (times, memory_id, *place))

    def remove(self, memory_id: str, place: Place) -> None:
        with self._transaction() as db:
            db.execute(f"delete from copy where memory = ? and {_AT}", (memory_id, *place))
