"""Finds the memories of some caches that best answer a query."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.records import Memory, now
from pipeline.domain.turn import Step
from pipeline.index.chunking import passages
from pipeline.index.index import Index, Part
from pipeline.language.keywords import terms
from pipeline.recall.filters import Filter
from pipeline.recall.outdated import without
from pipeline.recall.query import Query
from pipeline.recall.rank import PARTS, Ranked, keyword_scores, rank, rough_meanings
from pipeline.recall.sealed import candidates
from pipeline.store.cache import ProjectCache
from pipeline.store.volume import Mask, Volume

# Asked for beyond the limit, since a turn may have nothing left that still holds.
_SPARE = 10
_SEALED_SPARE = 2
"""A volume's indexes rank only roughly, so each is asked for this many times as many turns as are needed."""
_SAMPLE = 1024
# A small project says little about what is usual, so it is judged as if it had this many more chunks that don't match.
_UNRELATED = 50


class Hit(Struct, frozen=True):
    memory: Memory
    """Its content lacks the sentences that no longer hold."""
    score: float
    parts: dict[str, float]
    disputed_by: tuple[Memory, ...] = ()
    facts: tuple["Hit", ...] = ()
    """The current facts that came from this turn."""
    chunk: int = 0
    """The number of the chunk that matched."""
    elsewhere: tuple[Memory, ...] = ()
    """The general lesson that this is an exception to, or the exceptions to this one."""
    tries: tuple[Memory, ...] = ()
    """The turns just before this one, to which the user seems to have objected."""
    after: Memory | None = None
    """The next turn."""
    fix: tuple[Step, ...] = ()
    """If only that matters of the turn: a command that failed, and the steps that got past it."""

    def passage(self) -> str:
        """The part of the content that matched."""
        pieces = passages(self.memory.parts)
        return pieces[self.chunk if self.chunk < len(pieces) else 0] if pieces else ""


def search(
    caches: Sequence[ProjectCache],
    query: Query,
    *,
    limit: int,
    include_expired: bool = False,
    include_archived: bool = False,
    only: Filter | None = None,
) -> list[Hit]:
    at = now()
    moment = at.timestamp()

    def wanted(cache: ProjectCache, volume: Volume) -> Mask:
        mask: Mask = volume.used & (include_archived | volume.slots["active"])
        mask &= include_expired | (volume.slots["expires"] > moment)
        return mask & only.slots(cache, volume) if only else mask

    views = []
    for cache in caches:
        view = cache.index.view(moment, expired=include_expired, archived=include_archived)
        views.append((cache, cache.index, only.narrow(cache, view) if only else view))
    for cache, index in candidates(caches, query, wanted, _SEALED_SPARE * (limit + _SPARE), around=(-2, -1, 1, 2)):
        views.append((cache, index, index.view(moment, expired=True, archived=True)))
    if not (views := [(cache, index, view) for cache, index, view in views if view.chunks]):
        return []
    keywords = keyword_scores([(index, view) for _, index, view in views], query)
    found = []
    for (cache, index, view), scores in zip(views, keywords, strict=True):
        best = rank(index, view, query, rough_meanings(index, query), scores, most=limit + _SPARE)
        found += [(ranked, cache, index) for ranked in best]
    found.sort(key=lambda each: -each[0].score)
    hits = (_completed(cache, _hit(index, ranked), at, include_archived) for ranked, cache, index in found)
    return list(islice(filter(None, hits), limit))


def search_apart(caches: Sequence[ProjectCache], query: Query, limits: Mapping[Part, int]) -> tuple[list[Hit], float]:
    """The best of each part, so that many turns never crowd out a fact; and how well this project usually matches.

    Most will be passed over, so the hits are bare: `refreshed` adds what the cache knows about them.
    """
    moment = now().timestamp()

    def wanted(_: ProjectCache, volume: Volume) -> Mask:
        mask: Mask = volume.current(moment) & ~volume.slots["repeated"]
        return mask

    # What came of a turn is told by the next one.
    sealed = [index for _, index in candidates(caches, query, wanted, _SEALED_SPARE * limits["turns"], around=[1])]
    views = {
        index: view for index in (*(cache.index for cache in caches), *sealed) if (view := index.view(moment)).chunks
    }
    if not views:
        return [], 0
    keywords = keyword_scores(list(views.items()), query)
    found: dict[Part, list[tuple[Ranked, Index]]] = {part: [] for part in limits}
    samples = []
    for index, scores in zip(views, keywords, strict=True):
        products, some = rough_meanings(index, query), slice(None, None, len(scores) // _SAMPLE + 1)
        for part, limit in limits.items():
            if (view := index.view(moment, part=part)).chunks:
                best = rank(index, view, query, products, scores, most=limit)
                found[part] += [(ranked, index) for ranked in best]
                if index not in sealed:  # Those were picked for matching well.
                    samples.append((products[some] + scores[some])[view.rows[some]])
    usual = sum(float(sample.sum()) for sample in samples) / (sum(map(len, samples)) + _UNRELATED)
    best_of_each = (sorted(found[part], key=lambda pair: -pair[0].score)[:limit] for part, limit in limits.items())
    hits = [_hit(index, ranked) for pairs in best_of_each for ranked, index in pairs]
    return sorted(hits, key=lambda hit: -hit.score), usual


def refreshed(caches: Sequence[ProjectCache], hits: Sequence[Hit]) -> list[Hit]:
    """Those of these hits that are still current, as a search would give them now."""
    at = now()
    held = ((cache, hit, cache.memories.get(hit.memory.id)) for hit in hits for cache in caches)
    fresh = (_completed(cache, replace(hit, memory=m), at, False) for cache, hit, m in held if m and m.is_current(at))
    return list(filter(None, fresh))


def hit_on(cache: ProjectCache, memory: Memory, parts: Mapping[str, float] | None = None) -> Hit:
    """A memory that was found without a search. Its score is the sum of these parts."""
    at, parts = now(), dict(parts or {})
    return Hit(
        memory, sum(parts.values()), parts, other_sides(cache, memory, at), elsewhere=_elsewhere(cache, memory, at)
    )


def _elsewhere(cache: ProjectCache, memory: Memory, at: datetime) -> tuple[Memory, ...]:
    others = map(cache.memories.get, memory.related if memory.only else cache.links["exception to", memory.id])
    return tuple(one for one in others if one and one.kind == "fact" and one.is_current(at) and not one.rejected)


def other_sides(cache: ProjectCache, memory: Memory, at: datetime) -> tuple[Memory, ...]:
    """The current memories that an open conflict sets against this one."""
    return tuple(other for other in map(cache.memories.get, cache.rivals(memory)) if other and other.is_current(at))


def _hit(index: Index, ranked: Ranked) -> Hit:
    parts = dict(zip(PARTS, ranked.parts, strict=True))
    return Hit(index.memory(ranked.slot), ranked.score, parts, chunk=ranked.chunk)


def _completed(cache: ProjectCache, hit: Hit, at: datetime, history: bool) -> Hit | None:
    """The hit with what the cache knows about it, or None if nothing of it holds any more."""
    memory, chunk = hit.memory, hit.chunk
    facts, outdated = {}, []
    for fact in cache.derived_from(memory.id):
        for source in fact.sources:
            if source.episode == memory.id:
                if fact.is_current(at) and not source.outdated:
                    facts[fact.id] = replace(hit_on(cache, fact), score=hit.score, parts=hit.parts)
                elif source.sentence:
                    outdated.append(source.sentence)
    if outdated and not history:
        if not (left := without(memory.parts, outdated)):
            return None
        memory = replace(memory, body=left)
        chunk = _likest(passages(left), hit.passage())
    others = {other.id: other for other in other_sides(cache, memory, at)}
    others |= {other.id: other for fact in facts.values() for other in fact.disputed_by}
    return Hit(
        memory,
        hit.score,
        hit.parts,
        tuple(others.values()),
        tuple(facts.values()),
        chunk,
        _elsewhere(cache, memory, at),
    )


def _likest(pieces: list[str], passage: str) -> int:
    wanted = set(terms(passage))
    return max(range(len(pieces)), key=lambda number: len(wanted.intersection(terms(pieces[number]))), default=0)
