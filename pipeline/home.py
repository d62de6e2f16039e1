"""The data folder and the files in it."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pipeline.errors import Unavailable

TRIAL_BYTES = 64 * 1024
IN_USE_SECONDS = 2
_IN_USE = (5, 32)
"""Windows's errors for a file that another process has open: access denied, and a sharing violation."""
# `backups` may be a link to a folder that has the user's own files, so these names must be ours alone.
PARTIAL_BACKUP, SCRATCH = "evolving-memory-partial", "evolving-memory-scratch-"


@dataclass(frozen=True)
class Home:
    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config.toml"

    @property
    def queue(self) -> Path:
        return self.root / "queue.db"

    @property
    def activity(self) -> Path:
        return self.root / "activity.db"

    @property
    def table(self) -> Path:
        return self.root / "store"

    @property
    def lock(self) -> Path:
        return self.root / "worker.lock"

    @property
    def address(self) -> Path:
        """The running worker's process id, port and token."""
        return self.root / "worker.json"

    @property
    def start_fault(self) -> Path:
        """Why the last worker could not start, and how many in a row could not."""
        return self.root / "worker.fault"

    @property
    def links(self) -> Path:
        """The projects that are linked to a team's server, and their tokens."""
        return self.root / "team.json"

    @property
    def agents(self) -> Path:
        """What `setup` found in each agent's settings, and the tool calls that its hooks have announced."""
        return self.root / "agents"

    @property
    def exports(self) -> Path:
        return self.root / "exports"

    @property
    def backups(self) -> Path:
        """What a migration or a repair found, as it was."""
        return self.root / "backups"

    @property
    def previews(self) -> Path:
        """The ids that the latest previews of a delete listed."""
        return self.root / "previews"

    @property
    def log(self) -> Path:
        return self.root / "debug" / "runtime.jsonl"


def data_folder() -> Path:
    return Path(os.environ.get("EVOLVING_MEMORY_HOME") or "~/.evolving-memory").expanduser().absolute()


def open_home() -> Home:
    root = data_folder()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if root.stat().st_mode & 0o077:
        root.chmod(0o700)
    return Home(root)


def write_private(file: Path, data: bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    file.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=file.parent)
    try:
        with os.fdopen(descriptor, "wb") as draft:
            draft.write(data)
        _once_unused(lambda: Path(name).replace(file))
    finally:
        Path(name).unlink(missing_ok=True)


def remove_file(file: Path) -> None:
    """For a file that other processes read, and that may be gone already."""
    _once_unused(lambda: file.unlink(missing_ok=True))


def _once_unused(change: Callable[[], object]) -> None:
    """Windows neither replaces nor removes a file while it is being read."""
    give_up = time.monotonic() + IN_USE_SECONDS
    while True:
        try:
            change()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > give_up:
                raise
            time.sleep(0.005)


def check_writable(home: Home) -> None:
    try:
        with tempfile.TemporaryFile(dir=home.root) as trial:
            trial.write(bytes(TRIAL_BYTES))
    except OSError as error:
        raise unwritable(error.strerror) from error


def unwritable(cause: object) -> Unavailable:
    return Unavailable(
        f"The data folder cannot be written ({cause}). Free some space, or run `evolving-memory doctor --fix`."
    )


def back_up(home: Home, label: str, *paths: Path) -> Path:
    """Copy these files and folders into a new backup, which gets its name only once it is whole."""
    partial = home.backups / PARTIAL_BACKUP
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        for path in paths:
            if path.is_dir():
                shutil.copytree(path, partial / path.name)
            elif path.exists():
                shutil.copyfile(path, partial / path.name)
        return partial.rename(home.backups / f"{label}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")
    finally:
        shutil.rmtree(partial, ignore_errors=True)
