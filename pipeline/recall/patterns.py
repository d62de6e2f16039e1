"""A pattern stands in for the memories that it was made of."""

from collections.abc import Sequence

from msgspec.structs import replace

from pipeline.domain.records import Memory, now
from pipeline.language.keywords import terms
from pipeline.recall.query import Query
from pipeline.recall.search import Hit
from pipeline.store.cache import ProjectCache


def with_patterns(caches: Sequence[ProjectCache], hits: Sequence[Hit], query: Query | None) -> list[Hit]:
    """The pattern becomes the member's fact, so that the member is still what has to match."""
    return [_with_pattern(caches, hit, query) for hit in hits] if query else list(hits)


def _with_pattern(caches: Sequence[ProjectCache], hit: Hit, query: Query) -> Hit:
    memory = hit.memory
    lessons = [fact.memory.id for fact in hit.facts if fact.memory.is_lesson()]
    turns = [memory.sources[0].episode] if memory.is_lesson() else []
    for cache in () if hit.disputed_by or memory.pinned else caches:
        for told in (memory.id, *lessons, *turns):
            for pattern in (cache.memories[pattern_id] for pattern_id in cache.links["member", told]):
                if pattern.is_current(now()) and not pattern.rejected:
                    others = (fact for fact in hit.facts if fact.memory.id not in (*lessons, *pattern.members))
                    itself = [hit] if memory.kind == "fact" and _answers_more(memory, pattern, query) else []
                    return replace(hit, facts=(Hit(pattern, hit.score, hit.parts), *itself, *others))
    return hit


def _answers_more(fact: Memory, pattern: Memory, query: Query) -> bool:
    """A fact may hold a detail that its pattern left out."""
    asked = set(query.terms.tolist()).intersection(terms(fact.content))
    return not asked.issubset(terms(f"{pattern.title}\n{pattern.content}"))
