"""Which projects `excludeProjects` keeps out of memory."""

import os
import re
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pipeline.caller import Caller
from pipeline.project import identify, normalise_origin

FRESH_SECONDS = 5
"""For how long what was read from the disk about an entry is trusted."""
MOST_FOLDERS = 2000
"""How many folders beneath an entry are searched for repositories, the nearest first."""

Parts = tuple[str, ...]

_FOLDER = re.compile(r"[/~]|[A-Za-z]:(?:/|$)")
_SECOND_AT_A_PATH = re.compile(r"~[0-9a-f]{6}$")
_PAGE = re.compile(r"^(https?://[^/]+/[^/]+/.+?)/(?:-|tree|blob)/.*")


def is_excluded(entries: Collection[str], *projects: str | None) -> bool:
    """Whether an entry names any of these ids or folders, which are one project's, or something that holds it."""
    if not entries:
        return False
    entries, period = tuple(entries), int(time.monotonic() // FRESH_SECONDS)
    given = [project for project in projects if project]
    names = _names(entries, period)
    if any(not names.isdisjoint(_holders(project)) for project in given):
        return True
    # An origin alone doesn't say where its repository lies. A caller that knows the folder is spared the search.
    if any(map(_FOLDER.match, given)) or not any("/" in project for project in given):
        return False
    return not _repositories(entries, period).isdisjoint(map(_parts, given))


def is_folder_excluded(entries: Collection[str], folder: Path, caller: Caller) -> bool:
    """Whether work in this folder is excluded, whatever name the caller gives its project."""
    if not entries:
        return False
    paths = (Path(path).as_posix() for path in (folder.absolute(), os.path.realpath(folder)))
    own = identify(folder)
    return is_excluded(entries, caller.project, own.project, own.former, *own.earlier, *paths)


def _parts(name: str) -> Parts:
    """Compared in parts, `/work/app` is no beginning of `/work/app2`. A folder's first part is empty."""
    first, *rest = name.replace("\\", "/").casefold().split("/")
    return (first, *filter(None, rest))


def _holders(project: str) -> list[Parts]:
    """The project itself and each folder, owner or host above it. `owner/name` needs no host."""
    parts = _parts(_SECOND_AT_A_PATH.sub("", project))
    holders = [_parts(project), *(parts[:end] for end in range(1, len(parts) + 1))]
    return [*holders, parts[1:]] if len(parts) > 2 and "." in parts[0] else holders


@lru_cache(maxsize=16)
def _names(entries: tuple[str, ...], _period: int) -> frozenset[Parts]:
    return frozenset(_parts(name) for entry in entries for name in _spellings(entry) if name)


def _spellings(entry: str) -> Iterator[str]:
    yield entry.strip()
    if folder := _folder(entry):
        yield _tidy(entry)
        yield folder.as_posix()
        yield (real := Path(os.path.realpath(folder))).as_posix()
        if os.path.lexists(real / ".git"):
            yield identify(real).project
    elif address := _PAGE.sub(r"\1", _tidy(entry)):
        has_scheme_or_is_scp = re.match(r"[^/]*:(?!\d+(?:/|$))", address)
        yield normalise_origin(address if has_scheme_or_is_scp else f"https://{address}", Path("/"))


def _tidy(entry: str) -> str:
    text = re.sub(r"^file://(?:/(?=[A-Za-z]:))?", "", entry.strip().replace("\\", "/"))
    text = re.sub(r"^(?:\$HOME|\$\{HOME\}|%USERPROFILE%)(?=/|$)", "~", text)
    return re.sub(r"(?<=[/:])\*+/?$", "", text.replace("\0", ""))


def _folder(entry: str) -> Path | None:
    text = _tidy(entry)
    # Settings are UTF-8, which the locale may not be.
    return Path(os.path.expanduser(os.fsdecode(text.encode()))) if _FOLDER.match(text) else None  # noqa: PTH111 (never raises)


@lru_cache(maxsize=16)
def _repositories(entries: tuple[str, ...], _period: int) -> frozenset[Parts]:
    folders = filter(None, map(_folder, entries))
    return frozenset(_parts(identify(root).project) for folder in folders for root in _roots_beneath(folder))


def _roots_beneath(top: Path) -> Iterator[Path]:
    waiting = deque([top])
    for _ in range(MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        if folder != top and os.path.lexists(folder / ".git"):
            yield folder
            continue
        with suppress(OSError), os.scandir(folder) as found:
            waiting.extend(Path(each) for each in found if each.is_dir(follow_symlinks=False) and each.name[0] != ".")
