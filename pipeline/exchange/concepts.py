"""Reads files that hold one memory each: an OKF bundle's concepts, and Claude Code's memory files."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from pipeline.domain.checks import safe_text
from pipeline.domain.records import Memory, Node
from pipeline.domain.turn import Turn
from pipeline.errors import Fault
from pipeline.exchange.bundle import CATALOG, OURS, OWN_FIELDS, Place
from pipeline.exchange.checksums import checksum, with_checksum
from pipeline.exchange.frontmatter import MAX_FILE_BYTES, Document
from pipeline.exchange.reading import BadLine, catalog_path, extra_of, imported, optional_time, redacted, scope_of

MAPPED = ("title", "description", "stale_after", OURS)
STATUSES = ("stable", "draft", "deprecated")
_LINK = re.compile(r"\]\(<?([^()<>#\n]{1,500}\.md)[^()\n]{0,200}\)|\[\[([^\[\]|#\n]{1,200})")
_ID = re.compile(r"[\w-]{8,64}")


def is_concept(document: Document) -> bool:
    metadata = document.fields.get("metadata")
    return bool(document.fields.keys() & {"type", OURS}) or (isinstance(metadata, dict) and "type" in metadata)


def _is_feedback(fields: dict[str, Any]) -> bool:
    """That is Claude Code's type for how the user wants it to work. Its files have a `name`, and OKF's a `title`."""
    typed = fields["metadata"] if isinstance(fields.get("metadata"), dict) and "type" not in fields else fields
    return str(typed.get("type")).lower() == "feedback" and ("name" in fields or "title" not in fields)


class Concepts:
    """`id_of` gives the id for a file, by its path in the bundle."""

    def __init__(self, root: Path, project: str, id_of: Callable[[str], str]) -> None:
        self._root, self._project, self._id = root, project, id_of
        self._places: dict[str, Place] = {}
        self._ours_seen: set[int] = set()

    def catalog(self) -> Iterator[Node]:
        file = self._root / CATALOG
        if file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_FILE_BYTES:
            text = file.read_text(encoding="utf-8-sig")
            if f'"{OURS}"' in text:
                self._places = msgspec.convert(redacted(json.loads(text)), dict[str, dict[str, Place]]).get(OURS, {})
        for folder, place in self._places.items():
            if place.path and (self._root / folder).is_dir():
                summary = safe_text("summary", place.summary)
                yield Node(id="", project=scope_of(place.project), path=catalog_path(place.path), summary=summary)

    def read(self, name: str, document: Document, source: str) -> Memory:
        """`name` is the file's path in the bundle."""
        fields, place = document.fields, self._place(PurePosixPath(name).parent)
        status = _text(document, "status").strip().lower() or "stable"
        memory = imported(
            scope_of(place.project),
            document.body,
            _written_at(document) or datetime.fromtimestamp((self._root / name).stat().st_mtime, UTC),
            id=self._id(name),
            title=_text(document, "title") or _text(document, "name"),
            summary=_text(document, "description"),
            state="archived" if status == "deprecated" else "active",
            expires_at=_time(document, "stale_after", fields.get("stale_after")),
            path=catalog_path(place.path),
            source=source,
        )
        if OURS in fields:
            if status not in STATUSES:
                raise BadLine(document.lines["status"], f"`status` must be one of {', '.join(STATUSES)}.")
            memory = self._as_exported(memory, document)
        else:
            memory = replace(memory, related=self._links(name, document.body), in_file=True)
            memory = replace(memory, standing=_is_feedback(fields))
            memory = replace(memory, title=memory.title or safe_text("title", PurePosixPath(name).stem))
        return replace(memory, extra=extra_of(_unmapped(fields, memory)))

    def _as_exported(self, memory: Memory, document: Document) -> Memory:
        try:
            ours = msgspec.convert(redacted(document.fields[OURS]), dict[str, Any])
            given = {name: ours[name] for name in OWN_FIELDS if ours.get(name) is not None}
            given["said_at"] = optional_time(given.get("said_at"), "said_at") or memory.said_at
            stored = msgspec.convert(msgspec.to_builtins(memory) | {"source": None} | given, Memory)
            derived = msgspec.convert(ours.get("derived") or {}, dict[str, Any])
            parts = msgspec.convert(ours.get("parts"), Turn | None)
            if not (_ID.fullmatch(stored.id) and 0 <= stored.confidence <= 1):
                raise Fault("the id is not one of ours, or the confidence is not between 0 and 1")
        except (Fault, msgspec.ValidationError) as error:
            raise BadLine(document.lines[OURS], f"in `{OURS}`: {error}") from error
        if hash(stored.id) in self._ours_seen:
            raise BadLine(document.lines[OURS], f"another file has this id. Remove `{OURS}` from the copy.")
        self._ours_seen.add(hash(stored.id))
        shown = {"title": _text(document, "title"), "summary": _text(document, "description")}
        blank: dict[str, Any] = {
            depth: "" for depth, text in shown.items() if str(derived.get(depth)) == checksum(text)
        }
        superseded = memory.state != "active" and stored.state == "superseded"
        return replace(
            with_checksum(stored, str(ours.get("checksum", ""))),
            **blank,
            # A turn whose text was edited in the file is that text from now on.
            body=parts if parts and str(parts).strip() == stored.content.strip() else stored.body,
            origin="imported" if stored.is_lesson() and not stored.sources else stored.origin,
            version=1,
            project=scope_of(stored.project),
            state="superseded" if superseded else memory.state,
            superseded_by=stored.superseded_by if memory.state != "active" else None,
        )

    def _place(self, folder: PurePosixPath) -> Place:
        for depth in range(len(folder.parts), -1, -1):
            if place := self._places.get("/".join(folder.parts[:depth])):
                return Place(place.project, (*place.path, *folder.parts[depth:]))
        return Place(self._project, folder.parts)

    def _links(self, name: str, body: str) -> tuple[str, ...]:
        """Links are only matched against the names of files. None is opened."""
        written = (unquote(link) or f"{wiki}.md" for link, wiki in _LINK.findall(body))
        targets = (posixpath.normpath(posixpath.join(posixpath.dirname(name), link)).lstrip("/") for link in written)
        inside = (target for target in dict.fromkeys(targets) if target != name and not re.search(r"\.\.|:|\\", target))
        return tuple(self._id(target) for target in inside if _is_file(self._root / target))


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _unmapped(fields: dict[str, Any], memory: Memory) -> dict[str, Any]:
    """What an export would not write again by itself."""
    extra = {name: value for name, value in fields.items() if name not in MAPPED and value is not None}
    if extra.get("type") == memory.kind:
        del extra["type"]
    if str(extra.get("status")).strip().lower() in ("stable", "deprecated"):
        del extra["status"]
    author = str(extra["generated"].get("by")) if isinstance(extra.get("generated"), dict) else ""
    if OURS in fields and (author == "human:user" or author.startswith("evolving-memory/")):
        del extra["generated"]
    return extra


def _text(document: Document, key: str) -> str:
    value = document.fields.get(key)
    if isinstance(value, dict | list):
        raise BadLine(document.lines[key], f"`{key}` must be text. Put it in double quotes.")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _written_at(document: Document) -> datetime | None:
    generated = document.fields.get("generated")
    if isinstance(generated, dict) and generated.get("at"):
        return _time(document, "generated", generated["at"])
    return _time(document, "timestamp", document.fields.get("timestamp"))


def _time(document: Document, key: str, value: Any) -> datetime | None:
    try:
        return optional_time(value, key)
    except Fault as error:
        raise BadLine(document.lines[key], str(error)) from error
