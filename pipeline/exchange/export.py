"""Writes memories out, one at a time, so that a store of any size streams."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pipeline.domain.records import Memory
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
    with snapshot(table, file.parent, projects, kinds, pause, is_visible) as store, file.open("wb") as out:
        pieces = write_backup(store) if form == "json" else map(str.encode, write_listing(store.memories()))
        out.writelines(paced(pieces, pause))
