"""Passes an agent's tool calls to the worker, with what the caller may do."""

from msgspec.structs import replace

from pipeline.caller import Caller, Role
from pipeline.errors import Fault
from pipeline.settings import Settings
from workers.client import Client
from workers.hook.command import describe_erasure
from workers.hook.protocol import Json, Tool

TOOLS = (
    *("memory_save", "memory_search", "memory_get", "memory_revise", "memory_archive", "memory_delete"),
    *("memory_conflicts", "memory_conflict_resolve", "memory_export"),
)


class Tools:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.deleting_turns: set[tuple[str | None, int | None]] = set()

    def call(self, request: Tool, settings: Settings, caller: Caller) -> Json:
        if request.name not in TOOLS:
            raise Fault(f"There is no tool `{request.name[:80]}`. The tools are {', '.join(TOOLS)}.")
        require_on(settings)
        if not settings.tools:
            raise Fault("The memory tools are turned off in the settings (`tools`).")
        read_only = read_only_mode(settings)
        if request.read_only:
            read_only = "DSH is in read-only mode."
        elif caller.incognito:
            read_only = "This conversation is incognito (`/memory off`)."
        role: Role = "user" if request.session is None else "model"
        caller = replace(caller, role=role, turn=request.turn, said=request.said, read_only=read_only)
        if request.name == "memory_delete":
            self.deleting_turns.add((request.session, request.turn))
            if request.approved:
                caller = replace(caller, role="user")
            elif request.can_ask and request.arguments.get("confirm") and not read_only:
                preview = self._client.call(request.name, request.arguments | {"confirm": False}, caller)
                return {"question": describe_erasure(preview)}
        return {"result": self._client.call(request.name, request.arguments, caller)}


def require_on(settings: Settings) -> None:
    if not settings.reads:
        raise Fault("Memory is turned off here, by `enabled`, `mode` or `excludeProjects` in the settings.")


def read_only_mode(settings: Settings) -> str | None:
    return None if settings.writes else "Memory is in recall-only mode."
