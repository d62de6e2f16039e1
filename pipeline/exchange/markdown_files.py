"""Reads a Markdown file or a folder of them, as an OKF bundle or as notes."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from pipeline.errors import Fault
from pipeline.exchange import frontmatter
from pipeline.exchange.bundle import CATALOG, INDEX, RESERVED
from pipeline.exchange.concepts import Concepts, is_concept
from pipeline.exchange.notes import note_memory, split_notes
from pipeline.exchange.reading import Found, attempt

SUFFIXES = (".md", ".markdown", ".mdc")
CLAUDE_INDEX = "MEMORY.md"
MAX_FOLDER_DEPTH = 32
FILES_SAMPLED = 50
_INDEX_LINE = re.compile(r"\[[^\n]{0,500}?\]\(([^()\n]{1,500}\.md)\)[^\n]*")


def markdown_files(root: Path, folder: str = "") -> Iterator[str]:
    """Paths from the root, in order. Symbolic links are left alone, since one can lead out of the folder."""
    if folder.count("/") > MAX_FOLDER_DEPTH:
        raise Fault(f"{folder} is more than {MAX_FOLDER_DEPTH} folders deep.")
    with os.scandir(root / folder) as entries:
        names = sorted(name for entry in entries if (name := _wanted(entry)))
    for name in names:
        yield from markdown_files(root, folder + name) if name.endswith("/") else [folder + name]


def _wanted(entry: os.DirEntry[str]) -> str | None:
    if entry.name.startswith(".") or entry.name == "node_modules":
        return None
    if entry.is_dir(follow_symlinks=False):
        return f"{entry.name}/"
    return entry.name if entry.is_file(follow_symlinks=False) and entry.name.lower().endswith(SUFFIXES) else None


def is_bundle(root: Path) -> bool:
    """It says so, or most of its files have a `type`, as all of a bundle's must."""

    def has(key: str, name: str) -> bool:
        return next(attempt(name, 1, lambda: [key in frontmatter.load(root / name).fields])) is True

    if (root / INDEX).is_file() and has("okf_version", INDEX):
        return True
    sample = list(islice(filter(_may_be_concept, markdown_files(root)), FILES_SAMPLED))
    return not (root / CLAUDE_INDEX).exists() and 2 * sum(has("type", name) for name in sample) >= max(len(sample), 1)


def read_bundle(root: Path, project: str, known: Mapping[str, str]) -> Iterator[Found]:
    concepts = Concepts(root, project, known)

    def read(name: str) -> list[Found]:
        if not is_concept(document := frontmatter.load(root / name)):
            raise Fault("it has no frontmatter with a `type`. Begin it with the lines `---`, `type: fact` and `---`.")
        return [concepts.read(name, document)]

    yield from attempt(CATALOG, 1, concepts.catalog)
    for name in filter(_may_be_concept, markdown_files(root)):
        yield from attempt(name, 1, read, name)


def read_notes(path: Path, project: str, known: Mapping[str, str]) -> Iterator[Found]:
    root = path if path.is_dir() else path.parent
    concepts = Concepts(root, project, known)
    linked: dict[str, None] = {}

    def read(name: str) -> Iterator[Found]:
        if is_concept(document := frontmatter.load(root / name)):
            yield concepts.read(name, document)
            return
        written = datetime.fromtimestamp((root / name).stat().st_mtime, UTC)
        for note in split_notes(document):
            if target := _indexed(root, name, note.text):
                linked[target] = None
            else:
                yield from attempt(name, note.line, note_memory, note, name, project, written)

    def read_all(names: Iterable[str]) -> Iterator[Found]:
        for name in names:
            yield from attempt(name, 1, read, name)

    yield from read_all(markdown_files(root) if path.is_dir() else [path.name])
    yield from read_all([] if path.is_dir() else list(linked))


def _indexed(root: Path, name: str, text: str) -> str | None:
    """The file that a line of Claude Code's index stands for."""
    if Path(name).name != CLAUDE_INDEX or not (line := _INDEX_LINE.fullmatch(text)):
        return None
    target = Path(os.path.realpath((root / name).parent / unquote(line[1]).replace("\0", "")))
    inside = target.is_relative_to(root) and os.path.isfile(target)  # noqa: PTH113 (never raises)
    return target.relative_to(root).as_posix() if inside and target.name != CLAUDE_INDEX else None


def _may_be_concept(name: str) -> bool:
    return name.rpartition("/")[2] not in RESERVED
