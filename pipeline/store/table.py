"""The one LanceDB table: its schema, reads and commits."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.domain.records import PROBE, AnyRecord, Entry, Format, Memory, Record, Version
from pipeline.errors import Fault
from pipeline.home import write_private
from pipeline.index.chunks import Chunk, ChunkColumns
from pipeline.store.table_storage import TableStorage

T = TypeVar("T")
R = TypeVar("R", bound=Record)
Match = str | Collection[str]

NAME = "memories"
FORMAT = 2
CHUNK = "chunk"
ROWS_AT_ONCE = 8192
SCHEMA = pa.schema(
    [
        pa.field("id", pa.string(), nullable=False),
        pa.field("record", pa.string()),
        pa.field("project", pa.string()),
        pa.field("memory_id", pa.string()),
        pa.field("run", pa.string()),
        pa.field("body", pa.string()),
        # The rest is for chunks. A vector's length is free and its maker is named, so a new model needs no migration.
        pa.field("number", pa.int32()),
        # A sealed turn and its versions have this too: the name of their volume.
        pa.field("indexer", pa.string()),
        pa.field("text", pa.string()),
        pa.field("vector", pa.list_(pa.float32())),
        pa.field("terms", pa.list_(pa.uint32())),
    ]
)
# LanceDB syncs nothing unless each handle asks for it.
STORAGE = {"local_fsync": "true"}
NO_COMPACTION = {"target_rows_per_fragment": 1, "materialize_deletions": False}
"""Each compaction rewrites the whole index on ids, so one that only follows another does nothing."""
DAMAGED = "The store cannot be read. Run `evolving-memory doctor --fix`."
LANCE_ERRORS = (RuntimeError, OSError, ValueError)

_decode = msgspec.json.Decoder(AnyRecord).decode


def tag(kind: type[Record]) -> str:
    return str(kind.__struct_config__.tag)


def chunk_id(memory_id: str, number: int) -> str:
    return f"{memory_id}#{number}"


def col(name: str) -> Any:
    # Importing lancedb takes two seconds, and `setup` and the MCP server load this file without opening a table.
    from lancedb import expr

    return expr.col(name)


def matching(**columns: Match) -> Any:
    """A filter in which the values stay data, whatever quotes they hold."""
    tests = (
        col(name) == want if isinstance(want, str) else col(name).isin(list(want)) for name, want in columns.items()
    )
    return reduce(and_, tests)


def _can_match(columns: Mapping[str, Match]) -> bool:
    return all(isinstance(want, str) or want for want in columns.values())


def again_if_cleaned(read: Callable[[], T]) -> T:
    """Upkeep may remove the files of the version that a read began on; the next one is whole."""
    try:
        return read()
    except (RuntimeError, OSError):
        try:
            return read()
        except (RuntimeError, OSError) as error:
            raise Fault(DAMAGED) from error


def lance_folder(folder: Path) -> Path:
    return folder / f"{NAME}.lance"


def volumes_folder(folder: Path) -> Path:
    return folder / "volumes"


def manifests(folder: Path) -> list[Path]:
    """One file for each version of the table. Lance names them so that the newest sorts first."""
    return sorted(lance_folder(folder).glob("_versions/*.manifest"))


def spare_manifest(folder: Path) -> Path:
    """The newest manifest's name, a line break, and a copy of it. Without one, no row can be found."""
    return folder / "spare-manifest"


def is_utf8(folder: Path) -> bool:
    """Lance spells a path in UTF-8 whatever the locale, and so would use another folder."""
    return os.fsencode(folder) == str(folder).encode(errors="replace")


def connect(folder: Path | str, *, refresh: timedelta | None = timedelta(0), **options: object) -> Any:
    import lancedb

    if isinstance(folder, Path) and not is_utf8(folder):
        raise Fault("The data folder's path is not UTF-8 here. Set EVOLVING_MEMORY_HOME to a path in ASCII.")
    # Otherwise the sort for a new index on millions of rows can fail in the small pool that Lance gives it.
    os.environ.setdefault("LANCE_BYPASS_SPILLING", "1")
    # Without a limit, Lance keeps gigabytes of indexes and old manifests.
    caches = lancedb.Session(index_cache_size_bytes=32 << 20, metadata_cache_size_bytes=16 << 20)
    return lancedb.connect(folder, read_consistency_interval=refresh, **{"session": caches} | options)


def merge_rows(lance: Any, rows: Any, deleted: Collection[str], where: str | None = None) -> None:
    merge = lance.merge_insert("id").when_matched_update_all(where=where).when_not_matched_insert_all()
    if deleted:
        merge = merge.when_not_matched_by_source_delete(matching(id=deleted))
    merge.execute(rows, on_bad_vectors="null")


class Folder:
    """Implements `TableStorage` on this machine's disk."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self) -> Any:
        # A new table among the files of an old one would have upkeep remove them.
        if not (manifests(self._path) or any(lance_folder(self._path).glob("data/*.lance"))):
            return connect(self._path).create_table(NAME, schema=SCHEMA, storage_options=STORAGE)
        try:
            return connect(self._path).open_table(NAME, storage_options=STORAGE)
        except LANCE_ERRORS as error:
            raise Fault(DAMAGED) from error

    def write(self, lance: Any, rows: Any, deleted: Collection[str], all_new: bool) -> None:
        if all_new and not deleted:
            lance.add(rows, on_bad_vectors="null")
        else:
            merge_rows(lance, rows, deleted)
        self._keep_spare_manifest()

    def commits_since_upkeep(self) -> int:
        return len(manifests(self._path))

    def clean_up(self, lance: Any, compaction: Mapping[str, int], *, erasing: bool) -> None:
        options = {"cleanup_older_than": timedelta(0), "delete_unverified": True, "compaction_options": compaction}
        lance.optimize(**options)
        # Lance goes by dates, so after the clock has been put back it spares all that seems to lie in the future.
        if left := manifests(self._path)[1:]:
            for file in lance_folder(self._path).rglob("*"):
                os.utime(file, (0, 0))
            for manifest in left:
                manifest.unlink()
            lance.optimize(**options | {"compaction_options": NO_COMPACTION})
        self._keep_spare_manifest()

    def _keep_spare_manifest(self) -> None:
        with suppress(OSError):  # The commit stands without it.
            newest = manifests(self._path)[0]
            write_private(spare_manifest(self._path), newest.name.encode() + b"\n" + newest.read_bytes())


class Table:
    def __init__(self, files: Path | TableStorage, indexer: str) -> None:
        self.indexer = indexer
        """The model and the chunking that this process makes chunks with."""
        self.files = Folder(files) if isinstance(files, Path) else files
        self.volumes = volumes_folder(files) if isinstance(files, Path) else None
        """A team's table has no turns, and so no volumes."""
        self.lance = self.files.open()
        self.read_format()

    def read_format(self) -> None:
        """Sets `format`, and refuses one that is newer than this release's."""
        if not (stored := self.values("body", matching(id="format"))):
            self.commit([Format(id="format", number=FORMAT)], {})
        self.format: int = msgspec.json.decode(stored.pop())["number"] if stored else FORMAT
        if self.format > FORMAT:
            raise Fault(f"The store has format {self.format}, which a newer release wrote. Upgrade this package.")

    def _batches(self, where: Any, columns: list[str], limit: int | None = None) -> Iterator[Any]:
        yield from self.lance.search().where(where).select(columns).limit(limit).to_batches(ROWS_AT_ONCE)

    def stream(self, kinds: Iterable[type[R]], **columns: Match) -> Iterator[R]:
        if _can_match(columns):
            for batch in self._batches(matching(record=[tag(kind) for kind in kinds], **columns), ["body"]):
                yield from map(_decode, batch["body"].to_pylist())

    def unsealed(self, kinds: Iterable[type[R]], volumes: Collection[str] | None, **columns: Match) -> Iterator[R]:
        """The records that name none of these volumes or, with None, no volume at all."""
        where = matching(record=[tag(kind) for kind in kinds], **columns).to_sql()
        if volumes is None:
            where = f"({where}) AND indexer IS NULL"
        elif volumes:
            where = f"({where}) AND (indexer IS NULL OR NOT ({matching(indexer=volumes).to_sql()}))"
        for batch in self._batches(where, ["body"]):
            yield from map(_decode, batch["body"].to_pylist())

    def rows(self, selected: list[str], **columns: Match) -> Any:
        return again_if_cleaned(self.lance.search().where(matching(**columns)).select(selected).limit(None).to_arrow)

    def records(self, *kinds: type[R], **columns: Match) -> list[R]:
        return again_if_cleaned(lambda: list(self.stream(kinds, **columns)))

    def values(self, column: str, where: Any, limit: int | None = None) -> set[str]:
        """The distinct values of one column."""
        return again_if_cleaned(
            lambda: {
                value for batch in self._batches(where, [column], limit) for value in batch[0].unique().to_pylist()
            }
        )

    def chunks(self, project: str) -> Iterator[ChunkColumns]:
        columns = ["memory_id", "number", "indexer", "vector", "terms"]
        return map(self._columns, self._batches(matching(record=CHUNK, project=project), columns))

    def vectors(self, project: str) -> Iterator[tuple[str, NDArray[np.float32]]]:
        """Each chunk's text and vector, so that a memory can move without being embedded again."""
        for batch in self._batches(matching(project=project, indexer=self.indexer), ["text", "vector"]):
            yield from zip(batch["text"].to_pylist(), batch["vector"].to_numpy(zero_copy_only=False), strict=True)

    def ids(self, **columns: Match) -> set[str]:
        return self.values("id", matching(**columns)) if _can_match(columns) else set()

    def starting_with(self, column: str, start: str, **columns: Match) -> set[str]:
        """The ids in a column that start so. As a range, the index on `id` can answer it."""
        return self.values(column, matching(**columns) & (col(column) >= start) & (col(column) < f"{start}~"))

    def count_by_project(self) -> dict[str, int]:
        """How many memories each project has, in any state."""
        query = self.lance.search().where(matching(record=tag(Memory))).select(["project"])
        counts = pc.value_counts(again_if_cleaned(query.to_arrow)["project"]).to_pylist()
        return {count["values"]: count["counts"] for count in counts if count["values"] != PROBE}

    def patterns(self) -> set[str]:
        """The memories of every project that have, or once had, members."""
        has_members = col("number") > 0
        return self.values("memory_id", matching(record=[tag(Memory), tag(Version)]) & has_members)

    def runs(self) -> set[str]:
        return self.values("run", col("run") != "")

    def deletes(self) -> list[Entry]:
        """The ledger entries that record a delete."""
        bodies = self.values("body", matching(record=tag(Entry)) & col("body").contains('"action":"deleted"'))
        return [msgspec.json.decode(body, type=Entry) for body in bodies]

    def outdated(self, volumes: Collection[str], limit: int) -> set[str]:
        """Memories whose chunks another model, or another chunking, made, and turns sealed in none of these volumes."""
        is_outdated = matching(record=[CHUNK, tag(Memory)]) & ~matching(indexer=[self.indexer, *volumes])
        return self.values("memory_id", is_outdated & (col("indexer") != ""), limit)

    def commit(
        self,
        records: Iterable[Record],
        chunks: Mapping[tuple[str, str], Sequence[Chunk]],
        *,
        deleted: Collection[str] = (),
        all_new: bool = False,
    ) -> dict[str, ChunkColumns]:
        """Write records, and chunks by (project, memory id), in one synced commit. Returns the chunks by project."""
        rows: list[dict[str, object]] = [row_of(record) for record in records]
        for (project, memory_id), pieces in chunks.items():
            place = {"record": CHUNK, "project": project, "memory_id": memory_id, "indexer": self.indexer}
            rows += [
                {"id": chunk_id(memory_id, number), "number": number, **place, **piece._asdict()}
                for number, piece in enumerate(pieces)
            ]
        data = pa.Table.from_pylist(rows, schema=SCHEMA)
        self.files.write(self.lance, data, deleted, all_new)
        return self.chunks_by_project(data)

    def seal(self, volume: str, records: Iterable[Record], chunk_ids: Collection[str]) -> None:
        """Names the volume in the rows of these turns and versions, and deletes the chunks that it has taken over."""
        rows = [row_of(record) | {"indexer": volume} for record in records]
        self.files.write(self.lance, pa.Table.from_pylist(rows, schema=SCHEMA), chunk_ids, False)

    def chunks_by_project(self, data: Any) -> dict[str, ChunkColumns]:
        chunks = data.filter(pc.field("record") == CHUNK)
        return {
            project: self._columns(chunks.filter(pc.field("project") == project))
            for project in chunks["project"].unique().to_pylist()
        }

    def _columns(self, rows: Any) -> ChunkColumns:
        embedded = pc.equal(rows["indexer"], self.indexer)
        vectors = rows["vector"] if pc.all(embedded).as_py() else rows["vector"].filter(embedded)
        flat = np.asarray(pc.list_flatten(vectors))
        return ChunkColumns(
            owners=rows["memory_id"].to_pylist(),
            numbers=np.asarray(rows["number"]),
            embedded=np.asarray(embedded),
            vectors=flat.reshape(len(vectors), len(flat) // max(len(vectors), 1)),
            terms=np.asarray(pc.list_flatten(rows["terms"])),
            term_counts=np.asarray(pc.list_value_length(rows["terms"])),
        )


def row_of(record: Record) -> dict[str, object]:
    subject = record.was if isinstance(record, Version) else record
    return {
        "id": record.id,
        "record": tag(type(record)),
        "project": record.project,
        "memory_id": subject.id if isinstance(subject, Memory) else None,
        # So that patterns are found without reading every body.
        "number": len(subject.members) if isinstance(subject, Memory) else None,
        "run": record.run if isinstance(record, Entry) else None,
        "body": msgspec.json.encode(record).decode(),
    }
