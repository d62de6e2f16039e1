"""Makes a task for a chat model out of a conversation's waiting turns, and a job out of its reply. It never commits."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from pipeline.activity.usage import Usage
from pipeline.chat.requests import ENDPOINT, Answer, ChatModel, ModelTask, NeedsTokens, Settled
from pipeline.consolidate.pacing import Pacing
from pipeline.consolidate.prompt import Said, Thread
from pipeline.consolidate.reading import read_reply
from pipeline.consolidate.threads import open_thread, said_in, with_known
from pipeline.domain.jobs import BULK, SOON, Distill, Erase, Learn
from pipeline.domain.records import now, turn_id
from pipeline.domain.turn import Turn
from pipeline.erase.trimming import is_intact
from pipeline.errors import Fault
from pipeline.exclusion import is_excluded
from pipeline.home import Home
from pipeline.log import log
from pipeline.queue.broker import DISTILL, Queue, Row
from pipeline.settings import load_settings
from pipeline.text import estimate_tokens

if TYPE_CHECKING:
    from pipeline.store.store import Store

TURNS_AT_ONCE = 24
USUAL_REPLY_TOKENS = 250
RETRY_SECONDS = {"error": 10.0, "done": 1.0, "cut": 1.0}
COMMIT_SECONDS, POLL_SECONDS = 0.1, 2.0
LOOKED_AT = 500


class _Waiting(NamedTuple):
    row: Row
    job: Distill
    delay: float
    """The seconds until it may be tried again."""


class Distiller:
    def __init__(
        self,
        home: Home,
        queue: Queue,
        store: Store,
        usage: Usage,
        erasing: threading.Lock,
        pause: Callable[[], None],
        pacing: Pacing,
    ) -> None:
        self._pacing = pacing
        self._home, self._store, self._usage, self._erasing, self._pause = home, store, usage, erasing, pause
        self._main, self._queue = queue, queue.named(DISTILL)
        self._queue.release_all()
        self._asked: set[str] = set()
        """The projects that a model is being asked about. The next question has to know what this one teaches."""

    def offer(self, model: ChatModel, tokens: int) -> ModelTask | NeedsTokens | float | None:
        """A task within these tokens, or the tokens or the seconds that it takes to have one, or nothing."""
        # Read before the episodes are, so that a capture which ends in between isn't taken for one that made none.
        unfinished = self._main.first_unfinished(BULK)
        waits = []
        for waiting in self._conversations(model):
            self._pause()
            last, job = waiting[:TURNS_AT_ONCE][-1].row, waiting[0].job
            project = self._store.resolve(job.project)
            is_whole = job.backlog or len(waiting) >= TURNS_AT_ONCE
            is_due = is_whole or self._pacing.is_due(project, job.session, len(waiting), last.enqueued_at)
            if project in self._asked or not is_due or waiting[0].delay:
                waits.append(min(waiting[0].delay or POLL_SECONDS, POLL_SECONDS))
            elif (unfinished or last.id) < last.id or self._main.count_unfinished(SOON):
                waits.append(COMMIT_SECONDS)
            elif turns := self._readable(project, waiting[:TURNS_AT_ONCE]):
                return self._task(model, project, job.session, turns, tokens)
            else:
                waits.append(0)
        return min(waits, default=None)

    def _conversations(self, model: ChatModel) -> list[list[_Waiting]]:
        """The jobs that wait for this model, by conversation, oldest first."""
        found: dict[tuple[str, str], list[_Waiting]] = defaultdict(list)
        for row, delay in self._queue.matching({} if model == ENDPOINT else model._asdict(), LOOKED_AT):
            try:
                job = self._queue.decode(row)[1]
            except Fault:
                job = None
            if isinstance(job, Distill):
                found[job.project, job.session].append(_Waiting(row, job, delay))
            else:
                self._finish([row], "unreadable")
        return list(found.values())

    def _readable(self, project: str, waiting: Sequence[_Waiting]) -> list[tuple[Row, Said]]:
        """The turns that are still to be read, in order. The jobs of the others are dropped."""
        session = waiting[0].job.session
        is_hidden = is_excluded(load_settings(self._home).exclude_projects, project) or self._usage.incognito(session)
        ids = {turn_id(session, each.job.turn): each for each in waiting}
        erased = self._store.table.ids(record="tombstone", id=ids)
        with self._store.reading([project]) as (cache,):
            episodes = {episode_id: cache.memories.get(episode_id) for episode_id in ids}
            taught = {episode_id for episode_id in ids if any(m.is_lesson() for m in cache.derived_from(episode_id))}
        turns = {}
        for episode_id, (row, job, _) in ids.items() if not is_hidden else ():
            episode = episodes[episode_id]
            if episode and episode.is_current(now()) and not episode.distilled:
                turns[row] = said_in(episode)
            elif not episode and job.request and episode_id not in erased:
                # With no episode to be marked, only its lessons show that a job which comes again has been done.
                if episode_id in taught:
                    continue
                turn = Turn(request=job.request)
                turns[row] = Said(job.turn, turn, job.said_at or now(), job.branch, agent=job.agent)
        self._finish([each.row for each in waiting if each.row not in turns], "nothing to distill")
        return sorted(turns.items(), key=lambda pair: pair[1].number)

    def _task(
        self, model: ChatModel, project: str, session: str, turns: list[tuple[Row, Said]], tokens: int
    ) -> ModelTask | NeedsTokens:
        # After a reply that was of no use, fewer turns make an easier question.
        turns = turns[: max(len(turns) >> turns[0][0].attempts, 1)]

        def may_see(episode: str) -> bool:
            """A turn goes only to the provider that it ran on, also as context."""
            return model == ENDPOINT or self._usage.was_sent(episode, model)

        while turns:
            rows = [row for row, _ in turns]
            thread = open_thread(self._store, project, session, [said for _, said in turns], may_see)
            bare = thread.prompt()
            if (spare := tokens - bare.tokens - bare.max_tokens) >= 0:
                room = self._pacing.room_for_known(project, len(rows), bare.tokens + USUAL_REPLY_TOKENS)
                thread = with_known(self._store, thread, min(room, spare // 2))
                self._asked.add(project)
                self._queue.take(*(row.id for row in rows))
                self._usage.note_sent([thread.episode_id(said.number) for said in thread.turns], model)
                settle = partial(self._settle, rows, thread)
                return ModelTask("consolidation", thread.prompt(), settle, retry=bool(rows[0].attempts))
            turns = turns[: len(turns) // 2]
        return NeedsTokens(bare.tokens + bare.max_tokens)

    def _settle(self, rows: list[Row], thread: Thread, answer: Answer) -> Settled:
        try:
            return Settled(self._take_answer(rows, thread, answer))
        finally:
            self._asked.discard(thread.project)

    def _take_answer(self, rows: list[Row], thread: Thread, answer: Answer) -> bool:
        """Returns whether all of it was sound."""
        ids = [row.id for row in rows]
        if answer.end in ("aborted", "unavailable"):
            self._queue.release(*ids)
            return False
        self._pacing.note_call(thread.project, len(rows), thread.prompt().tokens + estimate_tokens(answer.text))
        job, faults = read_reply(thread, answer.text)
        faults = {"cut": ["cut off"], "error": ["model error"]}.get(answer.end, []) + faults
        for fault, count in Counter(faults).items():
            log("model fault", purpose="consolidation", fault=fault, count=count)
        if job is None and self._queue.has_retries(rows[0]):
            self._queue.postpone(RETRY_SECONDS[answer.end], *ids)
        elif job is None:
            self._finish(rows, "gave up")  # The turns stay unread, for recall and for `distill`.
        elif not self._queue_learning(job, thread, rows):
            self._queue.release(*ids)
            return False
        return not faults

    def _queue_learning(self, job: Learn, thread: Thread, rows: list[Row]) -> bool:
        """False if something that the model saw has been erased meanwhile: none of its words may reach the disk."""
        with self._erasing:
            is_whole = all(is_intact(memory, self._store.find(memory.id)) for memory in thread.memories())
            if not (is_whole and all(self._queue.get(row.id) for row in rows)):
                return False
            if not self._usage.incognito(thread.session):
                self._main.enqueue(job)
            # An erasure that the writer has already taken comes first, and may drop the job. So the turns wait on.
            if self._main.is_running(Erase):
                self._queue.release(*(row.id for row in rows))
            else:
                self._finish(rows, "read")
        return True

    def _finish(self, rows: Sequence[Row], outcome: str) -> None:
        if rows:
            self._queue.ack(*(row.id for row in rows))
            log("job", job="Distill", rows=len(rows), outcome=outcome)
