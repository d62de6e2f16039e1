"""Codex's hooks, settings and instruction files."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from pipeline.certificates import EXTRA_BUNDLES, OPENSSL_PATHS
from workers.hosts.dialect import Dialect, Json, deny_permission, tail
from workers.hosts.hook_settings import HookSettings
from workers.hosts.host import Host, Variables, named_folder
from workers.hosts.instructions import folders_down_to
from workers.hosts.settings_files import JsonFile, TomlFile


def _folder(variables: Variables) -> Path:
    return named_folder(variables, "CODEX_HOME", ".codex")


def _files() -> tuple[JsonFile, TomlFile]:
    return JsonFile(_folder(os.environ) / "hooks.json"), TomlFile(_folder(os.environ) / "config.toml")


def _instructions(variables: Variables, cwd: Path) -> list[Path]:
    overrides = (folder / "AGENTS.override.md" for folder in (_folder(variables), *folders_down_to(cwd)))
    return [file if os.path.lexists(file) else file.with_name("AGENTS.md") for file in overrides]


def _patched(arguments: Json) -> list[str]:
    return re.findall(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)", arguments["command"], re.M)


def _failure(event: Json) -> str:
    """Only the transcript has a command's exit code, in a row that is written as this hook is called."""
    if event["tool_name"] != "Bash" or not event.get("transcript_path"):
        return ""
    for _ in range(5):
        with suppress(OSError, ValueError):
            for row in reversed(tail(event["transcript_path"]).splitlines()):
                if event["tool_use_id"].encode() in row and b'"CommandExecution"' in row:
                    item = json.loads(row)["payload"]["item"]
                    return str(item.get("aggregated_output") or "") if item.get("exit_code") else ""
        time.sleep(0.005)
    return ""


def _subagent(event: Json) -> str | None:
    """A hook cannot ask for a field that only some events have, but a subagent's transcript is named after it."""
    name = Path(event.get("transcript_path") or "").stem
    return (
        name[-len(event["session_id"]) :] if name.startswith("rollout-") and event["session_id"] not in name else None
    )


DIALECT = Dialect(
    moments={
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "Stop": "stop",
        "SessionEnd": "end",
    },
    shells=("Bash",),
    files={"apply_patch": _patched},
    own_tool="mcp__evolving[-_]memory__",
    failure=_failure,
    deny=deny_permission,
    subagent=_subagent,
)
_SETTINGS = HookSettings(
    host="codex",
    dialect=DIALECT,
    files=_files,
    servers="mcp_servers",
    # Codex hands a server only the variables that are named, and ours may have to start the worker.
    server_fields={
        "env_vars": [
            *(f"EVOLVING_MEMORY_{name}" for name in ("HOME", "MODE", "PROJECT", "MODEL_CACHE")),
            *("CODEX_HOME", "DSH_HOME", "XDG_CACHE_HOME", *OPENSSL_PATHS, *EXTRA_BUNDLES),
        ]
    },
    channel={"PreToolUse": ("tool_input",), "PostToolUse": ("tool_input", "tool_use_id")},
    # It would cut the middle out of a brief in Chinese.
    command_fields=lambda moment: {"additionalContextLimit": 50_000} if moment in ("start", "prompt") else {},
    off_switches={("features", "hooks"): False},
)
HOST = Host(
    name="codex",
    title="Codex",
    program="codex",
    folder=_folder,
    instructions=_instructions,
    installer=_SETTINGS,
    approval="Start `codex` and approve our hooks in its review (/hooks). Until then it skips them silently.",
    dialect=DIALECT,
)
