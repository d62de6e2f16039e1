"""Deep search: the reranker reads the best candidates beside the query."""

from collections.abc import Sequence

from pipeline.models.serve import Models
from pipeline.recall.query import Query
from pipeline.recall.search import Hit

DEEP_CANDIDATES = 40


def rerank(query: Query, hits: Sequence[Hit], models: Models) -> list[Hit]:
    return sorted(hits, key=lambda hit: -models.rerank(query.text, hit.memory.content[:1000]))
