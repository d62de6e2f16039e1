"""Which memories can support a pattern, and how many it takes."""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from pipeline.domain.records import Memory, Repeat
from pipeline.evolve.command_fixes import fixes_of
from pipeline.store.cache import ProjectCache

FEWEST_CONVERSATIONS = 3
MOST_MEMBERS = 50
_KEPT_WITH_OCCASIONS, _KEPT_WITH_CONVERSATIONS = 3, 2


def with_turns(memory: Memory) -> tuple[str, ...]:
    """Its id and, for a lesson, the ids of its turns, whose patterns depend on it too."""
    return memory.id, *(source.episode for source in memory.sources if memory.is_lesson())


def is_repeated_lesson(memory: Memory) -> bool:
    """Whether a lesson, or a statement of the user's, was said in enough conversations as it now stands."""
    if memory.kind != "fact" or memory.category == "handoff" or not (memory.is_lesson() or memory.speaker == "user"):
        return False
    current = tuple(source for source in memory.sources if not source.outdated)
    return replace(memory, sources=current).conversations() >= FEWEST_CONVERSATIONS


def is_sound(cache: ProjectCache, memory: Memory) -> bool:
    """Whether it still counts as evidence.

    Expiry is left out, or a guard that works would lose its evidence by keeping the mistake from recurring.
    """
    if memory.state != "active" or memory.rejected or cache.conflicts(memory.id):
        return False
    # A turn is never superseded or disputed itself. Its lessons about other things say nothing against its fix.
    fixes = fixes_of(memory)
    return not any(
        fact.is_lesson() and (not fixes or any(fix.is_told_by(fact.content) for fix in fixes))
        for fact in cache.derived_from(memory.id)
        if fact.state == "superseded" or cache.conflicts(fact.id)
    )


def conversations(turns: Iterable[Memory]) -> int:
    """In how many these turns happened. One that happened again word for word counts again."""
    return len({_conversation(said) for turn in turns for said in turn.sayings()})


def is_enough_to_keep(members: Iterable[Memory]) -> bool:
    """Whether an existing pattern stays. That takes less than a new one: three occasions in two conversations."""
    members = list(members)
    told = [said for member in members for said in (member.sayings() if member.kind == "episode" else [member])]
    occasions = {(said.session, said.turn) if said.session and said.turn is not None else said.id for said in told}
    return any(map(is_repeated_lesson, members)) or (
        len(occasions) >= _KEPT_WITH_OCCASIONS and len(set(map(_conversation, told))) >= _KEPT_WITH_CONVERSATIONS
    )


def _conversation(said: Memory | Repeat) -> Hashable:
    """What comes from outside a conversation on one day counts as one conversation."""
    return said.session or said.said_at.date()
