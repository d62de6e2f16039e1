"""For agents whose hooks keep no state: what each conversation was given, and how those hooks have fared."""

import time
from typing import NamedTuple

import msgspec
from msgspec import Struct

from pipeline.activity.events import KEPT_DAYS, Activity
from pipeline.home import Home

SCHEMA = """
create table if not exists conversation (session text primary key, at real not null, body blob not null);
create index if not exists conversation_at on conversation (at);
create table if not exists hook_run (
    agent text, part text, at real not null, fault text, primary key (agent, part)) without rowid;
"""


class Progress(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How far a conversation has come, in ids and numbers."""

    prompts: int = 0
    settled: int = 0
    """The last turn of its transcript that has been captured or passed over."""
    open: int = 0
    """How many prompts have come since."""
    first_turn: int = 0
    """The earliest turn that the model still sees."""
    summary: str = ""
    """Marks the latest compaction, where only the transcript tells of one."""
    briefed: bool = False
    seen: tuple[tuple[str, int], ...] = ()
    """The memories that the model still sees, each with its version."""
    fixes: int = 0
    """How many of this turn's failures have been answered."""
    noticed: bool = False
    """Whether the user has read in this turn that something was recalled."""
    warned: tuple[str, ...] = ()
    """The guards that have stopped a command."""
    told: tuple[str, ...] = ()
    """Marks of the faults that the user has read."""

    @property
    def turn(self) -> int:
        return self.settled + self.open


class HookRuns(NamedTuple):
    last: float | None
    faults: list[str]


class Conversations(Activity):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._db.executescript(SCHEMA)

    def progress(self, session: str) -> Progress | None:
        rows = self._run("select body from conversation where session = ?", session)
        return msgspec.json.decode(rows[0][0], type=Progress) if rows else None

    def note_progress(self, session: str, progress: Progress) -> None:
        self._run(
            "insert or replace into conversation values (?, ?, ?)", session, time.time(), msgspec.json.encode(progress)
        )
        self._run("delete from conversation where at < ?", time.time() - KEPT_DAYS * 86400)

    def note_run(self, agent: str, part: str, fault: str | None = None) -> None:
        """A fault stands until that part of the agent's hooks has next gone well."""
        self._run("insert or replace into hook_run values (?, ?, ?, ?)", agent, part, time.time(), fault)

    def runs(self, agent: str) -> HookRuns:
        rows = self._run("select at, fault from hook_run where agent = ? order by at", agent)
        return HookRuns(rows[-1][0] if rows else None, list(dict.fromkeys(fault for _, fault in rows if fault)))

    def forget_runs(self, agent: str) -> None:
        self._run("delete from hook_run where agent = ?", agent)
