"""What the table needs of the place that keeps its files: a local folder, or a team's bucket."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol


class TableStorage(Protocol):
    def open(self) -> Any:
        """Returns the LanceDB table, after creating it if need be."""

    def write(self, lance: Any, rows: Any, deleted: Collection[str], all_new: bool) -> None:
        """Makes one durable commit. With `all_new`, none of the rows' ids is stored yet."""

    def commits_since_upkeep(self) -> int: ...

    def clean_up(self, lance: Any, compaction: Mapping[str, int], *, erasing: bool) -> None:
        """Compacts the table and removes old versions: with `erasing`, all of them, at once."""
