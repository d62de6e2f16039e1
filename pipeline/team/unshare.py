"""On a team's server: erases what one person deleted on their machine, and nothing that a teammate said."""

import msgspec
from msgspec.structs import replace

from pipeline.domain.jobs import Share, Unshare
from pipeline.domain.records import Conflict, Entry, Memory, Tombstone, new_id, now, version_id
from pipeline.errors import Refused
from pipeline.queue.broker import BaseQueue
from pipeline.store.draft import Draft


def unshare(draft: Draft, queue: BaseQueue, job: Unshare) -> None:
    """If a teammate has reworded the memory, their wording stays, without the versions before it."""
    _drop_queued(queue, job.id)
    memory, table = draft.need(Memory, job.id), draft.store.table
    cache = draft.store.cache(memory.project)
    if memory.author != job.by or job.left:
        if memory.author != job.by and not table.ids(record="version", memory_id=memory.id):
            raise Refused("Only a teammate's words are left.")
        left = job.left if job.left and memory.author == job.by else {}
        kept = msgspec.convert(msgspec.to_builtins(memory) | left | {"version": memory.version + 1}, Memory)
        draft.overwrite([kept], table.ids(record="version", memory_id=memory.id))
        draft.reindex(kept)
    else:
        conflicts = [c for c in cache.others.values() if isinstance(c, Conflict) and memory.id in (c.old, c.new)]
        deleted = table.ids(memory_id=memory.id) | {conflict.id for conflict in conflicts}
        deleted |= {version_id(conflict.id, number) for conflict in conflicts for number in range(1, conflict.version)}
        draft.overwrite([Tombstone(id=memory.id, at=now())], deleted)
    deed = Entry(id=new_id(), at=now(), action="deleted", cause="asked for", actor="user", changes=(), by=job.by)
    draft.append(replace(deed, project=memory.project))


def _drop_queued(queue: BaseQueue, memory_id: str) -> None:
    """A job that failed still holds the text, and would bring it back if it were tried again."""
    for row, job in queue.jobs():
        if isinstance(job, Share) and job.memory.id == memory_id:
            queue.drop(row.id)
