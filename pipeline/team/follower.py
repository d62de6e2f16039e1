"""An API server's store. It commits nothing, and keeps its caches in step with the writer's commits."""

from pipeline.domain.records import Conflict
from pipeline.errors import Fault, Unavailable
from pipeline.store.cache import ProjectCache
from pipeline.store.store import Store, load_cache
from pipeline.store.table import LANCE_ERRORS, again_if_cleaned
from pipeline.team.table import RING, TeamTable

UNREADABLE = "The team's store cannot be read just now."


class Follower(Store):
    table: TeamTable

    def __init__(self, table: TeamTable) -> None:
        super().__init__(table)
        self._version, self._number = 0, table.head()

    def catch_up(self) -> None:
        with self._in_step:
            try:
                if self.table.lance.version != self._version:
                    again_if_cleaned(lambda: self._follow(self.table.snapshot()))
            except (Fault, *LANCE_ERRORS) as error:
                raise Unavailable(UNREADABLE) from error

    def _follow(self, table: TeamTable) -> None:
        number = table.head()
        if not 0 <= number - self._number <= RING:
            self._caches = {}
        elif self._caches and number > self._number:
            self._update_caches(*table.changes(self._number, number), (), False)
        self._version, self._number, self._counted = table.lance.version, number, None

    def _load(self, project: str) -> ProjectCache:
        """It may be ahead of the other caches. Following the same commits again does it no harm."""
        cache = load_cache(self.table.snapshot(), project)
        # The rest isn't followed, and so would outlast an erasure.
        cache.remove([record.id for record in cache.others.values() if not isinstance(record, Conflict)])
        return cache

    def cache(self, project: str) -> ProjectCache:
        try:
            return super().cache(project)
        except Fault as error:
            raise Unavailable(UNREADABLE) from error
