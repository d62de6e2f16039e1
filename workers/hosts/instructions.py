"""Reads the instruction files that an agent loads by itself, so that it is not told again what they say."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

MOST_CHARS = 64 * 1024
MOST_FILES = 200
_IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@([^\s\0]{1,1024})", re.S)


def folders_down_to(cwd: Path) -> list[Path]:
    """From the repository's root, if there is one, down to this folder."""
    upward = [cwd, *cwd.parents]
    root = next((index for index, folder in enumerate(upward) if os.path.lexists(folder / ".git")), 0)
    return upward[root::-1]


def down_to(cwd: Path, names: Sequence[str]) -> list[Path]:
    return [folder / name for folder in folders_down_to(cwd) for name in names]


def read_instructions(files: Iterable[Path], *, follow_imports: bool = False) -> str:
    waiting, texts = list(files), dict[str, None]()
    for file in waiting:
        with suppress(OSError, ValueError):
            if len(texts) < MOST_FILES and file.is_file():
                with file.open(encoding="utf-8-sig", errors="replace") as stream:
                    text = stream.read(MOST_CHARS)
                if follow_imports and text not in texts:
                    named = list(filter(None, _IMPORT.findall(text)))[:MOST_FILES]
                    waiting += [file.parent / os.path.expanduser(name) for name in named]  # noqa: PTH111 (never raises)
                texts[text] = None
    return "\n".join(texts)[:MOST_CHARS]
