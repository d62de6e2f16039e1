"""How far the long pieces of work have come, as ids and numbers in the activity file.

A command feeds the queue a few jobs at a time, so only it knows how much is still to come.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct

from pipeline.activity.events import Activity
from pipeline.domain.jobs import Backfill, Import, Job, Restore
from pipeline.home import Home

SILENT_SECONDS = 30
"""A command that has sent nothing for so long, and has no job in the queue, has been killed."""
SCHEMA = """
create table if not exists progress (
    run text primary key, kind text not null, sent integer not null, share real, at real not null) without rowid;
"""


class Work(NamedTuple):
    """What one job of a run holds."""

    run: str
    kind: str
    size: int


class Advance(Struct, frozen=True):
    kind: str
    done: int
    total: int | None
    """None while it is unknown. For a file that is still being read, an estimate."""


def work_of(job: Job) -> Work | None:
    match job:
        case Import():
            return Work(job.run, "import", len(job.memories))
        case Restore():
            return Work(job.run, "import", len(job.records))
        case Backfill():
            return Work(job.run, "backfill", len(job.turns))
    return None


class Progress(Activity):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._db.executescript(SCHEMA)
        self._most_queued = Counter[tuple[str, str]]()
        self._undistilled = self._distilled = 0

    @contextmanager
    def running(self, run: str) -> Iterator[None]:
        try:
            yield
        finally:
            self._run("delete from progress where run = ? or at < ?", run, time.time() - 86400)

    def note_sent(self, run: str, work: Work, share: float | None) -> None:
        """`share` is how much of the whole has been sent with this."""
        query = """insert into progress values (?, ?, ?, ?, ?)
            on conflict do update set sent = sent + excluded.sent, share = excluded.share, at = excluded.at"""
        self._run(query, run, work.kind, work.size, share, time.time())

    def of_runs(self, queued: Iterable[Work]) -> list[Advance]:
        left = Counter[tuple[str, str]]()
        for run, kind, size in queued:
            left[run, kind] += size
        # Jobs outlive a command that was interrupted, and then they are all that is to come.
        self._most_queued = Counter({key: max(size, self._most_queued[key]) for key, size in left.items()})
        runs = {key: Advance(key[1], most - left[key], most) for key, most in self._most_queued.items()}
        for run, kind, sent, share, at in self._run("select run, kind, sent, share, at from progress order by run"):
            if left[run, kind] or time.time() - at < SILENT_SECONDS:
                total = max(round(sent / share), sent) if share else None
                runs[run, kind] = Advance(kind, max(sent - left[run, kind], 0), total)
        return list(runs.values())

    def of_distilling(self, waiting: int) -> list[Advance]:
        """It counts the turns that have been read since none was waiting."""
        with self._lock:
            done = self._distilled + max(self._undistilled - waiting, 0) if waiting else 0
            self._undistilled, self._distilled = waiting, done
        return [Advance("distilling", done, done + waiting)] if waiting else []
