"""Writes memories out, one at a time, so that a store of any size streams."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pipeline.domain.records import Conflict, Memory, now
from pipeline.exchange.backup import write_backup
from pipeline.exchange.listing import write_listing
from pipeline.exchange.snapshot import KINDS, Visible, paced, snapshot

if TYPE_CHECKING:
    from pipeline.store.table import Table

Format = Literal["markdown", "json"]


def export(
    table: "Table",
    projects: Collection[str] | None,
    form: Format,
    file: Path,
    pause: Callable[[], None],
    is_visible: Visible = lambda project: True,
) -> None:
    """`projects` is None for all of them."""
    kinds = KINDS if form == "json" else [Memory]
    disputed = set() if form == "json" else _disputed(table)
    with snapshot(table, file.parent, projects, kinds, pause, is_visible) as store, file.open("wb", 1 << 20) as out:
        pieces = write_backup(store) if form == "json" else map(str.encode, write_listing(store.memories(), disputed))
        out.writelines(paced(pieces, pause))


def _disputed(table: "Table") -> set[str]:
    """The memories in an open conflict. One rests while either side is out of recall."""
    pairs = [{conflict.old, conflict.new} for conflict in table.records(Conflict) if conflict.open]
    current = {side.id for side in table.records(Memory, id=set().union(*pairs)) if side.is_current(now())}
    return {side for pair in pairs if pair <= current for side in pair}
