"""Moves a project's older turns out of its cache and into volumes, and mends the volumes. Only the writer may.

A volume is written first. One commit then names it in the rows of its turns, and deletes their chunks there. A turn
that changes is written without that name, so the main table always tells which of a volume's turns still count.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.domain.records import GLOBAL, Memory, Version, version_id
from pipeline.index.index import Index
from pipeline.language.keywords import term
from pipeline.language.text_matcher import vocabulary
from pipeline.log import log
from pipeline.store.cache import ProjectCache, wording, wordings
from pipeline.store.history import versions_of
from pipeline.store.store import Store
from pipeline.store.table import CHUNK, STORAGE, Table, chunk_id, connect
from pipeline.store.volume import Volume, new_name
from pipeline.store.volumes import counted_folders, folders, marked_counts, open_volumes
from pipeline.text import fingerprint

MOST_CACHED, LEFT_CACHED = 32_768, 4_096
"""In chunks of turns: how many a project's cache may hold, and how many of the latest a sealing leaves there."""
VOLUME_CHUNKS = 131_072
"""Each volume costs a search two queries, and an erasure has to write whole the volumes that it touches."""

_SLOT_COLUMNS = (
    *("active", "state", "kind", "expires", "said", "turn", "order", "conversation"),
    *("pinned", "path", "handoff", "routine", "repeated"),
)
_PARTIAL = "partial"
_FEWEST_INDEXED = 256


def seal_some(store: Store, pause: Callable[[], None]) -> bool:
    """Seals the oldest turns of one project whose cache is too full. False if there is none."""
    for cache in store.loaded():
        if cache.project == GLOBAL or len(cache.index.rows) <= max(MOST_CACHED, cache.unsealable + LEFT_CACHED):
            continue
        if turns := _oldest(cache):
            _seal(store, cache, turns, pause)
            return True
        cache.unsealable = len(cache.index.rows)
    return False


def mend(store: Store, *, erasing: bool = False) -> None:
    """Removes the volumes that no turn names. With `erasing`, writes the others again without what no longer counts."""
    table = store.table
    if not folders(table):
        return
    counts = marked_counts(table)
    for project in {project for project, _ in counts} if erasing else ():
        volumes = store.cache(project).volumes if store.is_loaded([project]) else open_volumes(table, project)
        for old in [volume for volume in volumes if volume.used.any() and not volume.used.all()]:
            new = _write(table, old.name, old.used_rows())
            volumes = [new if volume is old else volume for volume in volumes]
            store.swap_volumes(project, volumes)
    names = {name for _, name in counts}
    for cache in store.loaded():
        store.swap_volumes(cache.project, [volume for volume in cache.volumes if volume.name in names])
    for folder in set(folders(table)) - set(counted_folders(table, counts).values()):
        shutil.rmtree(folder)


def _oldest(cache: ProjectCache) -> list[Memory]:
    """Nothing unless the turns that could be sealed are too many."""
    index = cache.index
    slots = np.flatnonzero(index.fully_embedded() & index.is_kind("episode"))
    slots = slots[np.lexsort((index.slots["order"][slots], index.slots["said"][slots]))]
    slots = slots[[_is_plain(index.memory(slot)) for slot in slots.tolist()]]
    chunks = np.cumsum(index.slots["chunks"][slots])
    if not len(chunks) or chunks[-1] <= MOST_CACHED:
        return []
    return list(index.memories(slots[: max(np.count_nonzero(chunks <= min(chunks[-1] - LEFT_CACHED, MOST_CACHED)), 1)]))


def _is_plain(turn: Memory) -> bool:
    """Whether it has none of the marks by which a cache looks a memory up."""
    marks = turn.pinned, turn.standing, turn.key, turn.sources, turn.cues, turn.category
    return not (any(marks) or turn.in_file or turn.superseded_by or turn.members) and len(set(wordings(turn))) == 1


def _seal(store: Store, cache: ProjectCache, turns: list[Memory], pause: Callable[[], None]) -> None:
    table = store.table
    histories = versions_of(table, turns)
    rows = _rows(table, cache.index, histories, pause)
    chunks = list(map(chunk_id, rows["memory_id"].to_pylist(), rows["number"].to_pylist()))
    roomy = (v for v in cache.volumes if v.is_comparable and v.chunks() + len(rows) <= VOLUME_CHUNKS)
    if grown := next(roomy, None):
        rows = pa.concat_tables([grown.used_rows(), rows])
    volume = _write(table, grown.name if grown else new_name(cache.project, table.indexer), rows)
    del rows
    # An erasure reads only the unmarked versions to clear a heading out of them.
    unfiled = [version_id(was.id, was.version) for *past, _ in histories.values() for was in past if not was.path]
    store.seal(cache, volume, [*turns, *table.records(Version, id=unfiled)], chunks)
    cache.unsealable = 0
    mend(store)
    log("sealed", turns=len(turns))


def _rows(table: Table, index: Index, histories: dict[str, list[Memory]], pause: Callable[[], None]) -> Any:
    """One for each chunk. What is long stands only in a turn's first."""
    chunks = table.rows(["memory_id", "number", "vector", "terms"], record=CHUNK, memory_id=histories)
    chunks = chunks.sort_by([("memory_id", "ascending"), ("number", "ascending")]).combine_chunks()
    is_first = chunks["number"].to_numpy() == 0
    turns = [histories[memory_id][-1] for memory_id in chunks["memory_id"].filter(is_first).to_pylist()]
    vocabularies = []
    for turn in turns:
        pause()
        vocabularies.append(list(set(map(term, _vocabulary(histories[turn.id])))))
    each, only_first = np.cumsum(is_first) - 1, pa.array(np.cumsum(is_first) - 1, mask=~is_first)
    vectors = pc.list_flatten(chunks["vector"]).to_numpy().astype(np.float16)
    slots = index.slots_of(turn.id for turn in turns)[each]
    return pa.table(
        {
            "memory_id": chunks["memory_id"],
            "number": chunks["number"],
            "vector": pa.FixedSizeListArray.from_arrays(vectors, len(vectors) // len(chunks)),
            "words": pc.binary_join(chunks["terms"].cast(pa.list_(pa.string())), " "),
            "body": pa.array([msgspec.json.encode(turn).decode() for turn in turns]).take(only_first),
            "vocabulary": pa.array(vocabularies, pa.list_(pa.uint32())).take(only_first),
            "id": np.array([fingerprint(turn.id) for turn in turns], np.int64)[each],
            "wording": np.array([wording(turn.content) for turn in turns], np.int64)[each],
            **{name: index.slots[name][slots] for name in _SLOT_COLUMNS},
        }
    )


def _vocabulary(history: list[Memory]) -> set[str]:
    """All that an erasure may look for: the words of every version, and the ids and conversations of its sayings."""
    sayings = [said for version in history for said in version.sayings()]
    texts = {text for version in history for text in (version.title, version.summary, *version.parts.texts())}
    texts |= {repeat.content for version in history for repeat in version.repeats}
    texts |= {source.sentence for version in history for source in version.sources}
    return vocabulary("\n".join(texts)) | {said.id for said in sayings} | {said.session or "" for said in sayings}


def _write(table: Table, name: str, rows: Any) -> Volume:
    """The volume gets its folder's name only once it is whole."""
    assert table.volumes
    rows = rows.sort_by([(column, "ascending") for column in ("conversation", "said", "turn", "order")])
    rows = rows.append_column("slot", pa.array(np.cumsum(rows["number"].to_numpy() == 0, dtype=np.int32) - 1))
    partial = table.volumes / f"{_PARTIAL}.lance"
    shutil.rmtree(partial, ignore_errors=True)
    try:
        _create(table.volumes, rows)
        folder = partial.rename(_next_folder(table, name))
    finally:
        shutil.rmtree(partial, ignore_errors=True)  # On a full disk, it holds the room that commits need.
    _sync(table.volumes)
    return Volume(folder, table.indexer)


def _sync(folder: Path) -> None:
    """A power cut must not undo the renaming, and keep the commit that relies on it."""
    with suppress(OSError):  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _create(folder: Path, rows: Any) -> None:
    from lancedb.index import FTS, IvfRq

    lance = connect(folder).create_table(_PARTIAL, rows, storage_options=STORAGE)
    plain = {"stem": False, "remove_stop_words": False, "lower_case": False, "ascii_folding": False}
    lance.create_index("words", config=FTS(base_tokenizer="whitespace", **plain))
    # Without an index, LanceDB compares every vector. One partition needs no training, and no probe can miss.
    if len(rows) >= _FEWEST_INDEXED and rows.schema.field("vector").type.list_size % 8 == 0:
        lance.create_index("vector", config=IvfRq(num_partitions=1, num_bits=2))


def _next_folder(table: Table, name: str) -> Path:
    assert table.volumes
    number = max((int(folder.stem.rpartition("-")[2]) for folder in folders(table, name)), default=0) + 1
    return table.volumes / f"{name}-{number:08}.lance"
