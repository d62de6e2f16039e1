"""Operations for looking around: what a memory is linked to, what waits for the user, and the way into the page."""

from typing import Annotated

from msgspec import Meta

from pipeline.domain.records import Memory
from pipeline.recall.outcome import cache_of
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import ById, Dispute, Row, dispute, marked
from workers.operations.review import InFolder, Proposed, proposed

MOST_OF_A_KIND = 5


class Relative(Result, frozen=True):
    relation: str
    memory: Row


class Relatives(Result, frozen=True):
    related: list[Relative]
    conversations: int
    """In how many the memory was said."""


@operation("related")
def list_related(call: Call, arguments: ById) -> Relatives:
    memory = call.find(Memory, arguments.id)
    with call.reading() as caches:
        own = call.service.store.cache(memory.project)
        ids = {
            "disputed by": [side for conflict in own.conflicts(memory.id) for side in (conflict.old, conflict.new)],
            "replaced by": [memory.superseded_by or ""],
            "came from": [source.episode for source in memory.sources],
            "led to": [fact.id for fact in own.derived_from(memory.id)],
            "same subject": list(memory.related),
            "same key": own.links.latest(("key", memory.key), MOST_OF_A_KIND),
            "filed alongside": own.links.latest(("filed", memory.path), MOST_OF_A_KIND) if memory.path else [],
        }
        found: dict[str, Relative] = {}
        for relation, others in ids.items():
            for other in (cache.memories.get(known) for known in others[-MOST_OF_A_KIND:] for cache in caches):
                if other and other.id != memory.id:
                    found.setdefault(
                        other.id, Relative(relation=relation, memory=marked(cache_of(caches, other), other))
                    )
    return Relatives(related=list(found.values()), conversations=memory.conversations())


class First(Arguments, frozen=True):
    limit: Annotated[int, Meta(ge=0, le=1000)] = 20


class Inbox(Result, frozen=True):
    total: int
    conflicts: list[Dispute]
    proposals: list[Proposed]


@operation("inbox")
def read_inbox(call: Call, arguments: First) -> Inbox:
    """How many conflicts and proposals wait for the user, and the first few of each."""
    from pipeline.consolidate.proposals import open_proposals  # It loads LanceDB, which set-up must not wait for.

    with call.reading() as caches:
        conflicts = [(cache, conflict) for cache in caches for conflict in cache.conflicts()]
        proposals = [(cache, *pair) for cache in caches for pair in open_proposals(cache)]
        # By age, so that one whose answer is undone comes back to its place.
        conflicts.sort(key=lambda pair: pair[0].memories[pair[1].old].said_at)
        proposals.sort(key=lambda each: (each[2][0].said_at, each[1].id))
        return Inbox(
            total=len(conflicts) + len(proposals),
            conflicts=[dispute(*pair) for pair in conflicts[: arguments.limit]],
            proposals=[proposed(*each) for each in proposals[: arguments.limit]],
        )


class Ticket(Result, frozen=True):
    path: str


@operation("web_ticket")
def issue_ticket(call: Call, arguments: InFolder) -> Ticket:
    """Where a browser may come in, once, as this caller."""
    return Ticket(path=call.service.door.invite(call.caller, arguments.place))
