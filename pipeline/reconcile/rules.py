"""The user's own say over the rules: which memories are rules, and in what order they open a conversation."""

from collections.abc import Sequence

from msgspec.structs import replace

from pipeline.domain.jobs import OrderRules, SetRule
from pipeline.domain.records import Memory, now
from pipeline.domain.trust import USER_CONFIDENCE
from pipeline.errors import Refused
from pipeline.store.draft import Draft


def set_rule(draft: Draft, job: SetRule) -> str | None:
    """Returns the ledger entry, unless nothing had to change."""
    memories = [draft.need(Memory, memory_id) for memory_id in job.ids]
    if not job.rule:
        return _change(draft, [replace(m, standing=False, pinned=False, place=None, demoted=True) for m in memories])
    return _change(draft, [_as_rule(memory, job.place + number) for number, memory in enumerate(memories)])


def order_rules(draft: Draft, job: OrderRules) -> str | None:
    """Returns the ledger entry, unless nothing had to change."""
    return _change(draft, [replace(draft.need(Memory, rule), place=place) for rule, place in job.places.items()])


def _as_rule(memory: Memory, place: float) -> Memory:
    if memory.rejected or not memory.is_current(now()):
        restore = f"evolving-memory archive --restore {memory.id[:8]}"
        raise Refused(f"A memory that no longer holds cannot be a rule. Bring it back first: {restore}")
    memory = replace(memory, demoted=False, stale=None, place=place if memory.place is None else memory.place)
    if memory.kind == "episode" or memory.category == "handoff":
        # The record of a conversation is nobody's statement, and would expire.
        return replace(memory, pinned=True)
    return replace(memory, standing=True, speaker="user", confidence=max(memory.confidence, USER_CONFIDENCE))


def _change(draft: Draft, memories: Sequence[Memory]) -> str | None:
    changed = [memory for memory in memories if memory != draft.get(memory.id)]
    return draft.change("revised", "asked for", "user", *changed) if changed else None
