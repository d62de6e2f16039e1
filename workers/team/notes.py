"""What a delete's preview and result say about the copies on a team's server."""

from typing import Literal

from pipeline.domain.records import SHORT_ID
from pipeline.team.ids import shared_id
from workers.team.copies import Place

Access = Literal["writes", "unknown", "unreachable", "refused", "unlinked"]
NAMED = 10

_TEAMMATES = "What a teammate saved, reworded or adopted stays."


def copies_note(place: Place, ids: list[str], access: Access) -> str:
    copies = f"Team copies at {place.url} ({place.name}) of {_named(ids)}:"
    match access:
        case "writes":
            return f"{copies} the same is erased there, old versions included. {_TEAMMATES}"
        case "unknown" | "unreachable":
            why = "it cannot be reached now, so " if access == "unreachable" else ""
            return (
                f"{copies} {why}they stay until the server answers, and then the same is erased there. "
                f"`evolving-memory team status` shows what waits. {_TEAMMATES}"
            )
    why = "your token may not write there" if access == "refused" else "you are no longer connected there"
    return f"{copies} they stay, because {why}. {how_to_erase(place, ids)}"


def how_to_erase(place: Place, ids: list[str]) -> str:
    there = _named([shared_id(place.name, place.person, memory_id) for memory_id in ids])
    return (
        f"To erase them, run `evolving-memory connect {place.url} --as {place.name}` with a token of "
        f"{place.person}'s that writes, or ask a teammate to `evolving-memory delete` {there}."
    )


def _named(ids: list[str]) -> str:
    more = f" and {len(ids) - NAMED:,} more" if len(ids) > NAMED else ""
    return ", ".join(memory_id[:SHORT_ID] for memory_id in ids[:NAMED]) + more
