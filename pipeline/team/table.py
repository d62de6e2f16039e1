"""The table in object storage, where other machines write and read it too.

Its commits are numbered. Each one raises the number in the row `head`, and fails unless it raises it by exactly one,
so a writer that has missed a commit can make no more. Each also lists its rows in a ring, for API servers to follow.
"""

import copy
import time
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, Self

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.domain.records import Alias, AnyRecord, Conflict, Format, Memory, Record, Tombstone
from pipeline.errors import NotFound, Unavailable
from pipeline.index.chunks import ChunkColumns
from pipeline.store.table import (
    CHUNK,
    FORMAT,
    LANCE_ERRORS,
    NAME,
    SCHEMA,
    Table,
    connect,
    matching,
    merge_rows,
    row_of,
    tag,
)
from pipeline.team.backends import INIT, Backends
from pipeline.team.lease import Lease

RING = 256
KEEP_VERSIONS_SECONDS = 300
"""Short of an erasure, old versions are removed no more often than this, so that a slow read ends on its second try."""
HEAD = "head"
FOLLOWED = (CHUNK, tag(Memory), tag(Conflict), tag(Tombstone), tag(Alias))
# A merge has no way to refuse but to fail. Lance runs it afresh when it meets another writer's commit.
_IS_NEXT = f"1 / CAST((target.id != '{HEAD}' OR target.number + 1 = source.number) AS INT) = 1"


def _slot(number: int) -> str:
    return f"commit@{number % RING}"


class Bucket:
    """Implements `TableStorage` on object storage. Only the holder of the lease may create the table or change it."""

    def __init__(self, backends: Backends, lease: Lease | None) -> None:
        self.number = 0
        """The number of this writer's last commit."""
        self.pruned_at = time.monotonic()
        self._backends, self._lease, self._commits = backends, lease, 0

    def open(self) -> Any:
        store, options = self._backends.store, self._backends.storage_options
        try:
            self._pinned = connect(store, refresh=None, storage_options=options)
            if NAME not in self._pinned.list_tables().tables:
                self._create()
            return connect(store, storage_options=options).open_table(NAME)
        except LANCE_ERRORS as error:
            self._check_access()
            raise Unavailable("The bucket answers, but the table in `teamStore` cannot be opened.") from error

    def _check_access(self) -> None:
        from pipeline.team.storage import check_access  # Slow to import, and needed only to name a fault's cause.

        check_access(self._backends)

    def _create(self) -> None:
        if not self._lease:
            self._check_access()
            raise NotFound(f"`teamStore` has no table yet. {INIT}")
        rows = [row_of(Format(id="format", number=FORMAT)), {"id": HEAD, "record": "commit", "number": 0}]
        self._pinned.create_table(NAME, pa.Table.from_pylist(rows, schema=SCHEMA), on_bad_vectors="null")

    def open_pinned(self) -> Any:
        """A handle that stays on the current version."""
        return self._pinned.open_table(NAME)

    def write(self, lance: Any, rows: Any, deleted: Collection[str], all_new: bool) -> None:
        self._check_lease()
        number = self.number + 1
        ids = msgspec.json.encode(rows.filter(pc.field("record").isin(FOLLOWED))["id"].to_pylist()).decode()
        own = [
            {"id": HEAD, "record": "commit", "number": number},
            {"id": _slot(number), "record": "commit", "body": ids},
        ]
        merge_rows(lance, pa.concat_tables([rows, pa.Table.from_pylist(own, schema=SCHEMA)]), deleted, _IS_NEXT)
        self.number, self._commits = number, self._commits + 1

    def commits_since_upkeep(self) -> int:
        return self._commits

    def clean_up(self, lance: Any, compaction: Mapping[str, int], *, erasing: bool) -> None:
        self._check_lease()
        lance.optimize(compaction_options=compaction)
        self._commits = 0
        if erasing or time.monotonic() - self.pruned_at > KEEP_VERSIONS_SECONDS:
            self._check_lease()
            lance.optimize(cleanup_older_than=timedelta(0), delete_unverified=erasing, compaction_options=compaction)
            self.pruned_at = time.monotonic()

    def _check_lease(self) -> None:
        assert self._lease
        self._lease.renew()


class TeamTable(Table):
    """The table in a bucket. It overrides nothing, and adds what the writer's fence and the followers need."""

    def __init__(self, backends: Backends, indexer: str, lease: Lease | None = None) -> None:
        self.bucket = Bucket(backends, lease)
        super().__init__(self.bucket, indexer)

    def snapshot(self) -> Self:
        """The table as it is now, for reads that must agree with each other."""
        pinned = copy.copy(self)
        pinned.lance = self.bucket.open_pinned()
        return pinned

    def head(self) -> int:
        return int(self.values("number", matching(id=HEAD)).pop())

    def claim(self) -> None:
        """An empty commit. After it, no commit that was under way elsewhere can land."""
        self.bucket.number = self.head()
        self.commit([], {})

    def changes(self, after: int, until: int) -> tuple[list[Record], dict[str, ChunkColumns]]:
        """The rows that these commits wrote, as they are now. The ring must still reach back that far."""
        lists = self.values("body", matching(id=[_slot(number) for number in range(after + 1, until + 1)]))
        if not (ids := {row for listed in lists for row in msgspec.json.decode(listed)}):
            return [], {}
        rows = self.lance.search().where(matching(id=ids)).limit(None).to_arrow()
        records: list[Record] = [
            msgspec.json.decode(body, type=AnyRecord) for body in rows["body"].drop_null().to_pylist()
        ]
        return records, self.chunks_by_project(rows)
