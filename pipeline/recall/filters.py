"""Picks memories by what they are: from the index's columns first, so that few are read in order to be left out."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pipeline.domain.records import Kind, Memory, State, now
from pipeline.domain.trust import is_rule
from pipeline.index.cues import cues_of, file_labels, file_match
from pipeline.index.index import Index, path_mark
from pipeline.text import fingerprint

if TYPE_CHECKING:
    from pipeline.index.index import View
    from pipeline.store.cache import ProjectCache
    from pipeline.store.volume import Volume

Mask = NDArray[np.bool_]
Shown = Literal["active", "superseded", "archived", "expired", "pinned", "any"]


class Filter(Struct, frozen=True, kw_only=True):
    kind: Kind | None = None
    state: Shown = "any"
    path: tuple[str, ...] = ()
    """A catalog node: what is filed under it, at any depth."""
    session: str | None = None
    turns: bool = True
    """False leaves out the records of conversations: turns and handoff notes."""
    handoff: bool = False
    since: datetime | None = None
    before: datetime | None = None
    lesson: bool = False
    rule: bool = False
    file: str = ""
    """A path, a folder or a glob."""
    agent: str = ""
    source: str = ""
    """How it came, or a part of the name of the document that it came from."""
    words: str = ""
    """Each of these stands somewhere in its text, whatever the case."""

    def slots(self, cache: ProjectCache, part: Index | Volume) -> Mask:
        """For each slot of this part of the project, whether it passes."""
        slots = part.slots
        if part is not cache.index and (self.lesson or self.rule or self.handoff or not self.turns):
            return np.zeros(len(slots["used"]), np.bool_)  # A volume holds only plain turns.
        wanted: Mask = slots["used"] & self._in_state(part)
        if self.kind:
            wanted &= slots["kind"] == get_args(Kind).index(self.kind)
        if self.path:
            under = [path_mark(node.path) for node in cache.nodes() if node.path[: len(self.path)] == self.path]
            wanted &= np.isin(slots["path"], under)
        if self.session:
            wanted &= slots["conversation"] == fingerprint(self.session)
        if not self.turns:
            wanted &= (slots["kind"] != get_args(Kind).index("episode")) & ~slots["handoff"]
        if self.handoff:
            wanted &= slots["handoff"]
        if self.since:
            wanted &= slots["said"] >= self.since.timestamp()
        if self.before:
            wanted &= slots["said"] < self.before.timestamp()
        if not isinstance(part, Index):
            for text in filter(None, (self.agent, _plainest_part(self.file), *self.words.split())):
                wanted &= part.containing(text)
        for passes in self._tests(cache):
            left = np.flatnonzero(wanted)
            wanted[left] = list(map(passes, part.memories(left)))
        return wanted

    def _tests(self, cache: ProjectCache) -> Iterator[Callable[[Memory], bool]]:
        """For what no column holds. The quickest come first."""
        agent, source = self.agent.casefold(), self.source.replace("\\", "/").casefold()
        if self.lesson:
            yield lambda memory: memory.category != "handoff" and bool(memory.is_lesson() or memory.category)
        if self.rule:
            yield is_rule
        if agent:
            yield lambda memory: memory.agent == agent
        if source:
            yield lambda memory: any(
                said.origin == source or source in (said.source or "").casefold() for said in memory.sayings()
            )
        if words := self.words.casefold().split():
            yield partial(_has_words, words)
        if self.file:
            yield _concerning(cache, self.file)

    def memories(self, cache: ProjectCache) -> list[Memory]:
        return [memory for part in cache.parts() for memory in part.memories(np.flatnonzero(self.slots(cache, part)))]

    def count(self, caches: Iterable[ProjectCache]) -> int:
        return sum(int(np.count_nonzero(self.slots(cache, part))) for cache in caches for part in cache.parts())

    def narrow(self, cache: ProjectCache, view: View) -> View:
        """The view of a search that ranks only these memories."""
        slots, rows = view.slots & self.slots(cache, cache.index), cache.index.rows
        if np.array_equal(slots, view.slots):
            return view
        kept = slots[rows["slot"]]
        chunks, terms = int(np.count_nonzero(kept)), float(rows["length"] @ kept)
        return view._replace(slots=slots, rows=kept, chunks=chunks, terms=terms)

    def newest(self, caches: Iterable[ProjectCache], most: int) -> tuple[list[Memory], int]:
        """Those said last, and how many there are in all."""
        masks = [(part, self.slots(cache, part)) for cache in caches for part in cache.parts()]
        return newest(masks, most), sum(int(np.count_nonzero(mask)) for _, mask in masks)

    def _in_state(self, part: Index | Volume) -> Any:
        slots = part.slots
        match self.state:
            case "any":
                return slots["used"]
            case "pinned":
                return slots["pinned"]
            case "active" | "expired":
                lasts = slots["expires"] > now().timestamp()
                return slots["active"] & (lasts if self.state == "active" else ~lasts)
        return slots["state"] == get_args(State).index(self.state)


def _has_words(words: list[str], memory: Memory) -> bool:
    text = "\n".join((memory.title, memory.summary, memory.key or "", memory.content)).casefold()
    return all(word in text for word in words)


def _plainest_part(file: str) -> str:
    return max(re.split(r"\{.*\}|\[.*\]|[/\\*?~]|\.\.", file), key=len).strip(".")


def _concerning(cache: ProjectCache, file: str) -> Callable[[Memory], bool]:
    """A test of whether a turn read or edited the file, or another memory's cues cover it or lie under it."""
    # Recall waits meanwhile, so the labels and the longest plain part of the name rule out most without matching.
    cued = {memory_id for label in file_labels(file) for memory_id in cache.links[label]}
    part = _plainest_part(file)
    is_under = lru_cache(None)(lambda path: bool(file_match(file, path)))

    def concerns(memory: Memory) -> bool:
        if not isinstance(memory.body, str):
            return any(part in s.target and s.action != "run" and is_under(s.target) for s in memory.body.steps)
        named = " ".join(memory.cues.files) if memory.cues else memory.body
        if not (memory.id in cued or memory.state != "active" or part in named):
            return False
        return any(file_match(cue, file) or is_under(cue) for cue in cues_of(memory).files)

    return concerns


def is_within(edges: NDArray[np.float64], times: NDArray[np.float64]) -> Mask:
    """For each time, whether it lies in one of the periods that start and end at these edges."""
    within: Mask = edges.searchsorted(times, side="right") % 2 == 1
    return within


def newest(masks: Iterable[tuple[Index | Volume, Mask]], most: int) -> list[Memory]:
    """Of the wanted memories of these parts, those said last, the latest first."""
    found: list[Memory] = []
    for part, wanted in masks:
        if len(found) == most > 0:  # Most volumes then need no reading.
            wanted = wanted & (part.slots["said"] >= found[-1].said_at.timestamp())
        found += part.memories(latest(part, wanted, most))
        found = heapq.nlargest(most, found, key=lambda memory: (memory.said_at, memory.order))
    return found


def latest(index: Index | Volume, wanted: Mask, most: int) -> NDArray[np.intp]:
    """The slots said last, the latest first."""
    said = index.slots["said"]
    # The last slots are mostly the newest, so they give a floor that spares sorting the others.
    tail = slice(-max(16 * most, 1024), None)
    if len(sample := said[tail][wanted[tail]]) >= most:
        wanted = wanted & (said >= np.partition(sample, -most)[-most])
    slots = np.flatnonzero(wanted)
    if len(slots) > most:
        slots = slots[said[slots] >= np.partition(said[slots], -most)[-most]]
    return slots[np.lexsort((index.slots["order"][slots], said[slots]))[::-1][:most]]


def conversations(cache: ProjectCache, most: int) -> list[Memory]:
    """For each of the latest conversations, the last memory that it left."""
    found = sorted((m for part in cache.parts() for m in _conversations(part, most)), key=attrgetter("said_at"))
    last = {memory.session: memory for memory in found}
    return sorted(last.values(), key=attrgetter("said_at"), reverse=True)[:most]


def _conversations(part: Index | Volume, most: int) -> Iterator[Memory]:
    slots = part.slots
    column = slots["conversation"] * slots["used"]
    # A conversation's memories mostly lie side by side, so there are far fewer stretches to sort than slots.
    edges = np.concatenate([[0], np.flatnonzero(column[1:] != column[:-1]) + 1, [len(column)]])
    starts = edges[:-1]
    stretches = np.flatnonzero(column[starts])
    peaks = np.maximum.reduceat(slots["said"], starts)[stretches]
    last: dict[int, int] = {}
    for stretch in stretches[np.argsort(peaks, kind="stable")[::-1]]:
        start, end = edges[stretch : stretch + 2]
        if len(last) == most:
            break
        if column[start] not in last:
            last[column[start]] = end - 1 - slots["said"][start:end][::-1].argmax()
    return part.memories(np.array(list(last.values()), np.intp))
