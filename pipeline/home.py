"""The data folder and the files in it."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path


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
        """Why the last worker could not start."""
        return self.root / "worker.fault"

    @property
    def exports(self) -> Path:
        return self.root / "exports"

    @property
    def log(self) -> Path:
        return self.root / "debug" / "runtime.jsonl"


def open_home() -> Home:
    root = Path(os.environ.get("EVOLVING_MEMORY_HOME") or "~/.evolving-memory").expanduser().absolute()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if root.stat().st_mode & 0o077:
        root.chmod(0o700)
    return Home(root)


def write_private(file: Path, data: bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        draft.write(data)
    Path(draft.name).replace(file)
