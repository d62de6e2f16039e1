"""A pattern stands in for the memories that it was made of."""

from collections.abc import Sequence

from msgspec.structs import replace

from pipeline.recall.search import Hit
from pipeline.store.records import now
from pipeline.store.shelf import Shelf


def with_patterns(shelves: Sequence[Shelf], hits: Sequence[Hit]) -> list[Hit]:
    """The pattern becomes the member's fact, so that the member is still what has to match."""
    return [_with_pattern(shelves, hit) for hit in hits]


def _with_pattern(shelves: Sequence[Shelf], hit: Hit) -> Hit:
    memory = hit.memory
    lessons = [fact.memory.id for fact in hit.facts if fact.memory.is_lesson()]
    turns = [memory.evidence[0].episode] if memory.is_lesson() else []
    for shelf in () if hit.disputed_by or memory.pinned else shelves:
        for told in (memory.id, *lessons, *turns):
            for pattern in (shelf.memories[pattern_id] for pattern_id in shelf.links["member", told]):
                if pattern.is_current(now()) and not pattern.rejected:
                    others = (fact for fact in hit.facts if fact.memory.id not in (*lessons, *pattern.members))
                    return replace(hit, facts=(Hit(pattern, hit.score, hit.parts), *others))
    return hit
