"""The writer's side of import, restore and backfill."""

from collections import Counter

from msgspec.structs import replace

from pipeline.queue.jobs import Backfill, Import, Restore
from pipeline.reconcile.admit import admit
from pipeline.store.draft import Draft
from pipeline.store.records import Memory, now

Bulk = Import | Restore | Backfill


def candidates(job: Bulk) -> list[Memory]:
    return list(job.memories) if isinstance(job, Import) else []


def take(draft: Draft, job: Bulk) -> Counter[str]:
    assert isinstance(job, Import)
    placed = (replace(memory, project=draft.library.resolve(memory.project)) for memory in job.memories)
    return Counter(_import(draft, memory, job.run) for memory in placed)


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
