"""What the readers of all formats share. A reader yields what it finds, and a fault for each record that is bad."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from pipeline.domain.checks import safe_name, safe_project, safe_text
from pipeline.domain.jobs import LineChanged, LineRemoved
from pipeline.domain.records import GLOBAL, AnyRecord, Memory, Node, new_id
from pipeline.domain.trust import DOCUMENT_CONFIDENCE
from pipeline.errors import Fault
from pipeline.language.redact import redact
from pipeline.store.catalog import MAX_LEVELS
from pipeline.text import well_formed
from pipeline.times import parse_recorded_time

T = TypeVar("T")

MAX_RECORD_BYTES = 1 << 20
MAX_EXTRA_BYTES = 32 * 1024
MAX_DEPTH = 32
WORD_CHARS = 64
_ID = re.compile(r"[0-9a-f]{32}")
NOT_UTF8 = "it is not UTF-8. Save the file as UTF-8."


class Stored(NamedTuple):
    """One record of a backup, after its earlier versions."""

    records: tuple[AnyRecord, ...]
    apart: bool = False
    """The store that was backed up kept it beside a memory with the same text or key."""


class Remark(NamedTuple):
    """Something that the user should know, though nothing is wrong."""

    text: str


class Read(NamedTuple):
    """All of this file has been read, so whatever did not come from it is no longer in it."""

    source: str


Found = Memory | Node | Stored | Remark | Fault | Read | LineChanged | LineRemoved


class Destination(NamedTuple):
    project: str
    """For the records that name none. It may be `GLOBAL`."""
    folder: Path | None = None
    """The project's own, if it is known. Its files are named from there, and so alike in every clone."""

    def name(self, file: Path) -> str:
        """The `source` of what comes from this file."""
        if self.folder and file.is_relative_to(self.folder):
            return safe_text("source", file.relative_to(self.folder).as_posix())
        home = _home()
        path = Path("~", file.relative_to(home)) if file.is_relative_to(home) else file
        return safe_text("source", path.as_posix())

    def file(self, source: str) -> Path:
        return _home() / source[2:] if source.startswith("~/") else (self.folder or Path()) / source


def _home() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (never raises)


class BadLine(Fault):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def attempt(file: str, line: int, read: Callable[..., Iterable[T]], *arguments: object) -> Iterator[T | Fault]:
    """What `read` finds, ended by a fault that names the place if it fails."""
    try:
        yield from read(*arguments)
    except BadLine as error:
        yield Fault(f"{file}, line {error.line}: {error}")
    except UnicodeDecodeError:
        yield Fault(f"{file}, line {line}: {NOT_UTF8}")
    except RecursionError:
        yield Fault(f"{file}, line {line}: it is nested too deeply.")
    except OSError as error:
        yield Fault(f"{file}: it cannot be read ({error.strerror}).")
    except (Fault, ValueError, OverflowError, msgspec.ValidationError) as error:
        yield Fault(f"{file}, line {line}: {error}")


def imported(project: str, content: str, said_at: datetime, **fields: Any) -> Memory:
    """A fact from a document, unless `fields` say otherwise, with its texts redacted and within their limits."""
    texts = {name: safe_text(name, fields[name], content) for name in ("title", "summary") if fields.get(name)}
    names = {
        name: safe_name(name, fields[name]) for name in ("key", "session", "source") if fields.get(name) is not None
    }
    defaults = {"id": new_id(), "kind": "fact", "confidence": DOCUMENT_CONFIDENCE, "speaker": "import"}
    given: dict[str, Any] = defaults | fields | texts | names
    return Memory(project=project, origin="imported", body=safe_text("content", content), said_at=said_at, **given)


def scope_of(project: str) -> str:
    return project if project == GLOBAL else safe_project(project)


def optional_time(written: str | float | None, field: str) -> datetime | None:
    return None if written is None or not str(written).strip() else parse_recorded_time(written, field)


def catalog_path(titles: Iterable[str]) -> tuple[str, ...]:
    """Levels that the catalog has no room for are joined into its last."""
    path = [title for title in titles if title.strip()]
    last = [" / ".join(path[MAX_LEVELS - 1 :])] if len(path) >= MAX_LEVELS else []
    return tuple(safe_text("category", title) for title in path[: MAX_LEVELS - 1] + last)


def redacted(value: Any, depth: int = 0) -> Any:
    """Parsed JSON with every text in it redacted."""
    if isinstance(value, str):
        return _redact_word(value) if len(value) <= WORD_CHARS else redact(well_formed(value))
    if depth > MAX_DEPTH:
        raise Fault(f"it is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, dict):
        return {well_formed(name): redacted(item, depth + 1) for name, item in value.items()}
    return [redacted(item, depth + 1) for item in value] if isinstance(value, list) else value


@lru_cache(maxsize=4096)
def _redact_word(text: str) -> str:
    """Most texts in a record are ids, or words that every record has."""
    return text if _ID.fullmatch(text) else redact(well_formed(text))


def extra_of(fields: dict[str, Any]) -> str:
    """Fields that mean nothing here, as `Memory.extra` keeps them."""
    extra = json.dumps(_labelled(redacted(fields)), ensure_ascii=False, sort_keys=True) if fields else ""
    if len(extra.encode()) > MAX_EXTRA_BYTES:
        raise Fault(f"its other fields have more than {MAX_EXTRA_BYTES:,} bytes.")
    return extra


def _labelled(value: Any, name: str = "") -> Any:
    """A password shows as one only beside its name."""
    if isinstance(value, dict):
        return {redacted(key): _labelled(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_labelled(item, name) for item in value]
    pair = f'{name}: "{value}"'
    return value if (clean := redact(pair)) == pair else clean.removeprefix(f"{name}: ").strip('"')
