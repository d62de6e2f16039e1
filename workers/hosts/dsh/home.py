"""Where DSH keeps its files, and which instructions it loads by itself."""

import os
from pathlib import Path

from workers.hosts.instructions import down_to, read_instructions

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh").expanduser().absolute()


def loaded_instructions(cwd: Path) -> str:
    """The user's own file, then those from the repository's root down to this folder."""
    return read_instructions([dsh_home() / "AGENTS.md", *down_to(cwd, INSTRUCTION_FILES)])
