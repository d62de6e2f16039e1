"""Keeps the table small and quick, and clears erased text off the disk. Only the writer may call these."""

import warnings

from lancedb.index import Bitmap, BTree

from pipeline.store.table import NO_COMPACTION, Table

COMMITS_BETWEEN_UPKEEP = 40
INDEX_FROM_ROWS = 10_000
# Compaction and erasure rewrite whole fragments, so small ones bound their time and memory.
COMPACTION = {"target_rows_per_fragment": 16_384, "num_threads": 1}

warnings.filterwarnings("ignore", message=".*cleanup_older_than")


def is_due(table: Table) -> bool:
    return table.files.commits_since_upkeep() > COMMITS_BETWEEN_UPKEEP


def tidy(table: Table) -> None:
    # These hold nothing that an erasure must clear. A team's server never forgets a project, and it reads from afar.
    wanted = {"id": BTree()} if table.volumes else {"id": BTree(), "project": Bitmap(), "record": Bitmap()}
    if table.lance.count_rows() >= INDEX_FROM_ROWS:
        for column in wanted.keys() - {index.columns[0] for index in table.lance.list_indices()}:
            table.lance.create_index(column, config=wanted[column])
    drop_old_versions(table, erasing=False)


def rewrite_fragments(table: Table) -> None:
    """A deleted or replaced row is only marked as such until its fragment is written again."""
    table.lance.optimize(compaction_options=COMPACTION | {"materialize_deletions_threshold": 0.0})


def drop_old_versions(table: Table, *, erasing: bool = True) -> None:
    table.files.clean_up(table.lance, NO_COMPACTION if erasing else COMPACTION, erasing=erasing)
