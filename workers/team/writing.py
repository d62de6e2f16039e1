"""The server's writer, the workers that embed for it, and how an API server hands it a job."""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from pipeline.domain.jobs import Job
from pipeline.domain.records import Receipt
from pipeline.errors import Fault, Refused, Unavailable
from pipeline.home import Home
from pipeline.models.serve import Models, Vector
from pipeline.store.draft import Draft
from pipeline.store.store import Store
from pipeline.team.follower import Follower
from pipeline.team.queue import TeamQueue
from pipeline.team.table import TeamTable
from workers.daemon.writer import Writer, texts_to_embed
from workers.foreground import Foreground

ANSWER_SECONDS, POLL_SECONDS, RETRY_SECONDS = 8, 0.02, 1


class Answer(msgspec.Struct, frozen=True):
    result: Any = None
    error: str | None = None
    refused: bool = False


class TeamWriter(Writer):
    queue: TeamQueue

    def __init__(self, home: Home, table: TeamTable, models: Models, queue: TeamQueue) -> None:
        table.claim()
        self._table = table
        super().__init__(home, Store(table), models, Foreground(), queue)

    def _recover(self) -> None:
        # A commit that seemed to fail may yet land. Behind the claim it can't, so what is read next is final.
        self._table.claim()
        self._store = Store(self._table)
        super()._recover()

    def _queue_noticed(self, draft: Draft, done: list[Job]) -> None:
        """Proposals and patterns wait for one person's approval, so each machine makes its own."""

    def _queue_filing(self, draft: Draft, done: list[Job]) -> None:
        """Nobody browses the server's catalog."""

    def _embed(self, texts: list[str], vectors: dict[str, Vector]) -> None:
        vectors |= self.queue.redis.leased_vectors(self._models.embedder_id)
        super()._embed([text for text in texts if text not in vectors], vectors)

    def _tell(self, job_ids: list[str], error: Fault | None) -> None:
        failed = error and Answer(error=str(error), refused=isinstance(error, Refused))
        self.queue.redis.put_answers({i: msgspec.json.encode(failed or Answer(self.result(i))) for i in job_ids})


def prepare_jobs(queue: TeamQueue, models: Models, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            prepare_next(queue, models)
        except Unavailable:
            stopping.wait(RETRY_SECONDS)


def prepare_next(queue: TeamQueue, models: Models) -> None:
    if row := queue.redis.next_to_prepare():
        vectors = {}
        with suppress(Exception):  # The writer meets the same error, and counts it against the job.
            vectors = {text: models.embed_document(text) for text in texts_to_embed(queue.decode(row)[1])}
        queue.redis.put_vectors(row, models.embedder_id, vectors)


class RemoteWriter:
    """What the operations use of a `Writer`, for one that runs on another machine."""

    fault = None

    def __init__(self, queue: TeamQueue, store: Follower) -> None:
        self.queue, self._store = queue, store

    def submit(self, job: Job, job_id: str) -> Future[Any]:
        """Returns once the job is committed and this server's caches show it."""
        self.queue.enqueue(job, job_id)
        answer = self._await(job_id)
        if answer.error:
            raise (Refused if answer.refused else Fault)(answer.error)
        self._store.catch_up()
        future: Future[Any] = Future()
        future.set_result(answer.result)
        return future

    def _await(self, job_id: str) -> Answer:
        give_up = time.monotonic() + ANSWER_SECONDS
        while (answer := self.queue.redis.answer(job_id)) is None:
            if time.monotonic() > give_up:
                raise Unavailable("The change is queued on the team's server, whose writer is busy or down.")
            time.sleep(POLL_SECONDS)
        return msgspec.json.decode(answer, type=Answer)

    def has_receipt(self, job_id: str) -> bool:
        return bool(self._store.table.records(Receipt, id=job_id))
