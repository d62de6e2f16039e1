"""Operations about the worker and the store as a whole."""

import os

from pipeline.domain import jobs
from pipeline.domain.records import PROBE, new_id
from pipeline.domain.trust import is_rule
from pipeline.errors import Fault
from pipeline.recall.filters import Filter
from pipeline.recall.recall import RecallRequest, recall
from workers.address import VERSION
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation
from workers.operations.projects import find_hints, removed_folder_hints
from workers.operations.review import CHECKED_AT_ONCE, InFolder, find_stale

PROBE_SECONDS = 15


class Status(Result, frozen=True):
    pid: int
    version: str
    project: str
    memories: int
    """The active rules, lessons and facts of this project and the global ones, as `list` has them."""
    rules: int
    lessons: int
    turns: int
    """With the handoff notes."""
    conflicts: int
    proposals: int
    embedder: str
    fault: str | None
    hints: list[str]
    """About memories that may be this project's, but lie under another id."""


@operation("status")
def status(call: Call, arguments: Arguments) -> Status:
    from pipeline.consolidate.proposals import open_proposals  # It loads LanceDB, which set-up must not wait for.

    hints = find_hints(call) + removed_folder_hints(call)
    statements = Filter(state="active", turns=False)
    with call.reading() as caches:
        return Status(
            pid=os.getpid(),
            version=VERSION,
            project=call.project,
            memories=statements.count(caches),
            rules=sum(is_rule(memory) for cache in caches for memory in cache.standing()),
            lessons=Filter(state="active", turns=False, lesson=True).count(caches),
            turns=Filter(state="active").count(caches) - statements.count(caches),
            conflicts=sum(len(cache.conflicts()) for cache in caches),
            proposals=sum(len(open_proposals(cache)) for cache in caches),
            embedder=call.service.models.embedder_id,
            fault=call.service.writer.fault,
            hints=hints,
        )


@operation("warm")
def warm(call: Call, arguments: InFolder) -> Result:
    """Called when a conversation opens, so that the project's cache is loaded before the first prompt."""

    def flag_stale() -> None:
        if job := find_stale(call, arguments.place, CHECKED_AT_ONCE):
            call.service.writer.queue.enqueue(job)

    call.afterwards.extend([call.adopt_former, flag_stale] if arguments.folder else [call.adopt_former])
    return Result()


class Jobs(Arguments, frozen=True):
    ids: list[str]


@operation("receipts")
def read_receipts(call: Call, arguments: Jobs) -> dict[str, object]:
    """The results of those of the jobs that have been committed lately, by job id."""
    writer = call.service.writer
    return {job_id: writer.result(job_id) for job_id in arguments.ids if writer.has_receipt(job_id)}


@operation("probe")
def probe(call: Call, arguments: Arguments) -> Result:
    """Pass a memory through the queue, the writer, the table and recall, then take it out again."""
    store, writer = call.service.store, call.service.writer
    content = f"The doctor's probe {new_id()} checks the queue, the table and recall."
    try:
        writer.submit(jobs.Probe(content=content), new_id()).result(PROBE_SECONDS)
        request = RecallRequest(prompt=content)
        recalled = recall(request, call.service.models, lambda: store.reading([PROBE]))
        if not (store.table.ids(id=PROBE) and recalled.memories):
            raise Fault("The probe was committed, but recall does not find it.")
        writer.submit(jobs.Probe(), new_id()).result(PROBE_SECONDS)
    except TimeoutError as error:
        writer.submit(jobs.Probe(), new_id())
        raise Fault(f"The worker answers, but did not finish the probe within {PROBE_SECONDS} s.") from error
    return Result()
