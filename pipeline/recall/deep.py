"""Deep search: the reranker reads each of the best candidates beside the query."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from pipeline.models.serve import CORES, Models
from pipeline.recall.outcome import cache_of
from pipeline.recall.query import Query
from pipeline.recall.rank import NEARBY
from pipeline.recall.search import Hit
from pipeline.store.beside import turn_beside
from pipeline.store.cache import ProjectCache

DEEP_CANDIDATES = 40
RERANKER = 0.5
"""What one logit adds to a score. The first score stays: it knows of time, confidence and neighbours."""

_MOST_TOKENS = 256
_LEAD_IN = 120
_NEIGHBOURS = (-2, -1, 1, 2)


def texts_to_rerank(caches: Sequence[ProjectCache], hits: Sequence[Hit]) -> list[str]:
    """A turn often makes sense only after the one before it, so the end of that leads into it."""
    texts = []
    for hit in hits[:DEEP_CANDIDATES]:
        before = None if hit.chunk else turn_beside(cache_of(caches, hit.memory), hit.memory, "before")
        lead_in = before.parts.result or before.parts.request if before else ""
        texts.append("\n".join(filter(None, (lead_in[-_LEAD_IN:], hit.memory.title, hit.passage()))))
    return texts


def rerank(query: Query, hits: Sequence[Hit], texts: Sequence[str], models: Models) -> list[Hit]:
    """Hits beyond the texts are not read, and stay behind the others."""
    read, rest = hits[: len(texts)], hits[len(texts) :]
    logit_of = partial(models.rerank, query.text, max_tokens=_MOST_TOKENS)
    # The first call loads the model, which two threads should not both do.
    logits = [logit_of(text) for text in texts[:1]]
    with ThreadPoolExecutor(CORES) as threads:
        logits += threads.map(logit_of, texts[1:])
    gains = [RERANKER * (logit - min(logits)) for logit in _with_neighbours(read, logits)]
    scored = [
        replace(hit, score=hit.score + gain, parts=hit.parts | {"reranker": gain})
        for hit, gain in zip(read, gains, strict=True)
    ]
    return [*sorted(scored, key=lambda hit: -hit.score), *rest]


def _with_neighbours(hits: Sequence[Hit], logits: Sequence[float]) -> list[float]:
    """The reranker sees little beyond each turn, so it would undo the lift that an answer has from its question."""
    places = [
        (memory.session if memory.kind == "episode" else None, memory.order if memory.turn is None else memory.turn)
        for memory in (hit.memory for hit in hits)
    ]
    at = {place: logit for place, logit in zip(places, logits, strict=True) if place[0]}
    lifted = []
    for (session, turn), logit in zip(places, logits, strict=True):
        gaps = [NEARBY * (at.get((session, turn + step), logit) - logit) for step in _NEIGHBOURS]
        lifted.append(logit + max(0, *gaps))
    return lifted
