"""What a match leads to: a turn's lessons or what came of it, and the lessons that a pattern was made of."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pipeline.domain.records import GLOBAL, Memory, Source, now
from pipeline.domain.trust import is_the_users
from pipeline.language.changes import read_change
from pipeline.language.cut import TROUBLE
from pipeline.language.keywords import terms
from pipeline.language.terms import content, missing, read_terms
from pipeline.language.text_matcher import TextMatcher
from pipeline.recall.outdated import without
from pipeline.recall.search import Hit, hit_on, refreshed
from pipeline.store.beside import turn_beside
from pipeline.store.cache import ProjectCache
from pipeline.text import negations, plain

MOST_TRIES = 4
_OPENING = 200
_MOST_SUCCESSORS = 16
_MOST_STATED = 100


def resolved(caches: Sequence[ProjectCache], hit: Hit, *, past: bool) -> list[Hit]:
    """What is handed over for this hit. `past` says that the prompt asks what happened, so a turn speaks for itself."""
    memory = hit.memory
    cache = cache_of(caches, memory)
    if not (current := refreshed([cache], [hit])):
        return list(_successors(caches, hit, cache.derived_from(memory.id)))
    hit = current[0]
    if memory.kind == "pattern":
        return [_in_place_of(hit, caches, fact_for(caches, memory) or memory)]
    if memory.kind == "fact":
        return [hit] if hit.disputed_by or memory.pinned else list(_patterns(caches, hit))[:1] or [hit]
    later = [*_patterns(caches, hit), *overtaking(cache, hit)]
    facts = later + [fact for fact in hit.facts if fact.memory.category != "handoff" and not fact.memory.rejected]
    if not memory.pinned and ((memory.distilled and not past) or later or says_no_more(hit)):
        return facts
    turns = _with_outcome(cache, hit)
    changes = [_in_place_of(hit, caches, change) for turn in turns for change in _changes_since(cache, turn)]
    return [*(fact for fact in facts if fact.memory.is_lesson()), *changes, *turns]


def overtaking(cache: ProjectCache, hit: Hit) -> list[Hit]:
    """What holds in place of the values that a turn told."""
    turn = hit.memory
    # What the user stated is known by its sentence, which the turn has lost already.
    told = [fact for fact in cache.derived_from(turn.id) if fact.is_lesson() or not _source(fact, turn).sentence]
    return list(_successors([cache], hit, [*told, *_discarded_in(cache, turn)]))


def superseded_facts(cache: ProjectCache) -> Iterator[tuple[Memory, Memory]]:
    """The latest, each with what replaced it."""
    for fact in map(cache.memories.__getitem__, cache.links.latest("superseded", _MOST_STATED)):
        if successor := cache.memories.get(fact.superseded_by or ""):
            yield fact, successor


def fact_for(caches: Sequence[ProjectCache], pattern: Memory) -> Memory | None:
    """The one current fact that a pattern only repeats. That has the cues and the sources, and gets revised."""
    if not pattern.members or is_the_users(pattern) or pattern.project == GLOBAL:
        return None
    facts = [one for cache in caches for one in map(cache.memories.get, pattern.members) if one and one.kind == "fact"]
    return facts[0] if len(facts) == 1 and facts[0].is_current(now()) else None


def cache_of(caches: Sequence[ProjectCache], memory: Memory) -> ProjectCache:
    return next(cache for cache in caches if memory.id in cache.memories)


def _in_place_of(hit: Hit, caches: Sequence[ProjectCache], memory: Memory) -> Hit:
    if memory.id == hit.memory.id:
        return hit
    return replace(hit_on(cache_of(caches, memory), memory), score=hit.score, parts=hit.parts)


def _patterns(caches: Sequence[ProjectCache], hit: Hit) -> Iterator[Hit]:
    for cache in caches:
        for pattern in (cache.memories[pattern_id] for pattern_id in cache.links["member", hit.memory.id]):
            if pattern.is_current(now()) and not pattern.rejected:
                yield _in_place_of(hit, caches, fact_for(caches, pattern) or pattern)


def _successors(caches: Sequence[ProjectCache], hit: Hit, facts: Sequence[Memory]) -> Iterator[Hit]:
    """What has replaced these facts of the turn, or their wording. The turn itself would give the discarded value."""
    cache = cache_of(caches, hit.memory)
    for fact in facts:
        source = _source(fact, hit.memory)
        is_reworded = source.outdated and not source.sentence and fact.category != "handoff"
        later: Memory | None = fact if fact.state == "superseded" or is_reworded else None
        for _ in range(_MOST_SUCCESSORS):
            if later and later.state == "superseded":
                later = cache.memories.get(later.superseded_by or "")
        if later and later.is_current(now()) and not later.rejected:
            yield _in_place_of(hit, caches, later)


def _source(fact: Memory, turn: Memory) -> Source:
    return next((source for source in fact.sources if source.episode == turn.id), Source(episode=turn.id))


def _discarded_in(cache: ProjectCache, turn: Memory) -> Iterator[Memory]:
    """The superseded facts that an earlier turn tells, though they did not come from it."""
    text = plain(turn.content).casefold()
    for fact, successor in superseded_facts(cache):
        may_hold = (fact.discarded_at or fact.said_at) >= turn.said_at and plain(fact.content).casefold() in text
        if may_hold and TextMatcher([fact.content], by_sentence=False).is_in(turn.content):
            yield fact
        # A value is often found in one turn, and saved in the next.
        elif turn.turn and (fact.session, fact.turn) == (turn.session, turn.turn + 1):
            value = set(terms(fact.content)).difference(terms(successor.content))
            if value and value.issubset(terms(turn.content)):
                yield fact


def _changes_since(cache: ProjectCache, hit: Hit) -> Iterator[Memory]:
    """The user's later statements that something which the turn names has been given up."""
    stated = (cache.memories[fact_id] for fact_id in cache.links.latest("stated", _MOST_STATED))
    later = [fact for fact in stated if fact.said_at > hit.memory.said_at and fact.is_current(now())]
    changes = [(fact, change) for fact in later if not fact.rejected and (change := read_change(fact.content))]
    named = {term for turn in (*hit.tries, hit.memory) for term in terms(turn.content)} if changes else set()
    for fact, change in changes:
        replaced = " ".join(cache.memories[old].content for old in cache.links.latest(("superseded by", fact.id), 1))
        dropped = change.dropped or missing(content(read_terms(replaced)), change.subject + change.adopted)
        if (wanted := set(terms(" ".join(term.text for term in dropped)))) and wanted <= named:
            yield fact


def says_no_more(hit: Hit) -> bool:
    """Whether a turn holds only the statements that became facts, which are shorter and get revised."""
    sources = (source for fact in hit.facts for source in fact.memory.sources if source.episode == hit.memory.id)
    stated = [source.sentence for source in sources if source.sentence]
    return bool(stated) and not without(hit.memory.parts, stated)


def _with_outcome(cache: ProjectCache, hit: Hit) -> list[Hit]:
    """The first turn from this one on that the user let stand, with the tries before it and the turn after it."""
    tries: list[Memory] = []
    while len(tries) <= MOST_TRIES:
        after = _turn_after(cache, hit.memory)
        if not (hit.memory.rejected or (after and _may_object(after.memory))):
            return [replace(hit, tries=tuple(tries), after=after.memory if after else None)]
        if not after:
            break
        tries.append(hit.memory)
        hit = replace(after, score=hit.score, parts=hit.parts)
    return []


def objection(caches: Sequence[ProjectCache], turn: Memory) -> Memory | None:
    """The next turn, if it may object to this one."""
    after = _turn_after(cache_of(caches, turn), turn)
    return after.memory if after and _may_object(after.memory) else None


def _turn_after(cache: ProjectCache, turn: Memory) -> Hit | None:
    after = turn_beside(cache, turn, "after") if turn.parts.result else None
    return next(iter(refreshed([cache], [Hit(after, 0, {})])), None) if after else None


def _may_object(turn: Memory) -> bool:
    """It errs towards yes, which only adds this turn to the one before it."""
    request = turn.parts.request
    return bool(negations(request[:_OPENING]) or TROUBLE.search(request))
