"""The steps of the job that erases: before its commit, and after it."""

from pipeline.home import Home
from pipeline.queue import jobs
from pipeline.queue.broker import Queue
from pipeline.queue.purge import purge_queue
from pipeline.store import upkeep
from pipeline.store.draft import Draft
from pipeline.store.erase import erase, plan_erasure
from pipeline.store.library import Library
from pipeline.store.records import Memory
from pipeline.store.table import Table
from pipeline.store.telling import Telling


def apply_erasure(draft: Draft, queue: Queue, job: jobs.Erase) -> list[str]:
    """Returns the ids of the memories that were erased or lost a part."""
    plan = plan_erasure(draft.library, job)
    # First, because after the commit nothing is left to recognise the copies by.
    purge_queue(queue, job, [Telling.of(text) for text in plan.texts], plan.ids)
    erase(draft, job, plan)
    return [memory.id for memory in plan.memories]


def clear_disk(home: Home, table: Table, queue: Queue, job: jobs.Job) -> None:
    """Removes the erased text from the table's files, the queue's file, and our exports and backups."""
    upkeep.rewrite_fragments(table)
    upkeep.drop_old_versions(table)
    upkeep.drop_exports(home)
    upkeep.drop_backups(home)
    queue.storage.scrub()


def is_intact(library: Library, seen: Memory) -> bool:
    """Whether a memory that a model was shown still has those words. An erasure may have taken it, or a sentence."""
    now = library.find(seen.id)
    return isinstance(now, Memory) and (now.content, now.title, now.summary) == (seen.content, seen.title, seen.summary)
