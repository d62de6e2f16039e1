"""Every job as a Huey task, with its priority, retries and schedule.

To add a job, put its arguments in `domain/jobs.py` and its task here. Queue it with `open_queue(home).enqueue(job)`.

The one writer takes the place of Huey's consumer. It runs a batch of tasks on one draft, commits that with their
receipts, and only then acknowledges them. What a task returns goes into its receipt: ids and counts, never text.

The hook imports this file to enqueue, and has to start quickly. So each task imports what it needs itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from huey import crontab
from msgspec.structs import replace

from pipeline.domain import jobs
from pipeline.domain.jobs import AWAITED, BULK, IDLE, NORMAL, SOON
from pipeline.domain.records import PROBE, Memory, now
from pipeline.home import Home
from pipeline.queue.broker import BaseQueue, Queue
from pipeline.queue.registry import DISTILL, MAIN, OUTBOX, JobHuey

if TYPE_CHECKING:
    from pipeline.activity.events import Activity
    from pipeline.store.draft import Draft
    from pipeline.store.store import Store

DAY = 86400
RETRY: dict[str, Any] = {"retries": 5, "retry_delay": 0.25, "retry_backoff": 2}

huey = JobHuey()


def open_queue(home: Home, name: str = MAIN) -> Queue:
    return Queue(huey, home, name)


def _turn_memories(job: jobs.Capture) -> list[Memory]:
    from pipeline.reconcile import turns

    return list(turns.candidates(job))


def _incoming_memories(job: jobs.Import | jobs.Restore | jobs.Backfill) -> list[Memory]:
    from pipeline.exchange import intake

    return list(intake.candidates(job))


def _clear_disk(home: Home, store: Store, queue: BaseQueue, job: jobs.Job) -> None:
    from pipeline.erase.erase_job import clear_disk

    clear_disk(home, store, queue, job)


# Remembering


@huey.task(job=jobs.Capture, priority=NORMAL, embeds=_turn_memories, **RETRY)
def capture(draft: Draft, queue: BaseQueue, job: jobs.Capture) -> None:
    from pipeline.reconcile import turns

    turns.take_turn(draft, job)
    if former := draft.store.left_behind(job.project, job.former):
        queue.enqueue(jobs.Merge(former=former, project=job.project, lasting=False))


@huey.task(job=jobs.Save, priority=AWAITED, embeds=lambda job: [job.memory], **RETRY)
def save(draft: Draft, queue: BaseQueue, job: jobs.Save) -> object:
    from pipeline.reconcile.admit import admit

    memory = replace(job.memory, project=draft.store.resolve(job.memory.project))
    return admit(draft, memory, "saved", may_stand=job.may_stand)


@huey.task(job=jobs.Import, priority=BULK, embeds=_incoming_memories, **RETRY)
def import_memories(draft: Draft, queue: BaseQueue, job: jobs.Import) -> object:
    from pipeline.exchange import intake

    return intake.take(draft, job)


@huey.task(job=jobs.Restore, priority=BULK, alone=True, embeds=_incoming_memories, **RETRY)
def restore(draft: Draft, queue: BaseQueue, job: jobs.Restore) -> object:
    from pipeline.exchange import intake

    return intake.take(draft, job)


@huey.task(job=jobs.Backfill, priority=BULK, embeds=_incoming_memories, **RETRY)
def backfill(draft: Draft, queue: BaseQueue, job: jobs.Backfill) -> object:
    from pipeline.exchange import intake

    return intake.take(draft, job)


# Changing and erasing


@huey.task(job=jobs.Revise, priority=AWAITED, **RETRY)
def revise(draft: Draft, queue: BaseQueue, job: jobs.Revise) -> object:
    from pipeline.reconcile import edits

    return edits.revise(draft, job)


@huey.task(job=jobs.SetRule, priority=AWAITED, **RETRY)
def set_rule(draft: Draft, queue: BaseQueue, job: jobs.SetRule) -> object:
    from pipeline.reconcile import rules

    return rules.set_rule(draft, job)


@huey.task(job=jobs.OrderRules, priority=AWAITED, **RETRY)
def order_rules(draft: Draft, queue: BaseQueue, job: jobs.OrderRules) -> object:
    from pipeline.reconcile import rules

    return rules.order_rules(draft, job)


@huey.task(job=jobs.Archive, priority=AWAITED, **RETRY)
def archive(draft: Draft, queue: BaseQueue, job: jobs.Archive) -> None:
    from pipeline.reconcile import edits

    edits.archive(draft, job)


@huey.task(job=jobs.Bulk, priority=AWAITED, alone=True, **RETRY)
def bulk(draft: Draft, queue: BaseQueue, job: jobs.Bulk) -> object:
    from pipeline.reconcile.bulk import change_all

    return change_all(draft, job)


@huey.task(job=jobs.Reject, priority=AWAITED, **RETRY)
def reject(draft: Draft, queue: BaseQueue, job: jobs.Reject) -> None:
    from pipeline.reconcile import turns

    turns.reject(draft, draft.need(Memory, job.id).project, job.id, "the user marked it as wrong")


@huey.task(job=jobs.Resolve, priority=AWAITED, **RETRY)
def resolve(draft: Draft, queue: BaseQueue, job: jobs.Resolve) -> object:
    from pipeline.reconcile import edits

    return edits.resolve(draft, job)


@huey.task(job=jobs.Undo, priority=AWAITED, alone=True, **RETRY)
def undo(draft: Draft, queue: BaseQueue, job: jobs.Undo) -> object:
    from pipeline.reconcile.undo import undo

    return undo(draft, job.id)


@huey.task(job=jobs.Merge, priority=AWAITED, alone=True, **RETRY)
def merge(draft: Draft, queue: BaseQueue, job: jobs.Merge) -> object:
    from pipeline.reconcile import edits

    return edits.merge_projects(draft, job)


@huey.task(job=jobs.Erase, priority=NORMAL, alone=True, after_commit=_clear_disk, **RETRY)
def erase(draft: Draft, queue: BaseQueue, job: jobs.Erase) -> object:
    from pipeline.erase.erase_job import apply_erasure

    return apply_erasure(draft, queue, job)


# Consolidating


@huey.task(job=jobs.Distill, priority=NORMAL, queue=DISTILL, retries=2, expires=30 * DAY)
def distill(draft: Draft, queue: BaseQueue, job: jobs.Distill) -> None:
    """Never reaches the writer: `consolidate/distiller.py` takes a conversation's jobs together, and queues `Learn`."""


@huey.task(job=jobs.Learn, priority=SOON, embeds=lambda job: [lesson.memory for lesson in job.lessons], **RETRY)
def learn(draft: Draft, queue: BaseQueue, job: jobs.Learn) -> object:
    from pipeline.consolidate import lessons

    return lessons.learn(draft, job)


@huey.task(job=jobs.Govern, priority=IDLE, alone=True, **RETRY)
def govern(draft: Draft, queue: BaseQueue, job: jobs.Govern) -> object:
    from pipeline.consolidate import governance

    return governance.govern(draft, job)


@huey.task(job=jobs.Flag, priority=IDLE, **RETRY)
def flag(draft: Draft, queue: BaseQueue, job: jobs.Flag) -> object:
    from pipeline.consolidate import stale

    return stale.flag(draft, job)


@huey.task(job=jobs.Propose, priority=AWAITED, **RETRY)
def propose(draft: Draft, queue: BaseQueue, job: jobs.Propose) -> object:
    from pipeline.reconcile import requests

    return requests.leave_request(draft, job)


@huey.task(job=jobs.Decide, priority=AWAITED, **RETRY)
def decide(draft: Draft, queue: BaseQueue, job: jobs.Decide) -> object:
    from pipeline.consolidate import proposals

    return proposals.decide(draft, job)


@huey.task(job=jobs.Refile, priority=AWAITED, alone=True, **RETRY)
def refile(draft: Draft, queue: BaseQueue, job: jobs.Refile) -> object:
    from pipeline.store import catalog

    return catalog.refile(draft, job)


# Patterns, skills and guards


@huey.task(job=jobs.Examine, priority=IDLE, **RETRY)
def examine(draft: Draft, queue: BaseQueue, job: jobs.Examine) -> None:
    from pipeline.evolve import patterns

    patterns.examine(draft, job)


@huey.task(job=jobs.DescribePattern, priority=SOON, **RETRY)
def describe_pattern(draft: Draft, queue: BaseQueue, job: jobs.DescribePattern) -> None:
    """Does nothing. Only release 0.1.0 queued this job, and the pattern keeps its own wording."""


@huey.task(job=jobs.SetAbilityState, priority=AWAITED, **RETRY)
def set_ability_state(draft: Draft, queue: BaseQueue, job: jobs.SetAbilityState) -> object:
    from pipeline.evolve import abilities

    return abilities.advance(draft, job)


@huey.task(job=jobs.RecordOutcomes, priority=NORMAL, **RETRY)
def record_outcomes(draft: Draft, queue: BaseQueue, job: jobs.RecordOutcomes) -> None:
    from pipeline.evolve import abilities

    abilities.count_firings(draft, job)


# Teams


@huey.task(job=jobs.Send, priority=AWAITED, queue=OUTBOX, **RETRY)
def send(draft: Draft, queue: BaseQueue, job: jobs.Send) -> None:
    """Never reaches the writer: `workers/team/outbox.py` takes it once the team's server answers."""


@huey.task(job=jobs.Share, priority=AWAITED, embeds=lambda job: [job.memory], **RETRY)
def share(draft: Draft, queue: BaseQueue, job: jobs.Share) -> None:
    from pipeline.team.shared import take_shared

    take_shared(draft, job)


@huey.task(job=jobs.Unshare, priority=NORMAL, alone=True, after_commit=_clear_disk, **RETRY)
def unshare(draft: Draft, queue: BaseQueue, job: jobs.Unshare) -> None:
    from pipeline.team.unshare import unshare

    unshare(draft, queue, job)


# Health and housekeeping. The table is compacted by the number of commits, not by the clock: see `store/upkeep.py`.


@huey.task(job=jobs.Probe, priority=NORMAL, alone=True, **RETRY)
def probe(draft: Draft, queue: BaseQueue, job: jobs.Probe) -> None:
    draft.overwrite([], draft.store.table.ids(project=PROBE))
    if content := job.content:
        probe = Memory(id=PROBE, project=PROBE, kind="fact", body=content, confidence=1, speaker="user", said_at=now())
        draft.overwrite([probe])
        draft.reindex(probe)


@huey.periodic_task(crontab(minute="0"))
def drop_expired_jobs(queue: Queue, activity: Activity) -> None:
    queue.drop_expired()


@huey.periodic_task(crontab(minute="30", hour="3"))
def prune_activity(queue: Queue, activity: Activity) -> None:
    activity.prune()
