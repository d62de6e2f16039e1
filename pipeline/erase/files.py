"""The exports and backups that we wrote in the data folder. Any other file there is the user's, and is left alone."""

import mmap
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.home import PARTIAL_BACKUP, SCRATCH, Home
from pipeline.log import log

_EXPORT = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}\.(?:json|md)")
_BACKUP = re.compile(r"(?:format-\d+-version-\d+|damaged-(?:store|queue))-\d{8}-\d{6}-\d{6}")
# What a crash leaves behind may have a name that anybody would choose, so it is also known by what is in it.
_LEFTOVER = re.compile(r"partial|tmp\w{8}")
_COPIED = re.compile(r"store|(?:queue|snapshot)\.db(?:-wal|-shm)?")
_ID = re.compile(rb"[\w-]{8,64}")


def own_files(home: Home, memory_ids: Collection[str] | None = None) -> list[str]:
    """Their paths in the data folder. With ids, only those that can hold one of these memories.

    A backup cannot be searched, so each one counts, but for those of activity.db, which holds no text.
    """
    wanted = None if memory_ids is None else {memory_id.encode() for memory_id in memory_ids}
    return [
        f"{folder.name}/{path.name}"
        for folder in (home.exports, home.backups)
        for path in _entries(folder)
        if _own_parts(path) and (wanted is None or path.is_dir() or _names_any(path, wanted))
    ]


def remove_files(home: Home, names: Iterable[str] | None) -> None:
    """None is all of ours. A file that cannot be removed stays, and must not hold up the writer."""
    found = set(own_files(home))
    for name in found if names is None else found.intersection(names):
        path = home.root / name
        for part in _own_parts(path):
            try:
                shutil.rmtree(part) if part.is_dir() else part.unlink()
            except OSError as error:
                log("file not erased", cause=type(error).__name__)
        with suppress(OSError):  # It was a file, or the user keeps something of their own in it.
            path.rmdir()


def _own_parts(path: Path) -> list[Path]:
    """An export itself, or what we copied into a backup."""
    if path.is_symlink():
        return []
    if path.is_file():
        return [path] if _EXPORT.fullmatch(path.name) else []
    if path.name == PARTIAL_BACKUP or path.name.startswith(SCRATCH):
        return [path]
    entries = _entries(path)
    copied = [entry for entry in entries if _COPIED.fullmatch(entry.name) and not entry.is_symlink()]
    return copied if _BACKUP.fullmatch(path.name) or (_LEFTOVER.fullmatch(path.name) and copied == entries) else []


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _names_any(export: Path, ids: set[bytes]) -> bool:
    """Both formats give each memory's id. A file that cannot be read, or is still empty, may hold any."""
    try:
        with export.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return not all(map(_ID.fullmatch, ids)) or not ids.isdisjoint(found[0] for found in _ID.finditer(data))
    except (OSError, ValueError):
        return True
