"""What the user reads in DSH: the `/memory` command, the recall notice and the question before a delete."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.activity import Activity
from pipeline.caller import Caller
from pipeline.errors import Fault
from pipeline.text import shorten
from workers.client import Client
from workers.hook.protocol import Json

SHORT_ID = 8
USAGE = "/memory, /memory wrong ID, /memory forget ID, /memory forget conversation, /memory off, /memory on"


class Conversation(NamedTuple):
    session: str
    incognito: bool
    user: Caller
    client: Client
    activity: Activity


def run_command(line: str, here: Conversation) -> str:
    match line.lower().split():
        case []:
            return _overview(here)
        case ["off"]:
            here.activity.set_incognito(here.session, True)
            return (
                "This conversation is incognito now, and so are its forks: nothing more is kept from it.\n"
                "To erase what its earlier turns left: /memory forget conversation"
            )
        case ["on"]:
            here.activity.set_incognito(here.session, False)
            return "Memory is on again for this conversation, from this turn on."
        case ["wrong", memory_id]:
            memory = here.client.call("reject", {"id": memory_id}, here.user)
            return f"Marked as wrong, and no longer recalled:\n{_line(memory)}"
        case ["forget", target]:
            return _forget(target, here, confirm=False)
        case ["forget", target, "confirm"]:
            return _forget(target, here, confirm=True)
    raise Fault(f"Usage: {USAGE}")


def recall_notice(memories: Sequence[Json]) -> str:
    more = f" and {len(memories) - 1} more" if len(memories) > 1 else ""
    return f"Recalled “{shorten(memories[0]['title'], 60)}”{more}. See /memory."


def describe_erasure(erasure: Json) -> str:
    heading = "Erased" if erasure["erased"] else "This erases for good"
    sections = _section(heading, erasure["memories"]), _section("Derived from these", erasure["derived"])
    return "\n".join(filter(None, sections))


def _overview(here: Conversation) -> str:
    found = here.client.call("session", {}, replace(here.user, session=here.session))
    sections = (
        "This conversation is incognito." if here.incognito else "",
        _section("Recalled here", found["recalled"]) or "Nothing was recalled here.",
        _section("Kept from here", found["kept"]) or "Nothing was kept from here.",
        USAGE,
    )
    return "\n".join(filter(None, sections))


def _forget(target: str, here: Conversation, *, confirm: bool) -> str:
    if target == "conversation":
        erasure = here.client.call("forget", {"session": here.session, "confirm": confirm}, here.user)
    else:
        erasure = here.client.call("memory_delete", {"id": target, "confirm": confirm}, here.user)
    if not erasure["memories"]:
        return "There is nothing to erase."
    return describe_erasure(erasure) + ("" if confirm else f"\nTo go ahead: /memory forget {target} confirm")


def _section(heading: str, memories: Sequence[Json]) -> str:
    return "\n".join([f"{heading}:", *map(_line, memories)]) if memories else ""


def _line(memory: Json) -> str:
    return f"  {memory['id'][:SHORT_ID]}  {shorten(memory['title'], 100)}"
