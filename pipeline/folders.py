"""Tells a folder from others that had its path, and remembers the ids that it has had.

A path alone does not say whose memories lie under it, and nothing may be written into the user's folders. So the data
folder holds a small file for each path. Callers write it, since a capture needs its project before any worker runs.
"""

import ctypes
import hashlib
import os
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pipeline.home import write_private

MOST_REMEMBERED = 20
"""Of the folders at one path, and of one folder's earlier ids."""

_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_BYTES = 256
_STATX_MASK_AND_BTIME = struct.Struct("=I76xqI")


class Folder(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    mark: str
    """What the file system gave this folder, and gives no later one at its path."""
    history: str = ""
    """A hash of the first entry in its repository's log, which a copy of the repository has too."""
    path_id: str | None = None
    """The id that it has had for lack of an origin."""
    origin: str | None = None
    repointed: bool = False
    """Whether it has had another origin than this."""
    earlier: tuple[str, ...] = ()
    """Its earlier origins, and its ids from before it was moved."""
    dismissed: tuple[str, ...] = ()
    """Projects that the user has said are not this one."""

    def ids(self) -> tuple[str, ...]:
        return tuple(filter(None, (*self.earlier, self.path_id, self.origin)))


class Sight(NamedTuple):
    """A folder as it is now."""

    path: Path
    origin: str | None = None
    first_log_entry: str = ""
    is_clone: bool = False


def path_id(folder: Path) -> str:
    # The same bytes must give the same id in every locale.
    return os.fsencode(folder.as_posix()).decode(errors="backslashreplace")


def record_file(data: Path, folder: Path) -> Path:
    return data / "folders" / f"{_hash(path_id(folder))}.json"


def recognise(data: Path, sight: Sight) -> tuple[Folder, list[Folder]]:
    """The record of this folder, brought up to date, and those of the others that have had its path."""
    file = record_file(data, sight.path)
    known = _read(file)
    try:
        mark, moved_mark = _marks(sight.path)
    except OSError:  # It has gone, so whoever names it means the last one there.
        return (known[-1], known[:-1]) if known else (Folder(mark="", path_id=path_id(sight.path)), [])
    history = _hash(sight.first_log_entry) if sight.first_log_entry else ""
    same = next((each for each in reversed(known) if _is_same(each, mark, history, sight)), None)
    others = [each for each in known if each is not same]
    moved_file = data / "folders" / f"{_hash(moved_mark)}.json" if moved_mark else None
    if same is None:
        moved = _read(moved_file) if moved_file and all(each.mark != mark for each in known) else []
        same = Folder(mark=mark, earlier=moved[0].ids() if moved else ())
    folder = _with_origin(replace(same, mark=mark, history=history or same.history), sight, others)
    if known[-1:] != [folder]:
        # One with a path id always stays, so that no later folder is given the plain path again.
        oldest = [each for each in others[:-MOST_REMEMBERED] if each.path_id][:1]
        _write(file, [*oldest, *others[-MOST_REMEMBERED:], folder])
    if moved_file and _read(moved_file) != [folder]:
        _write(moved_file, [folder])
    return folder, others


def dismiss(data: Path, folder: Path, projects: tuple[str, ...]) -> None:
    """Record that the folder that was last recognised at this path is none of these projects."""
    file = record_file(data, folder)
    if known := _read(file):
        dismissed = tuple(dict.fromkeys((*known[-1].dismissed, *projects)))
        write_private(file, msgspec.json.encode([*known[:-1], replace(known[-1], dismissed=dismissed)]))


def _is_same(known: Folder, mark: str, history: str, sight: Sight) -> bool:
    if history and history == known.history:
        return True
    # Git clones only into an empty folder, so whatever was in this one before has gone.
    is_new_clone = sight.is_clone and not (known.origin and known.origin == sight.origin)
    return mark == known.mark and not is_new_clone


def _with_origin(folder: Folder, sight: Sight, others: list[Folder]) -> Folder:
    if folder.origin and folder.origin != sight.origin:
        earlier = tuple(dict.fromkeys((*folder.earlier, folder.origin)))
        folder = replace(folder, earlier=earlier[-MOST_REMEMBERED:], repointed=True)
    if not (sight.origin or folder.path_id):
        # Derived and not drawn, so that two processes that come at once agree.
        suffix = f"~{_hash(folder.mark + folder.history)[:6]}" if any(each.path_id for each in others) else ""
        folder = replace(folder, path_id=path_id(sight.path) + suffix)
    return replace(folder, origin=sight.origin)


def _marks(folder: Path) -> tuple[str, str | None]:
    """What tells the folder from others at its path, and what finds it again after a move, if anything can."""
    status = folder.stat()
    inode = f"inode {status.st_ino}"
    if sys.platform != "linux":  # APFS and NTFS give no number twice.
        return inode, f"{inode} on {status.st_dev}"
    # Linux gives a removed folder's inode to the next one, and a mount may renumber them.
    born = _birth_time(folder)
    return (born, f"{inode} {born}") if born else (inode, None)


def _birth_time(folder: Path) -> str | None:
    """Python's own `stat` lacks it on Linux. The layout is in statx(2)."""
    result = ctypes.create_string_buffer(_STATX_BYTES)
    if not (statx := _statx()) or statx(_AT_FDCWD, os.fsencode(folder), 0, _STATX_BTIME, result):
        return None
    given, seconds, nanoseconds = _STATX_MASK_AND_BTIME.unpack_from(result)
    return f"born {seconds}.{nanoseconds:09}" if given & _STATX_BTIME and seconds else None


@cache
def _statx() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _read(file: Path) -> list[Folder]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[Folder])
    except (OSError, ValueError):
        return []


def _write(file: Path, folders: list[Folder]) -> None:
    # A full disk must not stop recall, and the data folder is `open_home`'s to make.
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        write_private(file, msgspec.json.encode(folders))
