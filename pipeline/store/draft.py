"""The changes of one commit, while the writer decides them. Its reads see the store with those changes made."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from pipeline.domain.records import (
    Change,
    Conflict,
    Entry,
    Generation,
    Head,
    Kind,
    Memory,
    Node,
    Record,
    Version,
    Versioned,
    generation_id,
    new_id,
    now,
    version_id,
)
from pipeline.errors import Refused
from pipeline.index.chunking import chunk_terms, chunk_texts
from pipeline.index.chunks import Chunk
from pipeline.models.serve import Models, Vector
from pipeline.store.cache import Lookup, links, wording, wordings
from pipeline.store.store import Store
from pipeline.store.subjects import Subject, subject_of
from pipeline.store.table import chunk_id
from pipeline.store.versions import abridged

V = TypeVar("V", bound=Versioned)

INDEXED_FIELDS = ("project", "body", "title", "summary", "key", "cues", "said_at")


class Draft:
    def __init__(self, store: Store, models: Models, vectors: dict[str, Vector], pause: Callable[[], None]) -> None:
        self.store, self.models = store, models
        self.pause = pause
        """Long jobs call this between steps, to let a recall through."""
        self.noticed: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        """By project, the memories and the pairs of them that governance should look at after this commit."""
        self.by: str | None = None
        """On a team's server, the person whose job is being decided."""
        self._vectors = vectors
        self._rows: dict[str, Record] = {}
        self._chunks: dict[str, list[Chunk]] = {}
        self._deleted: set[str] = set()
        self._labels = Lookup(lambda record: [*links(record), *wordings(record)])
        self._moved_from: set[str] = set()
        self._sealed: dict[str, Memory] = {}
        self._all_new = True

    def get(self, record_id: str) -> Versioned | None:
        record = self._rows.get(record_id) or self.stored(record_id)
        return record if isinstance(record, Versioned) else None

    def stored(self, record_id: str) -> Versioned | None:
        """`Store.find`: the record without this draft's changes."""
        return self._sealed.get(record_id) or self.store.find(record_id)

    def held(self, record_id: str) -> Versioned | None:
        """`Store.held`: the same, but only in the projects that are in use."""
        return self._sealed.get(record_id) or self.store.held(record_id)

    def read_sealed(self, ids: Iterable[str]) -> None:
        """Reads those that are sealed in one go. One by one, they would take a query each."""
        if unread := [record_id for record_id in ids if record_id not in self._sealed]:
            self._sealed |= {turn.id: turn for turn in self.store.sealed(unread)}

    def need(self, kind: type[V], record_id: str) -> V:
        record = self.get(record_id)
        if not isinstance(record, kind):
            raise Refused(f"There is no {kind.__name__.lower()} with the id {record_id}.")
        return record

    def taken(self, ids: Collection[str]) -> set[str]:
        """The ids that have a row already: a record, or its tombstone."""
        return self.store.table.ids(id=ids) | (self._rows.keys() & ids)

    def linked(self, kind: type[V], project: str, label: Hashable) -> list[V]:
        """The project's records to which `cache.links` gives this label."""
        ids = [*self.store.cache(project).links[label], *self._labels[label]]
        return [record for record in self._latest(kind, project, ids) if label in links(record)]

    def worded(self, project: str, content: str) -> list[Memory]:
        """The project's memories, in any state, that have this text as their content or as a repeat."""
        label = wording(content)
        ids = [*self.store.cache(project).worded(label), *self._labels[label]]
        return [memory for memory in self._latest(Memory, project, ids) if label in wordings(memory)]

    def conflicts(self, memory: Memory) -> list[Conflict]:
        return self.linked(Conflict, memory.project, ("disputes", memory.id))

    def subject(self, memory: Memory) -> Subject:
        """The memory and all that are in dispute with it, directly or through others."""
        return subject_of(memory, self.conflicts, self.get)

    def nearest(self, project: str, vector: Vector, kinds: Collection[Kind], most: int) -> list[tuple[Memory, float]]:
        """The project's current memories that are closest in meaning, each with its cosine."""
        cache = self.store.cache(project)
        cosines = dict(cache.index.nearest(vector, kinds, most))
        for volume in cache.volumes if "episode" in kinds else ():
            if volume.is_comparable and len(slots := volume.nearest(vector, volume.current(time.time()), most)):
                cosines.update(volume.index_of(slots).nearest(vector, kinds, most))
        for memory in self._latest(Memory, project, self._chunks):
            if memory.kind in kinds:
                cosines[memory.id] = max(float(chunk.vector @ vector) for chunk in self._chunks[memory.id])
        at = now()
        ranked = self._latest(Memory, project, sorted(cosines, key=cosines.__getitem__, reverse=True))
        return [(memory, cosines[memory.id]) for memory in ranked if memory.is_current(at)][:most]

    def vector(self, text: str) -> Vector:
        if text not in self._vectors:
            self._vectors[text] = self.models.embed_document(text)
        return self._vectors[text]

    def change(
        self,
        action: str,
        cause: str,
        actor: str,
        *records: Head,
        run: str | None = None,
        undoes: str | None = None,
        entry: str | None = None,
    ) -> str:
        """Make a new version of each record, under one ledger entry, whose id is returned."""
        entry = entry or new_id()
        self.read_sealed(record.id for record in records if isinstance(record, Memory) and record.version)
        changes = [self._put(record, entry) for record in {record.id: record for record in records}.values()]
        self._rows[entry] = Entry(
            id=entry,
            project=records[0].project,
            at=now(),
            action=action,
            cause=cause,
            actor=actor,
            changes=tuple(changes),
            run=run,
            undoes=undoes,
            by=self.by,
        )
        return entry

    def append(self, record: Record) -> None:
        """Add a row that has a fresh id and no history."""
        self._rows[record.id] = record

    def overwrite(self, records: Iterable[Record], deleted: Iterable[str] = ()) -> None:
        """Change rows and keep no history, as only erasure may."""
        self._rows |= {record.id: record for record in records}
        self._deleted.update(deleted)
        self._all_new = False

    def reindex(self, memory: Memory) -> None:
        texts = chunk_texts(memory)
        self._chunks[memory.id] = [Chunk(text, self.vector(text), chunk_terms(text)) for text in texts]

    def keep_vectors(self, project: str, memory_ids: Collection[str]) -> None:
        """Reads the vectors of those that are sealed, so that they need not be embedded again."""
        for volume in self.store.cache(project).volumes if memory_ids else ():
            self._vectors.update(volume.vectors(volume.with_ids(memory_ids)))

    def changed(self) -> list[Record]:
        return list(self._rows.values())

    def projects(self) -> set[str]:
        """Those whose memories change."""
        return {record.project for record in self._rows.values() if isinstance(record, Memory)}

    def commit(self, *, reindexing: bool = False) -> None:
        self._number_catalogs()
        self._unseal()
        memories = [self.need(Memory, memory_id) for memory_id in self._chunks]
        chunks = {(memory.project, memory.id): self._chunks[memory.id] for memory in memories}
        rewritten = [memory.id for memory in memories if reindexing or memory.version > 1]
        surplus = self.store.table.ids(record="chunk", memory_id=rewritten) - {
            chunk_id(memory_id, number) for memory_id in rewritten for number in range(len(self._chunks[memory_id]))
        }
        deleted = (self._deleted | surplus) - self._rows.keys()
        self.store.commit(self._rows.values(), chunks, deleted=deleted, all_new=self._all_new and not rewritten)

    def _unseal(self) -> None:
        """A turn that changes leaves its volume, so the main table needs its chunks again."""
        turns = [row for row in self._rows.values() if isinstance(row, Memory) and row.kind == "episode"]
        for project in {turn.project for turn in turns if turn.id not in self._chunks}:
            cache = self.store.cache(project)
            unindexed = (turn for turn in turns if turn.project == project and turn.id not in self._chunks)
            leaving = {turn.id: turn for turn in unindexed if not cache.index.has_chunks(turn.id)}
            self.keep_vectors(project, leaving)
            for turn in leaving.values():
                self.reindex(turn)

    def _number_catalogs(self) -> None:
        projects = set()
        for record_id in self._rows.keys() | self._deleted:
            before, after = _filing(self.held(record_id)), _filing(self._rows.get(record_id))
            if before != after:
                projects |= {filing[0] for filing in (before, after) if filing}
        for project in projects:
            if (row := generation_id(project)) not in self._deleted:
                restored = self._rows.get(row)
                least = restored.number if isinstance(restored, Generation) else 0
                number = max(least, self.store.cache(project).generation + 1)
                self.overwrite([Generation(id=row, project=project, number=number)])
        # A backup's row must not turn the number back.
        for stored in [record for record in self._rows.values() if isinstance(record, Generation)]:
            self.overwrite([replace(stored, number=max(stored.number, self.store.cache(stored.project).generation))])

    def _latest(self, kind: type[V], project: str, ids: Iterable[str]) -> list[V]:
        cache = self.store.cache(project)
        found = (self._rows.get(record_id) or cache.get(record_id) for record_id in dict.fromkeys(ids))
        return [record for record in found if isinstance(record, kind) and record.project == project]

    def _put(self, record: Head, entry: str) -> Change:
        old = self.need(type(record), record.id) if record.version else None
        new = replace(record, version=old.version + 1 if old else 1, entry=entry)
        if self.by and isinstance(new, Memory) and new.content != getattr(old, "content", None):
            new = replace(new, author=self.by)
        if isinstance(new, Memory) and isinstance(old, Memory):
            unmoved = replace(new, path=old.path, refiled=old.refiled, version=old.version, entry=old.entry)
            new = replace(new, refiled=old.refiled + 1 if unmoved == old else 0)
        if old:
            self.store.cache(old.project)  # Loaded, so that the commit can tell what it changes in the catalog.
            was = abridged(old, new)
            self.overwrite([Version(id=version_id(old.id, old.version), project=new.project, was=was)])
            if old.project != new.project and old.project not in self._moved_from:
                self._moved_from.add(old.project)
                self._vectors.update(self.store.table.vectors(old.project))
        self._labels.swap(old if new.id in self._rows else None, new)
        self._rows[new.id] = new
        if isinstance(new, Memory) and any(not old or getattr(old, f) != getattr(new, f) for f in INDEXED_FIELDS):
            self.reindex(new)
        return Change(id=new.id, version=new.version)


def _filing(record: Record | None) -> tuple[str, tuple[str, ...], str] | None:
    """What a project's catalog shows of a record."""
    if isinstance(record, Node) and record.active:
        return record.project, record.path, record.summary
    if isinstance(record, Memory) and record.path and record.state == "active":
        return record.project, record.path, ""
    return None
