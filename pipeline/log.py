"""The diagnostic log. It holds event names, ids and numbers: never user text, a credential or an absolute path."""

import json
import logging
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.salvage import database_fault

FILE_BYTES, OLD_FILES = 2 << 20, 2

_logger = logging.getLogger("evolving-memory")
_logger.propagate = False
_logger.addHandler(logging.NullHandler())


def start_log(home: Home) -> None:
    home.log.parent.mkdir(exist_ok=True)
    _logger.addHandler(RotatingFileHandler(home.log, maxBytes=FILE_BYTES, backupCount=OLD_FILES, encoding="utf-8"))
    _logger.setLevel(logging.INFO)


def log(event: str, **facts: object) -> None:
    _logger.info(_line(event, facts))


def log_beside(home: Home, event: str, **facts: object) -> None:
    """For a process other than the worker, which alone rotates the file."""
    with suppress(OSError):
        home.log.parent.mkdir(exist_ok=True)
        with home.log.open("a", encoding="utf-8") as file:
            if file.tell() < 2 * FILE_BYTES:
                file.write(_line(event, facts) + "\n")


def _line(event: str, facts: dict[str, object]) -> str:
    return json.dumps({"at": datetime.now(UTC).isoformat(timespec="milliseconds"), "event": event, **facts})


def describe(error: BaseException) -> str:
    """What went wrong and where. Other libraries' messages quote their input, so those are left out."""
    if isinstance(error, Fault):
        return str(error)
    if told := database_fault(error):
        return told
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    place = "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)[-1:])
    return f"{type(error).__name__}{cause}{place}"
