"""The one writer: takes jobs from the queue, commits each batch with its receipts, then acknowledges it."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Any, NamedTuple, Protocol

import msgspec

from pipeline.domain.jobs import Erase, Job
from pipeline.domain.records import Memory, Receipt
from pipeline.errors import Fault, Refused, Unavailable
from pipeline.home import Home, check_writable
from pipeline.index.chunking import chunk_texts
from pipeline.log import describe, log
from pipeline.models.serve import CORES, Models, Vector
from pipeline.queue.broker import BaseQueue, Row
from pipeline.settings import load_settings
from pipeline.store import sealing, upkeep, volumes
from pipeline.store.draft import Draft
from pipeline.store.store import Store
from pipeline.tasks import huey, open_queue
from workers.daemon.follow_ups import FollowUps
from workers.foreground import Foreground, lower_thread_priority

BATCH_JOBS, BATCH_BYTES = 32, 128 * 1024
POLL_SECONDS, IDLE_POLL_SECONDS, IDLE_AFTER_SECONDS = 0.05, 0.25, 5
STORE_RETRY_SECONDS = 2
RECEIPT_SECONDS = 600
"""How long a receipt outlives its job, for a client that lost the reply and asks again."""
REINDEX_AT_ONCE = 64
SEAL_RETRY_SECONDS = 600
STORE_ERRORS = (OSError, RuntimeError, sqlite3.Error, Fault)


class Leased(NamedTuple):
    row: int
    id: str
    job: Job


def texts_to_embed(job: Job) -> list[str]:
    """The texts that the job is going to need vectors for. It reads no store, so it may run on any machine."""
    embeds = huey.task_for(job).embeds
    return [text for memory in embeds(job) for text in chunk_texts(memory)] if embeds else []


class CommitObserver(Protocol):
    def committing(self, draft: Draft, jobs: Sequence[Job]) -> AbstractContextManager[None]:
        """Is entered before the draft of these jobs is committed, and left afterwards."""


class Cluster(Protocol):
    """The other machines of a team's server, as its writer sees them."""

    def ready_vectors(self) -> dict[str, Vector]:
        """The vectors that workers have made for the leased jobs, by text."""

    def answer(self, outcomes: Mapping[str, object]) -> None:
        """Passes on each job's result, or its `Fault`, by job id."""

    def reopen(self) -> Store:
        """The store as it is once no earlier commit can still land."""


class Writer:
    """Implements `JobWriter`."""

    def __init__(
        self,
        home: Home,
        store: Store,
        models: Models,
        foreground: Foreground,
        queue: BaseQueue,
        observers: Sequence[CommitObserver] = (),
        cluster: Cluster | None = None,
    ) -> None:
        self.queue, self._observers, self._cluster = queue, observers, cluster
        self.fault: str | None = None
        """Why nothing can be committed just now."""
        self.last_busy = time.monotonic()
        self._home, self._store, self._models, self._foreground = home, store, models, foreground
        self._most_cached = load_settings(home).cached_memories
        self._embedders = ThreadPoolExecutor(CORES, initializer=lower_thread_priority)
        self._receipts = self._stored_receipts()
        self._waiting: dict[str, Future[Any]] = {}
        self._wake = threading.Event()
        self.stopping = False
        self._may_be_outdated = True
        self._seal_from = time.monotonic()

    def submit(self, job: Job, job_id: str) -> Future[Any]:
        """The future is done once the job has been committed."""
        if self.fault:
            raise Fault(f"Nothing can be written just now: {self.fault}. Run `evolving-memory doctor`.")
        future = self._waiting.setdefault(job_id, Future())
        if self.stopping:
            raise Unavailable("The worker is stopping.")
        try:
            self.queue.enqueue(job, job_id)
        except BaseException:
            self._waiting.pop(job_id, None)
            raise
        self._wake.set()
        return future

    def has_receipt(self, job_id: str) -> bool:
        return job_id in self._receipts

    def result(self, job_id: str) -> object:
        return msgspec.json.decode(self._receipts[job_id][1])

    def note_busy(self) -> None:
        self.last_busy = time.monotonic()

    def stop(self) -> None:
        self.stopping = True
        self._wake.set()

    def run(self) -> None:
        is_new = True
        while not self.stopping:
            self._wake.clear()
            try:
                if is_new:
                    self.queue.fail_running("the worker ended in mid-job")
                    is_new = False
                if self.fault:
                    self._recover()
                if self.step():
                    self.note_busy()
                else:
                    is_idle = time.monotonic() - self.last_busy > IDLE_AFTER_SECONDS
                    self._wake.wait(IDLE_POLL_SECONDS if is_idle else POLL_SECONDS)
            except Exception as error:
                self._note_fault(error)
                self._wake.wait(STORE_RETRY_SECONDS)
        self._tell(list(self._waiting), Unavailable("The worker is stopping."))

    def _note_fault(self, error: Exception) -> None:
        try:
            check_writable(self._home)
        except Unavailable as plainer:
            error = plainer
        if (cause := describe(error).rstrip(".")) != self.fault:
            log("store fault", cause=cause)
        self.fault = cause
        self._tell(list(self._waiting), Fault(f"The write is queued, but cannot be committed yet: {cause}."))

    def _recover(self) -> None:
        check_writable(self._home)
        if self._cluster:
            self._store = self._cluster.reopen()
        # The fault may have kept jobs from being given back, or have followed a commit that landed.
        self.queue.release_all()
        self._receipts = self._stored_receipts()
        self.fault = None

    def _stored_receipts(self) -> dict[str, tuple[float, msgspec.Raw]]:
        return {receipt.id: (time.monotonic(), receipt.result) for receipt in self._store.table.records(Receipt)}

    def step(self) -> bool:
        """Do one piece of work, if there is any."""
        rows = self.queue.lease(BATCH_JOBS, BATCH_BYTES)
        batch: list[Leased] = []
        try:
            for batch in self._batches(rows):
                with self._store.erasing if isinstance(batch[0].job, Erase) else nullcontext():
                    self._run(batch)
        except BaseException as error:
            # A full disk is no job's fault, so it must not use up their attempts. But a job that the table cannot
            # take must not hold up the queue for ever.
            if isinstance(error, Exception) and not isinstance(error, STORE_ERRORS):
                for leased in batch:
                    self._fail(leased, error)
            self.queue.release(*(row.id for row in rows))
            raise
        worked = bool(rows) or self._reindex()
        worked = self._seal() or worked
        self._store.evict(self._most_cached)
        if worked and upkeep.is_due(self._store.table):
            self._tidy()
        return worked

    def _batches(self, rows: list[Row]) -> Iterator[list[Leased]]:
        batch: list[Leased] = []
        for row in rows:
            try:
                leased = Leased(row.id, *self.queue.decode(row))
            except Fault as error:
                self.queue.fail(row.id, str(error))
                continue
            if batch and (huey.task_for(leased.job).alone or huey.task_for(batch[-1].job).alone):
                yield batch
                batch = []
            batch.append(leased)
        if batch:
            yield batch

    def _run(self, batch: list[Leased]) -> None:
        vectors = self._cluster.ready_vectors() if self._cluster else {}
        with suppress(Exception):  # The job at fault meets the same error in `apply`, where it is told apart.
            self._embed([text for leased in batch for text in texts_to_embed(leased.job)], vectors)
        refused: dict[str, Refused] = {}
        while (decided := self._decide([leased for leased in batch if leased.id not in refused], vectors))[2]:
            culprit, error = decided[2]
            if isinstance(error, Refused):
                refused[culprit.id] = error
            else:
                batch = [leased for leased in batch if leased != culprit]
                self._fail(culprit, error)
        draft, results, _ = decided
        done = [leased.job for leased in batch if leased.id not in refused]
        self._commit(draft, done, results)
        for job in done:
            if finish := huey.task_for(job).after_commit:
                finish(self._home, self._store, self.queue, job)
        self.queue.ack(*(leased.row for leased in batch))
        for leased in batch:
            log(
                "job",
                job=type(leased.job).__name__,
                row=leased.row,
                outcome="refused" if leased.id in refused else "done",
            )
            self._tell([leased.id], refused.get(leased.id))

    def _commit(self, draft: Draft, jobs: Sequence[Job], results: dict[str, msgspec.Raw]) -> None:
        with ExitStack() as observing:
            for observer in self._observers:
                observing.enter_context(observer.committing(draft, jobs))
            if results:
                draft.commit()
                self._receipts |= {job_id: (time.monotonic(), result) for job_id, result in results.items()}

    def _decide(
        self, batch: list[Leased], vectors: dict[str, Vector]
    ) -> tuple[Draft, dict[str, msgspec.Raw], tuple[Leased, Exception] | None]:
        """Stops at a job that fails: the draft may hold half of it, so the batch is decided afresh without it."""
        draft = self._draft(vectors)
        results: dict[str, msgspec.Raw] = {}
        for leased in batch:
            if leased.id not in self._receipts and leased.id not in results:
                try:
                    results[leased.id] = msgspec.Raw(msgspec.json.encode(self._apply(draft, leased.job)))
                except Exception as error:
                    return draft, results, (leased, error)
                draft.append(Receipt(id=leased.id, result=results[leased.id]))
        return draft, results, None

    def _apply(self, draft: Draft, job: Job) -> object:
        draft.by = job.by
        return huey.task_for(job).task.call_local(draft, self.queue, job)

    def _fail(self, leased: Leased, error: Exception) -> None:
        cause = describe(error)
        log("job", job=type(leased.job).__name__, row=leased.row, outcome="failed", cause=cause)
        self.queue.fail(leased.row, cause)
        self._tell([leased.id], Fault(f"Job {leased.row} failed, and will be tried again: {cause}"))

    def _tell(self, job_ids: list[str], error: Fault | None) -> None:
        if self._cluster:
            self._cluster.answer({job_id: error or self.result(job_id) for job_id in job_ids})
        for job_id in job_ids:
            if future := self._waiting.pop(job_id, None):
                if error:
                    future.set_exception(error)
                else:
                    future.set_result(self.result(job_id))

    def _draft(self, vectors: dict[str, Vector]) -> Draft:
        return Draft(self._store, self._models, vectors, self._foreground.pause)

    def _embed(self, texts: list[str], vectors: dict[str, Vector]) -> None:
        def embed(text: str) -> None:
            self._foreground.pause()
            vectors[text] = self._models.embed_document(text)

        list(self._embedders.map(embed, [text for text in dict.fromkeys(texts) if text not in vectors]))

    def _reindex(self) -> bool:
        """After a change of model, make the vectors again, a few at a time. The table itself says what is left."""
        if self._may_be_outdated:
            table = self._store.table
            memories = table.records(Memory, id=volumes.outdated(table, REINDEX_AT_ONCE))
            self._may_be_outdated = bool(memories)
            if memories:
                draft = self._draft({})
                draft.overwrite(memories)
                for memory in memories:
                    self._foreground.pause()
                    draft.reindex(memory)
                draft.commit(reindexing=True)
        return self._may_be_outdated

    def _seal(self) -> bool:
        """A failure, as on a nearly full disk, only leaves the turns cached. It must not hold up the jobs."""
        if time.monotonic() < self._seal_from:
            return False
        try:
            return sealing.seal_some(self._store, self._foreground.pause)
        except Exception as error:
            log("sealing failed", cause=describe(error))
            self._seal_from = time.monotonic() + SEAL_RETRY_SECONDS
            self._store.drop_caches()  # The disk may have a newer copy of one of their volumes.
            return False

    def _tidy(self) -> None:
        old = {job_id for job_id, (at, _) in self._receipts.items() if time.monotonic() - at > RECEIPT_SECONDS}
        if old := old and old - self.queue.job_ids():
            self._store.commit([], {}, deleted=old)
            self._receipts = {job_id: self._receipts[job_id] for job_id in self._receipts.keys() - old}
        upkeep.tidy(self._store.table)
        sealing.mend(self._store)
        self.queue.shrink()
        log("upkeep")


def local_writer(home: Home, store: Store, models: Models, foreground: Foreground, *others: CommitObserver) -> Writer:
    queue = open_queue(home)
    return Writer(home, store, models, foreground, queue, [FollowUps(queue), *others])
