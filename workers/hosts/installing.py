"""What putting ourselves into any agent's folder needs."""

import shutil
import sys
import sysconfig
from pathlib import Path

from pipeline.errors import Fault
from pipeline.home import write_private

NAME = "evolving-memory"


def own_command() -> str:
    user_scripts = sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))
    for folder in (sysconfig.get_path("scripts"), Path(sys.argv[0]).parent, user_scripts):
        if command := shutil.which(str(Path(folder, NAME + (sysconfig.get_config_var("EXE") or "")).absolute())):
            return command
    raise Fault(f"The `{NAME}` command is not in this Python environment. Install the package with pip.")


def write_if_changed(file: Path, data: bytes) -> None:
    """A running agent reloads what is touched. A link, as from a dotfiles repository, stays a link."""
    file = file.resolve()
    if not file.exists():
        write_private(file, data)
    elif file.read_bytes() != data:
        mode = file.stat().st_mode
        write_private(file, data)
        file.chmod(mode)
