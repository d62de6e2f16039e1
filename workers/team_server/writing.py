"""The server's writer, the workers that embed for it, and how an API server hands it a job."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from pipeline.domain.jobs import Job
from pipeline.domain.records import Receipt
from pipeline.errors import Fault, Refused, Unavailable
from pipeline.home import Home
from pipeline.models.serve import Models, Vector
from pipeline.store.migrate import migrate_by_commit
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


class TeamCluster:
    """Implements `Cluster`."""

    def __init__(self, table: TeamTable, queue: TeamQueue, embedder: str) -> None:
        self._table, self._queue, self._embedder = table, queue, embedder

    def ready_vectors(self) -> dict[str, Vector]:
        return self._queue.redis.leased_vectors(self._embedder)

    def answer(self, outcomes: Mapping[str, object]) -> None:
        self._queue.redis.put_answers({i: msgspec.json.encode(_answer(outcome)) for i, outcome in outcomes.items()})

    def reopen(self) -> Store:
        # A commit that seemed to fail may yet land. Behind the claim it can't, so what is read next is final.
        self._table.claim()
        migrate_by_commit(self._table)
        return Store(self._table)


def _answer(outcome: object) -> Answer:
    if isinstance(outcome, Fault):
        return Answer(error=str(outcome), refused=isinstance(outcome, Refused))
    return Answer(outcome)


def team_writer(home: Home, table: TeamTable, models: Models, queue: TeamQueue) -> Writer:
    """It queues no follow-ups: each machine makes its own proposals and patterns, and nobody browses this catalog."""
    cluster = TeamCluster(table, queue, models.embedder_id)
    return Writer(home, cluster.reopen(), models, Foreground(), queue, cluster=cluster)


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


def await_answer(queue: TeamQueue, job_id: str) -> Answer:
    give_up = time.monotonic() + ANSWER_SECONDS
    while (answer := queue.redis.answer(job_id)) is None:
        if time.monotonic() > give_up:
            raise Unavailable("The change is queued on the team's server, whose writer is busy or down.")
        time.sleep(POLL_SECONDS)
    return msgspec.json.decode(answer, type=Answer)


class RemoteWriter:
    """Implements `JobWriter` for a writer that runs on another machine."""

    fault = None

    def __init__(self, queue: TeamQueue, follower: Follower) -> None:
        self.queue, self._follower = queue, follower

    def submit(self, job: Job, job_id: str) -> Future[Any]:
        """Returns once the job is committed and this server's caches show it."""
        self.queue.enqueue(job, job_id)
        answer = self._await(job_id)
        if answer.error:
            raise (Refused if answer.refused else Fault)(answer.error)
        self._follower.catch_up()
        future: Future[Any] = Future()
        future.set_result(answer.result)
        return future

    def _await(self, job_id: str) -> Answer:
        return await_answer(self.queue, job_id)

    def has_receipt(self, job_id: str) -> bool:
        return bool(self._follower.store.table.records(Receipt, id=job_id))

    def result(self, job_id: str) -> object:
        [receipt] = self._follower.store.table.records(Receipt, id=job_id)
        return msgspec.json.decode(receipt.result)
