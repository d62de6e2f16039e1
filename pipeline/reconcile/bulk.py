"""Archives, restores or moves several memories as one run, which one undo reverses."""

from msgspec.structs import replace

from pipeline.domain.jobs import Archive, Bulk, Revise
from pipeline.domain.records import GLOBAL, Entry, Memory, new_id, now
from pipeline.reconcile import edits
from pipeline.store.catalog import missing_nodes, spelled_as_known
from pipeline.store.draft import Draft


def change_all(draft: Draft, job: Bulk) -> tuple[str | None, int]:
    """Returns the run, unless nothing had to change, and how many of the memories changed."""
    run, before = new_id(), [draft.need(Memory, memory_id) for memory_id in job.ids]
    for memory in before:
        draft.pause()
        if job.step == "move":
            _move(draft, memory, job, run)
        else:
            edits.archive(draft, Archive(id=memory.id, restore=job.step == "restore", actor="user"), run)
    has_changed = any(isinstance(record, Entry) for record in draft.changed())
    return run if has_changed else None, sum(draft.get(memory.id) != memory for memory in before)


def _move(draft: Draft, memory: Memory, job: Bulk, run: str) -> None:
    if job.project:
        edits.revise(draft, Revise(id=memory.id, fields={"project": job.project}, actor="user", said_at=now()), run)
        memory = draft.need(Memory, memory.id)
    # A catalog holds its own project's facts, and no record of a conversation.
    if job.path and memory.kind == "fact" and memory.category != "handoff" and memory.project != GLOBAL:
        path = spelled_as_known(draft, memory.project, job.path)
        if path != memory.path:
            nodes = missing_nodes(draft, memory.project, path)
            draft.change("refiled", "asked for", "user", replace(memory, path=path), *nodes, run=run)
