"""Passes an agent's tool calls to the worker, with what the caller may do."""

import os
from pathlib import Path

from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.errors import Fault
from pipeline.exclusion import is_excluded
from pipeline.project import identify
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
        caller = replace(caller, turn=request.turn, read_only=read_only)
        arguments = request.arguments
        if request.session is not None:
            caller = replace(
                caller,
                role="model",
                said=request.said,
                can_ask=request.can_ask,
                approved=request.approved,
                excluded=settings.exclude_projects,
                reads_others=settings.read_other_projects,
            )
            arguments = _with_project_id(arguments, request.cwd, settings, caller)
        if request.name == "memory_delete":
            self.deleting_turns.add((request.session, request.turn))
            if caller.can_ask or caller.approved:
                # The user's yes is to the preview that they were shown, and not to one that the model names.
                arguments = {name: value for name, value in arguments.items() if name != "preview"}
            if caller.can_ask and not caller.approved and arguments.get("confirm") and not read_only:
                return {"question": self._erasure_question(arguments, caller)}
        result = self._client.call(request.name, arguments, caller)
        return result if "question" in result else {"result": result}

    def _erasure_question(self, arguments: Json, caller: Caller) -> str:
        """The first preview refuses what the model may not ask. Only the user reads the second, so it hides nothing."""
        asked = {name: value for name, value in arguments.items() if name != "offset"} | {"confirm": False}
        self._client.call("memory_delete", asked, caller)
        return describe_erasure(self._client.call("memory_delete", asked, replace(caller, role="user")))


def _with_project_id(arguments: Json, cwd: str | None, settings: Settings, caller: Caller) -> Json:
    """A model often names a project by its folder, and mostly its own."""
    named, here = arguments.get("project"), cwd or settings.project_root or ""
    if not (isinstance(named, str) and named) or "\0" in named:
        return arguments
    # DSH sends the name as UTF-8, which the locale may not be.
    own, folder = (Path(os.path.expanduser(os.fsdecode(name.encode()))) for name in (here, named))  # noqa: PTH111 (never raises)
    if not (folder.is_absolute() or named.startswith(".")) or not os.path.isdir(own / folder):  # noqa: PTH112 (never raises)
        return arguments
    found = identify(own / folder)
    if found.project == identify(own).project:
        return arguments | {"project": caller.project}
    if is_excluded(settings.exclude_projects, found.project, found.former, *found.earlier, str(own / folder)):
        raise Fault("That project is excluded from memory by `excludeProjects` in the settings.")
    return arguments | {"project": found.project}


def require_on(settings: Settings) -> None:
    if not settings.reads:
        raise Fault("Memory is turned off here, by `enabled`, `mode` or `excludeProjects` in the settings.")


def read_only_mode(settings: Settings) -> str | None:
    return None if settings.writes else "Memory is in recall-only mode."
