"""An API server's library. It commits nothing, and keeps its shelves in step with the writer's commits."""

from pipeline.domain.records import Conflict
from pipeline.errors import Fault, Unavailable
from pipeline.store.cache import Shelf
from pipeline.store.store import Library, load_shelf
from pipeline.store.table import LANCE_ERRORS, again_if_cleaned
from pipeline.team.table import RING, TeamTable

UNREADABLE = "The team's store cannot be read just now."


class Follower(Library):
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
            self._shelves = {}
        elif self._shelves and number > self._number:
            self._shelve(*table.changes(self._number, number), (), False)
        self._version, self._number, self._counted = table.lance.version, number, None

    def _load(self, project: str) -> Shelf:
        """It may be ahead of the other shelves. Following the same commits again does it no harm."""
        shelf = load_shelf(self.table.snapshot(), project)
        # The rest isn't followed, and so would outlast an erasure.
        shelf.remove([record.id for record in shelf.others.values() if not isinstance(record, Conflict)])
        return shelf

    def shelf(self, project: str) -> Shelf:
        try:
            return super().shelf(project)
        except Fault as error:
            raise Unavailable(UNREADABLE) from error
