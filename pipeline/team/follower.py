"""Keeps the caches of an API server, which commits nothing, in step with the writer's commits."""

from pipeline.domain.records import Conflict
from pipeline.errors import Fault, Unavailable
from pipeline.store.cache import ProjectCache
from pipeline.store.store import Store, load_cache
from pipeline.store.table import LANCE_ERRORS, again_if_cleaned
from pipeline.team.table import RING, TeamTable

UNREADABLE = "The team's store cannot be read just now."


class Follower:
    def __init__(self, table: TeamTable) -> None:
        self.store = Store(table, self._load)
        self._table, self._version, self._number = table, 0, table.head()

    def catch_up(self) -> None:
        with self.store.changing:
            try:
                if self._table.lance.version != self._version:
                    again_if_cleaned(lambda: self._follow(self._table.snapshot()))
            except (Fault, *LANCE_ERRORS) as error:
                raise Unavailable(UNREADABLE) from error

    def _follow(self, table: TeamTable) -> None:
        number = table.head()
        if not (0 <= number - self._number <= RING and self.store.loaded()):
            self.store.drop_caches()
        elif number > self._number:
            self.store.follow(*table.changes(self._number, number))
        self._version, self._number = table.lance.version, number

    def _load(self, project: str) -> ProjectCache:
        """A new cache may be ahead of the others. Following the same commits again does it no harm."""
        try:
            cache = again_if_cleaned(lambda: load_cache(self._table.snapshot(), project))
        except Fault as error:
            raise Unavailable(UNREADABLE) from error
        # The rest isn't followed, and so would outlast an erasure.
        cache.remove([record.id for record in cache.others.values() if not isinstance(record, Conflict)])
        return cache
