"""Ranks the memories of some shelves for a query."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.recall.index import highest
from pipeline.recall.query import Query
from pipeline.store.records import Memory
from pipeline.store.shelf import Shelf


@dataclass(frozen=True)
class Hit:
    memory: Memory
    score: float
    parts: dict[str, float]
    disputed_by: tuple[Memory, ...] = ()


def search(
    shelves: Sequence[Shelf], query: Query, *, limit: int, include_expired: bool = False, include_archived: bool = False
) -> list[Hit]:
    hits = []
    for shelf in shelves:
        index = shelf.index
        cosines = index.cosines(query.vector)
        matches, _ = index.postings.find(query.terms, 50_000)
        keywords = np.bincount(matches.rows, minlength=len(cosines)) / max(len(query.terms), 1) * 0.15
        best = np.full(len(index.slots), -np.inf, np.float32)
        np.maximum.at(best, index.rows["slot"], (cosines + keywords).astype(np.float32))
        best[~index.admitted(time.time(), expired=include_expired, archived=include_archived)] = -np.inf
        hits += [
            Hit(index.memory(slot), float(best[slot]), {"match": float(best[slot])}) for slot in highest(best, limit)
        ]
    return sorted(hits, key=lambda hit: -hit.score)[:limit]
