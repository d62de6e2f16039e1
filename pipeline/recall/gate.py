"""Finds what a prompt or a failure calls for, and says why each other candidate is not worth the model's attention."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.index.chunking import is_cue
from pipeline.index.index import Part
from pipeline.recall.errors import Error
from pipeline.recall.freshness import Freshness
from pipeline.recall.outcome import objection, resolved
from pipeline.recall.query import Query
from pipeline.recall.search import Hit, refreshed, search_apart
from pipeline.store.cache import ProjectCache
from pipeline.text import text_length

# The best of n unrelated chunks lies about sqrt(2 ln n) deviations above chance, so the bar rises in step with that.
BAR, BAR_SLOPE = 0.8, 1.17
CUE = 1.5
"""What a match on a cue needs on top. Cues are short and worded as prompts are, so they match more easily."""
BYGONE = 1.0
"""What a lesson needs on top if it came up once, long ago."""
# What a turn needs on top for each doubt: its lessons stand for it; the user seems to have objected to it; a request
# is too short to be specific, or its own is mostly a paste, since logs and templates make unrelated turns look alike.
DOUBT = 5.0
_HALF_DOUBT = 200
"""The chunks of turns at which half of that applies. Among a few turns, a match is seldom a look-alike."""
GAP = 2.3
"""How far a match may be behind the best."""
MOST_TURNS = 2
_SPECIFIC_LENGTH, _PASTE_LENGTH = 60, 1200
_FEWEST_CHUNKS = 4
_TURN_CANDIDATES = 6


class Judged(NamedTuple):
    candidates: list[Hit]
    passed: list[Hit]
    reasons: dict[str, str]
    """By id, why a candidate is not among those."""


def judge_prompt(caches: Sequence[ProjectCache], query: Query, prompt: str, limit: int) -> Judged:
    hits, usual = search_apart(caches, query, {"facts": limit, "turns": _TURN_CANDIDATES})
    if query.only_time and any(hit.parts["time"] for hit in hits):
        return _judged(caches, hits, ["" if hit.parts["time"] else "not from that time" for hit in hits], past=True)
    facts, turns = _rivals(caches, "facts"), _rivals(caches, "turns")
    pasted, freshness, verdicts = Error(prompt), Freshness(caches), []
    for hit in hits:
        if hit.memory.kind != "episode":
            needed = _bar(usual, facts) + CUE * is_cue(hit.memory, hit.chunk)
            needed += BYGONE * freshness.is_bygone(hit.memory)
        elif match(hit) >= (needed := _bar(usual, turns)):
            needed += DOUBT * _doubts(caches, hit, query) * turns / (turns + _HALF_DOUBT)
        is_match = match(hit) >= needed or (hit.memory.cues and pasted.is_explained_by(hit.memory))
        verdicts.append("" if is_match else f"weak match: {match(hit):.1f} is under {needed:.1f}")
    for is_turn in (False, True):
        places = [n for n, hit in enumerate(hits) if not verdicts[n] and (hit.memory.kind == "episode") == is_turn]
        for place in places:
            if hits[place].score < hits[places[0]].score - GAP:
                verdicts[place] = "far behind the best match"
    return _judged(caches, hits, verdicts, past=query.past)


def judge_failure(caches: Sequence[ProjectCache], query: Query, failure: str, limit: int) -> Judged:
    hits, error = search_apart(caches, query, {"facts": limit, "turns": _TURN_CANDIDATES})[0], Error(failure)
    verdicts = ["" if _is_about(error, hit) or error.fix_in(hit.memory.parts) else "another error" for hit in hits]
    judged = _judged(caches, hits, verdicts, past=False)
    # A turn's lessons may be about something else that happened in it.
    facts = [hit for hit in judged.passed if hit.memory.kind != "episode" and _may_explain(caches, error, hit)]
    turns = [hit for hit in judged.passed if hit.memory.kind == "episode"]
    # Where the user reported the error, what they said next tells whether it was fixed. Otherwise the commands do.
    reported = [hit for hit in turns if any(map(error.is_quoted_by, (*hit.tries, hit.memory)))]
    unread = (hit for hit in refreshed(caches, hits) if not (hit.memory.distilled or hit.memory.rejected))
    mended = [
        replace(hit, fix=fix, after=objection(caches, hit.memory))
        for hit in unread
        if (fix := error.fix_in(hit.memory.parts))
    ]
    mended.sort(key=lambda hit: hit.after is not None)
    return judged._replace(passed=facts or (reported + mended)[:1])


def above_chance(caches: Sequence[ProjectCache], query: Query, hits: Sequence[Hit]) -> list[Hit]:
    """Those that pass the bar of recall, before its doubts."""
    usual = search_apart(caches, query, {"facts": 1, "turns": 1})[1]
    facts, turns = (_bar(usual, _rivals(caches, part)) for part in ("facts", "turns"))
    return [hit for hit in hits if match(hit) >= (turns if hit.memory.kind == "episode" else facts)]


def match(hit: Hit) -> float:
    """How well the memory itself answers, whatever its confidence and neighbours."""
    return hit.parts["meaning"] + hit.parts["keywords"]


def _is_about(error: Error, hit: Hit) -> bool:
    return error.is_explained_by(hit.memory) or error.is_quoted_by(hit.memory)


def _may_explain(caches: Sequence[ProjectCache], error: Error, hit: Hit) -> bool:
    """For what a turn with this error led to."""
    is_pattern = hit.memory.kind == "pattern" or any(cache.links.count(("member", hit.memory.id)) for cache in caches)
    return _is_about(error, hit) or (is_pattern and not (hit.memory.cues and hit.memory.cues.error))


def _rivals(caches: Sequence[ProjectCache], part: Part) -> int:
    at = time.time()
    sealed = sum(volume.rivals(at) for cache in caches for volume in cache.volumes) if part == "turns" else 0
    return sealed + sum(cache.index.view(at, part=part).rivals for cache in caches)


def _bar(usual: float, rivals: int) -> float:
    return usual + BAR_SLOPE * math.sqrt(2 * math.log(max(rivals, _FEWEST_CHUNKS))) + BAR


def _doubts(caches: Sequence[ProjectCache], hit: Hit, query: Query) -> int:
    if query.past:
        return 0
    request = text_length(hit.memory.parts.request)
    is_vague = min(text_length(query.text), request) < _SPECIFIC_LENGTH or request > _PASTE_LENGTH
    return is_vague + hit.memory.distilled + any(told.tries for told in resolved(caches, hit, past=False))


def _judged(caches: Sequence[ProjectCache], hits: list[Hit], verdicts: Sequence[str], *, past: bool) -> Judged:
    passed: dict[str, Hit] = {}
    reasons = {}
    for hit, verdict in zip(hits, verdicts, strict=True):
        told = [] if verdict else resolved(caches, hit, past=past)
        for each in told:
            passed.setdefault(each.memory.id, each)
        reasons[hit.memory.id] = verdict or _why_not_itself(hit, told)
    return Judged(hits, list(passed.values()), {key: why for key, why in reasons.items() if key not in passed})


def _why_not_itself(hit: Hit, told: Sequence[Hit]) -> str:
    if told:
        return f"given through another memory: {told[0].memory.id[:8]}"
    return "a model read it and drew no lesson" if hit.memory.distilled else "the user rejected it"
