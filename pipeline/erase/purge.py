"""Takes the copies of what is being erased out of the queue."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from pipeline.domain import jobs
from pipeline.domain.records import Memory, turn_id
from pipeline.erase.plan import Erasure
from pipeline.erase.trimming import Trimmer
from pipeline.queue.broker import BaseQueue, Row


def purge_queue(queue: BaseQueue, erasure: jobs.Erase, plan: Erasure, resolve: Callable[[str], str]) -> None:
    for row, job, left in jobs_to_purge(queue, erasure, plan, resolve):
        if left is None:
            # A turn that a chat model is reading just now goes too.
            queue.drop(row.id, running=isinstance(job, jobs.Distill))
        else:
            queue.rewrite(row, left)


def jobs_to_purge(
    queue: BaseQueue, erasure: jobs.Erase, plan: Erasure, resolve: Callable[[str], str]
) -> Iterator[tuple[Row, jobs.Job, jobs.Job | None]]:
    """The dead letters, and jobs of a lower priority, that hold what is being erased, and what is left of each."""
    purge = _Purge(erasure, plan, resolve, {memory.id for memory in plan.touched()} | plan.ids)
    for row, job in queue.jobs():
        if isinstance(job, jobs.Erase):
            purge.is_older = purge.is_older and job != erasure
        # A job that somebody is waiting for was asked for after the delete.
        elif (row.state == "failed" or queue.priority(job) < jobs.AWAITED) and (left := purge.job(job)) != job:
            yield row, job, left


@dataclass
class _Purge:
    erasure: jobs.Erase
    plan: Erasure
    resolve: Callable[[str], str]
    touched: set[str]
    is_older: bool = True
    """Whether the job at hand was queued before the erasure."""

    def job(self, job: jobs.Job) -> jobs.Job | None:
        """What is left of it."""
        match job:
            case jobs.Capture():
                return self._turn(job)
            case jobs.Distill() if turn_id(job.session, job.turn) in self.plan.ids:
                return None
            case jobs.Backfill():
                return replace(job, turns=tuple(filter(None, map(self._turn, job.turns))))
            case jobs.Import():
                nodes = tuple(node for node in job.nodes if not self._holds_copy(node))
                lines = tuple(line for line in job.lines if not self._holds_copy(line))
                memories = tuple(filter(None, map(self._memory, job.memories)))
                return replace(job, memories=memories, nodes=nodes, lines=lines)
            case jobs.Save():
                return replace(job, memory=left) if (left := self._memory(job.memory)) else None
            case jobs.Restore():
                # The command that queued it says so, and can be repeated.
                return None if any(map(self._holds_copy, job.records)) else job
            case jobs.Learn() | jobs.DescribePattern() if self.touched.intersection(job.shown):
                return None
        return None if self._holds_copy(job) else job

    def _turn(self, turn: jobs.Capture) -> jobs.Capture | None:
        if self._is_forgotten(turn) or turn_id(turn.session, turn.turn) in self.plan.ids:
            return None
        for trimmer in self._trimmers(turn):
            turn = _rest_of_turn(turn, trimmer)
        return turn

    def _memory(self, memory: Memory) -> Memory | None:
        for trimmer in self._trimmers(memory):
            memory = trimmer.trim(memory).memory
        return memory if memory.content and not self._is_forgotten(memory) else None

    def _holds_copy(self, part: object) -> bool:
        return self._is_forgotten(part) or any(
            trimmer.matcher.is_in(text)
            for trimmer in self._trimmers(part)
            for text in _strings(msgspec.to_builtins(part))
        )

    def _is_forgotten(self, part: object) -> bool:
        project, session = getattr(part, "project", None), getattr(part, "session", None)
        in_project = project is not None and self.resolve(project) == self.erasure.project
        return self.is_older and (in_project or (session is not None and session == self.erasure.session))

    def _trimmers(self, part: object) -> list[Trimmer]:
        """Those that reach its project."""
        project = getattr(part, "project", None)
        return [
            search.trimmer
            for search in self.plan.searches
            if search.projects is None or project is None or self.resolve(project) in search.projects
        ]


def _rest_of_turn(turn: jobs.Capture, trimmer: Trimmer) -> jobs.Capture:
    left = turn.parts.edited(lambda text: trimmer.matcher.split(text)[0])
    statements = tuple(sentence for sentence in turn.statements if not trimmer.matcher.is_in(sentence))
    keep = turn.keep and bool(str(left))
    return replace(turn, request=left.request, result=left.result, steps=left.steps, statements=statements, keep=keep)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
