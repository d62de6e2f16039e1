"""What import and backfill share: feeding the worker a little at a time, and telling what came of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import click

from pipeline.activity.progress import Progress, work_of
from pipeline.domain.jobs import BULK, Job
from pipeline.domain.records import new_id
from pipeline.errors import Fault
from pipeline.home import open_home
from pipeline.settings import Settings, load_settings
from workers.cli.common import NOWHERE, say, short
from workers.cli.queue import open_queue, wait_until
from workers.client import Client

T = TypeVar("T")

BATCH_BYTES = 48 * 1024
JOBS_AHEAD = 4
RECEIPTS_AT_ONCE = 16
FAULTS_SHOWN = 100

only_project_option = click.option(
    "--project", help="Only this project: its id or absolute folder. Default: every project."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only read, and tell what was found.")


def settings_to_write(dry_run: bool) -> Settings:
    settings = load_settings(open_home())
    if not (settings.writes or dry_run):
        raise Fault("Nothing comes in while `enabled`, `mode` or EVOLVING_MEMORY_MODE keeps memory from writing.")
    return settings


def batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Run:
    """The jobs of one command, which can be undone together."""

    def __init__(self) -> None:
        self.id = new_id()
        self.outcomes = Counter[str]()
        self.bad = 0
        self._unanswered: list[str] = []
        self._share: float | None = None

    @contextmanager
    def progress(self, description: str) -> Iterator[Callable[[int, float | None], None]]:
        """As `progress` below, and the web manager shows the share too."""
        with progress(description) as advance:

            def note(done: int, share: float | None) -> None:
                self._share = share
                advance(done, share)

            yield note

    def complain(self, fault: Fault) -> None:
        self.bad += 1
        if self.bad <= FAULTS_SHOWN:
            say(str(fault), err=True)

    def send(self, jobs: Iterable[Job]) -> None:
        """Returns once they have all been committed."""
        queue, client = open_queue(open_home()), Client(open_home())
        try:
            with closing(Progress(open_home())) as noted, noted.running(self.id):
                for job in jobs:
                    self._unanswered.append(new_id())
                    if work := work_of(job):
                        noted.note_sent(self.id, work, self._share)
                    queue.enqueue(job, self._unanswered[-1])
                    # Reading only a little ahead of the worker keeps the queue's file small and the progress bar true.
                    wait_until(lambda: queue.count_unfinished(BULK) < JOBS_AHEAD)
                    if len(self._unanswered) >= RECEIPTS_AT_ONCE:
                        self._collect(client)
                # Governance, which has a lower priority, may go on afterwards.
                wait_until(lambda: not queue.count_unfinished(BULK))
        except KeyboardInterrupt:
            raise Fault(f"Interrupted. Run the command again to go on; nothing is doubled. {self.undo_hint}") from None
        if self._unanswered:
            self._collect(client)

    @property
    def undo_hint(self) -> str:
        return f"`evolving-memory undo {short(self.id)}` takes back what it changed."

    def check(self) -> None:
        if self._unanswered:
            raise Fault(
                "Some of it has not come in: a job failed (`evolving-memory queue list` shows why), or a delete took "
                "it out of the queue. Run the command again; nothing is doubled."
            )

    def _collect(self, client: Client) -> None:
        receipts = client.call("receipts", {"ids": self._unanswered}, NOWHERE)
        for outcomes in receipts.values():
            self.outcomes.update(outcomes)
        self._unanswered = [job for job in self._unanswered if job not in receipts]


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, float | None], None]]:
    """Gives a function that takes the number done and, if it is known, their share of the whole."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), "{task.fields[done]:,}", TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None, done=0)
        yield lambda done, share: bar.update(task, done=done, total=None if share is None else 1, completed=share)
