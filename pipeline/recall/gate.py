"""Decides which hits are worth the model's attention. Each function gives the reason why not, or nothing."""

import math
from collections.abc import Sequence

from pipeline.recall.gist import error_lines
from pipeline.recall.query import Query
from pipeline.recall.search import Hit
from pipeline.recall.terms import terms

# The best of n unrelated chunks lies about sqrt(2 ln n) deviations above chance, so the bar rises in step with that.
BAR_BASE, BAR_SLOPE = 0.9, 1.3
# Once the best hit has cleared the bar, the others need this share of it by themselves, and must be near the best.
FOLLOWER_SHARE, FOLLOWER_GAP = 0.55, 3.0
_FEWEST_CHUNKS = 2
_ERROR_SHARE, _ERROR_TERMS = 0.7, 3


def bar(chunks: int) -> float:
    return BAR_BASE + BAR_SLOPE * math.sqrt(2 * math.log(max(chunks, _FEWEST_CHUNKS)))


def match(hit: Hit) -> float:
    """How well the memory itself answers, whatever its age, confidence and neighbours."""
    return hit.parts["meaning"] + hit.parts["keywords"]


def judge_prompt(hits: Sequence[Hit], query: Query, chunks: int) -> list[str]:
    if query.only_time and any(hit.parts["time"] for hit in hits):
        return ["" if hit.parts["time"] else "not from that time" for hit in hits]
    needed = bar(chunks)
    best = max(hits, key=match, default=None)
    if best is None or match(best) < needed:
        return [_too_weak(hit, needed) for hit in hits]
    return [
        _too_weak(hit, needed * FOLLOWER_SHARE)
        or ("far behind the best match" if hit.score < best.score - FOLLOWER_GAP else "")
        for hit in hits
    ]


def judge_failure(hits: Sequence[Hit], query: Query, chunks: int) -> list[str]:
    """All errors sound alike to an embedder, so a past fix must also quote most of one line of this error."""
    errors = [set(terms(line)) for line in error_lines(query.text)]
    return [_too_weak(hit, bar(chunks)) or ("" if _quotes(hit, errors) else "another error") for hit in hits]


def _too_weak(hit: Hit, needed: float) -> str:
    return f"weak match: {match(hit):.1f} is under {needed:.1f}" if match(hit) < needed else ""


def _quotes(hit: Hit, errors: Sequence[set[int]]) -> bool:
    held = set(terms(hit.passage()))
    return any(len(error & held) >= max(_ERROR_TERMS, _ERROR_SHARE * len(error)) for error in errors)
