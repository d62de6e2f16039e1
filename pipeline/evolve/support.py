"""Which memories can support a pattern, and how many it takes."""

from collections.abc import Hashable, Iterable

from pipeline.domain.records import Memory, Repeat
from pipeline.evolve.likeness import may_teach
from pipeline.store.cache import ProjectCache

FEWEST_OCCASIONS, FEWEST_CONVERSATIONS = 3, 2
MOST_MEMBERS = 50


def kin(memory: Memory) -> tuple[str, ...]:
    """A turn and its lesson are one piece of evidence."""
    return memory.id, *(source.episode for source in memory.sources[:1] if memory.is_lesson())


def is_sound(cache: ProjectCache, memory: Memory) -> bool:
    """Expiry is left out, or a guard that works would lose its evidence by keeping the mistake from recurring."""
    facts = cache.derived_from(memory.id)
    return (
        may_teach(memory)
        and memory.state == "active"
        and not (memory.rejected or cache.conflicts(memory.id))
        # A turn is never superseded or disputed itself.
        and not any(fact.state == "superseded" or cache.conflicts(fact.id) for fact in facts if fact.is_lesson())
    )


def is_enough(members: Iterable[Memory]) -> bool:
    """A turn that happened again word for word counts again. A fact that was said again doesn't."""
    told = [said for member in members for said in (member.sayings() if member.kind == "episode" else [member])]
    occasions = {(said.session, said.turn) if said.session and said.turn is not None else said.id for said in told}
    return len(occasions) >= FEWEST_OCCASIONS and len(set(map(conversation, told))) >= FEWEST_CONVERSATIONS


def conversation(said: Memory | Repeat) -> Hashable:
    """What is saved from outside a conversation on one day counts as one conversation."""
    return said.session or said.said_at.date()
