"""Remembers what each preview listed, so that its confirmation takes no more, even after a restart. Ids only."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec

from pipeline.domain.jobs import Erase
from pipeline.domain.records import derived_id
from pipeline.errors import Refused
from pipeline.home import Home, write_private

KEPT_SECONDS = 24 * 3600
_LATEST = "latest"


class Listed(msgspec.Struct, frozen=True):
    memories: dict[str, int]
    """Each one's version, by its id."""
    files: tuple[str, ...]


def remember(home: Home, job: Erase, listed: Listed) -> str:
    """Returns the preview's id."""
    data = msgspec.json.encode(listed, order="sorted")
    preview = derived_id(data)[:12]
    for name in (preview, _LATEST):
        write_private(_file(home, job, name), data)
    for file in home.previews.iterdir():
        with suppress(OSError):
            if _is_old(file):
                file.unlink()
    return preview


def recall(home: Home, job: Erase, preview: str | None) -> Listed | None:
    """What this preview of the job listed or, without an id, the latest one. None if there has been none."""
    file = _file(home, job, preview or _LATEST)
    with suppress(FileNotFoundError, msgspec.DecodeError):
        if not _is_old(file):
            return msgspec.json.decode(file.read_bytes(), type=Listed)
    if preview:
        raise Refused("That preview is unknown or more than a day old, so nothing was erased. Preview it again.")
    return None


def forget_latest(home: Home, job: Erase) -> None:
    """A project or a conversation can be erased again, and then starts without a preview."""
    with suppress(OSError):
        _file(home, job, _LATEST).unlink()


def _file(home: Home, job: Erase, preview: str) -> Path:
    return home.previews / derived_id(job.id, job.project, job.session, preview, *job.ids)


def _is_old(file: Path) -> bool:
    return time.time() - file.stat().st_mtime > KEPT_SECONDS
