"""Operations on the queue, and the figures of how the worker has been doing."""

import sqlite3
from contextlib import suppress
from datetime import datetime
from statistics import median
from typing import Annotated, Any

from msgspec import Meta

from pipeline.activity.progress import Advance, work_of
from pipeline.domain.jobs import BULK
from pipeline.errors import Fault
from pipeline.queue.broker import DISTILL
from workers.operations.call import Call, Service
from workers.operations.declare import Arguments, Result, operation

RECALLS_PLOTTED = 60
JOBS_READ = 200


class Shown(Arguments, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20


class Jobs(Result, frozen=True):
    counts: Any
    jobs: list[dict[str, Any]]
    """The dead letters first. They come without their payloads."""
    fault: str | None


@operation("queue")
def read_queue(call: Call, arguments: Shown) -> Jobs:
    writer = call.service.writer
    queue, limit = writer.queue, arguments.limit
    rows = {row.id: row for row in (*queue.rows(limit, "failed"), *queue.rows(limit))}
    jobs = [queue.describe(row) | {"payload": None} for row in list(rows.values())[:limit]]
    return Jobs(counts=queue.status(), jobs=jobs, fault=writer.fault)


class Underway(Result, frozen=True):
    work: list[Advance]


@operation("progress")
def read_progress(call: Call, arguments: Arguments) -> Underway:
    """How far each import and backfill has come, and the distilling of the turns that wait."""
    queue, progress = call.service.queue, call.service.progress
    queued = []
    for row in queue.storage.unfinished(BULK, JOBS_READ):
        with suppress(Fault):  # The writer reports a job that cannot be read.
            queued.append(work_of(queue.decode(row)[1]))
    return Underway(work=[*progress.of_runs(filter(None, queued)), *_distilling(call.service)])


def _distilling(service: Service) -> list[Advance]:
    counts = service.queue.storage.counts()
    return service.progress.of_distilling(sum(counts.get((DISTILL, state), 0) for state in ("pending", "running")))


class Retry(Arguments, frozen=True):
    id: Annotated[int, Meta(ge=1, lt=2**53)] | None = None
    """Without it, every dead letter."""


class Retried(Result, frozen=True):
    retried: int


@operation("queue_retry")
def retry_jobs(call: Call, arguments: Retry) -> Retried:
    if call.caller.read_only:
        raise Fault(f"Memory is read-only here: {call.caller.read_only}")
    return Retried(retried=call.service.writer.queue.retry(arguments.id))


class Series(Result, frozen=True):
    recalls: list[tuple[datetime, float]]
    """The milliseconds of the latest recalls."""
    median: float | None
    backlog: list[tuple[datetime, int]]


@operation("trends")
def read_trends(call: Call, arguments: Arguments) -> Series:
    trends = call.service.trends
    recalls = trends.recall_times(RECALLS_PLOTTED)
    middle = median(milliseconds for _, milliseconds in recalls) if recalls else None
    return Series(recalls=recalls, median=middle, backlog=trends.backlog())


def sample_backlog(service: Service) -> None:
    # A gap in a plot is no reason for the worker to stop.
    with suppress(sqlite3.Error):
        _distilling(service)  # So that it counts from the start, whenever a page is opened.
        if jobs := service.writer.queue.status().backlog:
            service.trends.note_backlog(jobs)
