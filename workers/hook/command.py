"""What the user reads in DSH: the `/memory` command, the recall notice and the question before a delete."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.domain.records import SHORT_ID
from pipeline.domain.views import marks
from pipeline.errors import Fault
from pipeline.text import shorten
from workers.client import Client
from workers.hook.protocol import Json

USAGE = (
    "/memory, /memory wrong ID, /memory everywhere ID, /memory forget ID, /memory forget conversation, "
    "/memory off, /memory on"
)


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
            return _wrong(memory_id, here)
        case ["everywhere", memory_id]:
            return _everywhere(memory_id, here)
        case ["forget", target, *words]:
            return _forget(target, words, here)
    raise Fault(f"Usage: {USAGE}")


def recall_notice(memories: Sequence[Json]) -> str:
    more = f" and {len(memories) - 1} more" if len(memories) > 1 else ""
    return f"Recalled “{shorten(memories[0]['title'], 60)}”{more}. See /memory."


def describe_erasure(erasure: Json) -> str:
    """A preview, or what a delete did, in full."""
    done = erasure["erased"]
    losses = [line for m in erasure["trimmed"] for line in (_line(m, with_project=True), f"      “{m['loses']}”")]
    sections = {
        "Erased" if done else "This erases for good": [_line(m, with_project=True) for m in erasure["memories"]],
        f"These {'lost' if done else 'lose'} the words shown, and keep the rest": losses,
        "Exports and backups that " + ("went" if done else "go too"): [f"  {name}" for name in erasure["files"]],
        "Related, and not erased": [_line(m, with_project=True) for m in erasure["derived"]],
    }
    lines = [line for heading, items in sections.items() if items for line in (f"{heading}:", *items)]
    return "\n".join([*lines, *erasure["notes"]])


def _overview(here: Conversation) -> str:
    found = here.client.call("session", {}, replace(here.user, session=here.session))
    sections = (
        "This conversation is incognito." if here.incognito else "",
        _section("Recalled here", found["recalled"]) or "Nothing was recalled here.",
        _section("Kept from here", found["kept"]) or "Nothing was kept from here.",
        USAGE,
    )
    return "\n".join(filter(None, sections))


def _wrong(memory_id: str, here: Conversation) -> str:
    memory = here.client.call("reject", {"id": memory_id}, here.user)
    sections = (
        _section("Marked as wrong, and no longer recalled", [memory]),
        _section("What it had replaced holds again", memory.get("restored", [])),
    )
    return "\n".join(filter(None, sections))


def _everywhere(memory_id: str, here: Conversation) -> str:
    memory = here.client.call("memory_get", {"id": memory_id}, here.user)
    if memory["kind"] == "episode" or memory.get("category") == "handoff":
        raise Fault("That is the record of a conversation. Only a rule, a lesson or a fact can hold in every project.")
    if memory["state"] != "active" or memory.get("rejected"):
        raise Fault("That memory no longer holds. To bring it back first: evolving-memory archive --restore ID")
    if memory["scope"] != "global":
        memory = here.client.call("memory_revise", {"id": memory["id"], "scope": "global"}, here.user)
    disputed = ["It contradicts another global memory. See `evolving-memory conflicts`."] if memory["conflicts"] else []
    return "\n".join([_section("This holds in every project now", [memory]), *disputed])


def _forget(target: str, words: list[str], here: Conversation) -> str:
    arguments: Json = {"confirm": "confirm" in words}
    match [word for word in words if word != "confirm"]:
        case ["from", offset] if offset.isdecimal() and not arguments["confirm"]:
            arguments["offset"] = offset
        case ["spare", *spared] if spared:
            arguments["spare"] = spared
        case [_, *_]:
            raise Fault("Usage: /memory forget ID [spare ID …] [confirm], with `conversation` or an id as the first ID")
    if target == "conversation":
        erasure = here.client.call("forget", arguments | {"session": here.session}, here.user)
    else:
        erasure = here.client.call("memory_delete", arguments | {"id": target}, here.user)
    if not (items := erasure["count"] + erasure["trimmedCount"] + len(erasure["files"])):
        return "\n".join(["There is nothing to erase.", *erasure["notes"]])
    lines, command = [describe_erasure(erasure)], f"/memory forget {target}"
    if not erasure["erased"]:
        if erasure["nextOffset"]:
            lines.append(f"To see the next ones: {command} from {erasure['nextOffset']}")
        if items > 1:
            lines.append(f"To leave some as they are: {command} spare ID_OR_FILE …")
        sparing = ["spare", *arguments["spare"]] if "spare" in arguments else []
        lines.append(" ".join(["To go ahead:", command, *sparing, "confirm"]))
    return "\n".join(lines)


def _section(heading: str, memories: Sequence[Json]) -> str:
    return "\n".join([f"{heading}:", *map(_line, memories)]) if memories else ""


def _line(memory: Json, *, with_project: bool = False) -> str:
    project = f"  ({shorten(memory['project'] or 'global', 100)})" if with_project else ""
    return f"  {memory['id'][:SHORT_ID]}  {marks(memory)}{shorten(memory['title'], 100)}{project}"
