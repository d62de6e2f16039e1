"""What was handed to the agent in each conversation, as ids and numbers in the activity file."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pipeline.activity.events import KEPT_DAYS, Activity
from pipeline.home import Home

SCHEMA = """
create table if not exists handover (
    at real not null, project text not null, session text not null, turn integer,
    brief integer not null, reminders integer not null, tokens integer not null, memories text not null);
create index if not exists handover_at on handover (at);
"""


class Handover(NamedTuple):
    """One recall that gave the agent something."""

    at: float
    session: str
    turn: int | None
    brief: bool
    """It held an opening brief."""
    reminders: int
    """How many of its memories came for a file, a command or a failure."""
    tokens: int
    memories: Sequence[str]


class Handovers(Activity):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._db.executescript(SCHEMA)

    def note(self, project: str, handover: Handover) -> None:
        at, *numbers, _ = handover
        values = at, self.project_mark(project), *numbers, " ".join(handover.memories)
        self._run("insert into handover values (?, ?, ?, ?, ?, ?, ?, ?)", *values)
        self._run("delete from handover where at < ?", time.time() - KEPT_DAYS * 86400)

    def conversations_given(self, memory_id: str) -> int:
        """How many conversations were handed this memory, as far back as the file goes."""
        [(count,)] = self._run("select count(distinct session) from handover where instr(memories, ?)", memory_id)
        return int(count)

    def in_conversations_since(self, since: float, projects: Sequence[str] | None) -> list[Handover]:
        """All those of the conversations that have had one since then, in these projects or in any."""
        marks = projects and msgspec.json.encode(list(map(self.project_mark, projects))).decode()
        rows = self._run(
            """select at, session, turn, brief, reminders, tokens, memories from handover
                where session in (select session from handover where at >= ?1)
                and (?2 is null or project in (select value from json_each(?2)))""",
            since,
            marks,
        )
        return [Handover._make([*row, memories.split()]) for *row, memories in rows]
