"""Takes the copies of what is being erased out of the queue."""

from collections.abc import Collection, Iterator

import msgspec
from msgspec.structs import replace

from pipeline.errors import Fault
from pipeline.queue import jobs
from pipeline.queue.broker import Queue
from pipeline.store.telling import Telling


def purge_queue(queue: Queue, erasure: jobs.Erase, tellings: list[Telling], erased: Collection[str]) -> None:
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
            nodes = tuple(node for node in job.nodes if not holds_copy(node, older))
            if (kept, nodes) != (job.memories, job.nodes):
                queue.storage.rewrite(row.id, queue.encode(replace(job, memories=kept, nodes=nodes), job_id))
        elif isinstance(job, jobs.Learn | jobs.Word):
            if any(memory_id in erased for memory_id in job.shown) or holds_copy(job, older):
                queue.storage.drop(row.id)
        elif isinstance(job, jobs.Backfill | jobs.Restore):
            # The command that queued it says so, and can be repeated.
            if any(holds_copy(part, older) for part in (job.turns if isinstance(job, jobs.Backfill) else job.records)):
                queue.storage.drop(row.id)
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
