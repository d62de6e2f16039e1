"""The numbers that put rules in the user's order.

A global rule has one number for all projects, so a move changes as few numbers as it can.
"""

from collections.abc import Iterable, Sequence

from pipeline.domain.records import Memory


def last_place(rules: Iterable[Memory]) -> float:
    """A place behind all that the user has ordered."""
    return max((rule.place for rule in rules if rule.place is not None), default=0) + 1


def places_after_move(rules: Sequence[Memory], moved: Memory, before: Memory | None) -> dict[str, float]:
    """By id, the new places that put one of these rules in front of another, or else last."""
    others = [rule for rule in rules if rule.id != moved.id]
    ids = [rule.id for rule in others]
    at = ids.index(before.id) if before and before.id != moved.id else len(others)
    wanted = [*others[:at], moved, *others[at:]]
    if (before and before.id == moved.id) or [rule.id for rule in wanted] == [rule.id for rule in rules]:
        return {}
    known = [rule.place for rule in others if rule.place is not None]
    if at >= len(known):  # Those without a place follow all that have one, so the ones in front of it need theirs.
        return {rule.id: last_place(others) + number for number, rule in enumerate(wanted[len(known) : at + 1])}
    low, high = known[at - 1] if at else known[0] - 2, known[at]
    if low < (between := (low + high) / 2) < high:
        return {moved.id: between}
    return {rule.id: number for number, rule in enumerate(wanted[: len(known) + 1], start=1)}
