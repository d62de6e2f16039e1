"""Decides which hits are worth the model's attention. Each function gives the reason why not, or nothing."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.language.gist import error_lines
from pipeline.language.keywords import terms
from pipeline.recall.query import Query
from pipeline.recall.search import Hit
from pipeline.store.cache import ProjectCache

# The best of n unrelated chunks lies about sqrt(2 ln n) deviations above chance, so the bar rises in step with that.
BAR_BASE, BAR_SLOPE = 1.35, 1.17
# Once the best hit has cleared the bar, the others need this share of it by themselves, and must be near the best.
FOLLOWER_SHARE, FOLLOWER_GAP = 0.7, 2.3
_FEWEST_CHUNKS = 2
_ALLOWANCE = 3
_ERROR_SHARE, _FEWEST_QUOTED, _ENOUGH_QUOTED = 0.7, 3, 9


class Bars(NamedTuple):
    """The match that a captured turn needs, and the match that any other memory needs."""

    turn: float
    fact: float

    def of(self, hit: Hit) -> float:
        return self.turn if hit.memory.kind == "episode" else self.fact


def bars_for(caches: Sequence[ProjectCache]) -> Bars:
    """Facts are few, and many turns must not drown them. Each kind counts its own rivals, with an allowance."""
    views = [cache.index.view(time.time()) for cache in caches]
    counts = sum(view.rivals[0] for view in views), sum(view.rivals[1] for view in views)
    rivals = (max(min(_ALLOWANCE * count, sum(counts)), _FEWEST_CHUNKS) for count in counts)
    return Bars(*(BAR_BASE + BAR_SLOPE * math.sqrt(2 * math.log(count)) for count in rivals))


def match(hit: Hit) -> float:
    """How well the memory itself answers, whatever its age, confidence and neighbours."""
    return hit.parts["meaning"] + hit.parts["keywords"]


def judge_prompt(hits: Sequence[Hit], query: Query, bars: Bars) -> list[str]:
    if query.only_time and any(hit.parts["time"] for hit in hits):
        return ["" if hit.parts["time"] else "not from that time" for hit in hits]
    cleared = [hit.score for hit in hits if match(hit) >= bars.of(hit)]
    if not cleared:
        return [_too_weak(hit, bars.of(hit)) for hit in hits]
    least = max(cleared) - FOLLOWER_GAP
    return [
        _too_weak(hit, bars.of(hit) * FOLLOWER_SHARE) or ("far behind the best match" if hit.score < least else "")
        for hit in hits
    ]


def judge_failure(hits: Sequence[Hit], query: Query, bars: Bars) -> list[str]:
    """All errors sound alike to an embedder, so a past fix must also quote most of one line of this error."""
    errors = [set(terms(line)) for line in error_lines(query.text)]
    return [_too_weak(hit, bars.of(hit)) or ("" if _quotes(hit, errors) else "another error") for hit in hits]


def _too_weak(hit: Hit, needed: float) -> str:
    return f"weak match: {match(hit):.1f} is under {needed:.1f}" if match(hit) < needed else ""


def _quotes(hit: Hit, errors: Sequence[set[int]]) -> bool:
    held = set(terms(f"{hit.passage()}\n{hit.memory.parts.failures()}"))
    return any(
        len(error & held) >= min(max(_ERROR_SHARE * len(error), _FEWEST_QUOTED), _ENOUGH_QUOTED) for error in errors
    )
