"""Queues the work that a commit calls for: governance, filing and the search for patterns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pipeline.consolidate import filing
from pipeline.consolidate.governance import NOTICED_AT_ONCE
from pipeline.domain.jobs import Govern, Job
from pipeline.evolve.notice import examinations
from pipeline.queue.broker import BaseQueue
from pipeline.store.draft import Draft
from pipeline.store.proposing import MOST_OPEN


class FollowUps:
    """Implements `CommitObserver`."""

    def __init__(self, queue: BaseQueue) -> None:
        self._queue = queue
        self._filing: set[str] = set()
        """The projects whose filing is queued."""

    @contextmanager
    def committing(self, draft: Draft, jobs: Sequence[Job]) -> Iterator[None]:
        self._queue_noticed(draft, jobs)  # Before the commit, so that a crash loses none.
        yield
        self._queue_filing(draft, jobs)  # What is unfiled shows in the store, so after a crash the next commit asks.

    def _queue_noticed(self, draft: Draft, jobs: Sequence[Job]) -> None:
        for project, noticed in draft.noticed.items():
            if draft.store.cache(project).links.count("proposed") >= MOST_OPEN:
                noticed = [ids for ids in noticed if len(ids) == 1]
            for start in range(0, len(noticed), NOTICED_AT_ONCE):
                self._queue.enqueue(Govern(project=project, noticed=tuple(noticed[start : start + NOTICED_AT_ONCE])))
        for examination in examinations(draft, jobs):
            self._queue.enqueue(examination)

    def _queue_filing(self, draft: Draft, jobs: Sequence[Job]) -> None:
        self._filing -= {job.project for job in jobs if isinstance(job, Govern) and not job.noticed}
        for project in draft.projects() - self._filing:
            if draft.store.is_loaded([project]) and filing.is_due(draft.store.cache(project)):
                self._filing.add(project)
                self._queue.enqueue(Govern(project=project))
