"""A volume: a project's older turns in a LanceDB table of their own, with a vector index and a full-text index.

It never changes, so its indexes are built once. It is made from the main table, which keeps every turn's record.
A turn has a row for each of its chunks, and a slot: its place among the volume's turns, conversation by conversation.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.domain.records import Memory, derived_id, new_id
from pipeline.errors import Fault
from pipeline.index.chunking import chunk_texts
from pipeline.index.chunks import ChunkColumns
from pipeline.index.index import NOBODY, Index
from pipeline.language.keywords import term
from pipeline.store.table import DAMAGED, LANCE_ERRORS, again_if_cleaned, connect
from pipeline.text import fingerprint

Mask = NDArray[np.bool_]
Slots = NDArray[np.intp]

INDEX_CACHE_BYTES = 192 << 20
"""For the indexes of all volumes together."""

_READ_AT_ONCE, _KEPT_AT_HAND = 2048, 512
_FEW_WANTED = 4096
"""Up to this many turns are named to LanceDB. Among more, it is quicker to ask for spare results and to sift them."""

_decode = msgspec.json.Decoder(Memory).decode


@cache
def _session() -> Any:
    import lancedb

    return lancedb.Session(index_cache_size_bytes=INDEX_CACHE_BYTES, metadata_cache_size_bytes=16 << 20)


class _Columns(dict[str, NDArray[Any]]):
    """One number for each turn. A column is read when it is first used."""

    def __init__(self, volume: "Volume") -> None:
        self._volume = volume

    def __missing__(self, name: str) -> NDArray[Any]:
        self[name] = self._volume.column(name).to_numpy()
        return self[name]


class Volume:
    """Read it only while `Store.reading` holds it still, unless you are the writer."""

    def __init__(self, folder: Path, indexer: str) -> None:
        self.folder, self.name = folder, name_of(folder)
        self.is_comparable = is_made_by(self.name, indexer)
        """False if another model made its vectors. Until they are made again, only keywords find its turns."""
        try:
            self._lance = connect(folder.parent, refresh=None, session=_session()).open_table(folder.stem)
        except LANCE_ERRORS as error:
            raise Fault(DAMAGED) from error
        numbers = self.rows(["number"])["number"].to_numpy()
        self._starts = np.append(np.flatnonzero(numbers == 0), len(numbers)).astype(np.int32)
        self.slots = _Columns(self)
        """As an `Index` has them, and the fingerprints of each turn's `id` and `wording`."""
        self.used = self.slots["used"] = np.ones(len(self._starts) - 1, np.bool_)
        """False for a turn that has since been changed or erased."""
        self._sorted: dict[str, NDArray[np.int32]] = {}
        self._current: tuple[Mask, float, float] | None = None
        self._lately_read: dict[int, Memory] = {}

    def rows(self, columns: list[str] | None = None) -> Any:
        query = self._lance.search().limit(None)
        return again_if_cleaned((query.select(columns) if columns else query).to_arrow)

    def used_rows(self) -> Any:
        """Those that a new copy of it starts from."""
        return self.rows().filter(np.repeat(self.used, np.diff(self._starts))).drop_columns("slot")

    def column(self, name: str) -> Any:
        """Its value for each turn."""
        return self.rows([name])[name].take(self._starts[:-1])

    def count(self) -> int:
        return int(np.count_nonzero(self.used))

    def chunks(self) -> int:
        return int(self._starts[-1])

    def drop(self, slots: Slots | Mask) -> None:
        self.used[slots], self._current = False, None

    def current(self, at: float) -> Mask:
        """The turns that are active and have not expired."""
        if self._current is None or not self._current[1] <= at < self._current[2]:
            wanted = self.used & self.slots["active"] & (self.slots["expires"] > at)
            self._current = wanted, at, float(self.slots["expires"][wanted].min(initial=np.inf))
        return self._current[0]

    def rivals(self, at: float) -> int:
        """About how many of its chunks could match a prompt by chance."""
        return int(np.count_nonzero(self.current(at))) * self.chunks() // len(self.used)

    def having(self, column: str, values: Sequence[int]) -> Slots:
        """The turns that have one of these values there."""
        if column not in self._sorted:
            self._sorted[column] = np.argsort(self.slots[column], kind="stable").astype(np.int32)
        order, held = self._sorted[column], self.slots[column]
        if len(values) != 1:
            return np.flatnonzero(np.isin(held, np.array(values, np.int64)) & self.used)
        first = bisect_left(order, values[0], key=held.item)
        slots: Slots = order[first : bisect_right(order, values[0], first, key=held.item)].astype(np.intp)
        return slots.compress(self.used[slots])

    def with_ids(self, ids: Iterable[str]) -> Slots:
        return self.having("id", list(map(fingerprint, ids)))

    def containing(self, text: str) -> Mask:
        """For each turn, whether this text stands anywhere in its record, whatever the case."""
        as_stored = msgspec.json.encode(text)[1:-1].decode()
        found: Mask = pc.match_substring(self.column("body"), as_stored, ignore_case=True).to_numpy()
        return found

    def saying(self, phrases: Iterable[Collection[str]]) -> Slots:
        """The turns that have every word of one of these phrases, in any of their versions. A few others may be too."""
        wanted = [{term(word) for word in phrase} for phrase in phrases]
        listed = self.rows(["vocabulary"])["vocabulary"]
        words, lengths = pc.list_flatten(listed).to_numpy(), pc.list_value_length(listed).drop_null().to_numpy()
        slots = np.repeat(np.arange(len(lengths)), lengths)
        found = [slots[np.isin(words, [word for one in wanted if len(one) == 1 for word in one])]]
        if longer := [list(one) for one in wanted if len(one) > 1]:
            kept = np.flatnonzero(np.isin(words, np.concatenate(longer)))
            kept = kept[np.argsort(words[kept], kind="stable")]
            words, slots = words[kept], slots[kept]
            for phrase in (np.array(one, np.uint32) for one in longer):
                spans = zip(words.searchsorted(phrase), words.searchsorted(phrase, side="right"), strict=True)
                holders = sorted((slots[start:end] for start, end in spans), key=len)
                found.append(reduce(_among, holders))
        distinct: Slots = np.unique(np.concatenate(found))
        return distinct.compress(self.used[distinct])

    def memories(self, slots: Slots) -> Iterator[Memory]:
        for start in range(0, len(slots), _READ_AT_ONCE):
            some, read = slots[start : start + _READ_AT_ONCE].tolist(), self._lately_read
            if missing := sorted(set(some) - read.keys()):
                read = read | self._decoded(missing, self._take(self._starts[missing].tolist(), ["body"]))
            yield from map(read.__getitem__, some)

    def index_of(self, slots: Slots) -> Index:
        """These turns with their chunks, ready to be ranked."""
        places = np.unique(slots).tolist()
        rows, memories, vectors = self._chunks(places, ["words"])
        numbers = np.concatenate([np.arange(self._starts[slot + 1] - self._starts[slot]) for slot in places])
        words = [text.split() for text in rows["words"].to_pylist()]
        index = Index()
        index.put(memories)
        index.add_chunks(
            ChunkColumns(
                owners=[memories[place].id for place in (np.cumsum(numbers == 0) - 1).tolist()],
                numbers=numbers.astype(np.int32),
                embedded=np.full(len(rows), self.is_comparable),
                vectors=vectors if self.is_comparable else vectors[:0],
                terms=np.array([int(word) for some in words for word in some], np.uint32),
                term_counts=np.array(list(map(len, words)), np.int32),
            )
        )
        for place, (before, after) in enumerate(pairwise(places), 1):
            if after != before + 1:  # Other turns were said between these two.
                index.slots["after"][place] = index.slots["before"][place + 1] = NOBODY
        return index

    def vectors(self, slots: Slots) -> Iterator[tuple[str, NDArray[np.float32]]]:
        """Each chunk's text and vector, so that a turn can leave without being embedded again."""
        for start in range(0, len(slots) * self.is_comparable, _READ_AT_ONCE):
            _, memories, vectors = self._chunks(slots[start : start + _READ_AT_ONCE].tolist(), [])
            yield from zip((text for memory in memories for text in chunk_texts(memory)), vectors, strict=True)

    def nearest(self, vector: NDArray[np.float32], wanted: Mask, most: int) -> Slots:
        """Searches the vector index. The best of the wanted turns come first."""
        query = self._lance.search(vector / np.linalg.norm(vector), vector_column_name="vector")
        return self._best(query.select(["_distance"]), wanted, most)

    def worded_like(self, terms: NDArray[np.uint32], wanted: Mask, most: int) -> Slots:
        """Searches the full-text index. The best of the wanted turns come first."""
        from lancedb.query import MatchQuery

        query = self._lance.search(MatchQuery(" ".join(map(str, terms.tolist())), "words"))
        return self._best(query.select(["_score"]), wanted, most)

    def check(self) -> None:
        """Reads every row and tries both indexes. Raises if a file is damaged."""
        for _ in self._lance.search().limit(None).to_batches(1024):
            pass
        first = self._take([0], ["vector", "words"]).to_pylist()[0]
        self.nearest(np.array(first["vector"], np.float32), self.used, 1)
        self.worded_like(np.array(first["words"].split() or [0], np.uint32), self.used, 1)

    def around(self, slots: Slots, steps: Sequence[int]) -> Slots:
        """The turns that lie these steps away in the same conversation."""
        sessions = self.slots["conversation"]
        others = np.add.outer(np.array(steps), slots).clip(0, len(sessions) - 1)
        found: Slots = others[(sessions[others] == sessions[slots]) & (sessions[others] != 0) & self.used[others]]
        return found

    def _best(self, query: Any, wanted: Mask, most: int) -> Slots:
        if not (count := int(np.count_nonzero(wanted))):
            return np.array([], np.intp)
        if count <= min(_FEW_WANTED, len(wanted) // 2):
            query = query.where(f"slot IN ({','.join(map(str, np.flatnonzero(wanted).tolist()))})")
        limit = 2 * most
        while True:
            # The table has one fragment, so a row's id is its offset.
            rows = again_if_cleaned(query.with_row_id(True).limit(limit).to_arrow)["_rowid"].to_numpy()
            slots = self._starts.searchsorted(rows.astype(np.int32), side="right") - 1
            found = list(dict.fromkeys(slots[wanted[slots]].tolist()))
            if len(found) >= min(most, count) or len(rows) < limit:
                return np.array(found[:most], np.intp)
            limit *= 8

    def _take(self, offsets: list[int], columns: list[str]) -> Any:
        return again_if_cleaned(self._lance.take_offsets(offsets, preserve_order=True).select(columns).to_arrow)

    def _chunks(self, slots: list[int], columns: list[str]) -> tuple[Any, list[Memory], NDArray[np.float32]]:
        """These turns' rows, the turns themselves, and a vector for each row."""
        offsets = [row for slot in slots for row in range(*self._starts[slot : slot + 2].tolist())]
        rows = self._take(offsets, ["body", "vector", *columns])
        vectors = pc.list_flatten(rows["vector"]).to_numpy().astype(np.float32).reshape(len(rows), -1)
        return rows, list(self._decoded(slots, rows).values()), vectors

    def _decoded(self, slots: list[int], rows: Any) -> dict[int, Memory]:
        """The turns stay at hand for a while, since whoever has found one soon asks for it again by its id."""
        read = dict(zip(slots, map(_decode, rows["body"].drop_null().to_pylist()), strict=True))
        self._lately_read = read | (self._lately_read if len(self._lately_read) < _KEPT_AT_HAND else {})
        return read


def new_name(project: str, indexer: str) -> str:
    return f"{prefix_of(project)}-{derived_id(indexer)[:8]}-{new_id()[:8]}"


def prefix_of(project: str) -> str:
    """How the names of its volumes start."""
    return derived_id("volume", project)[:16]


def is_made_by(name: str, indexer: str) -> bool:
    return f"-{derived_id(indexer)[:8]}-" in name


def name_of(folder: Path) -> str:
    """A volume that is written again keeps its name, and gets a higher number after it."""
    return folder.stem.rpartition("-")[0]


def _among(some: Slots, many: Slots) -> Slots:
    """Both are sorted."""
    found: Slots = some[many[many.searchsorted(some).clip(max=len(many) - 1)] == some]
    return found
