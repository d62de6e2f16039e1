"""Which project a folder belongs to. It reads git's files itself: git may be absent, and takes milliseconds to run."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.text import well_formed

_ORIGIN = re.compile(
    r'^[ \t]*\[(?i:remote)[ \t]+"origin"\](?:(?!\n[ \t]*\[).)*?(?<!\S)(?i:url)[ \t]*=[ \t]*([^\n]*)', re.M | re.S
)
_VALUE = re.compile(r'"([^"]*)"|(.*?)(?:\s[;#]|$)')
_REMOTE = re.compile(
    r"(?!file:)[\w+]+://(?:.*@)?(?P<host>[^/@]+?)(?::\d*)?(?P<path>/[^@]*)?"
    r"|(?!file:)(?:.*@)?(?P<scp_host>[^/\\:@]{2,}):(?P<scp_path>[^@]*)"
)

Stamp = tuple[int, int, int] | None


class _Found(NamedTuple):
    caller: Caller
    stamps: dict[str, Stamp]
    """Every file that the answer rests on, or whose absence it rests on."""


def identify(cwd: Path, project: str | None = None) -> Caller:
    found = _inspect(cwd.absolute())
    if any(stamp(file) != known for file, known in found.stamps.items()):
        _inspect.cache_clear()
        found = _inspect(cwd.absolute())
    if named := project or os.environ.get("EVOLVING_MEMORY_PROJECT"):
        return replace(found.caller, project=well_formed(named), former=None)
    return found.caller


def normalise_origin(url: str, root: Path) -> str:
    """The same id over SSH and HTTPS, with no credential in it."""
    if not (remote := _REMOTE.fullmatch(url)):
        return _path_id((root / url.removeprefix("file://")).resolve())
    host = re.sub(r"^(?:ssh|altssh|www)\.(?=.*\.)", "", (remote["host"] or remote["scp_host"]).lower())
    path = re.split("[?#]", remote["path"] or remote["scp_path"] or "")[0]
    return f"{host}/{path.strip('/').removesuffix('.git')}".lower()


@lru_cache(maxsize=256)
def _inspect(cwd: Path) -> _Found:
    stamps: dict[str, Stamp] = {}

    def read(file: Path) -> str:
        stamps[str(file)] = stamp(str(file))
        try:
            return file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError:
            return ""

    cwd = cwd.resolve()
    for folder in (cwd, *cwd.parents):
        # In a worktree or a submodule `.git` is a file that names the real folder.
        git = folder / ".git"
        if not os.path.isdir(git) and (link := read(git)).startswith("gitdir:"):  # noqa: PTH112 (never raises)
            git = (folder / link.removeprefix("gitdir:").strip()).resolve()
        if not (head := read(git / "HEAD")):
            continue
        if shared := read(git / "commondir"):
            git = (git / shared).resolve()
            folder = git.parent if git.name == ".git" else git
        return _Found(_repository(folder, head, read(git / "config")), stamps)
    return _Found(Caller(project=_path_id(cwd)), stamps)


def _repository(root: Path, head: str, config: str) -> Caller:
    on_branch = head.startswith("ref: refs/heads/") and not head.endswith("/.invalid")  # That one is reftable's stub.
    branch = head.removeprefix("ref: refs/heads/") if on_branch else None
    value = _VALUE.match(origin[1]) if (origin := _ORIGIN.search(config)) else None
    if url := value and (value[1] or value[2] or "").strip():
        return Caller(project=normalise_origin(url, root), former=_path_id(root), branch=branch)
    return Caller(project=_path_id(root), branch=branch)


def _path_id(folder: Path) -> str:
    # The same bytes must give the same id in every locale.
    return os.fsencode(folder.as_posix()).decode(errors="backslashreplace")


def stamp(file: str) -> Stamp:
    """Changes whenever the file does."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
