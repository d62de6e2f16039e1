"""The numbers that put rules in the user's order.

A global rule has one number for all projects, so a move changes as few numbers as it can.
"""

import math
from collections.abc import Iterable, Sequence

from pipeline.domain.records import Memory


def place_of(rule: Memory) -> float:
    """Unless the user has placed it, a pinned memory comes before all that have a place, and any other after them."""
    return rule.place if rule.place is not None else -math.inf if rule.pinned else math.inf


def last_place(rules: Iterable[Memory]) -> float:
    """A place behind all that the user has ordered."""
    return max((rule.place for rule in rules if rule.place is not None), default=0) + 1


def places_after_move(rules: Sequence[Memory], moved: Memory, before: Memory | None) -> dict[str, float]:
    """By id, the new places that put one of these rules in front of another, or else last."""
    ids = [rule.id for rule in rules]
    at = ids.index(before.id) if before else len(ids)
    if at - ids.index(moved.id) in (0, 1):
        return {}
    front, back = ([rule for rule in part if rule.id != moved.id] for part in (rules[:at], rules[at:]))
    # Its neighbours need places too, as far as they would otherwise end up on its other side.
    ahead = [rule for rule in front if place_of(rule) == math.inf]
    behind = [rule for rule in back if place_of(rule) == -math.inf]
    run = [*ahead, moved, *behind]
    low, high = ([rule.place for rule in side if rule.place is not None] for side in (front, back))
    if not (low and high):
        first = low[-1] + 1 if low else high[0] - len(run) if high else 1
        return {rule.id: first + number for number, rule in enumerate(run)}
    if low[-1] < (between := (low[-1] + high[0]) / 2) < high[0]:
        return {moved.id: between}
    placed = [rule for rule in (*front, moved, *back) if rule.place is not None or rule is moved]
    return {rule.id: number for number, rule in enumerate(placed, start=1)}
