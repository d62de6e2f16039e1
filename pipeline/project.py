"""Which project a folder belongs to."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pipeline import folders, git_files
from pipeline.caller import Caller
from pipeline.folders import Sight, path_id
from pipeline.home import data_folder
from pipeline.text import well_formed

_REMOTE = re.compile(
    r"(?!file:)[\w+]+://(?:.*@)?(?P<host>[^/@]+?)(?::\d*)?(?P<path>/[^@]*)?"
    r"|(?!file:)(?:.*@)?(?P<scp_host>[^/\\:@]{2,}):(?P<scp_path>[^@]*)"
)
_HOME_VARIABLE = "USERPROFILE" if os.name == "nt" else "HOME"

Stamp = tuple[int, int, int] | None
_MANIFESTS = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts")


class _Files:
    """Reads files, and notes every one that an answer rests on, or whose absence it rests on."""

    def __init__(self, data: Path) -> None:
        self.data = data
        self.stamps: dict[str, Stamp] = {}

    def watch(self, file: Path) -> None:
        self.stamps[str(file)] = stamp(str(file))

    def read(self, file: Path, *, first_line: bool = False) -> bytes:
        self.watch(file)
        with suppress(OSError), file.open("rb") as opened:
            return opened.readline() if first_line else opened.read()
        return b""

    def text(self, file: Path, *, first_line: bool = False) -> str:
        return self.read(file, first_line=first_line).decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()

    def recognise(self, sight: Sight) -> tuple[folders.Folder, list[folders.Folder]]:
        self.watch(sight.path)
        self.watch(folders.record_file(self.data, sight.path))
        return folders.recognise(self.data, sight)


class _Repository(NamedTuple):
    top: Path
    """Of the worktree that was asked about."""
    root: Path
    """Of the main worktree."""
    git: Path
    common: Path
    """The git folder that all worktrees share."""
    head: str
    config: str


class _Found(NamedTuple):
    caller: Caller
    root: Path
    files: _Files


def identify(cwd: Path, project: str | None = None) -> Caller:
    caller = _find(cwd).caller
    if named := project or os.environ.get("EVOLVING_MEMORY_PROJECT"):
        return Caller(project=well_formed(named), branch=caller.branch, package=caller.package)
    return caller


def keep_apart(cwd: Path) -> None:
    """Stop suggesting that this folder's project be joined with any that it might be."""
    caller, root, files = _find(cwd)
    folders.dismiss(files.data, root, (*caller.related, *filter(None, [caller.within])))


def normalise_origin(url: str, root: Path) -> str:
    """The same id over SSH and HTTPS, with no credential in it."""
    if not (remote := _REMOTE.fullmatch(url)):
        return path_id(_local_origin(url, root))
    host = re.sub(r"^(?:ssh|altssh|www)\.(?=.*\.)", "", (remote["host"] or remote["scp_host"]).lower())
    path = re.split("[?#]", remote["path"] or remote["scp_path"] or "")[0]
    return f"{host}/{path.strip('/').removesuffix('.git')}".lower()


def stamp(file: str) -> Stamp:
    """Changes whenever the file does."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _find(cwd: Path) -> _Found:
    asked = cwd.absolute(), os.environ.get("EVOLVING_MEMORY_HOME"), os.environ.get(_HOME_VARIABLE)
    found = _inspect(*asked)
    if any(stamp(file) != known for file, known in found.files.stamps.items()):
        _inspect.cache_clear()
        found = _inspect(*asked)
    return found


@lru_cache(maxsize=256)
def _inspect(cwd: Path, *_environment: str | None) -> _Found:
    files = _Files(data_folder())
    files.watch(cwd)  # It may be a link, and come to lead elsewhere.
    cwd = cwd.resolve()
    repository = next(filter(None, (_repository_at(folder, files) for folder in (cwd, *cwd.parents))), None)
    if repository is None:
        return _Found(_caller(Sight(cwd), files), cwd, files)
    # The folder may have had memories of its own before it became part of the repository.
    own = [path_id(cwd)] if cwd != repository.root else []
    whole = _repository_caller(repository, files, own)
    holds_home = Path(os.path.expanduser("~")).resolve().is_relative_to(repository.top)  # noqa: PTH111 (never raises)
    if _is_part(cwd, repository, files, holds_home):
        return _Found(replace(whole, package=_package(cwd, repository.top)), repository.root, files)
    caller = _caller(Sight(cwd), files, within=whole.project)
    # To exclude one's dotfiles is not to exclude everything in the home folder.
    inherited = () if holds_home else (whole.project, *whole.earlier)
    return _Found(replace(caller, earlier=caller.earlier + inherited), cwd, files)


def _package(cwd: Path, top: Path) -> str:
    """The nearest folder below the top that has a manifest of its own, as the packages of a monorepo do."""
    inner = (folder for folder in (cwd, *cwd.parents) if top in folder.parents)
    found = next((folder for folder in inner if any(stamp(str(folder / name)) for name in _MANIFESTS)), None)
    return well_formed(found.relative_to(top).as_posix()) if found else ""


def _repository_at(folder: Path, files: _Files) -> _Repository | None:
    # In a worktree or a submodule `.git` is a file that names the real folder.
    git = folder / ".git"
    if not os.path.isdir(git) and (link := files.text(git)).startswith("gitdir:"):  # noqa: PTH112 (never raises)
        git = (folder / link.removeprefix("gitdir:").strip()).resolve()
    if not (head := files.text(git / "HEAD")):
        return None
    common, root = git, folder
    if shared := files.text(git / "commondir"):
        common = (git / shared).resolve()
        root = common.parent if common.name == ".git" else common
    return _Repository(folder, root, git, common, head, files.text(common / "config"))


def _is_part(cwd: Path, repository: _Repository, files: _Files, holds_home: bool) -> bool:
    """A repository's folders are its own, `build/` too. One that lies over unrelated things has only what it tracks."""
    if cwd == repository.top:
        return True
    ignore_files = (files.text(file) for file in (repository.top / ".gitignore", repository.common / "info/exclude"))
    if not (holds_home or git_files.tracks_only_chosen(repository.config, *ignore_files)):
        return True
    inner = os.fsencode(cwd.relative_to(repository.top).as_posix())
    return git_files.tracks(files.read(repository.git / "index"), repository.config, inner)


def _repository_caller(repository: _Repository, files: _Files, related: list[str]) -> Caller:
    root = repository.root
    remotes = {name: _remote_id(url, root, files) for name, url in git_files.remotes(repository.config).items()}
    first_entry = files.text(repository.common / "logs/HEAD", first_line=True)
    source = git_files.cloned_from(first_entry)
    sight = Sight(root, remotes.get("origin"), first_entry, is_clone=source is not None)
    # The log knows the first origin even if it was changed before the folder was ever seen.
    first_origin = [normalise_origin(source, root)] if source else []
    caller = _caller(sight, files, first_origin, [*related, *remotes.values()])
    return replace(caller, branch=git_files.branch(repository.head))


def _remote_id(url: str, root: Path, files: _Files) -> str:
    """A clone of a folder on this machine has that folder's id, which is not always its plain path."""
    if not _REMOTE.fullmatch(url):
        source = _local_origin(url, root)
        files.watch(record := folders.record_file(files.data, source))
        if stamp(str(record)) and (repository := _repository_at(source, files)):
            first_entry = files.text(repository.common / "logs/HEAD", first_line=True)
            if "origin" not in git_files.remotes(repository.config):
                is_clone = git_files.cloned_from(first_entry) is not None
                return _caller(Sight(source, None, first_entry, is_clone), files).project
    return normalise_origin(url, root)


def _local_origin(url: str, root: Path) -> Path:
    return (root / url.removeprefix("file://")).resolve()


def _caller(
    sight: Sight, files: _Files, earlier: Sequence[str] = (), related: Sequence[str] = (), within: str | None = None
) -> Caller:
    folder, others = files.recognise(sight)
    project = folder.origin or folder.path_id or path_id(sight.path)

    def besides(ids: Iterable[str | None]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each for each in ids if each and each != project))

    ids = besides([path_id(sight.path), *folder.ids(), *earlier])
    replaced = [each for other in others for each in (other.path_id, other.origin)]
    # Only the first origin takes the folder's memories along: a later one may be an unrelated repository's.
    is_first_origin = sight.origin and not folder.repointed
    return Caller(
        project=project,
        former=folder.path_id if is_first_origin else None,
        earlier=ids,
        related=besides(each for each in (*ids, *related, *replaced) if each not in folder.dismissed),
        within=None if within in folder.dismissed else within,
    )
