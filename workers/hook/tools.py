"""Passes an agent's tool calls to the worker, with what the caller may do."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.errors import Fault, Unavailable
from pipeline.exclusion import is_excluded
from pipeline.project import identify
from pipeline.settings import Settings
from workers.hook.command import describe_erasure
from workers.hook.context import Context
from workers.hook.deletes import Deletes
from workers.hook.protocol import Json, Tool

TOOLS = (
    *("memory_save", "memory_search", "memory_get", "memory_revise", "memory_archive", "memory_delete"),
    *("memory_conflicts", "memory_conflict_resolve", "memory_export"),
)
_WORDING_FIELDS = ("content", "title", "summary", "sentence", "key")


class Tools:
    def __init__(self, context: Context, deletes: Deletes) -> None:
        self._context, self._deletes = context, deletes

    def call(self, request: Tool) -> Json:
        settings, caller, _ = self._context.place(request)
        hidden = self._context.secrets.of(request.session).hide_in_arguments(request.arguments, request.said)
        request, is_private = self._context.privacy.tool(replace(request, arguments=hidden))
        if request.name not in TOOLS:
            raise Fault(f"There is no tool `{request.name[:80]}`. The tools are {', '.join(TOOLS)}.")
        require_on(settings)
        if not settings.tools:
            raise Fault("The memory tools are turned off in the settings (`tools`).")
        # The calls that store no text, such as a delete, still go through.
        stays_here = is_private and request.name == "memory_search"
        caller = _tool_caller(request, settings, replace(caller, incognito=caller.incognito or stays_here))
        arguments = request.arguments
        if request.session is not None:
            arguments = _with_project_id(arguments, request.cwd, settings, caller)
        if request.name == "memory_delete":
            return self._delete(request, arguments, caller)
        return _reply(self._context.client.call(request.name, arguments, caller))

    def _delete(self, request: Tool, arguments: Json, caller: Caller) -> Json:
        if request.session is not None:
            self._deletes.note_targets(request, self._wordings(arguments, caller))
        if caller.can_ask or caller.approved:
            # The user's yes is to the preview that they were shown, and not to one that the model names.
            arguments = {name: value for name, value in arguments.items() if name != "preview"}
        if caller.can_ask and not caller.approved and arguments.get("confirm") and not caller.read_only:
            return {"question": self._erasure_question(arguments, caller)}
        try:
            result = self._context.client.call("memory_delete", arguments, caller)
        except Unavailable:  # The job may be in the queue all the same.
            self._deletes.note_erasing(request)
            raise
        if result.get("erased"):
            self._deletes.note_erasing(request)
        return _reply(result)

    def _wordings(self, arguments: Json, caller: Caller) -> list[str]:
        """The texts of the memory that a delete names, with its earlier versions and its repeats."""
        named: Json = {name: arguments[name] for name in ("id", "project") if name in arguments}
        try:
            memory = self._context.client.call("memory_get", named, replace(caller, role="user", session=None))
        except Fault:
            return []
        return list(_wordings_in(memory))

    def _erasure_question(self, arguments: Json, caller: Caller) -> str:
        """The first preview refuses what the model may not ask. Only the user reads the second, so it hides nothing."""
        asked = {name: value for name, value in arguments.items() if name != "offset"} | {"confirm": False}
        self._context.client.call("memory_delete", asked, caller)
        return describe_erasure(self._context.client.call("memory_delete", asked, replace(caller, role="user")))


def _reply(result: Json) -> Json:
    return result if "question" in result else {"result": result}


def _tool_caller(request: Tool, settings: Settings, caller: Caller) -> Caller:
    """A call that belongs to no conversation is the user's own."""
    read_only = read_only_mode(settings)
    if request.read_only:
        read_only = "DSH is in read-only mode."
    elif caller.incognito:
        read_only = "This conversation is incognito (`/memory off`)."
    caller = replace(caller, turn=request.turn, read_only=read_only)
    if request.session is None:
        return caller
    return replace(
        caller,
        role="model",
        said=request.said,
        can_ask=request.can_ask,
        approved=request.approved,
        excluded=settings.exclude_projects,
        reads_others=settings.read_other_projects,
    )


def _wordings_in(value: object, field: str = "") -> Iterator[str]:
    if isinstance(value, str) and field in _WORDING_FIELDS:
        yield value
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _wordings_in(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from _wordings_in(each, field)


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
