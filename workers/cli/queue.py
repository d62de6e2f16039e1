"""Commands on the queue. They read its file, so they work while the worker is down."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from pipeline.errors import Fault
from pipeline.home import Home, open_home
from workers.cli.common import NOWHERE, json_option, report, shown, table
from workers.client import Client, Json

if TYPE_CHECKING:
    from pipeline.queue.broker import Queue
    from pipeline.queue.contract import JobState

POLL_SECONDS = 0.03
CHECK_SECONDS = 1
STUCK_CHECKS = 5


def open_queue(home: Home) -> "Queue":
    from pipeline import tasks  # Most commands need no queue, and start sooner without Huey.

    return tasks.open_queue(home)


@click.group()
def queue() -> None:
    """See and manage the queued jobs."""


@queue.command()
@click.option("--watch", is_flag=True, help="Print it again each second, until interrupted.")
@json_option
def status(watch: bool, as_json: bool) -> None:
    """Count the jobs, with the age of the oldest and the throughput."""
    jobs = open_queue(open_home())
    report(jobs.status(), as_json, show_status)
    try:
        while watch:
            time.sleep(1)
            report(jobs.status(), as_json, show_status)
    except KeyboardInterrupt:
        pass


def show_status(counts: Json) -> str:
    text = ", ".join(f"{counts[state]} {state}" for state in ("pending", "running", "waiting", "failed"))
    oldest = "" if counts["oldestSeconds"] is None else f"; the oldest is {counts['oldestSeconds']:.0f} s old"
    return f"{text}{oldest}; {counts['doneLastMinute']} done in the last minute"


@queue.command("list")
@click.option("--state", type=click.Choice(["pending", "running", "failed"]), help="Only these.")
@click.option("--limit", "-n", type=click.IntRange(1), default=50, help="How many. Default: 50.")
@json_option
def list_jobs(state: "JobState | None", limit: int, as_json: bool) -> None:
    """List jobs, oldest first."""
    jobs = open_queue(open_home())
    columns = ("id", "job", "state", "attempts", "enqueuedAt", "error")

    def show(found: Json) -> str:
        rows = (
            ["" if job[column] is None else shown(column, job[column]) for column in columns] for job in found["jobs"]
        )
        return table(("ID", "JOB", "STATE", "ATTEMPTS", "QUEUED", "ERROR"), rows, "The queue is empty.")

    described = map(jobs.describe, jobs.rows(limit, state))
    report({"jobs": [{column: job[column] for column in columns} for job in described]}, as_json, show)


@queue.command()
@click.argument("id", type=int)
@json_option
def show(id: int, as_json: bool) -> None:
    """Show one job, with its payload."""
    jobs = open_queue(open_home())
    if not (row := jobs.get(id)):
        raise Fault(f"There is no job {id}. It may have finished.")
    report(jobs.describe(row), True, str)


@queue.command()
@click.argument("id", type=int, required=False)
@click.option("--all", "every", is_flag=True, help="Every failed job, as when no id is given.")
@json_option
def retry(id: int | None, every: bool, as_json: bool) -> None:
    """Queue a failed job again, or all of them."""
    home = open_home()
    count = open_queue(home).retry(None if every else id)
    if count:
        Client(home).start()
    report({"retried": count}, as_json, lambda _: f"Queued again: {count}.")


@queue.command()
@click.argument("id", type=int)
@json_option
def drop(id: int, as_json: bool) -> None:
    """Discard a job, and what it would have remembered."""
    if not open_queue(open_home()).drop(id):
        raise Fault(f"There is no job {id}, or it is running.")
    report({"dropped": id}, as_json, lambda _: f"Dropped job {id}.")


@queue.command()
@click.option("--timeout", type=float, help="Give up after this many seconds.")
@json_option
def wait(timeout: float | None, as_json: bool) -> None:
    """Start the worker if need be, and return when no job is left that can run."""
    jobs = open_queue(open_home())
    wait_until(lambda: not jobs.status().backlog, timeout)
    report(jobs.status(), as_json, show_status)


def wait_until(done: Callable[[], bool], timeout: float | None = None) -> None:
    """Keeps a worker going meanwhile, and gives up if that can commit nothing."""
    started = checked = time.monotonic()
    client, stuck = Client(open_home()), 0
    while not done():
        serving = client.start()
        if timeout is not None and time.monotonic() - started > timeout:
            raise Fault(f"Jobs are still queued after {timeout:g} s.")
        if serving and time.monotonic() - checked > CHECK_SECONDS:
            fault, checked = client.call("status", {}, NOWHERE)["fault"], time.monotonic()
            stuck = stuck + 1 if fault else 0
            if stuck >= STUCK_CHECKS:
                raise Fault(f"The jobs are safe in the queue, but cannot be committed: {fault}")
        time.sleep(POLL_SECONDS)


COMMANDS = (queue,)
