"""Calls from the CLI and the MCP server, which resolve the project from their folder."""

import json
import os
from pathlib import Path

from msgspec.structs import replace

from pipeline.caller import Caller, Role
from pipeline.errors import Fault
from pipeline.project import identify
from pipeline.settings import Settings, load_settings
from pipeline.text import well_formed
from workers.client import Client, Json


def locate(project: str | None) -> Caller:
    """A project can be named by its id or by its folder."""
    if project and Path(project).is_absolute() and os.path.isdir(project):  # noqa: PTH112 (never raises)
        found = identify(Path(project))
        return found if "EVOLVING_MEMORY_PROJECT" not in os.environ else identify(Path(project), project)
    return identify(Path.cwd(), project)


def permitted(caller: Caller, settings: Settings) -> Caller:
    if not settings.reads:
        raise Fault("Memory is switched off, by `enabled`, `mode` or EVOLVING_MEMORY_MODE.")
    return caller if settings.writes else replace(caller, read_only="the mode is recall-only.")


def call_as_user(client: Client, name: str, arguments: Json, role: Role = "user") -> Json:
    settings = load_settings(client.home)
    arguments = json.loads(well_formed(json.dumps(arguments, ensure_ascii=False)))
    named = arguments.pop("project") if isinstance(arguments.get("project"), str) else None
    return client.call(name, arguments, permitted(replace(locate(named), role=role), settings))
