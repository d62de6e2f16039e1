"""What the command and the worker both know of a file's imported lines."""

from collections.abc import Collection

from msgspec import Struct

from pipeline.domain.records import Memory

FOLLOWED = (
    *("content", "title", "summary", "state", "superseded_by", "expires_at"),
    *("path", "extra", "source", "in_file", "standing", "only", "cues"),
)
"""The fields that a file decides."""


class Line(Struct, frozen=True):
    """A part of a file that has been imported."""

    said: Memory
    """As imports have left it, without what was changed here."""
    host: str
    """The memory that holds it, as its content or as a repeat."""
    is_shared: bool
    """Another file, or a person, has said the same."""
    is_active: bool


class Tracked(Struct, frozen=True):
    lines: list[Line] = []
    written: dict[str, bool] = {}
    """Those items of a marked section that were written from this store, and whether each has been edited."""


def is_under(source: str, place: str) -> bool:
    """The place `.` is the project's folder."""
    if place != ".":
        return f"{source}/".startswith(f"{place.rstrip('/')}/")
    return not source.startswith(("/", "~/")) and source[1:3] != ":/"


def edited_fields(stored: Memory, filed: Memory, fields: Collection[str]) -> list[str]:
    return [field for field in fields if _settled(getattr(stored, field)) != _settled(getattr(filed, field))]


def _settled(value: object) -> object:
    """Editors change line ends, trailing space and blank lines without being asked."""
    return [line.rstrip() for line in value.strip().splitlines() if line.strip()] if isinstance(value, str) else value
