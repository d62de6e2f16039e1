"""Of the hits that are relevant, picks a few that each say something of their own."""

from collections.abc import Collection, Sequence

from pipeline.recall.outdated import without
from pipeline.recall.render import Note
from pipeline.recall.search import Hit
from pipeline.text import plain, words

MOST_SIDES = 3
"""Of a memory that many dispute, the newest other sides are shown."""


def choose(hits: Sequence[Hit], limit: int, rules: Collection[str]) -> tuple[list[list[Note]], dict[str, str]]:
    """Groups of notes, best first, and the reason for each hit that was passed over."""
    groups: list[list[Note]] = []
    chosen: dict[str, Hit] = {}
    reasons: dict[str, str] = {}
    said: list[frozenset[str]] = []
    for found in hits:
        stand_ins = _as_facts(found)
        if stand_ins:
            reasons[found.memory.id] = "says only what its fact says"
        for hit in stand_ins or [found]:
            if hit.memory.id in chosen or hit.memory.id in rules:
                continue
            group = [note for note in with_other_sides(hit) if note.hit.memory.id not in chosen]
            # A dispute too large for the limit is still worth knowing of, but one side alone would be taking it.
            group = group if chosen else group[: max(limit, 2)]
            said_here = words(hit.passage()) if len(chosen) < limit else frozenset()
            if len(chosen) + len(group) > limit:
                reasons[hit.memory.id] = "over the limit"
            elif not hit.disputed_by and _repeats(hit, said_here, chosen.values(), said):
                reasons[hit.memory.id] = "repeats a better match"
            else:
                groups.append(group)
                chosen |= {note.hit.memory.id: note.hit for note in group}
                said.append(said_here)
    return groups, reasons


def with_other_sides(hit: Hit) -> list[Note]:
    sides = sorted(hit.disputed_by, key=lambda other: other.said_at, reverse=True)[:MOST_SIDES]
    others = [Note(Hit(other, hit.score, {}), (hit.memory.id,)) for other in sides]
    return [Note(hit, tuple(other.id for other in sides)), *others]


def _as_facts(hit: Hit) -> list[Hit]:
    """A turn's facts, if one is its lesson or it says no more than they do: they are shorter, and get revised."""
    facts = [fact for fact in hit.facts if not fact.memory.rejected]
    if any(fact.memory.is_lesson() or fact.memory.members for fact in facts):
        return facts
    stated = [one.sentence for fact in hit.facts for one in fact.memory.sources if one.episode == hit.memory.id]
    if not any(stated) or without(hit.memory.parts, list(filter(None, stated))):
        return []
    return list(hit.facts)


def _repeats(hit: Hit, said_here: frozenset[str], chosen: Collection[Hit], said: Sequence[frozenset[str]]) -> bool:
    """Two facts with the same words may say opposite things, so only a turn is dropped for adding no word."""
    if hit.memory.kind == "episode":
        return any(said_here <= other for other in said)
    return any(plain(hit.memory.content) == plain(other.memory.content) for other in chosen)
