"""One project's current records, held in memory so that a read costs no query. Its older turns lie in volumes."""

import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile

from msgspec.structs import replace

from pipeline.domain.records import INSTALLED, Ability, Conflict, Memory, Node, Proposal, Versioned, now
from pipeline.index.cues import cue_labels, cues_of
from pipeline.index.index import Index, path_mark
from pipeline.store.subjects import MOST_PAIRS, Subject, subject_of
from pipeline.store.volume import Slots, Volume
from pipeline.store.volumes import Memories
from pipeline.text import fingerprint, plain

Labels = Callable[[Versioned], Iterable[Hashable]]

_SHOWN_FIELDS = ("body", "title", "summary", "state", "standing", "pinned", "rejected", "only")


class Lookup:
    """Finds records by the labels that a function gives them, in the order in which they came."""

    def __init__(self, labels: Labels, records: Iterable[Versioned] = ()) -> None:
        self._labels = labels
        self._ids: dict[Hashable, dict[str, None]] = {}
        for record in records:
            self.swap(None, record)

    def swap(self, old: Versioned | None, new: Versioned | None) -> None:
        # A fold only appends, so the turns that it shares with the version before keep their labels.
        if isinstance(old, Memory) and isinstance(new, Memory) and new.sources[: len(old.sources)] == old.sources:
            old, new = replace(old, sources=()), replace(new, sources=new.sources[len(old.sources) :])
        if old:
            for label in set(self._labels(old)):
                del self._ids[label][old.id]
                if not self._ids[label]:
                    del self._ids[label]
        if new:
            for label in self._labels(new):
                self._ids.setdefault(label, {})[new.id] = None

    def __getitem__(self, label: Hashable) -> list[str]:
        return list(self._ids.get(label, ()))

    def count(self, label: Hashable) -> int:
        return len(self._ids.get(label, ()))

    def latest(self, label: Hashable, most: int) -> list[str]:
        return list(islice(reversed(self._ids.get(label, {})), most))


def links(record: Versioned) -> Iterator[Hashable]:
    if isinstance(record, Memory):
        if record.key:
            yield "key", record.key
        if record.standing or record.pinned:
            yield "standing"
        if record.state == "superseded" and record.kind == "fact":
            yield from ("superseded", ("superseded by", record.superseded_by))
        for source in record.sources:
            yield "from", source.episode
        # One whose filing was undone is filed nowhere, and doesn't wait to be.
        if record.category == "handoff":
            yield "handoff"
        elif record.state == "active":
            yield ("filed", record.path) if record.path or record.refiled else "unfiled"
        if record.state == "active" and record.kind != "episode":
            if (cues := cues_of(record)).files or cues.commands:
                yield from cue_labels(cues)
            if record.origin == "stated":
                yield "stated"
            if record.only:
                yield from (("exception to", general) for general in record.related)
            if record.category != "handoff" and (record.origin != "imported" or record.category):
                yield "lesson"
        if record.kind == "pattern":
            yield from ("pattern", *(("member", member) for member in record.members))
    elif isinstance(record, Ability):
        yield from ("ability", ("ability", record.pattern))
        if record.state in INSTALLED:
            yield "installed"
    elif isinstance(record, Conflict):
        yield "pair", frozenset((record.old, record.new))
        if record.open:
            yield from (("disputes", record.old), ("disputes", record.new), "open")
    elif isinstance(record, Node) and record.active:
        yield from ("node", ("under", record.path[:-1]))
    elif isinstance(record, Proposal) and record.state == "open":
        yield "proposed"


def wording(text: str) -> int:
    return fingerprint(plain(text))


def wordings(record: Versioned) -> Iterator[Hashable]:
    if isinstance(record, Memory):
        yield from (wording(said.content) for said in record.sayings())


def _filed_in(volume: Volume, path: tuple[str, ...]) -> Slots:
    slots = volume.having("path", [path_mark(path)])
    return slots.compress(volume.slots["active"][slots])


class ProjectCache:
    """Read it only while `Store.reading` holds it still, unless you are the writer."""

    def __init__(self, project: str) -> None:
        self.project = project
        self.memories = Memories()
        self.held = self.memories.held
        """The memories that are not sealed. Only these are in `links`, `wordings` and `index`."""
        self.others: dict[str, Versioned] = {}
        self.links = Lookup(links)
        self.index = Index()
        self.generation = 0
        self.unsealable = 0
        """How many rows the index had when the writer last found nothing to seal."""
        self._learned: dict[str, float] = {}
        """When each memory other than a turn came to say what it does. The latest is last."""
        self._loaded = 0.0
        self._same_since: dict[str, int] = {}
        self._values: dict[str, list[Memory]] = {}
        """By memory, all on its subject, as found since the last change."""

    @cached_property
    def wordings(self) -> Lookup:
        """Only the writer needs this one, so recall doesn't wait for it."""
        return Lookup(wordings, self.held.values())

    def get(self, record_id: str) -> Versioned | None:
        return self._get_held(record_id) or (self.memories.get(record_id) if self.volumes else None)

    def _get_held(self, record_id: str) -> Versioned | None:
        return self.held.get(record_id) or self.others.get(record_id)

    @property
    def volumes(self) -> list[Volume]:
        return self.memories.volumes

    def parts(self) -> list[Index | Volume]:
        """Each memory has a slot in one of these."""
        return [self.index, *self.volumes]

    def worded(self, label: int) -> list[str]:
        sealed = (turn for volume in self.volumes for turn in volume.memories(volume.having("wording", [label])))
        return [*(turn.id for turn in sealed), *self.wordings[label]]

    def sealed_saying(self, phrases: Collection[Collection[str]]) -> list[Memory]:
        """See `Volume.saying`."""
        return [turn for volume in self.volumes if phrases for turn in volume.memories(volume.saying(phrases))]

    def index_with(self, memory_id: str) -> Index:
        """One that holds this memory and its chunks."""
        sealed = (volume.index_of(slots) for volume in self.volumes if len(slots := volume.with_ids([memory_id])))
        return next(sealed, self.index)

    def unseal(self, memory_ids: Collection[str]) -> None:
        """The volumes' copies of these turns no longer count."""
        for volume in self.volumes:
            if len(slots := volume.with_ids(memory_ids)):
                volume.drop(slots)

    def put(self, records: Iterable[Versioned]) -> None:
        memories = []
        for record in records:
            self._relabel(self._get_held(record.id), record)
            if isinstance(record, Memory):
                self._note_change(self.held.get(record.id), record)
                self.held[record.id] = record
                memories.append(record)
            else:
                self.others[record.id] = record
        self.index.put(memories)
        self._loaded = self._loaded or time.time()

    def remove(self, record_ids: Iterable[str]) -> None:
        gone = [record for record_id in record_ids if (record := self._get_held(record_id))]
        self.index.remove([record.id for record in gone if isinstance(record, Memory)])
        for record in gone:
            self._relabel(record, None)
            self.held.pop(record.id, None)
            self.others.pop(record.id, None)
            self._learned.pop(record.id, None)
            self._same_since.pop(record.id, None)

    def _note_change(self, old: Memory | None, new: Memory) -> None:
        if old and all(getattr(old, name) == getattr(new, name) for name in _SHOWN_FIELDS):
            self._same_since.setdefault(new.id, old.version - old.refiled)
            return
        self._same_since.pop(new.id, None)
        if new.kind != "episode" or new.pinned:
            self._learned.pop(new.id, None)
            self._learned[new.id] = time.time()

    def may_have_learned(self, since: float) -> bool:
        return since < max(self._loaded, next(reversed(self._learned.values()), 0))

    def learned_since(self, at: float) -> list[str]:
        """The ids of the memories, turns aside, that have been added or changed since then."""
        if at < self._loaded:
            # No commit's time is known from before the load, so the time of saying stands for it.
            return [key for key, when in self._learned.items() if when > self._loaded or self._said(key) > at]
        return list(takewhile(lambda key: self._learned[key] > at, reversed(self._learned)))

    def _said(self, memory_id: str) -> float:
        return self.memories[memory_id].said_at.timestamp()

    def same_since(self, memory: Memory) -> int:
        """The earliest version that is known to say what this one does. Being filed or said again is no news."""
        return self._same_since.get(memory.id, memory.version - memory.refiled)

    def _relabel(self, old: Versioned | None, new: Versioned | None) -> None:
        self._values.clear()
        self.links.swap(old, new)
        if "wordings" in vars(self):
            self.wordings.swap(old, new)

    def standing(self) -> list[Memory]:
        """The standing rules and the pinned memories, in any state."""
        return [self.memories[memory_id] for memory_id in self.links["standing"]]

    def derived_from(self, episode_id: str) -> list[Memory]:
        """The facts, in any state, that name this episode as their sources."""
        return [self.memories[memory_id] for memory_id in self.links["from", episode_id]]

    def nodes(self, under: tuple[str, ...] | None = None) -> list[Node]:
        """The catalog's nodes: all of them, or those directly under a path."""
        ids = self.links["node" if under is None else ("under", under)]
        return [node for node in map(self.others.get, ids) if isinstance(node, Node)]

    def filed(self, path: tuple[str, ...], most: int) -> list[Memory]:
        """The active memories directly under a node, those that changed last first."""
        found = [self.held[memory_id] for memory_id in self.links.latest(("filed", path), most)]
        for volume in self.volumes:
            found += volume.memories(_filed_in(volume, path)[: most - len(found)])
        return found

    def count_filed(self, path: tuple[str, ...]) -> int:
        """How many active memories lie directly under a node."""
        return self.links.count(("filed", path)) + self.count_sealed(path)

    def count_sealed(self, path: tuple[str, ...]) -> int:
        return sum(len(_filed_in(volume, path)) for volume in self.volumes)

    def sealed_under(self, path: tuple[str, ...]) -> Iterator[tuple[Volume, Slots]]:
        """The sealed turns, in any state, that lie under a node at any depth. Only release 0.1.0 filed turns."""
        nodes = (node for node in self.others.values() if isinstance(node, Node) and node.path[: len(path)] == path)
        marks = list({path_mark(path), *(path_mark(node.path) for node in nodes)})
        return ((volume, volume.having("path", marks)) for volume in self.volumes)

    def under(self, path: tuple[str, ...]) -> Iterator[Memory]:
        """The memories, in any state, that lie under a node at any depth."""
        yield from (memory for memory in self.held.values() if memory.path[: len(path)] == path)
        for volume, slots in self.sealed_under(path):
            yield from volume.memories(slots)

    def conflicts(self, memory_id: str | None = None) -> list[Conflict]:
        """The open pairs that a memory is in, or else one conflict for each subject."""
        return self._open(("disputes", memory_id)) if memory_id else [each.conflict() for each in self.subjects()]

    def subjects(self) -> Iterator[Subject]:
        """Those in dispute, the longest-standing first."""
        reached: set[str] = set()
        for pair in self._open("open"):
            if pair.id not in reached:
                subject = self.subject(self.memories[pair.new])
                reached.update(each.id for each in subject.pairs)
                yield subject

    def subject(self, memory: Memory) -> Subject:
        return subject_of(memory, lambda member: self._open(("disputes", member.id)), self.memories.get)

    def rivals(self, memory: Memory) -> list[str]:
        """Those paired with it and, where a subject has too many values to pair them all, the one said last."""
        paired = [pair.new if pair.old == memory.id else pair.old for pair in self.conflicts(memory.id)]
        if not paired:
            return []
        if memory.id not in self._values:
            values = self.subject(memory).memories
            self._values |= {value.id: values for value in values}
        latest, *earlier = self._values[memory.id]
        is_missing = len(earlier) > MOST_PAIRS and latest.id not in (memory.id, *paired)
        return [*paired, latest.id] if is_missing else paired

    def _open(self, label: Hashable) -> list[Conflict]:
        """A pair rests while either side is out of recall."""
        at = now()
        return [
            conflict
            for conflict in map(self.others.get, self.links[label])
            if isinstance(conflict, Conflict)
            and all(side and side.is_current(at) for side in map(self.memories.get, (conflict.old, conflict.new)))
        ]
