"""Claude Code's hooks, settings and instruction files."""

import os
import re
from pathlib import Path

from workers.hosts.dialect import Dialect, Json, argument, deny_permission
from workers.hosts.hook_settings import HookSettings
from workers.hosts.host import Host, Variables, named_folder
from workers.hosts.instructions import folders_down_to
from workers.hosts.settings_files import JsonFile


def _folder(variables: Variables) -> Path:
    return named_folder(variables, "CLAUDE_CONFIG_DIR", ".claude")


def _files() -> tuple[JsonFile, JsonFile]:
    servers = named_folder(os.environ, "CLAUDE_CONFIG_DIR") / ".claude.json"
    return JsonFile(_folder(os.environ) / "settings.json"), JsonFile(servers)


def _instructions(variables: Variables, cwd: Path) -> list[Path]:
    own, project = _folder(variables), folders_down_to(cwd)
    names = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    return [
        own / "CLAUDE.md",
        *(folder / name for folder in (*reversed(cwd.parents), cwd) for name in names),
        *(file for folder in (own, *(each / ".claude" for each in project)) for file in folder.glob("rules/**/*.md")),
        own / "projects" / re.sub("[^A-Za-z0-9]", "-", str(project[0])) / "memory" / "MEMORY.md",
    ]


def _failure(event: Json) -> str:
    if event.get("is_interrupt") in (True, "true"):
        return ""
    return re.sub(r"\AExit code -?\d+\s*", "", event.get("error", ""))


DIALECT = Dialect(
    moments={
        "SessionStart": "start",
        "SubagentStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
        "Stop": "stop",
        "SessionEnd": "end",
    },
    shells=("Bash", "PowerShell"),
    files=dict.fromkeys(("Read", "Edit", "Write"), argument("file_path")) | {"NotebookEdit": argument("notebook_path")},
    own_tool="mcp__evolving-memory__",
    failure=_failure,
    deny=deny_permission,
    own_words=lambda prompt: "" if prompt.lstrip().startswith("<task-notification>") else prompt,
    resumes_blocked=True,
    answers_again=True,
    folder_variable="CLAUDE_PROJECT_DIR",
)
_CALL = ("tool_input", "agent_id")
_SETTINGS = HookSettings(
    host="claude-code",
    dialect=DIALECT,
    files=_files,
    # Otherwise its model would have to search for the tools first.
    server_fields={"type": "stdio", "alwaysLoad": True},
    channel={"PreToolUse": _CALL, "PostToolUse": _CALL, "PostToolUseFailure": (*_CALL, "error", "is_interrupt")},
    windows_shell="bash",
    off_switches={("disableAllHooks",): True},
)
HOST = Host(
    name="claude-code",
    title="Claude Code",
    program="claude",
    folder=_folder,
    instructions=_instructions,
    follows_imports=True,
    installer=_SETTINGS,
    approval="Claude Code runs hooks only in a folder that you trust, and asks before it first uses each memory tool.",
    dialect=DIALECT,
)
