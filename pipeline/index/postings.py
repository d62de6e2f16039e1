"""Which chunks hold each keyword: a few sorted arrays, merged as they grow, so that adding a little costs little."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# One posting is one number: 32 bits of term, 28 of row and 4 of count. Sorting them groups each term's rows.
_TERM_SHIFT, _ROW_SHIFT = np.uint64(32), np.uint64(4)
_MOST_COUNT = 15
_ROW_MASK = np.uint64(0xFFFF_FFF0)
_GROWTH = 4
_SMALL = 1 << 12


class Matches(NamedTuple):
    """Side by side: the place of a term among those asked for, a chunk that holds it, and how often."""

    places: NDArray[np.intp]
    rows: NDArray[np.intp]
    counts: NDArray[np.float32]


class Postings:
    def __init__(self) -> None:
        self._runs: list[NDArray[np.uint64]] = [np.empty(0, np.uint64)]

    def add(self, first_row: int, terms: NDArray[np.uint32], term_counts: NDArray[np.int32]) -> None:
        rows = np.repeat(np.arange(first_row, first_row + len(term_counts), dtype=np.uint64), term_counts)
        keys, counts = np.unique(terms.astype(np.uint64) << _TERM_SHIFT | rows << _ROW_SHIFT, return_counts=True)
        run = keys | np.minimum(counts, _MOST_COUNT).astype(np.uint64)
        while self._runs and len(self._runs[-1]) <= max(_GROWTH * len(run), _SMALL):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs.append(run)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Forget the other rows, and close the gaps that they leave."""
        places = (np.cumsum(kept) - kept).astype(np.uint64) << _ROW_SHIFT
        for number, run in enumerate(self._runs):
            rows = _rows(run)
            self._runs[number] = (run & ~_ROW_MASK | places[rows])[kept[rows]]

    def find(self, terms: NDArray[np.uint32], most: int) -> tuple[Matches, NDArray[np.intp]]:
        """About `most` postings, the rarest terms first; and for each term, how many were left unread."""
        low = terms.astype(np.uint64) << _TERM_SHIFT
        edges = np.array([run.searchsorted([low, low | np.uint64(0xFFFF_FFFF)]) for run in self._runs])
        sizes = (edges[:, 1] - edges[:, 0]).sum(axis=0)
        read = np.ones(len(terms), np.bool_)
        if sizes.sum() > most:
            order = sizes.argsort(kind="stable")
            read[order] = sizes[order].cumsum() - sizes[order] < most
        wanted = np.flatnonzero(read & (sizes > 0))
        spans = edges[:, :, wanted].transpose(2, 0, 1).tolist()
        pieces = [run[start:end] for span in spans for run, (start, end) in zip(self._runs, span, strict=True)]
        keys = np.concatenate([np.empty(0, np.uint64), *pieces])
        counts = (keys & np.uint64(_MOST_COUNT)).astype(np.float32)
        return Matches(np.repeat(wanted, sizes[wanted]), _rows(keys), counts), sizes * ~read


def _rows(keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    return ((keys & _ROW_MASK) >> _ROW_SHIFT).view(np.int64)
