"""The steps of the job that erases: before its commit, and after it."""

from pipeline.domain import jobs
from pipeline.erase.commit import erase
from pipeline.erase.files import remove_files
from pipeline.erase.plan import plan_erasure
from pipeline.erase.purge import purge_queue
from pipeline.home import Home
from pipeline.queue.broker import BaseQueue
from pipeline.store import sealing, upkeep
from pipeline.store.draft import Draft
from pipeline.store.store import Store


def apply_erasure(draft: Draft, queue: BaseQueue, job: jobs.Erase) -> list[str]:
    """Returns the ids of the memories that were erased or lost a part."""
    plan = plan_erasure(draft.store, job)
    # First, because after the commit nothing is left to recognise the copies by.
    purge_queue(queue, job, plan, draft.store.resolve)
    erase(draft, job, plan)
    return [memory.id for memory in plan.touched()]


def clear_disk(home: Home, store: Store, queue: BaseQueue, job: jobs.Job) -> None:
    """Removes the erased text from the table's files, the volumes, the queue's file, and our exports and backups."""
    upkeep.rewrite_fragments(store.table)
    upkeep.drop_old_versions(store.table)
    sealing.mend(store, erasing=True)
    remove_files(home, job.files if isinstance(job, jobs.Erase) else None)
    queue.scrub()
