"""How a client finds the worker of a data folder."""

from importlib import metadata

import msgspec
from filelock import FileLock, Timeout

from pipeline.home import Home, remove_file, unwritable

PACKAGE = "evolving-memory"
VERSION = metadata.version(PACKAGE)
"""The version that was installed when this process started."""


class Address(msgspec.Struct, frozen=True):
    pid: int
    version: str
    port: int | None = None
    """None until the worker serves recall."""
    token: str = ""


def is_running(home: Home) -> bool:
    try:
        with FileLock(home.lock, blocking=False):
            # Whatever listens on a dead worker's port now must never be sent a prompt.
            remove_file(home.address)
    except Timeout:
        return True
    except OSError as error:
        raise unwritable(error.strerror) from error
    return False


def read_address(home: Home) -> Address | None:
    """To be trusted only just after `is_running`."""
    try:
        return msgspec.json.decode(home.address.read_bytes(), type=Address)
    except (OSError, msgspec.DecodeError):
        return None
