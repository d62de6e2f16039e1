"""What needs no atomic commit with a memory: recall events and what the user kept out, as ids and numbers only."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pipeline.domain.records import derived_id
from pipeline.home import Home

KEPT_DAYS = 90
SCHEMA = """
pragma journal_mode = wal;
pragma fullfsync = on;
create table if not exists incognito (session text primary key, hidden integer not null);
create table if not exists kept_out (session text, turn integer, primary key (session, turn)) without rowid;
create table if not exists undistilled (session text primary key) without rowid;
create table if not exists briefed (session text primary key, at real not null) without rowid;
create table if not exists announced (rule text primary key) without rowid;
create table if not exists recall (
    at real not null, session text not null, milliseconds real not null, memories text not null,
    scores text not null, mode text not null, why_none text, project text not null, parts text not null);
create index if not exists recall_session on recall (session);
create table if not exists recall_detail (
    session text not null, at real not null, turn integer, agent text, weighed text not null);
create index if not exists recall_detail_session on recall_detail (session, at);
"""


class Weighed(NamedTuple):
    """A memory that a recall gave or nearly gave, as it was then."""

    id: str
    version: int
    occasion: str
    score: float
    left_out: str
    """Why it was not given; empty if it was."""


class Trace(NamedTuple):
    """How a recall went, in ids, numbers and fixed phrases."""

    found: int
    scores: dict[str, float]
    """Of the memories that were given."""
    nothing: str | None
    """Why none was given."""
    parts: dict[str, dict[str, float]]
    """Of the scores of those that were ranked."""
    weighed: Sequence[Weighed] = ()


class Activity:
    def __init__(self, home: Home) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(home.activity, timeout=10, isolation_level=None, check_same_thread=False)
        self._db.executescript(SCHEMA)
        self._db.execute("pragma synchronous = normal")
        self._announced: set[str] = set()

    def close(self) -> None:
        self._db.close()

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def set_incognito(self, session: str, hidden: bool) -> None:
        self._run("insert or replace into incognito values (?, ?)", session, hidden)
        self._run("pragma wal_checkpoint")  # Syncs it: a promise of privacy must outlast a power cut.

    def incognito(self, session: str) -> bool | None:
        """None if nobody has said, in which case a fork follows its parent."""
        return next(
            (bool(row[0]) for row in self._run("select hidden from incognito where session = ?", session)), None
        )

    def inherit_incognito(self, session: str, parent: str | None) -> bool:
        """Whether a conversation is incognito. A fork keeps what it inherits, and hands it on to its own forks."""
        hidden = self.incognito(session)
        if hidden is None and parent is not None and (hidden := self.incognito(parent)):
            self.set_incognito(session, True)
        return bool(hidden)

    def keep_out(self, session: str, turn: int) -> None:
        """This turn was not to be captured when it ran, so no backfill may take it."""
        if self._run("insert or ignore into kept_out values (?, ?) returning 1", session, turn):
            self._run("pragma wal_checkpoint")

    def kept_out(self, session: str) -> frozenset[int]:
        return frozenset(turn for (turn,) in self._run("select turn from kept_out where session = ?", session))

    def keep_from_models(self, session: str) -> None:
        """This conversation ran with distilling off."""
        self._run("insert or ignore into undistilled values (?)", session)

    def is_kept_from_models(self, session: str) -> bool:
        return bool(self.incognito(session) or self._run("select 1 from undistilled where session = ?", session))

    @staticmethod
    def project_mark(project: str) -> str:
        """A project's id may be a path, which doesn't belong in this file."""
        return derived_id("project", project)

    def note_recall(
        self,
        project: str,
        session: str,
        milliseconds: float,
        mode: str,
        trace: Trace,
        *,
        turn: int | None = None,
        agent: str | None = None,
    ) -> None:
        """`memories` and `scores` are stored as lists of one length, with spaces between."""
        at = time.time()
        weighed = json.dumps(trace.weighed, separators=(",", ":"))
        self._run("insert into recall_detail values (?, ?, ?, ?, ?)", session, at, turn, agent, weighed)
        given = " ".join(trace.scores), " ".join(map(str, trace.scores.values()))
        self._run(
            "insert into recall values (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            at,
            session,
            milliseconds,
            *given,
            mode,
            trace.nothing,
            self.project_mark(project),
            json.dumps(trace.parts),
        )

    def note_brief(self, session: str, at: float) -> None:
        """The conversation has had all that its brief could hold at this time."""
        self._run("insert or replace into briefed values (?, ?)", session, at)

    def briefed_at(self, session: str) -> float | None:
        return next((at for (at,) in self._run("select at from briefed where session = ?", session)), None)

    def announce(self, rules: Iterable[str], most: int) -> list[str]:
        """Of these ids, some that were never returned before."""
        new: list[str] = []
        for rule in rules:
            if len(new) < most and rule not in self._announced:
                new += [rule] * len(self._run("insert or ignore into announced values (?) returning 1", rule))
                self._announced.add(rule)
        return new

    def recalled_in(self, session: str) -> list[str]:
        rows = self._run("select memories from recall where session = ? order by at", session)
        return list(dict.fromkeys(memory for (memories,) in rows for memory in memories.split()))

    def prune(self) -> None:
        for table in ("recall", "recall_detail", "briefed"):
            self._run(f"delete from {table} where at < ?", time.time() - KEPT_DAYS * 86400)
