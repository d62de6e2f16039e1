"""Finds the files that an import of a folder reads."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pipeline.errors import Fault
from pipeline.exchange.rule_files import MEMORY_BANKS, NAMES, TOOL_FOLDERS, is_on_demand, is_rule_file

SUFFIXES = (".md", ".markdown", ".mdc")
MAX_FOLDER_DEPTH = 32
_DECISIONS = re.compile(r"adrs?|(?:architecture[-_])?decisions?(?:[-_](?:records|log))?", re.I)
_NOT_ITS_OWN = (".git", "pyvenv.cfg", "CACHEDIR.TAG")
"""What marks a folder as another repository, an environment or a build's output."""


def whole_path(file: Path) -> PurePosixPath:
    return PurePosixPath(file.as_posix())


def markdown_files(root: Path, *, is_project: bool = False, folder: str = "") -> Iterator[str]:
    """Paths from the root, in order. Of a hidden folder, only its rules count."""
    if folder.count("/") > MAX_FOLDER_DEPTH:
        if is_project:
            return
        raise Fault(f"{folder} is more than {MAX_FOLDER_DEPTH} folders deep.")
    try:
        with os.scandir(root / folder) as entries:
            names = sorted(name for entry in entries if (name := _wanted(entry, root, is_project)))
    except PermissionError:
        if is_project and folder:  # Such as a container's data.
            return
        raise
    in_tools_folder = any(part in TOOL_FOLDERS for part in folder.split("/"))
    for name in names:
        if name.endswith("/"):
            yield from markdown_files(root, is_project=is_project, folder=folder + name)
        elif not is_on_demand(path := whole_path(root / folder / name)) and (not in_tools_folder or is_rule_file(path)):
            yield folder + name


def _wanted(entry: os.DirEntry[str], root: Path, is_project: bool) -> str | None:
    name, path = entry.name, Path(entry.path)
    if name == "node_modules" or (name.startswith(".") and name not in (*NAMES, *TOOL_FOLDERS, *MEMORY_BANKS)):
        return None
    if entry.is_dir(follow_symlinks=False):
        is_foreign = is_project and (name == "vendor" or any(os.path.lexists(path / mark) for mark in _NOT_ITS_OWN))
        return None if is_foreign else f"{name}/"
    if not name.lower().endswith((*SUFFIXES, ".txt", *NAMES)):
        return None
    if not is_rule_file(whole_path(path)):
        return name if entry.is_file(follow_symlinks=False) and name.lower().endswith(SUFFIXES) else None
    # Rule files are often links to one another. Any other link may lead out of the folder.
    return name if is_inside(path, root) else None


def is_inside(file: Path, root: Path) -> bool:
    """Whether it is a file there, wherever its links lead."""
    real = Path(os.path.realpath(file))
    return real.is_relative_to(root) and os.path.isfile(real)  # noqa: PTH113 (never raises)


def is_for_agents(root: Path, name: str) -> bool:
    """Whether a project's file holds rules, a memory bank or decision records."""
    *folders, _ = name.split("/")
    is_kept = any(folder in MEMORY_BANKS or _DECISIONS.fullmatch(folder) for folder in folders)
    return is_kept or is_rule_file(whole_path(root / name))
