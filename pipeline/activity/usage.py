"""What chat models were asked for and which memories are in use, as ids and numbers in the activity file."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from pipeline.activity.events import Activity
from pipeline.domain.records import derived_id, now
from pipeline.home import Home

Purpose = Literal["main", "recall", "consolidation"]
Outcome = Literal["done", "failed", "aborted"]
Count = Annotated[int, Meta(ge=0, le=10**9)]

SCHEMA = """
create table if not exists call (
    id integer primary key autoincrement, day text not null, purpose text not null, outcome text not null,
    retry integer not null, uncached integer not null, cached integer not null, output integer not null);
create index if not exists call_day on call (day);
create table if not exists lent (pair text primary key) without rowid;
create table if not exists stops (id integer primary key check (id = 1), json text not null);
create table if not exists used (memory text primary key, at real not null) without rowid;
create table if not exists had_files (memory text primary key) without rowid;
"""


class Tokens(Struct, frozen=True, kw_only=True):
    uncached: Count = 0
    cached: Count = 0
    output: Count = 0


class Spent(Struct, frozen=True, kw_only=True):
    """Calls and tokens of one purpose. A failed, aborted or retried call is among `calls` too."""

    day: str | None = None
    purpose: Purpose
    calls: int = 0
    failed: int = 0
    aborted: int = 0
    retried: int = 0
    uncached: int = 0
    cached: int = 0
    output: int = 0


class Usage(Activity):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._db.executescript(SCHEMA)

    def note_call(self, purpose: Purpose, outcome: Outcome, tokens: Tokens, *, retry: bool = False) -> int:
        values = date.today().isoformat(), purpose, outcome, retry, tokens.uncached, tokens.cached, tokens.output
        return int(self._run("insert into call values (null, ?, ?, ?, ?, ?, ?, ?) returning id", *values)[0][0])

    def amend_call(self, call: int, outcome: Outcome, tokens: Tokens) -> None:
        query = "update call set outcome = ?, uncached = ?, cached = ?, output = ? where id = ?"
        self._run(query, outcome, tokens.uncached, tokens.cached, tokens.output, call)

    def cancel_call(self, call: int) -> None:
        self._run("delete from call where id = ?", call)

    def tokens_today(self, purpose: Purpose) -> int:
        query = "select total(uncached + cached + output) from call where day = ? and purpose = ?"
        return int(self._run(query, date.today().isoformat(), purpose)[0][0])

    def by_day(self, days: int) -> list[Spent]:
        rows = self._run(
            """select day, purpose, count(*), sum(outcome = 'failed'), sum(outcome = 'aborted'), sum(retry),
                sum(uncached), sum(cached), sum(output) from call where day > ? group by 1, 2 order by 1, 2""",
            (date.today() - timedelta(days)).isoformat(),
        )
        return [Spent(**dict(zip(Spent.__struct_fields__, row, strict=True))) for row in rows]

    def note_sent(self, episodes: Iterable[str], model: tuple[str, str]) -> None:
        """Records that these turns were sent to this model."""
        pairs = (derived_id(episode, *model) for episode in episodes)
        self._run("insert or ignore into lent select value from json_each(?)", _json(pairs))

    def was_sent(self, episode: str, model: tuple[str, str]) -> bool:
        return bool(self._run("select 1 from lent where pair = ?", derived_id(episode, *model)))

    def read_stops(self) -> str:
        """Why models give no lessons, as a JSON list."""
        return next((str(text) for (text,) in self._run("select json from stops")), "[]")

    def write_stops(self, stops: str) -> None:
        self._run("insert or replace into stops values (1, ?)", stops)

    def note_used(self, memories: Iterable[str]) -> None:
        self._run("insert or replace into used select value, ? from json_each(?)", now().timestamp(), _json(memories))

    def used_since(self, memories: Iterable[str], since: float) -> set[str]:
        query = "select memory from used where at >= ? and memory in (select value from json_each(?))"
        return {memory for (memory,) in self._run(query, since, _json(memories))}

    def note_files(self, memories: Iterable[str]) -> None:
        """A file that each of these memories names has been seen in its project."""
        self._run("insert or ignore into had_files select value from json_each(?)", _json(memories))

    def had_files(self, memory: str) -> bool:
        return bool(self._run("select 1 from had_files where memory = ?", memory))


def _json(ids: Iterable[str]) -> str:
    return msgspec.json.encode(list(ids)).decode()
