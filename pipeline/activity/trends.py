"""Reads the recall events back, and keeps the backlog's history, as ids and numbers in the activity file."""

import time
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from pipeline.activity.events import Activity, Weighed
from pipeline.home import Home

BACKLOG_MINUTES = 60
SCHEMA = """
create index if not exists recall_project on recall (project);
create table if not exists backlog (minute integer primary key, jobs integer not null);
"""
_LATEST_EVENTS = 2000


class RecallEvent(Struct, frozen=True, kw_only=True):
    at: datetime
    milliseconds: float
    mode: str
    why_none: str | None
    scores: dict[str, float]
    parts: dict[str, dict[str, float]]
    turn: int | None
    agent: str | None
    weighed: list[Weighed]
    """Empty for an event of release 0.1.0."""


class Trends(Activity):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._db.executescript(SCHEMA)

    def recalls_in(self, session: str, most: int) -> list[RecallEvent]:
        rows = self._run(
            """select at, milliseconds, mode, why_none, memories, scores, parts, turn, agent, weighed
                from recall left join recall_detail using (session, at)
                where session = ? order by recall.rowid desc limit ?""",
            session,
            most,
        )
        return [
            RecallEvent(
                at=datetime.fromtimestamp(at, UTC),
                milliseconds=milliseconds,
                mode=mode,
                why_none=why_none,
                scores=dict(zip(memories.split(), map(float, scores.split()), strict=True)),
                parts=msgspec.json.decode(parts),
                turn=turn,
                agent=agent,
                weighed=msgspec.json.decode(weighed or "[]", type=list[Weighed]),
            )
            for at, milliseconds, mode, why_none, memories, scores, parts, turn, agent, weighed in rows
        ]

    def sessions_of(self, project: str) -> dict[str, datetime]:
        """When each of the project's latest conversations last asked for a recall."""
        query = """select session, max(at) from
            (select session, at from recall where project = ? order by rowid desc limit ?) group by session"""
        rows = self._run(query, self.project_mark(project), _LATEST_EVENTS)
        return {session: datetime.fromtimestamp(at, UTC) for session, at in rows}

    def agent_of(self, session: str) -> str | None:
        rows = self._run("select agent from recall_detail where session = ? order by at desc limit 1", session)
        return next((agent for (agent,) in rows), None)

    def recall_times(self, most: int) -> list[tuple[datetime, float]]:
        rows = self._run("select at, milliseconds from recall order by rowid desc limit ?", most)
        return [(datetime.fromtimestamp(at, UTC), milliseconds) for at, milliseconds in sorted(rows)]

    def note_backlog(self, jobs: int) -> None:
        minute = int(time.time() // 60)
        query = "insert into backlog values (?, ?) on conflict do update set jobs = max(jobs, excluded.jobs)"
        self._run(query, minute, jobs)
        self._run("delete from backlog where minute <= ?", minute - BACKLOG_MINUTES)

    def backlog(self) -> list[tuple[datetime, int]]:
        """The most jobs that waited in each of the last minutes."""
        peaks, last = dict(self._run("select minute, jobs from backlog")), int(time.time() // 60)
        minutes = range(last - BACKLOG_MINUTES + 1, last + 1)
        return [(datetime.fromtimestamp(minute * 60, UTC), peaks.get(minute, 0)) for minute in minutes]
