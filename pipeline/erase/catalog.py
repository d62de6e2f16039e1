"""A node's title and summary were made from its memories' words, so an erasure has to clear those too."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from pipeline.domain.records import Memory, Node, Version, version_id
from pipeline.text import HAN

if TYPE_CHECKING:
    from pipeline.store.cache import ProjectCache
    from pipeline.store.store import Store

_TOKEN = re.compile(rf"(?=([{HAN}]{{2}}))|([^\W{HAN}]+)")

Path = tuple[str, ...]


@dataclass(frozen=True)
class Pruning:
    cut: set[Path]
    """The nodes that go, with all the nodes under them. Their memories move up."""
    blanked: set[Path]
    """The nodes that lose their summary."""

    def shortened(self, path: Path) -> Path:
        return next((path[:depth] for depth in range(len(path)) if path[: depth + 1] in self.cut), path)

    def prune(self, record: Memory | Node) -> Memory | Node | None:
        path = self.shortened(record.path)
        if isinstance(record, Memory):
            return record if path == record.path else replace(record, path=path, refiled=record.refiled if path else 0)
        if path != record.path:
            return None
        return replace(record, summary="") if path in self.blanked else record


def plan_pruning(store: Store, project: str, erased: Collection[Memory], trimmed: Mapping[str, Memory]) -> Pruning:
    """`erased` has every version of the erased memories. A word of theirs may stay only if another memory has it."""
    with store.reading([project]) as (cache,):
        nodes = [node for node in cache.others.values() if isinstance(node, Node)]
        cached = list(cache.held.values())
    wanted = [version_id(node.id, number) for node in nodes for number in range(1, node.version)]
    nodes += [version.was for version in store.table.records(Version, id=wanted) if isinstance(version.was, Node)]
    if not nodes:
        return Pruning(set(), set())
    gone = {memory.id for memory in erased}
    left = [trimmed.get(memory.id, memory) for memory in cached if memory.id not in gone]
    private = _tokens(" ".join(f"{node.path[-1]} {node.summary}" for node in nodes))
    private &= {token for memory in erased for token in _tokens(_text(memory, ()))}
    for memory in left:
        if not private:
            break
        text = _text(memory, gone).casefold()
        if any(token in text for token in private):
            private -= _tokens(text)
    with store.reading([project]) as (cache,):
        private = {token for token in private if not _is_sealed(cache, token, gone, trimmed)}
        held = _with_parents(m.path for m in erased if m.id in cache.memories or store.resolve(m.project) == project)
        emptied = held - _with_parents(memory.path for memory in left)
        for path in list(emptied):
            if any(len(np.setdiff1d(slots, volume.with_ids(gone))) for volume, slots in cache.sealed_under(path)):
                emptied.remove(path)
    return Pruning(
        cut=emptied | {node.path for node in nodes if _tokens(node.path[-1]) & private},
        blanked=held | {node.path for node in nodes if _tokens(node.summary) & private},
    )


def _is_sealed(cache: ProjectCache, token: str, gone: Collection[str], trimmed: Mapping[str, Memory]) -> bool:
    """Whether a sealed turn that stays has this word."""
    turns = (turn for v in cache.volumes for turn in v.memories(np.flatnonzero(v.containing(token) & v.used)))
    return any(token in _tokens(_text(trimmed.get(turn.id, turn), gone)) for turn in turns if turn.id not in gone)


def _with_parents(paths: Iterable[Path]) -> set[Path]:
    return {path[: depth + 1] for path in set(paths) for depth in range(len(path))}


def _text(memory: Memory, but: Collection[str]) -> str:
    said = (told.content for told in memory.sayings() if told.id not in but)
    return " ".join([memory.title, memory.summary, memory.key or "", *said])


def _tokens(text: str) -> set[str]:
    return {pair or word for pair, word in _TOKEN.findall(text.casefold())}
