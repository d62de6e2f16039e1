"""Deep search: the reranker reads each of the best candidates beside the query."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from pipeline.models.serve import CORES, Models
from pipeline.recall.query import Query
from pipeline.recall.search import Hit

DEEP_CANDIDATES = 40
RERANKER = 0.5
"""What one logit adds to a score. The first score stays: it knows of time, confidence and neighbours."""

_MOST_TOKENS = 256


def rerank(query: Query, hits: Sequence[Hit], models: Models) -> list[Hit]:
    """Hits beyond `DEEP_CANDIDATES` are not read, and stay behind the others."""
    read, rest = hits[:DEEP_CANDIDATES], hits[DEEP_CANDIDATES:]
    texts = [f"{hit.memory.title}\n{hit.passage()}".strip() for hit in read]
    logit_of = partial(models.rerank, query.text, max_tokens=_MOST_TOKENS)
    # The first call loads the model, which two threads should not both do.
    logits = [logit_of(text) for text in texts[:1]]
    with ThreadPoolExecutor(CORES) as threads:
        logits += threads.map(logit_of, texts[1:])
    gains = [RERANKER * (logit - min(logits)) for logit in logits]
    scored = [
        replace(hit, score=hit.score + gain, parts=hit.parts | {"reranker": gain})
        for hit, gain in zip(read, gains, strict=True)
    ]
    return [*sorted(scored, key=lambda hit: -hit.score), *rest]
