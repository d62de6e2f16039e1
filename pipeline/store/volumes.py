"""Finds a project's volumes, and gives its memories as one mapping, whether they are cached or sealed."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from pipeline.domain.records import Memory
from pipeline.errors import Fault
from pipeline.store.table import DAMAGED, Table, again_if_cleaned, col, matching, tag
from pipeline.store.volume import Volume, is_made_by, name_of, prefix_of


class Memories(Mapping[str, Memory]):
    """By id. Going through all of them reads every volume, so prefer `held` wherever sealed turns don't matter."""

    def __init__(self) -> None:
        self.held: dict[str, Memory] = {}
        self.volumes: list[Volume] = []

    def __getitem__(self, memory_id: str) -> Memory:
        if memory := self.held.get(memory_id):
            return memory
        for volume in self.volumes:
            for memory in volume.memories(volume.with_ids([memory_id])):
                return memory
        raise KeyError(memory_id)

    def __iter__(self) -> Iterator[str]:
        yield from self.held
        for volume in self.volumes:
            yield from volume.column("memory_id").filter(volume.used).to_pylist()

    def __len__(self) -> int:
        return len(self.held) + sum(volume.count() for volume in self.volumes)

    def every(self) -> Iterator[Memory]:
        """As `values`, with a volume's turns read many at a time."""
        yield from self.held.values()
        for volume in self.volumes:
            yield from volume.memories(np.flatnonzero(volume.used))


def folders(table: Table, prefix: str = "") -> list[Path]:
    """Of a volume that has been written again, the newest comes last."""
    return sorted(table.volumes.glob(f"{prefix}*.lance")) if table.volumes else []


def outdated(table: Table, most: int) -> set[str]:
    """Some of the memories that need new chunks: another model made theirs, or their volume is missing."""
    return table.outdated([name for name in map(name_of, folders(table)) if is_made_by(name, table.indexer)], most)


def marked_counts(table: Table) -> dict[tuple[str, str], int]:
    """How many turns name each volume, by its project and name."""
    query = table.lance.search().where(matching(record=tag(Memory)) & (col("indexer") != "")).limit(None)
    counted = again_if_cleaned(query.select(["project", "indexer"]).to_arrow).group_by(["project", "indexer"])
    return {
        (row["project"], row["indexer"]): row["count_all"] for row in counted.aggregate([([], "count_all")]).to_pylist()
    }


def counted_folders(table: Table, counts: Collection[tuple[str, str]]) -> dict[tuple[str, str], Path]:
    """For these keys of `marked_counts`, the newest copy of each volume that is there."""
    newest = {name_of(folder): folder for folder in folders(table)}
    return {(project, name): newest[name] for project, name in sorted(counts) if name in newest}


def open_volumes(table: Table, project: str) -> list[Volume]:
    """The turns of one that is missing are cached instead, and are indexed again when the worker next starts."""
    counts = marked_counts(table) if folders(table, prefix_of(project)) else {}
    found = counted_folders(table, [key for key in counts if key[0] == project])
    return [open_volume(table, folder, counts[key]) for key, folder in found.items()]


def open_volume(table: Table, folder: Path, count: int) -> Volume:
    """`count` turns name it. Its others no longer count."""
    volume = Volume(folder, table.indexer)
    if volume.count() != count:
        named = volume.with_ids(table.ids(record=tag(Memory), indexer=volume.name))
        volume.drop(np.setdiff1d(np.arange(len(volume.used)), named))
    if volume.count() < count:  # It is older than the table, as in a copy that was made while the worker ran.
        raise Fault(DAMAGED)
    return volume
