"""Starts and stops the worker's process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from pipeline.errors import Unavailable
from pipeline.home import Home
from pipeline.models.cache import cache_root
from workers.address import is_running, read_address

RETRY_START_SECONDS = 10
# The worker outlives DSH and needs none of its credentials, so it gets only what a process needs to run.
KEPT_VARIABLES = (
    *("EVOLVING_MEMORY_", "LC_", "LD_LIBRARY_PATH", "LANG", "TZ", "PATH", "HOME", "TMP", "TEMP", "PYTHONUSERBASE"),
    *("SYSTEMROOT", "WINDIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA"),
)
SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")


def spawn(home: Home) -> subprocess.Popen[bytes]:
    """Start a worker without waiting for it. If several start at once, the lock lets one live."""
    with suppress(FileNotFoundError):
        if 0 <= time.time() - home.start_fault.stat().st_mtime < RETRY_START_SECONDS:
            raise start_fault(home)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.upper().startswith(KEPT_VARIABLES) and not any(word in name.upper() for word in SECRET_WORDS)
    }
    # These two belong to one caller, and the worker serves them all.
    for name in ("EVOLVING_MEMORY_MODE", "EVOLVING_MEMORY_PROJECT"):
        kept.pop(name, None)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "evolving_memory", "worker", "run"],
        env=kept | {"EVOLVING_MEMORY_HOME": str(home.root), "EVOLVING_MEMORY_MODEL_CACHE": str(cache_root())},
        cwd=home.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def start_fault(home: Home) -> Unavailable:
    try:
        cause = home.start_fault.read_text(encoding="utf-8")
    except FileNotFoundError:
        cause = "Run `evolving-memory worker run` to see why."
    return Unavailable(f"The worker cannot start. {cause}")


def stop(home: Home, *, patience: float = 15) -> None:
    """Returns once the worker has gone. Ending it by force loses nothing: its jobs are delivered again."""
    signalled: dict[int, float] = {}
    while is_running(home):
        if address := read_address(home):
            if signalled and address.pid not in signalled:
                return  # Another client has started its successor.
            with suppress(ProcessLookupError):
                if address.pid not in signalled:
                    signalled[address.pid] = time.monotonic()
                    os.kill(address.pid, signal.SIGTERM)
                elif time.monotonic() - signalled[address.pid] >= patience:
                    os.kill(address.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        time.sleep(0.02)
