"""Writes an Open Knowledge Format 0.2 bundle, whose folders are the catalog."""

import json
import os
import re
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import msgspec

from pipeline.domain.depths import summary_of, title_of
from pipeline.domain.records import GLOBAL, Memory, Node
from pipeline.domain.turn import Turn
from pipeline.exchange import frontmatter
from pipeline.exchange.checksums import checksum, text_checksum

OURS = "evolving_memory"
"""The frontmatter key for what OKF has no key for."""
CATALOG = "catalog.json"
"""It tells each folder's project and true titles, which a safe name cannot."""
INDEX = "index.md"
RESERVED = (INDEX, "log.md")
SOURCE_PREFIX = "okf:"
"""Of the concepts that release 0.1.0 imported."""
OWN_FIELDS = (
    *("id", "project", "entry", "kind", "key", "confidence", "state", "superseded_by", "pinned", "standing"),
    *("rejected", "unhelpful", "speaker", "said_at", "session", "turn", "branch", "source", "in_file", "related"),
    *("origin", "category", "broad", "only", "cues", "distilled", "sources", "agent", "place", "demoted"),
    *("discarded_at", "ranked_at"),
)
NAME_CHARS = 40
MOST_SOURCES = 20
MOST_PARTS_CHARS = frontmatter.MAX_FRONTMATTER_CHARS // 4
_UNUSABLE = re.compile(r"con|prn|aux|nul|(com|lpt)\w|node_modules|index|log|", re.I)


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    project: str
    path: tuple[str, ...] = ()
    summary: str = ""


def write_bundle(root: Path, records: Iterable[object], project: str | None, producer: str) -> int:
    """`project` has its catalog at the root; any other gets a folder. Returns the number of memories."""
    folders, count = _Folders(root, project), 0
    for record in records:
        if isinstance(record, Memory):
            _write_concept(root / folders.of(record.project, record.path), record, producer)
            count += 1
        elif isinstance(record, Node) and record.active:
            folders.places[folders.of(record.project, record.path)] = Place(record.project, record.path, record.summary)
    folders.finish()
    return count


class _Folders:
    def __init__(self, root: Path, project: str | None) -> None:
        self._root = root
        self.places = {"": Place(project)} if project else {}
        self._names: dict[tuple[str, tuple[str, ...]], str] = {(project, ()): ""} if project else {}
        self._taken: set[str] = set()
        _append(root / INDEX, frontmatter.dump({"okf_version": "0.2"}, "# Memories\n"))

    def of(self, project: str, path: tuple[str, ...]) -> str:
        if (project, path) not in self._names:
            parent, title = self.of(project, path[:-1]) if path else "", _title(Place(project, path))
            name = stem = PurePosixPath(parent, _safe(title if path else re.split(r"[/\\]", title)[-1])).as_posix()
            # Many file systems ignore case.
            while name.casefold() in self._taken:
                name = f"{stem}-{len(self._taken)}" if name == stem else f"{name}-2"
            self._taken.add(name.casefold())
            self._names[project, path], self.places[name] = name, Place(project, path)
            (self._root / name).mkdir()
            _append(self._root / name / INDEX, f"# {_escaped(title)}\n\n")
        return self._names[project, path]

    def finish(self) -> None:
        headed: set[Path] = set()
        for name, place in sorted(self.places.items()):
            if name:
                index = (self._root / name).parent / INDEX
                heading = "" if index in headed else "\n# Folders\n\n"
                headed.add(index)
                _append(index, heading + _bullet(_title(place), f"{PurePosixPath(name).name}/{INDEX}", place.summary))
        (self._root / CATALOG).write_bytes(msgspec.json.format(msgspec.json.encode({OURS: self.places})))


def _write_concept(folder: Path, memory: Memory, producer: str) -> None:
    # A concept from another bundle keeps its name, so that the links to it still hold.
    is_whole_file = (memory.in_file and memory.title) or (memory.source or "").startswith(SOURCE_PREFIX)
    earlier = PurePosixPath(memory.source or "").stem if is_whole_file else ""
    stem = _safe(title_of(memory))
    names = [earlier] if earlier == _safe(earlier) else []
    names += [f"{stem}-{_safe(memory.id[:8])}", f"{stem}-{_safe(memory.id)}"]
    file = next((file for name in names if not (file := folder / f"{name}.md").exists()), folder / f"{names[-1]}.md")
    with file.open("x", encoding="utf-8", newline="") as out:
        out.write(frontmatter.dump(_fields(memory, producer), memory.content))
    _append(folder / INDEX, _bullet(title_of(memory), file.name, summary_of(memory)))


def _fields(memory: Memory, producer: str) -> dict[str, Any]:
    stored, shown = msgspec.to_builtins(memory), {"title": title_of(memory), "summary": summary_of(memory)}
    if sources := stored.get("sources"):
        stored["sources"] = [sources[0], *sources[1:][1 - MOST_SOURCES :]]
    ours = {name: stored[name] for name in OWN_FIELDS if name in stored}
    ours |= {"project": memory.project, "origin": memory.origin, "checksum": text_checksum(memory)}
    if isinstance(memory.body, Turn) and len(json.dumps(stored["content"])) <= MOST_PARTS_CHARS:
        ours["parts"] = stored["content"]
    ours["derived"] = {depth: checksum(text) for depth, text in shown.items() if depth not in stored}
    author = "human:user" if memory.speaker == "user" else producer
    fields = {"type": memory.kind, "title": shown["title"], "description": shown["summary"]}
    fields |= {"generated": {"by": author, "at": stored["said_at"]}} | json.loads(memory.extra or "{}")
    if memory.state != "active":
        fields["status"] = "deprecated"
    if memory.expires_at:
        fields["stale_after"] = stored["expires_at"]
    return fields | {OURS: ours}


def _title(place: Place) -> str:
    return place.path[-1] if place.path else "Global" if place.project == GLOBAL else place.project


def _safe(title: str) -> str:
    """A name that every file system takes, and that leads nowhere else."""
    spellable = os.fsdecode(unicodedata.normalize("NFKC", title).encode(sys.getfilesystemencoding(), "replace"))
    name = re.sub(r"[^\w-]+", "-", spellable).strip("-")[:NAME_CHARS].rstrip("-")
    return f"{name}_" if _UNUSABLE.fullmatch(name) else name


def _bullet(title: str, link: str, description: str) -> str:
    return f"* [{_escaped(title)}]({quote(link)})" + (f" - {_escaped(description)}\n" if description else "\n")


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&]", r"\\\g<0>", " ".join(text.split()))


def _append(file: Path, text: str) -> None:
    with file.open("a", encoding="utf-8", newline="") as out:
        out.write(text)
