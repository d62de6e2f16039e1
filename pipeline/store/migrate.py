"""Brings a store of an earlier format up to this one, in one commit, after a backup."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from pipeline.domain.records import Format
from pipeline.home import Home, back_up
from pipeline.log import log
from pipeline.store import table as tables
from pipeline.store import upkeep
from pipeline.store.table import Table

Row = dict[str, Any]

MIGRATIONS: dict[int, Callable[[Row], Row]] = {}
"""By the format that it leads to: what becomes of each row. Rows are raw, since today's classes may not fit them."""


def open_table(home: Home, indexer: str) -> Table:
    """Only for the holder of the worker's lock."""
    table = Table(home.table, indexer)
    if table.format == tables.FORMAT:
        return table
    # The table is as it was until the commit, so the backup from an interrupted attempt still holds.
    label = f"format-{table.format}-version-{table.lance.version}"
    if not any(home.backups.glob(f"{label}-*")):
        back_up(home, label, home.table)
    rows = pa.RecordBatchReader.from_batches(tables.SCHEMA, _migrated(table))
    tables.connect(home.table).create_table(
        tables.NAME, rows, schema=tables.SCHEMA, mode="overwrite", on_bad_vectors="null", storage_options=tables.STORAGE
    )
    log("migrated", former=table.format, format=tables.FORMAT)
    table = Table(home.table, indexer)
    upkeep.tidy(table)
    return table


def _migrated(table: Table) -> Iterator[Any]:
    for batch in table.lance.search().limit(None).to_batches(1024):
        rows = [row for row in batch.to_pylist() if row["id"] != "format"]
        for number in range(table.format + 1, tables.FORMAT + 1):
            rows = list(map(MIGRATIONS[number], rows))
        yield pa.RecordBatch.from_pylist(rows, schema=tables.SCHEMA)
    yield pa.RecordBatch.from_pylist([tables.row_of(Format(id="format", number=tables.FORMAT))], schema=tables.SCHEMA)
