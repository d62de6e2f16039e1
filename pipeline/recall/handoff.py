"""Where the work of the latest conversations stopped."""

import time
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from pipeline.domain.records import Memory, handoff_id, now
from pipeline.index.index import Index
from pipeline.recall.filters import Mask, is_within, newest
from pipeline.recall.outcome import overtaking, says_no_more, superseded_facts
from pipeline.recall.outdated import note_without
from pipeline.recall.search import Hit, refreshed
from pipeline.store.cache import ProjectCache
from pipeline.store.volume import Volume
from pipeline.text import fingerprint

_MOST_LOOKED_AT = 400


def handoffs(
    caches: Sequence[ProjectCache],
    session: str,
    most: int,
    *,
    branch: str | None = None,
    edges: NDArray[np.float64] | None = None,
) -> list[Hit]:
    """One for each other conversation, the latest first: its note or, if that is missing or older, its last turn.

    `branch` keeps to that branch, and `edges` to the periods that start and end there.
    """
    found = [(memory, cache) for cache in caches for memory in _latest_turns(cache, session, edges)]
    last: dict[str | None, Hit | None] = {}
    for memory, cache in sorted(found, key=lambda pair: (pair[0].said_at, pair[0].turn or 0), reverse=True):
        if memory.session in last or (branch and memory.branch not in (None, branch)) or memory.rejected:
            continue
        note = cache.memories.get(handoff_id(memory.session or ""))
        if note and (note.rejected or not note.is_current(now())):
            last[memory.session] = None
        elif hit := _handoff(cache, memory, note):
            last[memory.session] = hit
            if sum(map(bool, last.values())) == most:
                break
    return list(filter(None, last.values()))


def _latest_turns(cache: ProjectCache, session: str, edges: NDArray[np.float64] | None) -> list[Memory]:
    """With the notes, which may outlast their turns."""
    index, at = cache.index, time.time()
    wanted = index.view(at, part="turns").slots & ~index.slots["routine"]
    wanted |= index.view(at).slots & index.slots["handoff"]
    masks: list[tuple[Index | Volume, Mask]] = [(index, wanted)]
    if edges is not None or np.count_nonzero(wanted) < _MOST_LOOKED_AT:  # Otherwise the latest are all cached.
        masks += [(volume, volume.current(at) & ~volume.slots["routine"]) for volume in cache.volumes]
    for part, mask in masks:
        mask &= (part.slots["conversation"] != 0) & (part.slots["conversation"] != fingerprint(session))
        if edges is not None and len(edges):
            mask &= is_within(edges, part.slots["said"])
    return newest(masks, _MOST_LOOKED_AT)


def _handoff(cache: ProjectCache, last: Memory, note: Memory | None) -> Hit | None:
    """None for a turn in which the user only stated something, or that tells a value which has been discarded."""
    told = note if note and (note.turn or 0) >= (last.turn or 0) else last
    hit = next((hit for hit in refreshed([cache], [Hit(told, 0, {})]) if not says_no_more(hit)), None)
    if not hit or told.kind == "episode":
        return None if hit and overtaking(cache, hit) else hit
    # The note knows of what its own conversation replaced.
    discarded = [
        fact.content
        for fact, successor in superseded_facts(cache)
        if fact.session == told.session and (fact.discarded_at or successor.session != told.session)
    ]
    text = note_without(hit.memory.content, discarded) if discarded else hit.memory.content
    return replace(hit, memory=replace(hit.memory, body=text)) if text else None
