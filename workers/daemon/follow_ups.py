"""Queues the work that a commit calls for: governance and the search for patterns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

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

    @contextmanager
    def committing(self, draft: Draft, jobs: Sequence[Job]) -> Iterator[None]:
        """Queues them before the commit, so that a crash loses none."""
        for project, noticed in draft.noticed.items():
            if draft.store.cache(project).links.count("proposed") >= MOST_OPEN:
                noticed = [ids for ids in noticed if len(ids) == 1]
            for start in range(0, len(noticed), NOTICED_AT_ONCE):
                self._queue.enqueue(Govern(project=project, noticed=tuple(noticed[start : start + NOTICED_AT_ONCE])))
        for examination in examinations(draft, jobs):
            self._queue.enqueue(examination)
        yield
