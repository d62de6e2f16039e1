"""Settles the conflict on a subject, which may have many values."""

from msgspec.structs import replace

from pipeline.domain.records import Conflict, Head, Memory, now
from pipeline.reconcile.admit import fresh_conflicts, opposing, superseded
from pipeline.store.draft import Draft


def all_hold(draft: Draft, conflict: Conflict) -> list[Conflict]:
    """Closes every pair on the conflict's subject."""
    return [replace(pair, open=False) for pair in draft.subject(draft.need(Memory, conflict.new)).pairs]


def discarded(memory: Memory, kept: Memory) -> Memory:
    return replace(superseded(memory, kept), discarded_at=now())


def settle(draft: Draft, conflict: Conflict, kept: Memory) -> tuple[list[Memory], list[Head]]:
    """The memories that give way to the kept one, and the changes that retire them.

    A value said after both sides was not before whoever decided, so it stays, in dispute with the kept one.
    """
    sides = [draft.need(Memory, side) for side in (conflict.old, conflict.new)]
    seen = max(side.known_said() for side in sides)
    rivals = opposing(draft, kept, draft.subject(kept).memories)
    dropped = [rival for rival in rivals if rival.known_said() <= seen]
    later = fresh_conflicts(draft, kept, [(rival, "conflicts") for rival in rivals if rival.known_said() > seen])
    return dropped, [*(discarded(rival, kept) for rival in dropped), replace(conflict, open=False), *later]
