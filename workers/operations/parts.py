"""What the operations need of the parts that are built above them: the writer, and the link to a team."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Protocol

from pipeline.domain.jobs import Job

if TYPE_CHECKING:
    from pipeline.queue.broker import BaseQueue
    from pipeline.recall.recall import RecallRequest, Shared
    from workers.operations.call import Call
    from workers.operations.declare import Operation


class JobWriter(Protocol):
    """The one writer, in this process or on another machine."""

    @property
    def queue(self) -> BaseQueue: ...

    @property
    def fault(self) -> str | None:
        """Why nothing can be committed just now."""

    def submit(self, job: Job, job_id: str) -> Future[Any]:
        """Queues the job. The future is done once the job has been committed."""

    def has_receipt(self, job_id: str) -> bool: ...

    def result(self, job_id: str) -> object:
        """What a job with a receipt returned."""


class Team(Protocol):
    """The servers that this machine's projects are linked to."""

    def run(self, operation: Operation, call: Call, arguments: Any) -> object:
        """Runs the operation here, on the project's server, or on both."""

    def recall(self, call: Call, request: RecallRequest) -> Shared | None:
        """Starts a recall on the project's server, if it has one."""

    def notices(self, call: Call) -> list[str]:
        """What the user must be told about the project's link."""

    def erasure_notes(self, call: Call, ids: Collection[str]) -> tuple[str, ...]:
        """Says what becomes of the team's copies if these memories are erased."""
