"""Turns waiting `Distill` jobs into errands for a model, and its answers into `Learn` jobs. It never commits."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from pipeline.activity.usage import Usage
from pipeline.chat.requests import ENDPOINT, Answer, ChatModel, ModelTask, Settled
from pipeline.consolidate.decisions import Question
from pipeline.domain.jobs import BULK, Distill, Learn, Lesson
from pipeline.domain.records import Memory, lesson_id, now, turn_id
from pipeline.erase.trimming import is_intact
from pipeline.errors import Fault
from pipeline.exclusion import is_excluded
from pipeline.home import Home
from pipeline.log import log
from pipeline.queue.broker import DISTILL, Queue
from pipeline.queue.storage import Row
from pipeline.settings import load_settings

if TYPE_CHECKING:
    from pipeline.store.store import Store

TURNS_AT_ONCE, NEAREST_A_TURN, MOST_PATHS = 6, 4, 60
ATTEMPTS = 2
RETRY_SECONDS = {"error": 10.0, "done": 1.0, "cut": 1.0}
CAPTURE_SECONDS = 1.0
LOOKED_AT = 500
KEPT_SECONDS = 30 * 86400


class _Waiting(NamedTuple):
    row: Row
    episode: Memory


class Distiller:
    def __init__(
        self, home: Home, store: Store, usage: Usage, erasing: threading.Lock, pause: Callable[[], None]
    ) -> None:
        self._home, self._store, self._usage, self._erasing, self._pause = home, store, usage, erasing, pause
        self._main, self._queue = Queue(home), Queue(home, DISTILL)
        self._queue.storage.release_all()
        self._queue.storage.drop_older(KEPT_SECONDS)
        self._is_capped = False

    def offer(self, lender: ChatModel, tokens: int) -> ModelTask | float | None:
        batch, wait = self._next_batch(lender)
        while batch:
            question = self._question([waiting.episode for waiting in batch])
            prompt = question.prompt()
            if prompt.tokens + prompt.max_tokens <= tokens:
                self._is_capped = False
                self._queue.storage.take(*(waiting.row.id for waiting in batch))
                self._usage.note_lent([batch[0].episode.project, *(turn.id for turn in question.turns)], lender)
                retry = any(waiting.row.attempts for waiting in batch)
                return ModelTask("consolidation", prompt, partial(self._settle, batch, question), retry)
            batch = batch[: len(batch) // 2]
            if not batch and not self._is_capped:
                self._is_capped = True
                log("daily cap reached", left=tokens)
        return wait

    def _next_batch(self, lender: ChatModel) -> tuple[list[_Waiting], float | None]:
        """The oldest turns of one project that are ready, or else how long until one may be."""
        excluded = load_settings(self._home).exclude_projects
        # Read before the episodes are, so that a capture which ends in between isn't taken for one that made none.
        unfinished = self._main.storage.first_unfinished(BULK)
        rows = self._queue.storage.matching({} if lender == ENDPOINT else lender._asdict(), LOOKED_AT)
        batch: list[_Waiting] = []
        waits, dropped = [], []
        for row, due in rows:
            if len(batch) == TURNS_AT_ONCE:
                break
            self._pause()
            job = self._decode(row)
            episode = self._episode(job) if job else None
            if due:
                waits.append(due)
            elif job and episode is None and unfinished is not None and unfinished < row.id:
                waits.append(CAPTURE_SECONDS)
            elif not episode or not self._may_distill(episode, excluded) or episode in (w.episode for w in batch):
                dropped.append(row.id)
            elif not batch or batch[0].episode.project == episode.project:
                batch.append(_Waiting(row, episode))
        self._finish(dropped, "nothing to distill")
        return batch, min(waits, default=0.0 if dropped and len(rows) == LOOKED_AT else None)

    def _decode(self, row: Row) -> Distill | None:
        try:
            job = self._queue.decode(row)[1]
        except Fault:
            return None
        return job if isinstance(job, Distill) else None

    def _episode(self, job: Distill) -> Memory | None:
        episode_id = turn_id(job.session, job.turn)
        found = self._store.cache(self._store.resolve(job.project)).get(episode_id) or self._store.find(episode_id)
        return found if isinstance(found, Memory) else None

    def _may_distill(self, episode: Memory, excluded: tuple[str, ...]) -> bool:
        is_done = self._usage.was_distilled(episode.id) or self._store.held(lesson_id(episode.id))
        is_hidden = is_excluded(excluded, episode.project) or self._usage.incognito(episode.session or "")
        return episode.is_current(now()) and not (episode.rejected or is_done or is_hidden)

    def _question(self, turns: list[Memory]) -> Question:
        known: dict[str, Memory] = {}
        for turn in turns:
            self._pause()
            with self._store.reading([turn.project]) as (cache,):
                if turn.id in cache.memories:
                    near = cache.index.nearest(cache.index.openings([turn.id])[0], ["fact", "pattern"], NEAREST_A_TURN)
                    known |= {memory_id: cache.memories[memory_id] for memory_id, _ in near}
        with self._store.reading([turns[0].project]) as (cache,):
            paths = sorted((node.path for node in cache.nodes()), key=len)
        shown = [memory for memory in known.values() if not memory.rejected]
        wanted = dict.fromkeys([*(memory.path for memory in shown if memory.path), *paths])
        return Question(turns, shown, sorted(list(wanted)[:MOST_PATHS]))

    def _settle(self, batch: list[_Waiting], question: Question, answer: Answer) -> Settled:
        storage, rows = self._queue.storage, [waiting.row.id for waiting in batch]
        if answer.end in ("aborted", "unavailable"):
            storage.release(*rows)
            return Settled(False)
        decided, faults = question.read(answer.text)
        faults = {"cut": ["cut off"], "error": ["model error"]}.get(answer.end, []) + faults
        for fault, count in Counter(faults).items():
            log("model fault", purpose="consolidation", fault=fault, count=count)
        if not self._queue_lessons(question, [lesson for lesson in decided.values() if isinstance(lesson, Lesson)]):
            storage.release(*rows)
            return Settled(False)
        for row, episode in batch:
            if episode.id in decided or row.attempts + 1 >= ATTEMPTS:
                action = decided.get(episode.id, "gave up")
                self._usage.note_distilled([episode.id])
                self._finish([row.id], action if isinstance(action, str) else "create")
            else:
                storage.postpone(RETRY_SECONDS[answer.end], row.id)
                log("job", job="Distill", row=row.id, outcome="to be retried")
        return Settled(not faults)

    def _queue_lessons(self, question: Question, lessons: list[Lesson]) -> bool:
        """False if something that the model saw has been erased meanwhile: none of its words may reach the disk."""
        seen = (*question.turns, *question.known)
        shown = tuple(memory.id for memory in seen)
        with self._erasing:
            if not all(is_intact(memory, self._store.find(memory.id)) for memory in seen):
                return False
            if wanted := [lesson for lesson in lessons if not self._usage.incognito(lesson.memory.session or "")]:
                self._main.enqueue(Learn(project=question.turns[0].project, lessons=tuple(wanted), shown=shown))
        return True

    def _finish(self, rows: list[int], outcome: str) -> None:
        if rows:
            self._queue.storage.ack(*rows)
        for row in rows:
            log("job", job="Distill", row=row, outcome=outcome)
