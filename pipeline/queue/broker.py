"""The one interface to queued jobs: it joins the tasks of `pipeline/tasks.py` to a storage."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from pipeline.domain.jobs import BULK, Capture, Distill, Job, Save, Share
from pipeline.domain.records import new_id
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.queue.contract import JobState, Row, Storage
from pipeline.queue.registry import DISTILL, MAIN, OUTBOX, JobHuey
from pipeline.queue.storage import LeasedStorage

__all__ = ["DISTILL", "MAIN", "MOST_JOBS", "OUTBOX", "BaseQueue", "Queue", "QueueStatus", "Row"]

MOST_JOBS = 50_000


class QueueStatus(msgspec.Struct, frozen=True, rename="camel"):
    pending: int
    running: int
    waiting: int
    """Jobs in another queue, which wait for a chat model or a team's server."""
    failed: int
    oldest_seconds: float | None
    done_last_minute: int

    @property
    def backlog(self) -> int:
        return self.pending + self.running


class BaseQueue:
    """What the local queue and a team's have in common. A job is leased, then acknowledged, failed or released."""

    def __init__(self, huey: JobHuey, storage: Storage) -> None:
        self.huey, self.storage = huey, storage

    def enqueue(self, job: Job, job_id: str | None = None) -> None:
        """Returns once the job is on disk."""
        self._check_room(job)
        self.storage.enqueue(self.encode(job, job_id or new_id()), self.priority(job))

    def _check_room(self, job: Job) -> None:
        """Only what brings new text is turned away, so a delete always gets in. An import waits for room by itself."""
        if isinstance(job, Capture | Save | Share) and self.storage.queue_size() >= MOST_JOBS:
            raise Fault(f"The queue is full, with {MOST_JOBS:,} jobs. Run `evolving-memory doctor`.")

    def priority(self, job: Job) -> int:
        return self.huey.task_for(job).priority

    def encode(self, job: Job, job_id: str) -> bytes:
        return self.huey.encode(job, job_id)

    def decode(self, row: Row) -> tuple[str, Job]:
        """Returns the job's id and the job."""
        try:
            return self.huey.decode(row.data)
        except (ValueError, TypeError, AttributeError, KeyError, msgspec.ValidationError) as error:
            raise Fault(f"Job {row.id} cannot be read.") from error

    def lease(self, most: int, most_bytes: int) -> list[Row]:
        """Takes the next jobs of the highest priority, and counts an attempt at each."""
        return self.storage.lease(most, most_bytes)

    def ack(self, *ids: int) -> None:
        self.storage.ack(*ids)

    def fail(self, row_id: int, error: str) -> None:
        """Retries a running job as its task says, or makes it a dead letter."""
        if (row := self.get(row_id)) and row.state == "running":
            self.storage.fail(row.id, error, self._retry_delay(row))

    def fail_running(self, error: str) -> None:
        """Takes back what a dead worker left. Those jobs are due at once, so that no later one overtakes them."""
        for row in self.storage.running():
            self.storage.fail(row.id, error, None if self._retry_delay(row) is None else 0)

    def _retry_delay(self, row: Row) -> float | None:
        try:
            return self.huey.task_for(self.decode(row)[1]).retry_delay(row.attempts)
        except Fault:  # Trying again would not make it readable.
            return None

    def release(self, *ids: int) -> None:
        """Gives jobs back without counting the attempt: the fault was not theirs."""
        self.storage.release(*ids)

    def release_all(self) -> None:
        self.release(*(row.id for row in self.storage.running()))

    def drop(self, row_id: int, *, running: bool = False) -> bool:
        """Discards a job. One that is running stays, unless `running`."""
        return self.storage.drop(row_id, running=running)

    def rewrite(self, row: Row, job: Job) -> None:
        """Puts another job in this one's place, under the same id."""
        self.storage.rewrite(row.id, self.encode(job, self.decode(row)[0]))

    def get(self, row_id: int) -> Row | None:
        return next((row for row in self.storage.rows(after=row_id - 1, limit=1) if row.id == row_id), None)

    def rows(self, limit: int, state: JobState | None = None) -> list[Row]:
        """The oldest jobs of every queue in the storage."""
        return self.storage.rows(limit=limit, state=state)

    def jobs(self) -> Iterator[tuple[Row, Job]]:
        """The readable jobs of every queue in the storage, oldest first."""
        for row in self.all_rows():
            with suppress(Fault):
                yield row, self.decode(row)[1]

    def job_ids(self) -> set[str]:
        return self.storage.job_ids()

    def shrink(self) -> None:
        """Gives back the room that a backlog took."""
        self.storage.shrink()

    def scrub(self) -> None:
        """Clears the payloads of removed jobs off the disk."""
        self.storage.scrub()

    def describe(self, row: Row) -> dict[str, Any]:
        try:
            payload = msgspec.to_builtins(self.decode(row)[1])
        except Fault:
            payload = {"job": "unreadable", "data": row.data.decode(errors="replace")}
        return {
            "id": row.id,
            "job": payload.pop("job"),
            "state": "waiting" if row.state == "pending" and row.queue != self.storage.name else row.state,
            "attempts": row.attempts,
            "enqueuedAt": f"{datetime.fromtimestamp(row.enqueued_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "error": row.error,
            "payload": payload,
        }

    def retry(self, row: int | None) -> int:
        """Queue a dead letter again, or all of them. Returns how many."""
        count = self.storage.dlq_requeue(receipt=row)
        if row is not None and not count:
            raise Fault(f"There is no failed job {row}.")
        return count

    def all_rows(self) -> Iterator[Row]:
        after = 0
        while rows := self.storage.rows(after=after):
            yield from rows
            after = rows[-1].id

    def status(self) -> QueueStatus:
        counts = self.storage.counts()
        failed = sum(count for (_, state), count in counts.items() if state == "failed")
        pending, running = counts.get((MAIN, "pending"), 0), counts.get((MAIN, "running"), 0)
        waiting = sum(counts.values()) - pending - running - failed
        return QueueStatus(pending, running, waiting, failed, self.storage.oldest_seconds(), self.storage.done_lately())


class Queue(BaseQueue):
    """One of the queues in a data folder's file. Open it with `pipeline.tasks.open_queue`."""

    storage: LeasedStorage

    def __init__(self, huey: JobHuey, home: Home, name: str) -> None:
        super().__init__(huey, LeasedStorage(name, home.queue))
        self._home = home

    def named(self, name: str) -> "Queue":
        """Another queue in the same file."""
        return Queue(self.huey, self._home, name)

    def enqueue(self, job: Job, job_id: str | None = None) -> None:
        """Returns once the job is on disk, in the queue that its task names."""
        self.storage.enqueue_together([self._entry(job, job_id or new_id())])

    def enqueue_backlog(self, job: Distill) -> None:
        """Queues a turn of an old conversation, behind those of the conversations that are going on."""
        queue, data, _ = self._entry(replace(job, backlog=True), new_id())
        self.storage.enqueue_together([(queue, data, BULK)])

    def enqueue_turn(self, capture: Capture | None, distill: Distill | None) -> None:
        """Queues both jobs for the price of one sync."""
        self.storage.enqueue_together([self._entry(job, new_id()) for job in (capture, distill) if job])

    def _entry(self, job: Job, job_id: str) -> tuple[str, bytes, int]:
        self._check_room(job)
        return self.huey.task_for(job).queue, self.encode(job, job_id), self.priority(job)

    def matching(self, fields: dict[str, str], most: int = MOST_JOBS) -> list[tuple[Row, float]]:
        """The next pending jobs whose fields have these values, each with the seconds until it is due."""
        return self.storage.matching(fields, most)

    def take(self, *ids: int) -> None:
        """Leases these jobs, which the caller has picked."""
        self.storage.take(*ids)

    def has_retries(self, row: Row) -> bool:
        """Whether a job, as it was before it was taken, may be tried again if this attempt fails."""
        return self._retry_delay(row._replace(attempts=row.attempts + 1)) is not None

    def postpone(self, seconds: float, *ids: int) -> None:
        """Gives jobs back, with the attempt counted."""
        self.storage.postpone(seconds, *ids)

    def is_running(self, kind: type[Job]) -> bool:
        """Whether a job of this kind has been leased."""
        for row in self.storage.running():
            with suppress(Fault):
                if isinstance(self.decode(row)[1], kind):
                    return True
        return False

    def count_unfinished(self, least_priority: int) -> int:
        return self.storage.count_unfinished(least_priority)

    def first_unfinished(self, least_priority: int) -> int | None:
        """The id of the oldest job of at least this priority that is pending or running."""
        return self.storage.first_unfinished(least_priority)

    def drop_expired(self) -> None:
        """Discards what has waited longer than its task's `expires`. Such a task has a queue to itself."""
        for declared in self.huey.declared.values():
            if declared.expires and declared.queue != MAIN:
                self.storage.drop_older(declared.expires, declared.queue)

    def close(self) -> None:
        self.storage.close()
