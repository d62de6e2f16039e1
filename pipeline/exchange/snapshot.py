"""The table as it was at one moment, spooled to disk, so that an export can sort and join it in little memory."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from msgspec.structs import replace

from pipeline.domain.records import (
    PROBE,
    AnyRecord,
    Entry,
    Format,
    Memory,
    Receipt,
    Tombstone,
    Version,
    Versioned,
    version_id,
)
from pipeline.store.versions import abridged_history, confined

if TYPE_CHECKING:
    from pipeline.exchange.spool import Spool
    from pipeline.store.table import Table

T = TypeVar("T")
Visible = Callable[[str], bool]

RECORDS_BETWEEN_PAUSES, IDS_AT_ONCE = 32, 2048
KINDS: tuple[Any, ...] = tuple(kind for kind in get_args(AnyRecord) if kind not in (Receipt, Format))
"""What a backup holds. The other two belong to one data folder."""


class Snapshot:
    """`projects` is None for all of them. Versions and entries of a project that is not visible are left out."""

    def __init__(self, spool: "Spool", projects: Collection[str] | None, is_visible: Visible) -> None:
        self._spool, self._projects, self._is_visible = spool, projects, is_visible

    def memories(self) -> Iterator[Memory]:
        return self._spool.in_order(Memory)

    def others(self) -> Iterator[Any]:
        """Tombstones come last, so that a restore isn't held to deletions that its own records came after."""
        yield from self._spool.in_order(None)
        for stone in self._spool.in_order(Tombstone):
            # A tombstone doesn't know its project, so it may name another's conversation.
            yield stone if self._projects is None else replace(stone, session=None, turn=None)

    def earlier(self, record: Versioned) -> list[Any]:
        if record.version <= 1:
            return []
        history = abridged_history(self._spool.history(record.id))
        return confined(list(history), self._is_visible)[:-1]

    def ledger(self) -> Iterator[Entry]:
        """A record that has moved between projects has entries in both."""
        for entry in self._spool.in_order(Entry):
            if self._projects is None:
                yield entry
            elif not self._is_visible(entry.project):
                continue
            elif changes := [change for change in entry.changes if self._spool.holds(change.id)]:
                yield entry if len(changes) == len(entry.changes) else replace(entry, changes=tuple(changes))
            elif not entry.changes and entry.project in self._projects:
                yield entry


@contextmanager
def snapshot(
    table: "Table",
    folder: Path,
    projects: Collection[str] | None,
    kinds: Collection[Any],
    pause: Callable[[], None],
    is_visible: Visible,
) -> Iterator[Snapshot]:
    from pipeline.exchange.spool import Spool  # These two are slow to import, and an import needs only `KINDS`.
    from pipeline.store.table import again_if_cleaned

    def keep(records: Iterable[Any]) -> None:
        spool.add(record for record in paced(records, pause) if record.project != PROBE)

    def fetch(kind: type[Version | Entry], ids: Iterator[str]) -> Iterator[Any]:
        while some := set(islice(ids, IDS_AT_ONCE)):
            yield from table.records(kind, id=some)

    with TemporaryFile(dir=folder) as file:
        spool = Spool(file)
        # One scan sees one version of the table, whatever is committed meanwhile.
        scope = {} if projects is None else {"project": projects}
        again_if_cleaned(lambda: keep(table.stream(kinds, **scope)))
        if projects is not None and Version in kinds:
            # Part of the history of a record that has moved lies in other projects. Those rows never change.
            if versions := list(_missing_versions(spool)):
                keep(fetch(Version, iter(versions)))
            if entries := spool.missing_entries():
                keep(fetch(Entry, iter(entries)))
        yield Snapshot(spool, projects, is_visible)


def paced(records: Iterable[T], pause: Callable[[], None]) -> Iterator[T]:
    """An export runs in the worker, and must let recalls through."""
    for number, record in enumerate(records):
        if not number % RECORDS_BETWEEN_PAUSES:
            pause()
        yield record


def _missing_versions(spool: "Spool") -> Iterator[str]:
    for record in spool.with_gaps():
        held = {was.version for was in spool.history(record.id)}
        yield from (version_id(record.id, number) for number in range(1, record.version) if number not in held)
