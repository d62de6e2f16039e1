"""The writer's side of import, restore and backfill. Each returns how many records had which outcome."""

from collections import Counter
from operator import attrgetter

from msgspec.structs import replace

from pipeline.domain.jobs import Backfill, Capture, Import, Restore
from pipeline.domain.records import Memory, now
from pipeline.exchange.restore import restore
from pipeline.exchange.revisions import revise_from_file
from pipeline.exchange.tracking import follow
from pipeline.exchange.written import take_back
from pipeline.reconcile import turns
from pipeline.reconcile.admit import admit
from pipeline.store.catalog import missing_nodes
from pipeline.store.draft import Draft

Bulk = Import | Restore | Backfill


def candidates(job: Bulk) -> list[Memory]:
    match job:
        case Import():
            return list(job.memories)
        case Restore():
            return [record for record in job.records if isinstance(record, Memory)]
        case Backfill():
            return [memory for turn in job.turns for memory in turns.candidates(turn)]


def take(draft: Draft, job: Bulk) -> Counter[str]:
    match job:
        case Import():
            return _import(draft, job)
        case Restore():
            return restore(draft, job)
        case Backfill():
            return Counter(_backfill(draft, turn, job.run) for turn in job.turns)


def _backfill(draft: Draft, turn: Capture, run: str) -> str:
    def holders() -> list[list[Memory]]:
        return [draft.worded(draft.store.resolve(turn.project), said.content) for said in turns.candidates(turn)]

    draft.pause()
    before = holders()
    turns.take_turn(draft, turn, run)
    return "unchanged" if holders() == before else "kept"


def _import(draft: Draft, job: Import) -> Counter[str]:
    for node in job.nodes:
        if nodes := missing_nodes(draft, draft.store.resolve(node.project), node.path, node.summary):
            draft.change("created", "imported", "import", *nodes, run=job.run)
    memories = [replace(memory, project=draft.store.resolve(memory.project)) for memory in job.memories]
    memories, outcomes = take_back(draft, memories, job.run)
    outcomes.update(follow(draft, line, job.run) for line in job.lines)
    lasting_ids = [memory.id for memory in memories if job.revises or memory.state != "active"]
    taken = draft.taken(lasting_ids) if lasting_ids else set()
    hosts = _hosts(draft, [memory for memory in memories if memory.related])
    for memory in memories:
        draft.pause()
        if memory.id in taken:
            outcomes[revise_from_file(draft, memory, job.revises, job.run)] += 1
            continue
        if memory.state != "active" and not memory.version and _was_imported(draft, memory):
            outcomes["unchanged"] += 1
            continue
        related = tuple(dict.fromkeys(hosts.get(other, other) for other in memory.related))
        outcome, hosts[memory.id] = _add(draft, replace(memory, version=0, entry="", related=related), job.run)
        taken.add(hosts[memory.id])
        outcomes[outcome] += 1
    return outcomes


def _hosts(draft: Draft, linking: list[Memory]) -> dict[str, str]:
    """The memory that each duplicate was folded into, to which a link to the duplicate must lead."""
    named = [[other] for memory in linking for other in memory.related]
    caches = map(draft.store.cache, {memory.project for memory in linking})
    memories = (memory for cache in caches for memory in (*cache.held.values(), *cache.sealed_saying(named)))
    return {repeat.id: memory.id for memory in memories for repeat in memory.repeats}


def _was_imported(draft: Draft, memory: Memory) -> bool:
    """Whether a file has brought this text in before. It stands in for the id that an archived row may lack."""
    mark = attrgetter("kind", "key", "origin", "source", "session")
    return any(mark(old) == mark(memory) for old in draft.worded(memory.project, memory.content))


def _add(draft: Draft, memory: Memory, run: str) -> tuple[str, str]:
    """The outcome, and the id of the memory that has the text now."""
    if memory.state != "active" or memory.category == "handoff":
        # It is history, so it neither folds nor disputes.
        nodes = missing_nodes(draft, memory.project, memory.path)
        draft.change("created", "imported", memory.speaker, memory, *nodes, run=run)
        return "created", memory.id
    for old in draft.worded(memory.project, memory.content):
        # Archived ones aside, so that a file can come in again after its import was undone.
        if old.state != "archived" and (old.kind, old.key or memory.key) == (memory.kind, memory.key or old.key):
            origins = {(told.speaker, told.source, told.session) for told in old.sayings()}
            if (memory.speaker, memory.source, memory.session) in origins and not _is_news(memory, old):
                return "unchanged", old.id
    admitted = admit(draft, memory, "imported", run)
    return admitted.outcome, admitted.id


def _is_news(memory: Memory, old: Memory) -> bool:
    return memory.confidence > old.confidence or (old.is_expired(now()) and not memory.is_expired(now()))
