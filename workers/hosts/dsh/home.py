"""Where DSH keeps its files, and which instructions it loads by itself."""

import os
from contextlib import suppress
from pathlib import Path

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
MOST_INSTRUCTION_CHARS = 64 * 1024


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh").expanduser().absolute()


def loaded_instructions(cwd: Path) -> str:
    """The user's own file, then those from the repository's root down to this folder."""
    upward = [cwd, *cwd.parents]
    root = next((index for index, folder in enumerate(upward) if os.path.lexists(folder / ".git")), 0)
    files = [dsh_home() / "AGENTS.md", *(folder / name for folder in upward[root::-1] for name in INSTRUCTION_FILES)]
    texts = []
    for file in files:
        with suppress(OSError):
            if file.is_file():
                with file.open(encoding="utf-8-sig", errors="replace") as stream:
                    texts.append(stream.read(MOST_INSTRUCTION_CHARS))
    return "\n".join(dict.fromkeys(texts))[:MOST_INSTRUCTION_CHARS]
