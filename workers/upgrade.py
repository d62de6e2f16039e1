"""Notices that another version of the package has been installed under a running worker, and follows it up."""

import json
from contextlib import suppress
from pathlib import Path

from pipeline.errors import Fault
from pipeline.log import describe, log
from workers import address
from workers.dsh.home import dsh_home

_VERSION_FILE = Path(address.__file__)


def is_superseded() -> bool:
    """DSH's hook may be as old as this worker, so nobody else would tell."""
    with suppress(OSError):  # In the middle of an upgrade the file is gone.
        return f'VERSION = "{address.VERSION}"'.encode() not in _VERSION_FILE.read_bytes()
    return False


def refresh_plugin() -> None:
    """Only a copy that runs this very installation. Whether DSH loads it stays as the user has it."""
    folder = dsh_home() / "plugins" / "evolving-memory"
    try:
        if json.loads((folder / "package.json").read_bytes())["version"] != address.VERSION:
            from workers.dsh.install import copy_plugin, own_command
            from workers.operations import tool_schemas

            if json.loads((folder / "installed.json").read_bytes())["command"] == own_command():
                copy_plugin(tool_schemas())
                log("plugin refreshed", version=address.VERSION)
    except FileNotFoundError:
        pass
    except (OSError, ValueError, LookupError, TypeError, Fault) as error:  # `doctor` tells the user.
        log("plugin not refreshed", cause=describe(error))
