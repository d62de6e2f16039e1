"""Keeps the table small and quick, and clears erased text off the disk. Only the writer may call these."""

import os
import shutil
import warnings
from datetime import timedelta

from lancedb.index import BTree

from pipeline.home import Home
from pipeline.store.table import Table, lance_folder, manifests

COMMITS_BETWEEN_UPKEEP = 40
INDEX_FROM_ROWS = 10_000
# Compaction and erasure rewrite whole fragments, so small ones bound their time and memory.
COMPACTION = {"target_rows_per_fragment": 16_384, "num_threads": 1}

warnings.filterwarnings("ignore", message=".*cleanup_older_than")


def is_due(table: Table) -> bool:
    return len(manifests(table.folder)) > COMMITS_BETWEEN_UPKEEP


def tidy(table: Table) -> None:
    if not table.lance.list_indices() and table.lance.count_rows() >= INDEX_FROM_ROWS:
        # The only index is on ids, so an erasure has none to rebuild.
        table.lance.create_index("id", config=BTree())
    drop_old_versions(table)


def rewrite_fragments(table: Table) -> None:
    """A deleted or replaced row is only marked as such until its fragment is written again."""
    table.lance.optimize(compaction_options=COMPACTION | {"materialize_deletions_threshold": 0.0})


def drop_old_versions(table: Table) -> None:
    _clean_up(table)
    # Lance goes by dates, so after the clock has been put back it spares all that seems to lie in the future.
    if left := manifests(table.folder)[1:]:
        for file in lance_folder(table.folder).rglob("*"):
            os.utime(file, (0, 0))
        for manifest in left:
            manifest.unlink()
        _clean_up(table)
    table.keep_spare_manifest()


def _clean_up(table: Table) -> None:
    table.lance.optimize(cleanup_older_than=timedelta(0), delete_unverified=True, compaction_options=COMPACTION)


def drop_exports(home: Home) -> None:
    if home.exports.exists():
        shutil.rmtree(home.exports)


def drop_backups(home: Home) -> None:
    if home.backups.exists():
        shutil.rmtree(home.backups)
