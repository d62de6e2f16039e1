"""The Huey instance's class: it knows which task runs which job, and turns jobs into Huey's messages and back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from huey import Huey
from huey.serializer import JSONSerializer
from huey.storage import BaseStorage

from pipeline.domain.format1 import upgrade_job
from pipeline.domain.jobs import Job
from pipeline.domain.records import Memory

MAIN = "memory"
DISTILL = "distill"
"""Its jobs wait for a chat model."""
OUTBOX = "outbox"
"""Its jobs wait for a team's server."""

J = TypeVar("J", bound=Job)


@dataclass(frozen=True)
class Declared:
    """A Huey task, with the options that Huey lacks."""

    task: Any
    job: type[Job]
    queue: str
    alone: bool
    embeds: Callable[[Any], Iterable[Memory]] | None
    after_commit: Callable[..., None] | None

    @property
    def priority(self) -> int:
        return int(self.task.task_class.default_priority)

    @property
    def expires(self) -> float | None:
        """The seconds for which a job may wait."""
        return self.task.task_class.default_expires  # type: ignore[no-any-return]

    def retry_delay(self, attempts: int) -> float | None:
        """The seconds to wait after this many failed attempts, or None if no retry is left."""
        backoff = self.task.task_class.default_retry_backoff or 1
        return None if attempts > self.task.retries else float(self.task.retry_delay * backoff ** (attempts - 1))


class JobHuey(Huey):  # type: ignore[misc]
    """Has no storage of its own, since each data folder and each team has one. A `Queue` joins the two."""

    def __init__(self) -> None:
        super().__init__(MAIN, storage_class=BaseStorage, results=False, serializer=JSONSerializer())
        self.declared: dict[str, Declared] = {}
        self.periodic: list[Any] = []

    def task(
        self,
        *,
        job: type[J],
        priority: int,
        queue: str = MAIN,
        alone: bool = False,
        embeds: Callable[[J], Iterable[Memory]] | None = None,
        after_commit: Callable[..., None] | None = None,
        **options: Any,
    ) -> Callable[[Callable[[Any, Any, J], object]], Any]:
        """Huey's decorator, with these options besides its own.

        job: the task's arguments. Its tag names the task, so renaming the function strands nothing.
        queue: where the job waits. The writer takes only from `MAIN`.
        alone: it reads the table itself, and so cannot share a commit with other jobs.
        embeds: gives the memories whose vectors it needs, which are then made ahead and in parallel.
        after_commit: runs before the job is acknowledged, and again if the job is delivered again.
        """
        declare = super().task(name=_tag(job), priority=priority, **options)

        def decorate(function: Callable[[Any, Any, J], object]) -> Any:
            task = declare(function)
            self.declared[_tag(job)] = Declared(task, job, queue, alone, embeds, after_commit)
            return task

        return decorate

    def periodic_task(self, schedule: Callable[..., bool], **options: Any) -> Callable[[Callable[..., None]], Any]:
        """Huey's decorator. It also lists the task in `periodic`, so that a missed run can be made up for."""
        declare = super().periodic_task(schedule, **options)

        def decorate(function: Callable[..., None]) -> Any:
            self.periodic.append(declare(function))
            return self.periodic[-1]

        return decorate

    def due(self, minute: datetime) -> list[Any]:
        """The periodic tasks whose schedule names this minute."""
        return [task for task in self.periodic if task.s().validate_datetime(minute)]

    def task_for(self, job: Job) -> Declared:
        return self.declared[_tag(type(job))]

    def encode(self, job: Job, job_id: str) -> bytes:
        fields = msgspec.to_builtins(job)
        del fields["job"]
        return bytes(self.serialize_task(self.task_for(job).task.task_class(kwargs=fields, id=job_id)))

    def decode(self, data: bytes) -> tuple[str, Job]:
        """Returns the job's id and the job."""
        message = self.serializer.deserialize(data)
        # Huey puts the task's module before its name. Release 0.1.0 wrote the name alone.
        module, _, name = message.name.rpartition(".")
        fields = message.kwargs if module else upgrade_job(name, message.kwargs)
        return message.id, msgspec.convert(fields, self.declared[name].job)


def _tag(job: type[Job]) -> str:
    return str(job.__struct_config__.tag)
