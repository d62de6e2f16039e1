"""Gemini CLI's hooks, settings and instruction files."""

import os
import re
from contextlib import suppress
from pathlib import Path

from pipeline.errors import Fault
from workers.hosts.dialect import Dialect, Json, argument
from workers.hosts.hook_settings import HookSettings
from workers.hosts.host import Host, Variables, named_folder
from workers.hosts.instructions import down_to
from workers.hosts.settings_files import CommentedJsonFile, JsonFile


def _folder(variables: Variables) -> Path:
    return named_folder(variables, "GEMINI_CLI_HOME") / ".gemini"


def _files() -> tuple[CommentedJsonFile, CommentedJsonFile]:
    settings = CommentedJsonFile(_folder(os.environ) / "settings.json")
    return settings, settings


def _instructions(variables: Variables, cwd: Path) -> list[Path]:
    own, names = _folder(variables), ["GEMINI.md"]
    for settings in (own / "settings.json", *down_to(cwd, [".gemini/settings.json"])):
        with suppress(Fault, OSError):
            named = CommentedJsonFile(settings).get("context", "fileName")
            names += [name for name in (named if isinstance(named, list) else [named]) if isinstance(name, str)]
    files = [*(own / name for name in names), *down_to(cwd, names)]
    with suppress(Fault, OSError, TypeError):
        files += [own / "tmp" / JsonFile(own / "projects.json").get("projects", str(cwd)) / "memory" / "MEMORY.md"]
    return files


def _failure(event: Json) -> str:
    printed = event["tool_response"].get("llmContent")
    failed = isinstance(printed, str) and re.search(r"Output: (.*)^Exit Code: -?[1-9]", printed, re.S | re.M)
    return failed[1].strip().removesuffix("(empty)") if failed else ""


DIALECT = Dialect(
    moments={
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before",
        "AfterTool": "after",
        "AfterAgent": "stop",
        "SessionEnd": "end",
    },
    shells=("run_shell_command",),
    files=dict.fromkeys(("read_file", "replace", "write_file"), argument("file_path")),
    own_tool="mcp_evolving-memory_",
    failure=_failure,
    deny=lambda reason: {"decision": "deny", "reason": reason},
    takes_context=lambda event: not event.get("tool_response", {}).get("error"),
    own_words=lambda prompt: prompt.partition("\n--- Content from referenced files ---")[0],
    added_arguments=("wait_for_previous",),
    summary_tag=b"<state_snapshot>",
)
_SETTINGS = HookSettings(
    host="gemini",
    dialect=DIALECT,
    files=_files,
    command_fields=lambda moment: {"name": "evolving-memory"},
    ticks=1000,
    off_switches={("hooksConfig", "enabled"): False},
)
HOST = Host(
    name="gemini",
    title="Gemini CLI",
    program="gemini",
    folder=_folder,
    instructions=_instructions,
    follows_imports=True,
    installer=_SETTINGS,
    approval="Gemini CLI runs hooks and tools only in a folder that you trust, and asks before it uses a memory tool.",
    dialect=DIALECT,
)
