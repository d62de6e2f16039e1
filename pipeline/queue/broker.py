"""The queue as the programs use it: typed jobs in and out of Huey."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from huey import Huey
from huey.registry import Message
from huey.serializer import JSONSerializer

from pipeline.domain.jobs import AnyJob, Capture, Distill, Job, Save, Share
from pipeline.domain.records import new_id
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.queue.storage import LeasedStorage, Row

MOST_JOBS = 50_000
MAIN = "memory"
DISTILL = "distill"
"""Its jobs wait for a chat model. Queue a turn's capture first: `Queue(home, DISTILL).enqueue(Distill(...))`."""
OUTBOX = "outbox"
"""Its jobs wait for a team's server."""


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


class Queue:
    def __init__(self, home: Home, name: str = MAIN) -> None:
        self._huey = Huey(
            name,
            storage_class=LeasedStorage,
            filename=str(home.queue),
            fsync=True,
            timeout=30,
            results=False,
            serializer=JSONSerializer(),
        )
        self.storage: LeasedStorage = self._huey.storage

    def enqueue(self, job: Job, job_id: str | None = None) -> None:
        """Returns once the job is on disk."""
        self._check_room(job)
        self.storage.enqueue(self.encode(job, job_id or new_id()), job.priority)

    def enqueue_turn(self, capture: Capture | None, distill: Distill | None) -> None:
        """Both jobs, for the price of one sync."""
        if capture:
            self._check_room(capture)
        both = ((MAIN, capture), (DISTILL, distill))
        with self.storage.db(commit=True) as cursor:
            cursor.executemany(
                "insert into task (queue, data, priority) values (?, ?, ?)",
                [(name, self.encode(job, new_id()), job.priority) for name, job in both if job],
            )

    def _check_room(self, job: Job) -> None:
        """Only what brings new text is turned away, so a delete always gets in. An import waits for room by itself."""
        if isinstance(job, Capture | Save | Share) and self.storage.queue_size() >= MOST_JOBS:
            raise Fault(f"The queue is full, with {MOST_JOBS:,} jobs. Run `evolving-memory doctor`.")

    def encode(self, job: Job, job_id: str) -> bytes:
        # Huey would name a task after its module, and moving that would strand queued jobs.
        fields = msgspec.to_builtins(job)
        return bytes(self._huey.serializer.serialize(Message(job_id, fields.pop("job"), args=(), kwargs=fields)))

    def decode(self, row: Row) -> tuple[str, Job]:
        try:
            message = self._huey.serializer.deserialize(row.data)
            return message.id, msgspec.convert(message.kwargs | {"job": message.name}, AnyJob)
        except (ValueError, TypeError, AttributeError, msgspec.ValidationError) as error:
            raise Fault(f"Job {row.id} cannot be read.") from error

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
