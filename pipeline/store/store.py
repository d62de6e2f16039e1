"""The table, with a cache in memory for each project in use. Only the one writer commits."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import get_args

from pipeline.domain.records import GLOBAL, PROBE, Alias, Generation, Head, Memory, Record, Versioned, generation_id
from pipeline.index.chunks import Chunk, ChunkColumns
from pipeline.log import log
from pipeline.store.cache import ProjectCache
from pipeline.store.table import Table, again_if_cleaned, tag
from pipeline.store.volume import Volume
from pipeline.store.volumes import open_volumes

HEADS: tuple[type[Versioned], ...] = get_args(Head)
IN_USE_SECONDS = 10
"""A cache that was used this lately is never evicted."""


class Store:
    def __init__(self, table: Table, load: Callable[[str], ProjectCache] | None = None) -> None:
        """`load` makes a project's cache, if that is not simply to be read from the table."""
        self.table = table
        self.erasing = threading.Lock()
        """Held during an erasure. Whoever holds it can queue text without an erasure missing it."""
        self._load = load or (lambda project: again_if_cleaned(lambda: load_cache(table, project)))
        self._caches: dict[str, ProjectCache] = {}
        self._used_at: dict[str, float] = {}
        self._aliases = {alias.id: alias for alias in table.records(Alias)}
        # Held for moments, by readers and while a commit reaches the caches, so nobody sees half of one.
        self._reading = threading.RLock()
        self.changing = threading.RLock()
        """Held while a cache loads and during a commit, so that no cache misses one."""
        self._counted: dict[str, int] | None = None

    def count_by_project(self) -> dict[str, int]:
        """A cache knows its own count, so the table is read again only after a commit to a project without one."""
        if (counted := self._counted) is None:
            with self.changing:
                counted = self._counted = self.table.count_by_project()
        with self._reading:
            counts = counted | {project: len(cache.memories) for project, cache in list(self._caches.items())}
        return {project: count for project, count in counts.items() if count and project != PROBE}

    def resolve(self, project: str) -> str:
        """The project's id after any merges."""
        merged = {alias.former: alias.project for alias in list(self._aliases.values()) if alias.active}
        while project in merged:
            project = merged.pop(project)
        return project

    def scope(self, project: str, former: str | None = None) -> list[str]:
        return list(dict.fromkeys([self.resolve(project), self.resolve(former or project), GLOBAL]))

    def loaded(self) -> list[ProjectCache]:
        return list(self._caches.values())

    def evict(self, most: int) -> None:
        """Drops the caches that were used longest ago, until the others hold no more than `most` memories.

        The latest project and the global memories stay. The writer must not be deciding a commit.
        """
        caches = sorted(self.loaded(), key=lambda cache: self._used_at[cache.project])
        excess = sum(len(cache.held) for cache in caches) - most
        for cache in [cache for cache in caches if cache.project != GLOBAL][:-1]:
            if excess <= 0 or self._is_in_use(cache):
                break
            with self.changing, self._reading:
                if self._is_in_use(cache):  # A reader has come while the locks were awaited.
                    break
                self._caches = {project: kept for project, kept in self._caches.items() if kept is not cache}
                if self._counted is not None:
                    self._counted = self._counted | {cache.project: len(cache.memories)}
            excess -= len(cache.held)

    def _is_in_use(self, cache: ProjectCache) -> bool:
        return time.monotonic() - self._used_at[cache.project] < IN_USE_SECONDS

    def left_behind(self, project: str, former: str | None) -> str | None:
        """The id that a repository had before it gained an origin, if memories still lie there."""
        # An id that was merged leads to a project that other folders use too, and that one is not ours to move.
        if not former or former != self.resolve(former) or former == self.resolve(project):
            return None
        return former if self.cache(former).memories else None

    def count(self, project: str) -> int:
        """How many memories a project has. It loads no cache and waits for no commit."""
        if (cache := self._caches.get(project)) is not None:
            return len(cache.memories)
        if (counted := self._counted) is not None:
            return counted.get(project, 0)
        return len(self.table.ids(record=tag(Memory), project=project))

    def is_loaded(self, projects: Iterable[str]) -> bool:
        return all(project in self._caches for project in projects)

    def cache(self, project: str) -> ProjectCache:
        self._used_at[project] = time.monotonic()
        if (cache := self._caches.get(project)) is None:
            with self.changing:
                if (cache := self._caches.get(project)) is None:
                    cache = self._caches[project] = self._load(project)
            self._used_at[project] = time.monotonic()
        return cache

    @contextmanager
    def reading(self, projects: Iterable[str]) -> Iterator[list[ProjectCache]]:
        """Holds the caches of these projects still."""
        wanted = list(projects)
        caches = list(map(self.cache, wanted))
        with self._reading:
            if all(self._caches.get(cache.project) is cache for cache in caches):
                yield caches
                return
        # One was dropped meanwhile, so it misses commits and its volumes may go. Under `changing`, none is evicted.
        with ExitStack() as still:
            with self.changing:
                caches = list(map(self.cache, wanted))
                still.enter_context(self._reading)
            yield caches

    def find(self, record_id: str) -> Versioned | None:
        """A current record of any project."""
        return self.held(record_id) or next(iter(self.table.records(*HEADS, id=record_id)), None)

    def held(self, record_id: str) -> Versioned | None:
        """A current record, cached or sealed, of a project that is in use."""
        with self._reading:
            return next(filter(None, (cache.get(record_id) for cache in self.loaded())), None)

    def sealed(self, ids: Collection[str]) -> list[Memory]:
        """Those that are sealed in a project that is in use. It is far quicker than `held` for each."""
        with self._reading:
            volumes = (volume for cache in self.loaded() for volume in cache.volumes)
            return [turn for volume in volumes for turn in volume.memories(volume.with_ids(ids))]

    def commit(
        self,
        records: Collection[Record],
        chunks: Mapping[tuple[str, str], Sequence[Chunk]],
        *,
        deleted: Collection[str] = (),
        all_new: bool = False,
    ) -> None:
        with self.changing:
            if not self.is_loaded({record.project for record in records if isinstance(record, Versioned)} - {PROBE}):
                self._counted = None
            try:
                columns = self.table.commit(records, chunks, deleted=deleted, all_new=all_new)
                self._update_caches(records, columns, deleted, all_new)
            except BaseException:
                self.drop_caches()  # The commit may have landed all the same, so only the table knows.
                raise
        for generation in (record for record in records if isinstance(record, Generation)):
            log("generation", catalog=generation.id[:8], number=generation.number)

    def seal(self, cache: ProjectCache, volume: Volume, records: Collection[Record], chunks: Collection[str]) -> None:
        """Commits that this volume holds these turns and their chunks, and takes them out of the cache."""
        with self.changing:
            try:
                self.table.seal(volume.name, records, chunks)
            except BaseException:
                self.drop_caches()
                raise
            with self._reading:
                cache.remove(record.id for record in records)
                cache.memories.volumes = [*(kept for kept in cache.volumes if kept.name != volume.name), volume]

    def swap_volumes(self, project: str, volumes: list[Volume]) -> None:
        """When it returns, nobody reads the volumes that the project had before."""
        with self.changing, self._reading:
            if cache := self._caches.get(project):
                cache.memories.volumes = volumes

    def drop_caches(self) -> None:
        with self._reading:
            self._caches, self._counted = {}, None

    def follow(self, records: Collection[Record], columns: Mapping[str, ChunkColumns]) -> None:
        """Brings the caches in step with what another process has committed. Hold `changing`."""
        self._update_caches(records, columns, (), False)
        self._counted = None

    def _update_caches(
        self, records: Collection[Record], columns: Mapping[str, ChunkColumns], deleted: Collection[str], all_new: bool
    ) -> None:
        heads: dict[str, list[Versioned]] = defaultdict(list)
        for record in records:
            if isinstance(record, Versioned):
                heads[record.project].append(record)
        published = {record.project: record for record in records if isinstance(record, Generation)}
        with self._reading:
            for project, cache in self._caches.items():
                if not all_new:
                    cache.remove([*deleted, *(record.id for record in records if _leaves(record, project))])
                    cache.unseal([*deleted, *(record.id for record in records)])
                if project in heads:
                    cache.put(heads[project])
                if project in published:
                    cache.generation = published[project].number
                elif deleted and generation_id(project) in deleted:
                    cache.generation = 0
                if project in columns:
                    cache.index.drop_chunks(set(columns[project].owners))
                    cache.index.add_chunks(columns[project])
            self._aliases |= {record.id: record for record in records if isinstance(record, Alias)}
            for gone in self._aliases.keys() & deleted:
                del self._aliases[gone]


def load_cache(table: Table, project: str) -> ProjectCache:
    cache = ProjectCache(project)
    cache.memories.volumes = open_volumes(table, project)
    cache.put(table.unsealed(HEADS, [volume.name for volume in cache.volumes], project=project))
    if cache.others or cache.memories:
        cache.generation = sum(row.number for row in table.records(Generation, id=generation_id(project)))
    if cache.held:
        for columns in table.chunks(project):
            cache.index.add_chunks(columns)
    return cache


def _leaves(record: Record, project: str) -> bool:
    """Whether the row with this id is no longer a current record of the project: it moved, or became a tombstone."""
    return not isinstance(record, Versioned) or record.project != project
