"""Asks the volumes' indexes for the sealed turns that may answer a query. The same ranking then scores them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from pipeline.index.index import Index
from pipeline.recall.filters import is_within
from pipeline.recall.query import Query
from pipeline.store.cache import ProjectCache
from pipeline.store.volume import Mask, Slots, Volume

_LEADERS = 6
"""So many of each index's best come with the turns around them."""

_searchers = ThreadPoolExecutor(2)


def candidates(
    caches: Sequence[ProjectCache],
    query: Query,
    wanted: Callable[[ProjectCache, Volume], Mask],
    most: int,
    around: Sequence[int],
) -> list[tuple[ProjectCache, Index]]:
    """For each volume, the `most` best by meaning and by keywords, and the turns that lie `around` the very best."""
    started = [
        (cache, volume, mask, list(_searches(volume, query, mask, most)))
        for cache in caches
        for volume in cache.volumes
        if (mask := wanted(cache, volume)).any()
    ]
    indexes = []
    for cache, volume, mask, searches in started:
        if found := [slots for search in searches if len(slots := search.result())]:
            beside = volume.around(np.concatenate([slots[:_LEADERS] for slots in found]), around)
            indexes.append((cache, _searchers.submit(volume.index_of, np.concatenate([*found, beside[mask[beside]]]))))
    return [(cache, index.result()) for cache, index in indexes]


def _searches(volume: Volume, query: Query, wanted: Mask, most: int) -> Iterator[Future[Slots]]:
    masks = [wanted]
    if len(query.edges) and (within := wanted & is_within(query.edges, volume.slots["said"])).any():
        masks.append(within)
    for mask in masks:
        if volume.is_comparable:
            yield _searchers.submit(volume.nearest, query.vector, mask, most)
        if len(query.terms):
            yield _searchers.submit(volume.worded_like, query.terms, mask, most)
