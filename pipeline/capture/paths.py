"""Names files from the root of their repository, so that a lesson finds them from any folder, clone or worktree."""

import os
from pathlib import Path

from msgspec.structs import replace

from pipeline.domain.turn import RawTurn


def repository_root(folder: Path) -> Path:
    """The top of the worktree that holds this folder, or else the folder. A repository of dotfiles doesn't count."""
    folder, home = Path(os.path.normpath(folder.absolute())), Path(os.path.expanduser("~"))  # noqa: PTH111 (never raises)
    above = (parent for parent in folder.parents if not home.is_relative_to(parent))
    return next((each for each in (folder, *above) if os.path.lexists(each / ".git")), folder)


def from_root(file: str, folder: Path) -> str:
    """A path as an agent that works in `folder` gave it, with forward slashes. One outside the root stays absolute."""
    root, path = repository_root(folder), Path(os.path.normpath(folder.absolute() / file))
    if path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    try:  # The root may be reached through a link, as temporary folders are on macOS.
        return path.resolve().relative_to(root.resolve()).as_posix()
    except (ValueError, OSError, RuntimeError):
        return path.as_posix()


def with_paths_from_root(turn: RawTurn, folder: Path) -> RawTurn:
    calls = (
        replace(call, target=from_root(call.target, folder))
        if call.target and call.action in ("read", "edit")
        else call
        for call in turn.calls
    )
    return replace(turn, calls=tuple(calls))
