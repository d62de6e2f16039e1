"""What each job does. `prepare` reads no store and may run anywhere; `apply` and `finish` run in the one writer."""

from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.queue import jobs
from pipeline.queue.broker import Queue
from pipeline.recall.chunking import chunk_texts
from pipeline.reconcile import edits, turns
from pipeline.reconcile.admit import admit
from pipeline.reconcile.undo import undo
from pipeline.store import upkeep
from pipeline.store.draft import Draft
from pipeline.store.erase import Telling, erase, plan_erasure
from pipeline.store.records import PROBE, Memory, now
from pipeline.store.table import Table


def prepare(job: jobs.Job) -> list[str]:
    """The texts that the job is going to need vectors for."""
    match job:
        case jobs.Capture():
            memories = turns.candidates(job)
        case jobs.Save():
            memories = [job.memory]
        case jobs.Import():
            memories = list(job.memories)
        case _:
            memories = []
    return [text for memory in memories for text in chunk_texts(memory)]


def apply(draft: Draft, queue: Queue, job: jobs.Job) -> object:
    """The result goes into the job's receipt, so it holds ids and counts, and no text."""
    match job:
        case jobs.Capture():
            turns.take_turn(draft, job)
        case jobs.Save():
            return admit(draft, _placed(draft, job.memory), "saved")
        case jobs.Import():
            return Counter(_import(draft, _placed(draft, memory), job.run) for memory in job.memories)
        case jobs.Revise():
            return edits.revise(draft, job)
        case jobs.Archive():
            edits.archive(draft, job)
        case jobs.Reject():
            turns.reject(draft, draft.need(Memory, job.id), "the user marked it as wrong")
        case jobs.Resolve():
            return edits.resolve(draft, job)
        case jobs.Undo():
            return undo(draft, job.id)
        case jobs.Merge():
            return edits.merge_projects(draft, job)
        case jobs.Erase():
            plan = plan_erasure(draft.library, job)
            # First, because after the commit nothing is left to recognise the copies by.
            _purge_queue(queue, job, [Telling.of(text) for text in plan.texts])
            erase(draft, job, plan)
            return [memory.id for memory in plan.memories]
        case jobs.Probe():
            _probe(draft, job.content)
    return None


def finish(home: Home, table: Table, queue: Queue, job: jobs.Job) -> None:
    """The work after the commit. It runs again if the job is delivered again, so a crash cannot skip it."""
    if isinstance(job, jobs.Erase):
        upkeep.rewrite_fragments(table)
        upkeep.drop_old_versions(table)
        upkeep.drop_exports(home)
        queue.storage.scrub()


def _placed(draft: Draft, memory: Memory) -> Memory:
    return replace(memory, project=draft.library.resolve(memory.project))


def _import(draft: Draft, memory: Memory, run: str) -> str:
    draft.pause()
    for old in draft.worded(memory.project, memory.content):
        # Archived ones aside, so that a file can come in again after its import was undone.
        if old.state != "archived" and (old.kind, old.key or memory.key) == (memory.kind, memory.key or old.key):
            origins = {(told.speaker, told.source, told.session) for told in old.sayings()}
            if (memory.speaker, memory.source, memory.session) in origins and not _is_news(memory, old):
                return "unchanged"
    return admit(draft, memory, "imported", run).outcome


def _is_news(memory: Memory, old: Memory) -> bool:
    return memory.confidence > old.confidence or (old.is_expired(now()) and not memory.is_expired(now()))


def _probe(draft: Draft, content: str | None) -> None:
    draft.overwrite([], draft.library.table.ids(project=PROBE))
    if content:
        probe = Memory(
            id=PROBE, project=PROBE, kind="fact", content=content, confidence=1, speaker="user", said_at=now()
        )
        draft.overwrite([probe])
        draft.reindex(probe)


def _purge_queue(queue: Queue, erasure: jobs.Erase, tellings: list[Telling]) -> None:
    """Dead letters, and jobs of a lower priority, may still hold what is being erased."""

    def holds_copy(part: object, older: bool) -> bool:
        whole = {("project", erasure.project), ("session", erasure.session)}
        return (older and any(name and getattr(part, field, None) == name for field, name in whole)) or any(
            telling.is_in(text) for text in _strings(msgspec.to_builtins(part)) for telling in tellings
        )

    older = True
    for row in queue.all_rows():
        try:
            job_id, job = queue.decode(row)
        except Fault:
            continue
        if isinstance(job, jobs.Erase):
            older = older and job != erasure
        elif isinstance(job, jobs.Import):
            kept = tuple(memory for memory in job.memories if not holds_copy(memory, older))
            if kept != job.memories:
                queue.storage.rewrite(row.id, queue.encode(replace(job, memories=kept), job_id))
        elif isinstance(job, jobs.Save):
            # A save that is still pending was asked for after the delete, and somebody is waiting for it.
            if row.state == "failed" and holds_copy(job.memory, older):
                queue.storage.drop(row.id)
        elif (row.state == "failed" or job.priority < jobs.AWAITED) and holds_copy(job, older):
            queue.storage.drop(row.id)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
