"""What opens a conversation, whatever its prompt: the user's rules, and the lessons most likely to matter."""

import heapq
import math
from collections.abc import Sequence
from functools import lru_cache

from pipeline.domain.records import Memory, now
from pipeline.domain.trust import is_rule
from pipeline.language.headed import may_forbid, split_headings
from pipeline.language.standing import is_standing
from pipeline.recall.freshness import Freshness
from pipeline.recall.order import place_of
from pipeline.recall.outcome import fact_for
from pipeline.recall.search import Hit, hit_on
from pipeline.store.cache import ProjectCache
from pipeline.text import text_length

KINDS = {"rule": 1.0, "trap": 1.0, "decision": 0.5, "fact": 0.3, "fix": 0.0}
REPEATS, BROAD, USERS, RECENT = 1.0, 1.0, 0.5, 3.0
DOUBTED = 2.0
MOST_LESSONS = 120

_OPENING, _LONG_RULE = 24, 240


def standing_rules(caches: Sequence[ProjectCache]) -> list[Hit]:
    """In the user's order, and else by what they are worth. Those of files come last."""
    freshness = Freshness(caches)
    rules = ((cache, rule) for cache in caches for rule in cache.standing() if is_rule(rule))
    return sorted((hit_on(cache, rule, worth(rule.as_ranked(), freshness)) for cache, rule in rules), key=_position)


def _position(hit: Hit) -> tuple[float, bool, float, int, str, str]:
    rule = hit.memory
    rank = _urgency(rule.content) if is_from_file(rule) else -hit.score
    # By line before by file, so that a long file does not keep a short one out.
    return place_of(rule), is_from_file(rule), rank, rule.order, rule.source or "", rule.id


def is_from_file(rule: Memory) -> bool:
    """Whether it is a rule only because its file is one. A file may hold many more than the brief can."""
    return rule.in_file and rule.speaker == "import" and rule.place is None and not rule.pinned


@lru_cache(maxsize=4096)
def _urgency(content: str) -> int:
    """Bans, then orders, then descriptions, which a prompt finds most easily. A long one takes the room of several."""
    headings, text = split_headings(content)
    is_ban = any(map(may_forbid, (*headings, text[:_OPENING])))
    return (0 if is_ban else 1 if is_standing(text) else 2) + (text_length(content) > _LONG_RULE)


def likely_lessons(caches: Sequence[ProjectCache], *, only_traps: bool) -> list[Hit]:
    """Best first. Saved and stated facts count as lessons; imported documents wait for a prompt that needs them."""
    at, freshness = now(), Freshness(caches)
    lessons = [
        (worth(memory, freshness), memory, cache)
        for cache in caches
        for memory in map(cache.memories.__getitem__, cache.links["lesson"])
        if not (memory.is_expired(at) or memory.rejected or memory.demoted or is_rule(memory))
        and not fact_for(caches, memory)
        and (not only_traps or _kind(memory) == "trap")
    ]
    best = heapq.nlargest(MOST_LESSONS, lessons, key=lambda each: (sum(each[0].values()), each[1].id))
    return [hit_on(cache, memory, parts) for parts, memory, cache in best if not _is_unagreed(memory)]


def _is_unagreed(memory: Memory) -> bool:
    """What a model saved on its own word, or an order that the user has not made a rule, opens no conversation."""
    return memory.origin == "saved" and (memory.speaker == "assistant" or is_standing(memory.content))


def worth(memory: Memory, freshness: Freshness) -> dict[str, float]:
    """How likely a conversation is to need it, in parts that add up. Having had to say it again counts most."""
    return {
        "repeats": REPEATS * math.log2(max(memory.conversations(), len(memory.members))),
        "kind": KINDS[_kind(memory)] + BROAD * memory.broad + USERS * (memory.speaker == "user"),
        "age": RECENT * (freshness.of(memory) - 1),
        "feedback": -DOUBTED * (memory.unhelpful + bool(memory.stale)),
    }


def _kind(memory: Memory) -> str:
    if memory.category in KINDS:
        return memory.category
    return "trap" if memory.kind == "pattern" else "decision"
