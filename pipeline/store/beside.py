"""Finds the turn that was said just before or after another, whether the two are cached or sealed."""

from operator import itemgetter

import numpy as np

from pipeline.domain.records import Memory
from pipeline.index.index import Index, Side
from pipeline.store.cache import ProjectCache
from pipeline.store.volume import Slots, Volume
from pipeline.text import fingerprint


def turn_beside(cache: ProjectCache, turn: Memory, side: Side) -> Memory | None:
    mark = fingerprint(turn.session) if cache.volumes and turn.session and turn.kind == "episode" else 0
    conversation: list[tuple[Index | Volume, Slots]] = [
        (volume, volume.having("conversation", [mark])) for volume in cache.volumes if mark
    ]
    if not any(len(slots) for _, slots in conversation):
        return cache.index.turn_beside(turn.id, side) if turn.id in cache.held else None
    cached = cache.index.slots
    conversation.append((cache.index, np.flatnonzero((cached["session"] == mark) & cached["used"])))
    own = {"said": turn.said_at.timestamp(), "turn": turn.turn or 0, "order": turn.order}
    sign, nearest = 1 if side == "after" else -1, []
    for part, slots in conversation:
        # How far each lies beyond the turn: by time, then by number, then by its place in an imported file.
        said, number, order = (sign * (part.slots[name][slots] - value) for name, value in own.items())
        beyond = np.flatnonzero((said > 0) | (said == 0) & ((number > 0) | (number == 0) & (order > 0)))
        for first in beyond[np.lexsort((order[beyond], number[beyond], said[beyond]))[:1]]:
            nearest.append(((said[first], number[first], order[first]), part, slots[first : first + 1]))
    if not nearest:
        return None
    _, part, slots = min(nearest, key=itemgetter(0))
    return next(part.memories(slots))
