"""Starts and stops the worker's process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from filelock import FileLock, Timeout

from pipeline.certificates import certificate_variables
from pipeline.errors import Unavailable
from pipeline.home import Home, check_writable, write_private
from pipeline.models.cache import cache_root
from workers.address import is_running, read_address

RETRY_START_SECONDS, LONGEST_RETRY_SECONDS = 10, 300
UNEXPLAINED = "It ends while it starts. Run `evolving-memory worker run` to see why."
# The worker outlives DSH and needs none of its credentials, so it gets only what a process needs to run.
KEPT_VARIABLES = (
    *("EVOLVING_MEMORY_", "LC_", "LD_LIBRARY_PATH", "LANG", "TZ", "PATH", "HOME", "TMP", "TEMP", "PYTHONUSERBASE"),
    *("SYSTEMROOT", "WINDIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "DSH_HOME"),
)
SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")


class Starts(msgspec.Struct, frozen=True):
    """The starts in a row that have not come to serving."""

    count: int = 0
    cause: str | None = None
    """None if the last worker was killed, or crashed, before it could say."""

    @property
    def pause(self) -> float:
        # Being killed once or twice is no sign that the next start will fail.
        failures = self.count if self.cause else self.count - 2
        return min(RETRY_START_SECONDS << min(failures - 1, 10), LONGEST_RETRY_SECONDS) if failures > 0 else 0


def _starts(home: Home) -> Starts:
    try:
        return msgspec.json.decode(home.start_fault.read_bytes(), type=Starts)
    except (OSError, msgspec.DecodeError):
        return Starts()


def note_start(home: Home) -> None:
    """A start counts as failed until the worker takes this back, since a crash leaves it no chance to say so."""
    write_private(home.start_fault, msgspec.json.encode(Starts(_starts(home).count + 1)))


def note_start_fault(home: Home, cause: str) -> None:
    with suppress(OSError):
        write_private(home.start_fault, msgspec.json.encode(Starts(max(_starts(home).count, 1), cause)))


def spawn(home: Home) -> subprocess.Popen[bytes]:
    """Start a worker without waiting for it. If several start at once, the lock lets one live."""
    with suppress(FileNotFoundError):
        if 0 <= time.time() - home.start_fault.stat().st_mtime < _starts(home).pause:
            raise start_fault(home)
    check_writable(home)
    return detach(home, "worker", "run")


def detach(home: Home, *arguments: str) -> subprocess.Popen[bytes]:
    """Run one of our commands in a process that outlives this one, and has none of its credentials."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.upper().startswith(KEPT_VARIABLES) and not any(word in name.upper() for word in SECRET_WORDS)
    } | certificate_variables()
    # These two belong to one caller, and the worker serves them all.
    for name in ("EVOLVING_MEMORY_MODE", "EVOLVING_MEMORY_PROJECT"):
        kept.pop(name, None)
    return subprocess.Popen(
        [sys.executable, "-P", "-X", "utf8", "-m", "evolving_memory", *arguments],
        env=kept | {"EVOLVING_MEMORY_HOME": str(home.root), "EVOLVING_MEMORY_MODEL_CACHE": str(cache_root())},
        cwd=home.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def start_fault(home: Home) -> Unavailable:
    return Unavailable(f"The worker cannot start. {_starts(home).cause or UNEXPLAINED}")


def explain_exit(home: Home) -> Unavailable:
    """For a worker that ended with an error. If it got no further than its imports, nothing has been noted yet."""
    note_start_fault(home, _starts(home).cause or UNEXPLAINED)
    return start_fault(home)


@contextmanager
def kept_away(home: Home) -> Iterator[None]:
    """Stop the worker, and let none start meanwhile."""
    lock = FileLock(home.lock, timeout=0.5)
    while not lock.is_locked:
        stop(home)
        with suppress(Timeout):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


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
