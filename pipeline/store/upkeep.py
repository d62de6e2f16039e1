"""Keeps the table small and quick, and clears erased text off the disk. Only the writer may call these."""

import warnings

from lancedb.index import BTree

from pipeline.store.table import Table

COMMITS_BETWEEN_UPKEEP = 40
INDEX_FROM_ROWS = 10_000
# Compaction and erasure rewrite whole fragments, so small ones bound their time and memory.
COMPACTION = {"target_rows_per_fragment": 16_384, "num_threads": 1}

warnings.filterwarnings("ignore", message=".*cleanup_older_than")


def is_due(table: Table) -> bool:
    return table.files.commits_since_upkeep() > COMMITS_BETWEEN_UPKEEP


def tidy(table: Table) -> None:
    if not table.lance.list_indices() and table.lance.count_rows() >= INDEX_FROM_ROWS:
        # The only index is on ids, so an erasure has none to rebuild.
        table.lance.create_index("id", config=BTree())
    drop_old_versions(table, erasing=False)


def rewrite_fragments(table: Table) -> None:
    """A deleted or replaced row is only marked as such until its fragment is written again."""
    table.lance.optimize(compaction_options=COMPACTION | {"materialize_deletions_threshold": 0.0})


def drop_old_versions(table: Table, *, erasing: bool = True) -> None:
    table.files.clean_up(table.lance, COMPACTION, erasing=erasing)
