"""Notices that another version of the package has been installed under a running worker, and follows it up."""

import json
from contextlib import suppress
from importlib import metadata

from pipeline.errors import Fault
from pipeline.log import describe, log
from workers import address
from workers.hosts.dsh.home import dsh_home


def is_superseded() -> bool:
    """Whether another version is installed now. DSH's hook may be as old as this worker, so nobody else would tell."""
    # In the middle of an upgrade the metadata is gone or empty, which Python's versions report in different ways.
    with suppress(metadata.PackageNotFoundError, OSError, KeyError, TypeError):
        return metadata.version(address.PACKAGE) not in (None, address.VERSION)
    return False


def refresh_plugin() -> None:
    """Only a copy that runs this very installation. Whether DSH loads it stays as the user has it."""
    folder = dsh_home() / "plugins" / "evolving-memory"
    try:
        if json.loads((folder / "package.json").read_bytes())["version"] != address.VERSION:
            from workers.hosts.dsh.install import copy_plugin
            from workers.hosts.installing import own_command
            from workers.operations import tool_schemas

            if json.loads((folder / "installed.json").read_bytes())["command"] == own_command():
                copy_plugin(tool_schemas())
                log("plugin refreshed", version=address.VERSION)
    except FileNotFoundError:
        pass
    except (OSError, ValueError, LookupError, TypeError, Fault) as error:  # `doctor` tells the user.
        log("plugin not refreshed", cause=describe(error))
