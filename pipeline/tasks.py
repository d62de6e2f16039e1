"""What each job does. `prepare` reads no store and may run anywhere; `apply` and `finish` run in the one writer."""

from msgspec.structs import replace

from pipeline.consolidate import governance, lessons, proposals, stale
from pipeline.domain import jobs
from pipeline.domain.records import PROBE, Memory, now
from pipeline.erase.erase_job import apply_erasure, clear_disk
from pipeline.evolve import abilities, patterns
from pipeline.exchange import intake
from pipeline.home import Home
from pipeline.index.chunking import chunk_texts
from pipeline.queue.broker import Queue
from pipeline.reconcile import edits, requests, turns
from pipeline.reconcile.admit import admit
from pipeline.reconcile.undo import undo
from pipeline.store import catalog
from pipeline.store.draft import Draft
from pipeline.store.table import Table
from pipeline.team.shared import take_shared
from pipeline.team.unshare import unshare


def prepare(job: jobs.Job) -> list[str]:
    """The texts that the job is going to need vectors for."""
    match job:
        case jobs.Capture():
            memories = turns.candidates(job)
        case jobs.Save() | jobs.Share():
            memories = [job.memory]
        case jobs.Learn():
            memories = [lesson.memory for lesson in job.lessons]
        case jobs.Import() | jobs.Restore() | jobs.Backfill():
            memories = intake.candidates(job)
        case _:
            memories = []
    return [text for memory in memories for text in chunk_texts(memory)]


def apply(draft: Draft, queue: Queue, job: jobs.Job) -> object:
    """The result goes into the job's receipt, so it holds ids and counts, and no text."""
    draft.by = job.by
    match job:
        case jobs.Capture():
            turns.take_turn(draft, job)
            _adopt_former(draft, queue, job)
        case jobs.Save():
            return admit(draft, replace(job.memory, project=draft.store.resolve(job.memory.project)), "saved")
        case jobs.Import() | jobs.Restore() | jobs.Backfill():
            return intake.take(draft, job)
        case jobs.Share():
            take_shared(draft, job)
        case jobs.Unshare():
            unshare(draft, queue, job)
        case jobs.Learn():
            return lessons.learn(draft, job)
        case jobs.Govern():
            return governance.govern(draft, job)
        case jobs.Flag():
            return stale.flag(draft, job)
        case jobs.Propose():
            return requests.leave_request(draft, job)
        case jobs.Decide():
            return proposals.decide(draft, job)
        case jobs.Refile():
            return catalog.refile(draft, job)
        case jobs.Examine():
            patterns.examine(draft, job)
        case jobs.DescribePattern():
            patterns.word(draft, job)
        case jobs.SetAbilityState():
            return abilities.advance(draft, job)
        case jobs.RecordOutcomes():
            abilities.count_firings(draft, job)
        case jobs.Revise():
            return edits.revise(draft, job)
        case jobs.Archive():
            edits.archive(draft, job)
        case jobs.Reject():
            turns.reject(draft, draft.need(Memory, job.id).project, job.id, "the user marked it as wrong")
        case jobs.Resolve():
            return edits.resolve(draft, job)
        case jobs.Undo():
            return undo(draft, job.id)
        case jobs.Merge():
            return edits.merge_projects(draft, job)
        case jobs.Erase():
            return apply_erasure(draft, queue, job)
        case jobs.Probe():
            _probe(draft, job.content)
    return None


def finish(home: Home, table: Table, queue: Queue, job: jobs.Job) -> None:
    """The work after the commit. It runs again if the job is delivered again, so a crash cannot skip it."""
    if isinstance(job, jobs.Erase | jobs.Unshare):
        clear_disk(home, table, queue, job)


def _adopt_former(draft: Draft, queue: Queue, job: jobs.Capture) -> None:
    if former := draft.store.left_behind(job.project, job.former):
        queue.enqueue(jobs.Merge(former=former, project=job.project, lasting=False))


def _probe(draft: Draft, content: str | None) -> None:
    draft.overwrite([], draft.store.table.ids(project=PROBE))
    if content:
        probe = Memory(id=PROBE, project=PROBE, kind="fact", body=content, confidence=1, speaker="user", said_at=now())
        draft.overwrite([probe])
        draft.reindex(probe)
