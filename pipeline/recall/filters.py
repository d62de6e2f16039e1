"""Picks memories by what they are, from the index's columns, so that no memory is read in order to be left out."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pipeline.domain.records import Kind, Memory, State, now

if TYPE_CHECKING:
    from pipeline.index.index import Index, View
    from pipeline.store.cache import ProjectCache

Mask = NDArray[np.bool_]
Shown = Literal["active", "superseded", "archived", "expired", "pinned", "any"]


class Filter(Struct, frozen=True, kw_only=True):
    kind: Kind | None = None
    state: Shown = "any"
    path: tuple[str, ...] = ()
    """A catalog node: what is filed under it, at any depth."""
    session: str | None = None

    def slots(self, cache: ProjectCache) -> Mask:
        slots = cache.index.slots
        wanted: Mask = slots["used"] & self._in_state(cache.index)
        if self.kind:
            wanted &= slots["kind"] == get_args(Kind).index(self.kind)
        if self.path:
            under = [hash(node.path) for node in cache.nodes() if node.path[: len(self.path)] == self.path]
            wanted &= np.isin(slots["path"], under)
        if self.session:
            wanted &= slots["conversation"] == hash(self.session)
        return wanted

    def memories(self, cache: ProjectCache) -> list[Memory]:
        return [cache.index.memory(slot) for slot in np.flatnonzero(self.slots(cache)).tolist()]

    def narrow(self, cache: ProjectCache, view: View) -> View:
        """The view of a search that ranks only these memories."""
        slots, rows = view.slots & self.slots(cache), cache.index.rows
        if np.array_equal(slots, view.slots):
            return view
        kept = slots[rows["slot"]]
        chunks, terms = int(np.count_nonzero(kept)), float(rows["length"] @ kept)
        return view._replace(slots=slots, rows=kept, chunks=chunks, terms=terms)

    def newest(self, caches: Iterable[ProjectCache], most: int) -> tuple[list[Memory], int]:
        """Those said last, and how many there are in all."""
        masks = [(cache.index, self.slots(cache)) for cache in caches]
        found = [index.memory(slot) for index, mask in masks for slot in latest(index, mask, most).tolist()]
        newest = heapq.nlargest(most, found, key=lambda memory: (memory.said_at, memory.order))
        return newest, sum(int(np.count_nonzero(mask)) for _, mask in masks)

    def _in_state(self, index: Index) -> Any:
        slots = index.slots
        match self.state:
            case "any":
                return slots["used"]
            case "pinned":
                return slots["pinned"]
            case "active" | "expired":
                lasts = slots["expires"] > now().timestamp()
                return slots["active"] & (lasts if self.state == "active" else ~lasts)
        return slots["state"] == get_args(State).index(self.state)


def latest(index: Index, wanted: Mask, most: int) -> NDArray[np.intp]:
    """The slots said last, the latest first."""
    said = index.slots["said"]
    # The last slots are mostly the newest, so they give a floor that spares sorting the others.
    tail = slice(-max(16 * most, 1024), None)
    if len(sample := said[tail][wanted[tail]]) >= most:
        wanted = wanted & (said >= np.partition(sample, -most)[-most])
    slots = np.flatnonzero(wanted)
    if len(slots) > most:
        slots = slots[said[slots] >= np.partition(said[slots], -most)[-most]]
    return slots[np.lexsort((index.slots["order"][slots], said[slots]))[::-1][:most]]


def conversations(cache: ProjectCache, most: int) -> list[Memory]:
    """For each of the latest conversations, the last memory that it left."""
    slots = cache.index.slots
    column = slots["conversation"] * slots["used"]
    # A conversation's memories mostly lie side by side, so there are far fewer stretches to sort than slots.
    edges = np.append(np.flatnonzero(column[1:] != column[:-1]) + 1, len(column))
    starts = edges[:-1]
    stretches = np.flatnonzero(column[starts])
    peaks = np.maximum.reduceat(slots["said"], starts)[stretches]
    last: dict[int, Memory] = {}
    for stretch in stretches[np.argsort(peaks, kind="stable")[::-1]]:
        start, end = edges[stretch : stretch + 2]
        if len(last) == most:
            break
        if column[start] not in last:
            last[column[start]] = cache.index.memory(end - 1 - slots["said"][start:end][::-1].argmax())
    return list(last.values())
