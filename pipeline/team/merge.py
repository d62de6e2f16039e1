"""What a team's server finds for a prompt, and how that joins what this machine finds."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.records import Memory
from pipeline.recall.reminders import Match
from pipeline.recall.search import Hit
from pipeline.store.cache import ProjectCache
from pipeline.text import plain


class TeamHits(Struct, frozen=True):
    hits: tuple[Hit, ...] = ()
    replaced: dict[str, list[str]] = {}
    """The contents that each hit superseded, by its id."""


def team_hits(cache: ProjectCache, hits: Sequence[Hit]) -> TeamHits:
    replaced = {hit.memory.id: [old.content for old in _predecessors(cache, hit.memory)] for hit in hits}
    return TeamHits(tuple(hits), {new: olds for new, olds in replaced.items() if olds})


def matched(theirs: TeamHits, match: Match) -> TeamHits:
    """The server finds cues by names alone. Only this machine has the whole paths and commands to match them with."""
    hits = []
    for hit in theirs.hits:
        if "cue" not in hit.parts:
            hits.append(hit)
        elif cue := match(hit.memory):
            hits.append(replace(hit, score=hit.score - hit.parts["cue"] + cue, parts=hit.parts | {"cue": cue}))
    return replace(theirs, hits=tuple(hits))


def _predecessors(cache: ProjectCache, memory: Memory, most: int = 16) -> Iterator[Memory]:
    ids = [memory.id]
    for newer in ids:
        for older in cache.links.latest(("superseded by", newer), max(most + 1 - len(ids), 0)):
            ids.append(older)
            yield cache.memories[older]


def merge(own: Sequence[Hit], theirs: TeamHits, id_there: Callable[[str], str]) -> tuple[list[Hit], dict[str, str]]:
    """The team's hits that add something, and the reason for each of this machine's that they stand in for.

    The server has copies of this machine's memories. One adds nothing until a teammate has had a say on it.
    """
    if not theirs.hits:
        return [], {}
    copies = {hit.memory.id: hit.memory for hit in theirs.hits}
    disputed = {plain(hit.memory.content) for hit in theirs.hits if hit.disputed_by}
    replaced = {plain(old) for new in copies for old in theirs.replaced.get(new, ())}
    replaced -= {plain(hit.memory.content) for hit in theirs.hits}
    known, reasons = set(), {}
    for memory in (each.memory for hit in own for each in (hit, *hit.facts)):
        said, copy = plain(memory.content), copies.get(id_there(memory.id))
        is_reworded = copy and plain(copy.content) != said
        if said in disputed:
            reasons[memory.id] = "given as the team's copy, which is disputed"
        elif said in replaced or (copy and is_reworded and copy.said_at > memory.said_at):
            reasons[memory.id] = "the team has a correction"
        else:
            # If the rewording is this machine's, the outbox has yet to deliver it.
            known |= {said, plain(copy.content)} if copy else {said}
    reasons |= {hit.memory.id: why for hit in own for fact in hit.facts if (why := reasons.get(fact.memory.id))}
    return _said_once([hit for hit in theirs.hits if plain(hit.memory.content) not in known]), reasons


def _said_once(hits: Sequence[Hit]) -> list[Hit]:
    """Several people may have shared one text. The first stands for the rest, as a side of a dispute too."""
    first: dict[str, Memory] = {}
    for memory in (*(hit.memory for hit in hits), *(side for hit in hits for side in hit.disputed_by)):
        first.setdefault(plain(memory.content), memory)
    return [
        replace(hit, disputed_by=tuple(dict.fromkeys(first[plain(side.content)] for side in hit.disputed_by)))
        for hit in hits
        if first[plain(hit.memory.content)] is hit.memory
    ]
