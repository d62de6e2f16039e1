"""The rules that reach each new conversation, whatever its prompt."""

import re
from collections.abc import Sequence

from pipeline.domain.records import Memory, now
from pipeline.language.keywords import terms
from pipeline.recall.search import Hit, other_sides
from pipeline.store.cache import ProjectCache
from pipeline.text import sentences

MOST_RULES = 40
_MOST_KNOWN = 100_000
_NEGATION = re.compile(r"\b(?:no|not|never|avoid|without)\b|n['’]t\b|[不别勿禁]", re.IGNORECASE)


def standing_rules(caches: Sequence[ProjectCache]) -> list[Hit]:
    """Pinned first, then the latest said."""
    at = now()
    rules = [(rule, cache) for cache in caches for rule in cache.standing() if rule.is_current(at) and _counts(rule)]
    rules.sort(key=lambda pair: (pair[0].pinned, pair[0].said_at, pair[0].id), reverse=True)
    return [Hit(rule, 0.0, {}, other_sides(cache, rule, at)) for rule, cache in rules[:MOST_RULES]]


def already_known(rules: Sequence[Hit], known: str) -> list[bool]:
    """Whether the text has each sentence of the rule: its keywords in their order, and negated alike."""
    lines = [_outline(sentence) for sentence in sentences(known[:_MOST_KNOWN])] if rules else []
    return [
        bool(lines) and all(_is_among(_outline(sentence), lines) for sentence in sentences(rule.memory.content))
        for rule in rules
    ]


def _counts(memory: Memory) -> bool:
    return memory.pinned or (memory.standing and memory.speaker == "user" and not memory.rejected)


def _outline(sentence: str) -> tuple[bool, list[int]]:
    return bool(_NEGATION.search(sentence)), terms(_NEGATION.sub(" ", sentence))


def _is_among(outline: tuple[bool, list[int]], lines: Sequence[tuple[bool, list[int]]]) -> bool:
    negated, words = outline
    candidates = (iter(line) for line_negated, line in lines if line_negated == negated)
    return any(all(word in rest for word in words) for rest in candidates)
