"""Records in a nameless file, with an index of about 80 bytes for each by which to sort and find them."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from pipeline.domain.records import AnyRecord, Entry, Memory, Tombstone, Version, Versioned

_KINDS: dict[type, int] = {Memory: 1, Version: 2, Entry: 3, Tombstone: 4}
"""Any other is 0."""
# The ids of a subject and of its ledger entry are held as 64-bit hashes.
_COLUMNS = {"kind": "B", "project": "i", "time": "d", "place": "q", "version": "q", "subject": "q", "entry": "q"}
_COLUMNS |= {"start": "q", "size": "I"}
_ROW = np.dtype(list(_COLUMNS.items()))
_pack = struct.Struct("=" + "".join(_COLUMNS.values())).pack
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(AnyRecord).decode


def subject_of(record: Any) -> Any:
    return record.was if isinstance(record, Version) else record


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._projects: dict[str, int] = {}
        self._rows = np.empty(0, _ROW)
        self._sort_subjects()

    def add(self, records: Iterable[Any]) -> None:
        """Adds none if reading them fails."""
        rows, start, projects = bytearray(self._rows.data), self._file.seek(0, 2), self._projects
        for record in records:
            subject, size = subject_of(record), self._file.write(_encode(record))
            if isinstance(record, Memory):
                time, place = record.said_at.timestamp(), record.order
            else:
                time, place = record.at.timestamp() if isinstance(record, Entry) else 0, 0
            version, entry = (subject.version, subject.entry) if isinstance(subject, Versioned) else (0, "")
            kind, project = _KINDS.get(type(record), 0), projects.setdefault(record.project, len(projects))
            rows += _pack(kind, project, time, place, version, hash(subject.id), hash(entry), start, size)
            start += size
        self._rows = np.frombuffer(rows, _ROW)
        self._sort_subjects()

    def _sort_subjects(self) -> None:
        self._by_subject = np.argsort(self._rows["subject"])
        self._subjects = self._rows["subject"][self._by_subject]
        # For one id, `bisect` is faster than numpy.
        self._heads = self._subjects[self._rows["kind"][self._by_subject] != _KINDS[Version]].data

    def in_order(self, kind: type | None) -> Iterator[Any]:
        """By project, then by time. None stands for the kinds that have no section of their own."""
        numbers = np.flatnonzero(self._rows["kind"] == (_KINDS[kind] if kind else 0))
        ranks = {project: rank for rank, project in enumerate(sorted(self._projects))}
        projects = np.array([ranks[project] for project in self._projects], np.int32)[self._rows["project"][numbers]]
        return self._read(numbers[np.lexsort((self._rows["place"][numbers], self._rows["time"][numbers], projects))])

    def holds(self, record_id: str) -> bool:
        """Whether the record itself is here, and not only earlier versions of it."""
        key = hash(record_id)
        place = bisect_left(self._heads, key)
        return place < len(self._heads) and self._heads[place] == key

    def history(self, record_id: str) -> list[Any]:
        """Its versions that are here, oldest first."""
        first, end = (self._subjects.searchsorted(hash(record_id), side) for side in ("left", "right"))
        found = map(subject_of, self._read(self._by_subject[first:end]))
        return sorted((was for was in found if was.id == record_id), key=lambda was: was.version)

    def with_gaps(self) -> Iterator[Any]:
        """The records of which some earlier version is not here."""
        subjects = self._rows["subject"]
        held = self._subjects.searchsorted(subjects, "right") - self._subjects.searchsorted(subjects)
        return self._read(np.flatnonzero((held < self._rows["version"]) & (self._rows["kind"] != _KINDS[Version])))

    def missing_entries(self) -> set[str]:
        """The ids of the ledger entries that records here name, and that are not here."""
        held = self._rows["subject"][self._rows["kind"] == _KINDS[Entry]]
        lacking = np.flatnonzero(~np.isin(self._rows["entry"], np.append(held, hash(""))))
        return {subject_of(record).entry for record in self._read(lacking)}

    def _read(self, numbers: NDArray[np.intp]) -> Iterator[Any]:
        for start, size in zip(self._rows["start"][numbers].data, self._rows["size"][numbers].data, strict=True):
            self._file.seek(start)
            yield _decode(self._file.read(size))
