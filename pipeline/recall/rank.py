"""Scores memories for a query. Every part of a score is in standard deviations of chance, and the parts add up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.index.index import Index, View, highest
from pipeline.recall.query import Query

Scores = NDArray[np.float32]

PARTS = ("meaning", "keywords", "time", "neighbours", "length", "confidence", "feedback")

KEYWORDS = 1.7
"""What a match of all the query's terms adds."""
TIME = 2.0
NEARBY = 0.5
"""The share of the gap to a better neighbour that a turn makes up."""
LENGTH = 0.4
CONFIDENCE = 0.8
UNHELPFUL = 2.0

_SATURATION, _LENGTH_BIAS, _RARITY_POWER = 0.9, 0.4, 1.4
# In a small store every word looks common, so rarity is judged as if there were this many more chunks.
_UNSEEN_CHUNKS = 50
_MOST_POSTINGS = 16_000
_POOL = 128
_LEADERS = 12


class Ranked(NamedTuple):
    score: float
    parts: list[float]
    """In the order of PARTS."""
    slot: int
    chunk: int


def keyword_scores(views: Sequence[tuple[Index, View]], query: Query) -> list[Scores]:
    """BM25 for each row of each index. It is relative to the query's own weight, not to the best row: across
    languages, a stray shared word then counts for little."""
    chunks = sum(view.chunks for _, view in views)
    mean_length = max(sum(view.terms for _, view in views) / chunks, 1)
    holders = np.zeros(len(query.terms))
    found = []
    for index, view in views:
        matches, unread = index.postings.find(query.terms, _MOST_POSTINGS)
        holders += unread + np.bincount(matches.places, view.rows[matches.rows], len(holders))
        found.append(matches)
    rarity = np.log((chunks + _UNSEEN_CHUNKS) / (np.minimum(holders, chunks) + 0.5)) ** _RARITY_POWER
    weights = (rarity / np.sqrt(rarity @ rarity) * (KEYWORDS * (_SATURATION + 1))).astype(np.float32)
    scores = []
    for (index, _), (places, rows, counts) in zip(views, found, strict=True):
        damping = _SATURATION * (1 - _LENGTH_BIAS + _LENGTH_BIAS / mean_length * index.rows["length"][rows])
        scores.append(np.zeros(len(index.rows), np.float32))
        np.add.at(scores[-1], rows, weights[places] * counts / (counts + damping))
    return scores


def rough_meanings(index: Index, query: Query) -> Scores:
    """For each row, as if its vector's own length were typical."""
    return index.products(query.vector / query.calibration.own_length)


def rank(index: Index, view: View, query: Query, products: Scores, keywords: Scores, *, most: int) -> list[Ranked]:
    """The best memories of the view, the newer first among equals. Their rough meanings, `products`, are corrected."""
    timely = _timely(index, view, query)
    rough = products + keywords
    if timely is not None:
        rough += timely[index.rows["slot"]]
    if view.chunks < len(rough):
        rough[~view.rows] = -np.inf
    rows = _pool(index, view, rough, most)
    meaning = products[rows]
    if meaning.any():
        meaning *= query.calibration.own_length / query.calibration.own_lengths(index.vectors(rows))
    match = meaning + keywords[rows]
    order = np.argsort(-match, kind="stable")
    slots, first = np.unique(index.rows["slot"][rows[order]], return_index=True)
    best = order[first]
    parts = np.array(
        [
            meaning[best],
            keywords[rows[best]],
            np.zeros(len(slots)) if timely is None else timely[slots],
            _neighbours(index, slots, match[best]),
            # The best of many chunks is luckier than an only chunk.
            -LENGTH * np.sqrt(2 * np.log(index.slots["chunks"][slots])),
            CONFIDENCE * (index.slots["confidence"][slots] - 1),
            -UNHELPFUL * index.slots["unhelpful"][slots],
        ]
    )
    scores = parts.sum(axis=0)
    top = np.lexsort([-index.slots["said"][slots], -scores])[:most]
    columns = scores[top], parts.T[top] + 0.0, slots[top], index.rows["number"][rows[best[top]]]
    return list(map(Ranked, *(column.tolist() for column in columns)))


def _timely(index: Index, view: View, query: Query) -> Scores | None:
    """For each slot, a bonus if it was said in the period asked about: the less that narrows, the smaller."""
    if not len(query.edges):
        return None
    within = (query.edges.searchsorted(index.slots["said"], side="right") % 2 == 1) & view.slots
    bonus: Scores = within * np.float32(TIME * (1 - within.sum() / (view.slots.sum() + _UNSEEN_CHUNKS)))
    return bonus


def _pool(index: Index, view: View, rough: Scores, most: int) -> NDArray[np.intp]:
    """The rows worth scoring in full: the best, and those of the turns around the very best."""
    owners, size = index.rows["slot"], max(_POOL, 2 * most)
    rows = highest(rough, size)
    # A few long memories may have filled it.
    while len(rows) == size and len(set(owners[rows].tolist())) < most:
        size *= 4
        rows = highest(rough, size)
    around = np.concatenate(_around(index, owners[rows[np.argsort(-rough[rows])[:_LEADERS]]]))
    return np.concatenate([rows, index.slots["opening"][around[view.slots[around]]]])


def _around(index: Index, slots: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    before, after = index.slots["before"], index.slots["after"]
    return [before[slots], before[before[slots]], after[slots], after[after[slots]]]


def _neighbours(index: Index, slots: NDArray[np.intp], match: Scores) -> Scores:
    """An answer often shares no word with its question. A turn is lifted towards better ones, but never past them."""
    by_slot = np.full(len(index.slots), -np.inf, np.float32)
    by_slot[slots] = match
    lift: Scores = NEARBY * (by_slot[np.array([slots, *_around(index, slots)])].max(axis=0) - match)
    return lift
