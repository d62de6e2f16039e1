"""What a queue's storage must do beyond Huey's own: keep a job, in its place, until it is acknowledged."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol

THROUGHPUT_SECONDS = 60

JobState = Literal["pending", "running", "failed"]


class Row(NamedTuple):
    """A stored job. Its id is never used twice."""

    id: int
    queue: str
    data: bytes
    state: JobState
    attempts: int
    enqueued_at: float
    error: str | None


class Storage(Protocol):
    name: str

    def enqueue(self, data: bytes, priority: int) -> None:
        """Returns once the job is on disk."""

    def queue_size(self) -> int: ...

    def lease(self, most: int, most_bytes: int) -> list[Row]:
        """Marks the next batch as running and counts an attempt. Returns the rows as they were before."""

    def running(self) -> list[Row]: ...

    def ack(self, *ids: int) -> None:
        """Removes finished jobs."""

    def fail(self, row: int, error: str, retry_in: float | None) -> None:
        """Gives a running job back, due after these seconds. With None, it becomes a dead letter."""

    def release(self, *ids: int) -> None:
        """Gives running jobs back without counting the attempt."""

    def dlq_requeue(self, count: int | None = None, receipt: int | None = None) -> int:
        """Queues dead letters again, with no attempts. Returns how many."""

    def drop(self, row: int, *, running: bool = False) -> bool:
        """Discards a job. One that is running stays, unless `running`."""

    def rewrite(self, row: int, data: bytes) -> None: ...

    def rows(self, *, after: int = 0, limit: int = 100, state: JobState | None = None) -> list[Row]:
        """The jobs of every queue in this storage, oldest first."""

    def job_ids(self) -> set[str]:
        """The ids that the jobs were enqueued with, in any state."""

    def counts(self) -> dict[tuple[str, JobState], int]:
        """The number of jobs by queue and state."""

    def oldest_seconds(self) -> float | None: ...

    def done_lately(self) -> int:
        """How many jobs were acknowledged within `THROUGHPUT_SECONDS`."""

    def shrink(self) -> None:
        """Gives back the room that a backlog took."""

    def scrub(self) -> None:
        """Clears the payloads of removed jobs off the disk."""


def first_batch(due: Iterable[tuple[Row, float]], most_bytes: int) -> list[Row]:
    """The next jobs of one priority. A job that has failed before runs alone, so that it harms no other."""
    rows: list[Row] = []
    level = None
    for row, priority in due:
        most_bytes -= len(row.data)
        if rows and (row.attempts or rows[0].attempts or priority != level or most_bytes < 0):
            break
        rows.append(row)
        level = priority
    return rows
