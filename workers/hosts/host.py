"""What the rest of the program needs to know about an agent."""

import importlib
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Protocol

from pipeline.errors import Fault
from workers.hosts import HOSTS
from workers.hosts.dialect import Dialect

Variables = Mapping[str, str]
"""The agent's environment. The worker serves every agent, so its own says nothing."""


class Installer(Protocol):
    """Puts our hooks and tools into an agent, and takes them out again."""

    def install(self, command: str) -> list[Path]:
        """Takes the path of our command, and returns the files that name it now."""

    def uninstall(self) -> bool:
        """Returns whether there was anything to take out."""

    def is_set_up(self) -> bool: ...

    def problem(self) -> str | None:
        """What keeps our hooks from running, and how to mend it."""


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    title: str
    program: str
    folder: Callable[[Variables], Path]
    """Where it keeps its settings."""
    instructions: Callable[[Variables, Path], list[Path]]
    """The files that it loads by itself when it works in a folder. They need not exist."""
    follows_imports: bool = False
    """Whether it also loads the files that those name with `@path`."""
    installer: Installer
    approval: str = ""
    """What the user must still do after `setup`."""
    dialect: Dialect | None = None
    """None if a plugin of ours sends neutral events."""

    @property
    def logs(self) -> ModuleType:
        return _module(self.name, "logs")

    @property
    def headless(self) -> ModuleType:
        return _module(self.name, "headless")

    def is_present(self) -> bool:
        return bool(shutil.which(self.program)) or self.folder(os.environ).is_dir()


def load_host(name: str) -> Host:
    if name not in HOSTS:
        raise Fault(f"There is no agent `{name[:80]}`. The agents are {', '.join(HOSTS)}.")
    host: Host = _module(name, "host").HOST
    return host


def named_folder(variables: Variables, name: str, otherwise: str = "") -> Path:
    """The folder that this variable names, or else the one in the user's home."""
    home = variables.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home()
    return Path(variables.get(name) or Path(home, otherwise)).absolute()


def _module(host: str, name: str) -> ModuleType:
    return importlib.import_module(f"workers.hosts.{host.replace('-', '_')}.{name}")
