"""One project's memories as arrays: a slot for each memory, and a row for each of its chunks."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import compress
from typing import Literal, NamedTuple, get_args

import numkong
import numpy as np
from numpy.typing import DTypeLike, NDArray

from pipeline.domain.records import Kind, Memory, State
from pipeline.domain.turn import Turn
from pipeline.index.chunking import cue_texts
from pipeline.index.chunks import ChunkColumns
from pipeline.index.columns import Columns
from pipeline.index.postings import Postings
from pipeline.text import fingerprint

NOBODY = 0
"""A slot that is always empty. It is the neighbour of a turn that has none."""
SHARED_SCAN_ROWS = 20_000
"""From here on, a second thread saves more time than it takes to wake."""

Part = Literal["all", "facts", "turns"]
"""`facts` leaves out the handoff notes, and `turns` all but the last of each routine."""
Side = Literal["before", "after"]

_helper = ThreadPoolExecutor(1)
# The chunks of one long paste are much alike, so they are not each a new chance of a match.
_MOST_RIVALS = 12
# A turn is routine once this many have had its request and its last words, as scheduled runs do.
_ROUTINE = 3
_KINDS = {kind: number for number, kind in enumerate(get_args(Kind))}
_STATES = {state: number for number, state in enumerate(get_args(State))}
_SLOT_COLUMNS = {
    "used": np.bool_,
    "active": np.bool_,
    "kind": np.int8,
    "expires": np.float64,
    "said": np.float64,
    "confidence": np.float32,
    "session": np.int64,
    "turn": np.float64,
    "order": np.float64,
    "before": np.intp,
    "after": np.intp,
    "opening": np.intp,
    "chunks": np.int32,
    "unhelpful": np.bool_,
    "pinned": np.bool_,
    "state": np.int8,
    "path": np.int64,
    "conversation": np.int64,
    "cues": np.int32,
    "handoff": np.bool_,
    "shape": np.int64,
    "routine": np.bool_,
    "repeated": np.bool_,
}
_ROW_COLUMNS: dict[str, DTypeLike] = {
    "slot": np.intp,
    "number": np.int32,
    "length": np.float32,
    "scale": np.float32,
    "vector": (np.int8, (1,)),
}


class View(NamedTuple):
    slots: NDArray[np.bool_]
    rows: NDArray[np.bool_]
    chunks: int
    rivals: int
    """The chunks that could match by chance."""
    terms: float
    since: float
    until: float


class Index:
    """What is removed only loses its slot. The arrays are packed again once a third of them is such waste."""

    def __init__(self) -> None:
        self.slots = Columns(_SLOT_COLUMNS)
        self.rows = Columns(_ROW_COLUMNS)
        self.postings = Postings()
        self._memories: list[Memory | None] = [None]
        self._slot_of: dict[str, int] = {}
        self._views: dict[tuple[bool, bool, Part], View] = {}
        self._shapes: Counter[int] = Counter()
        self._waste = 0
        self.slots.grow(1)

    def memory(self, slot: int) -> Memory:
        memory = self._memories[slot]
        assert memory
        return memory

    def memories(self, slots: NDArray[np.intp]) -> Iterator[Memory]:
        return map(self.memory, slots.tolist())

    def slots_of(self, memory_ids: Iterable[str]) -> NDArray[np.intp]:
        return np.array([self._slot_of[memory_id] for memory_id in memory_ids], np.intp)

    def has_chunks(self, memory_id: str) -> bool:
        return bool(self.slots["chunks"][self._slot_of.get(memory_id, NOBODY)])

    def turn_beside(self, memory_id: str, side: Side) -> Memory | None:
        return self._memories[int(self.slots[side][self._slot_of[memory_id]])]

    def is_kind(self, kind: Kind) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self.slots["kind"] == _KINDS[kind]
        return found

    def fully_embedded(self) -> NDArray[np.bool_]:
        """For each slot, whether it has chunks, and today's model made all their vectors."""
        embedded = np.bincount(self.rows["slot"], self.rows["scale"] > 0, len(self.slots))
        found: NDArray[np.bool_] = self.slots["used"] & (embedded > 0) & (embedded == self.slots["chunks"])
        return found

    def put(self, memories: Iterable[Memory]) -> None:
        """Add memories, or change them and keep their chunks."""
        self._views.clear()
        latest = {memory.id: memory for memory in memories}
        new = [memory_id for memory_id in latest if memory_id not in self._slot_of]
        self._slot_of.update(zip(new, range(len(self.slots), self.slots.grow(len(new)).stop), strict=True))
        self._memories += [None] * len(new)
        places = [self._slot_of[memory_id] for memory_id in latest]
        self._shapes.subtract(self.slots["shape"][places].tolist())
        for place, memory in zip(places, latest.values(), strict=True):
            self._memories[place] = memory
        slots = np.array(places, np.intp)
        sessions_left = self.slots["session"][slots]
        for name, values in _describe(latest.values()).items():
            self.slots[name][slots] = values
        self._mark_routines(self.slots["shape"][slots].tolist())
        self.slots["before"][slots] = self.slots["after"][slots] = NOBODY
        self._link(np.concatenate([sessions_left, self.slots["session"][slots]]))

    def add_chunks(self, chunks: ChunkColumns) -> None:
        self._views.clear()
        rows = self.rows
        added = rows.grow(len(chunks.owners))
        owners = self.slots_of(chunks.owners)
        rows["slot"][added], rows["number"][added], rows["length"][added] = owners, chunks.numbers, chunks.term_counts
        np.add.at(self.slots["chunks"], owners, np.int32(1))
        openings = np.flatnonzero(chunks.numbers == 0)
        self.slots["opening"][owners[openings]] = openings + added.start
        self.postings.add(added.start, chunks.terms, chunks.term_counts)
        if len(chunks.vectors):
            if rows["vector"].shape[1] != chunks.vectors.shape[1]:
                rows.define("vector", (np.int8, chunks.vectors.shape[1:]))
                rows["scale"][:] = 0
            embedded = np.flatnonzero(chunks.embedded) + added.start
            rows["vector"][embedded], rows["scale"][embedded] = _quantise(chunks.vectors)

    def drop_chunks(self, memory_ids: Iterable[str]) -> None:
        chunks = self.slots["chunks"]
        indexed = [self.memory(slot) for slot in map(self._slot_of.get, memory_ids) if slot and chunks[slot]]
        if indexed:
            self.remove(memory.id for memory in indexed)
            self.put(indexed)

    def remove(self, memory_ids: Iterable[str]) -> None:
        self._views.clear()
        gone = [slot for memory_id in memory_ids if (slot := self._slot_of.pop(memory_id, NOBODY))]
        for slot in gone:
            self._shapes[int(self.slots["shape"][slot])] -= 1
            self._memories[slot] = None
        self.slots["used"][gone] = self.slots["active"][gone] = False
        self._link(self.slots["session"][gone])
        self._waste += len(gone) + int(self.slots["chunks"][gone].sum())
        if self._waste * 3 > len(self.slots) + len(self.rows):
            self._pack()

    def view(self, at: float, *, expired: bool = False, archived: bool = False, part: Part = "all") -> View:
        """What a search may return. It is kept until the index changes or a memory expires."""
        view = self._views.get((expired, archived, part))
        if view is None or not view.since <= at < view.until:
            slots = self.slots["used" if archived else "active"] & (self.slots["chunks"] > 0)
            if not expired:
                slots &= self.slots["expires"] > at
            if part != "all":
                is_turn = self.is_kind("episode")
                slots &= is_turn & ~self.slots["repeated"] if part == "turns" else ~is_turn & ~self.slots["handoff"]
            rows = slots[self.rows["slot"]]
            until = math.inf if expired else float(self.slots["expires"][slots].min(initial=math.inf))
            length = float(self.rows["length"][rows].sum(dtype=np.float64))
            rivals = int(np.minimum(self.slots["chunks"], _MOST_RIVALS)[slots].sum())
            view = self._views[expired, archived, part] = View(slots, rows, int(rows.sum()), rivals, length, at, until)
        return view

    def vectors(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        vectors: NDArray[np.float32] = self.rows["vector"][rows] * self.rows["scale"][rows, None]
        return vectors

    def products(self, vector: NDArray[np.float32]) -> NDArray[np.float32]:
        """One for each row; 0 where the row has no vector yet."""
        if not len(self.rows) or self.rows["vector"].shape[1] != len(vector):
            return np.zeros(len(self.rows), np.float32)
        rounded, scale = _quantise(vector[None])
        products = _dots(rounded, self.rows["vector"])
        products *= self.rows["scale"]
        products *= scale
        return products

    def opening(self, memory_id: str) -> NDArray[np.float32]:
        """The vector of the memory's first chunk."""
        vector: NDArray[np.float32] = self.vectors(self.slots["opening"][self.slots_of([memory_id])])[0]
        return vector

    def nearest(self, vector: NDArray[np.float32], kinds: Collection[Kind], most: int) -> list[tuple[str, float]]:
        """Current memories by the cosine of their best chunk, cues aside. It is right to about 0.002."""
        wanted = self.view(time.time()).slots & np.array([kind in kinds for kind in _KINDS])[self.slots["kind"]]
        rows = np.flatnonzero(wanted[self.rows["slot"]] & (self.rows["scale"] > 0))
        rows = rows[self.rows["number"][rows] < (self.slots["chunks"] - self.slots["cues"])[self.rows["slot"][rows]]]
        if not len(rows):
            return []
        best = np.full(len(self.slots), -np.inf, np.float32)
        np.maximum.at(best, self.rows["slot"][rows], self.products(vector)[rows])
        slots = highest(best, most)
        slots = slots[np.argsort(-best[slots], kind="stable")][:most]
        return [(self.memory(slot).id, min(float(best[slot]), 1.0)) for slot in slots.tolist()]

    def _mark_routines(self, added: list[int]) -> None:
        self._shapes.update(added)
        if common := [shape for shape in set(added) if shape and self._shapes[shape] >= _ROUTINE]:
            slots = self.slots
            members = np.flatnonzero(np.isin(slots["shape"], common) & slots["used"])
            members = members[np.lexsort([slots["said"][members], slots["shape"][members]])]
            slots["routine"][members] = True
            slots["repeated"][members] = np.append(np.diff(slots["shape"][members]) == 0, False)

    def _link(self, sessions: NDArray[np.int64]) -> None:
        """Chain the episodes of these sessions in the order in which they were said."""
        sessions = np.unique(sessions[sessions != 0])
        if not len(sessions):
            return
        slots = self.slots
        members = np.flatnonzero(np.isin(slots["session"], sessions) & slots["used"])
        members = members[np.lexsort([slots[name][members] for name in ("order", "turn", "said", "session")])]
        joined = slots["session"][members[1:]] == slots["session"][members[:-1]]
        slots["before"][members] = slots["after"][members] = NOBODY
        slots["before"][members[1:][joined]] = members[:-1][joined]
        slots["after"][members[:-1][joined]] = members[1:][joined]

    def _pack(self) -> None:
        kept = self.slots["used"].copy()
        kept[NOBODY] = True
        kept_rows = kept[self.rows["slot"]]
        new_slot, new_row = np.cumsum(kept) - kept, np.append(np.cumsum(kept_rows) - kept_rows, 0)
        self.slots.keep(kept)
        self.rows.keep(kept_rows)
        self.postings.keep(kept_rows)
        for column in (self.rows["slot"], self.slots["before"], self.slots["after"]):
            column[:] = new_slot[column]
        self.slots["opening"][:] = new_row[self.slots["opening"]] * (self.slots["chunks"] > 0)
        self._memories = list(compress(self._memories, kept.tolist()))
        self._slot_of = {memory.id: slot for slot, memory in enumerate(self._memories) if memory}
        self._waste = 0


def highest(values: NDArray[np.float32], most: int) -> NDArray[np.intp]:
    """The places of the `most` highest finite values, in no order."""
    # Cutting at the threshold of a sample first spares sorting through all of a long array.
    sample = values[:: max(1, math.isqrt(len(values) // max(most, 1)))]
    floor = np.partition(sample, -most)[-most] if 0 < most < len(sample) else -np.inf
    places = np.flatnonzero(values >= floor if floor > -np.inf else values > floor)
    return places[np.argpartition(values[places], -most)[len(places) - most :]] if len(places) > most else places


@lru_cache(maxsize=1024)
def path_mark(path: tuple[str, ...]) -> int:
    return fingerprint("\n".join(path))


def _describe(memories: Collection[Memory]) -> dict[str, object]:
    marks = {session: fingerprint(session) if session else 0 for session in {memory.session for memory in memories}}
    return {
        "used": True,
        "active": [memory.state == "active" for memory in memories],
        "kind": [_KINDS[memory.kind] for memory in memories],
        "expires": [
            memory.expires_at.timestamp() if memory.expires_at and not memory.pinned else math.inf
            for memory in memories
        ],
        "said": [memory.said_at.timestamp() for memory in memories],
        "confidence": [memory.confidence for memory in memories],
        "session": [marks[memory.session] if memory.kind == "episode" else 0 for memory in memories],
        "turn": [memory.turn or 0 for memory in memories],
        "order": [memory.order for memory in memories],
        "unhelpful": [memory.unhelpful for memory in memories],
        "pinned": [memory.pinned for memory in memories],
        "state": [_STATES[memory.state] for memory in memories],
        "path": [path_mark(memory.path) for memory in memories],
        "conversation": [marks[memory.session] for memory in memories],
        "cues": [len(cue_texts(memory)) if memory.cues else 0 for memory in memories],
        "handoff": [memory.category == "handoff" for memory in memories],
        "shape": [0 if isinstance(memory.body, str) else _shape(memory.body) for memory in memories],
    }


def _shape(turn: Turn) -> int:
    request, result = (
        text.encode(errors="replace").translate(None, b"0123456789") for text in (turn.request[:400], turn.result[-40:])
    )
    return hash((request, result[-9:]))


def _dots(vector: NDArray[np.int8], rows: NDArray[np.int8]) -> NDArray[np.float32]:
    def scan(part: NDArray[np.int8]) -> NDArray[np.float32]:
        dots: NDArray[np.float32] = np.asarray(numkong.cdist(vector, part, metric="dot", out_dtype="float32"))[0]
        return dots

    if len(rows) < SHARED_SCAN_ROWS:
        return scan(rows)
    first, second = np.array_split(rows, 2)
    helped = _helper.submit(scan, second)
    # If the helper is busy or slow to wake, this thread does its half too.
    return np.concatenate([scan(first), scan(second) if helped.cancel() else helped.result()])


def _quantise(vectors: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """A quarter of the bytes makes the scan four times as fast, since memory's speed is its limit."""
    scales = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / 127
    scaled = vectors / scales[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), scales
