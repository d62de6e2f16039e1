"""Of the hits that are relevant, picks a few that each say something of their own."""

from collections.abc import Collection, Sequence

from pipeline.recall.render import Note
from pipeline.recall.search import Hit
from pipeline.text import plain, words

MOST_SIDES = 3
"""Of a memory that many dispute, the newest other sides are shown."""


def choose(
    hits: Sequence[Hit], limit: int, taken: Collection[str] = (), *, most_turns: int | None = None
) -> tuple[list[list[Note]], dict[str, str]]:
    """Groups of notes, best first, and the reason for each hit that was passed over."""
    groups: list[list[Note]] = []
    chosen, texts = set(taken), set()
    turns: list[frozenset[str]] = []
    reasons: dict[str, str] = {}
    room = limit
    for hit in (hit for hit in hits if hit.memory.id not in chosen):
        memory, is_turn = hit.memory, hit.memory.kind == "episode"
        group = [note for note in with_companions(hit) if note.hit.memory.id not in chosen]
        # A dispute too large for the limit is still worth knowing of, but one side alone would be taking it.
        group = group if groups else group[: max(limit, 2)]
        if len(group) > room or (is_turn and len(turns) == most_turns):
            reasons[memory.id] = "over the limit"
            continue
        # Two facts with the same words may say opposite things, so only a turn is dropped for adding no word.
        said = words(hit.passage()) if is_turn else frozenset()
        if not hit.disputed_by and (
            any(said <= other for other in turns) if is_turn else plain(memory.content) in texts
        ):
            reasons[memory.id] = "repeats a better match"
            continue
        groups.append(group)
        room -= len(group)
        chosen |= {*(note.hit.memory.id for note in group), *(turn.id for turn in hit.tries)}
        texts.add(plain(memory.content))
        turns += [said] * is_turn
    return groups, reasons


def with_companions(hit: Hit) -> list[Note]:
    """The hit, those that dispute it, and those that hold where it doesn't."""
    sides = sorted(hit.disputed_by, key=lambda other: other.said_at, reverse=True)[:MOST_SIDES]
    others = {other.id: Note(Hit(other, hit.score, {})) for other in hit.elsewhere[:MOST_SIDES]}
    others |= {other.id: Note(Hit(other, hit.score, {}), (hit.memory.id,)) for other in sides}
    return [Note(hit, tuple(other.id for other in sides)), *others.values()]
