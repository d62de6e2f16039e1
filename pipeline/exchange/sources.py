"""Tells which format a file or folder is in, and starts its reader."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import Fault
from pipeline.exchange import json_files, listing, markdown_files, mnemosyne
from pipeline.exchange.backup import FORMAT_PREFIX
from pipeline.exchange.reading import NOT_UTF8, Found

HEAD_BYTES = 64 * 1024
CONCEPT_FIELDS = (
    *("content", "title", "summary", "key", "confidence", "pinned"),
    *("state", "superseded_by", "expires_at", "path", "extra"),
)
_LISTS = re.compile(r'"(?:ledger|memories|results|entities|relations)"\s*:\s*\[')
_DOCUMENT = re.compile(rf'\[\s*\{{|\{{"format": "{FORMAT_PREFIX}')
_LISTING = re.compile(rf"\s*# [^\n]*\s+## [^\n]*\s+{listing.FACTS.pattern}")
_ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b|\x28\xb5\x2f\xfd|.{257}ustar[ \0]", re.S)


class Source(NamedTuple):
    format: str
    records: Iterator[Found]
    revises: tuple[str, ...] = ()
    """The fields that it can change in a memory that has the same id. Empty if its ids are always new."""
    share_read: Callable[[], float] | None = None


@contextmanager
def open_source(path: Path, form: str | None, project: str, known: Callable[[], Mapping[str, str]]) -> Iterator[Source]:
    """`known` gives the ids, by source, of the concepts that the project has imported before."""
    if path.is_dir():
        yield _folder(path.resolve(), form, project, known)
        return
    with path.open("rb", buffering=HEAD_BYTES) as file:
        assert isinstance(file, BufferedReader)
        size, form = path.stat().st_size, form or _recognise(path, file.peek(HEAD_BYTES))
        share = (lambda: 1.0 if file.closed else file.tell() / size) if size and file.seekable() else None
        match form:
            case "jsonl":
                yield Source(form, json_files.read_lines(file, path.name, project), (), share)
            case "json":
                revises = ("content", "expires_at", "extra")
                yield Source(form, json_files.read_document(file, path.name, project), revises, share)
            case "markdown":
                yield Source(form, listing.read_listing(file, path.name, project), ("content", "state"), share)
            case "notes":
                notes = markdown_files.read_notes(path.parent.resolve() / path.name, project, known())
                # A file by itself says nothing of the folder that it was filed in.
                yield Source(form, notes, tuple(field for field in CONCEPT_FIELDS if field != "path"))
            case _:
                raise Fault(f"The format {form} is a folder, and {path.name} is a file.")


def _folder(path: Path, form: str | None, project: str, known: Callable[[], Mapping[str, str]]) -> Source:
    if form in (None, "mnemosyne") and (store := mnemosyne.find_store(path)):
        return Source("mnemosyne", mnemosyne.read_mnemosyne(store, project), ("state", "path"))
    if form not in (None, "okf", "notes"):
        raise Fault(f"The folder {path.name} is not in the format {form}.")
    if not any(markdown_files.markdown_files(path)):
        raise Fault(f"The folder {path.name} holds no dsh-Mnemosyne store and no Markdown file.")
    if form == "okf" or (form is None and markdown_files.is_bundle(path)):
        return Source("okf", markdown_files.read_bundle(path, project, known()), CONCEPT_FIELDS)
    return Source("notes", markdown_files.read_notes(path, project, known()), CONCEPT_FIELDS)


def _recognise(path: Path, head: bytes) -> str:
    if _ARCHIVE.match(head):
        raise Fault(f"{path.name} is an archive. Unpack it, and import what it holds.")
    if b"\0" in head[:4]:
        raise Fault(f"{path.name}: {NOT_UTF8}")
    text, suffix = head.decode("utf-8-sig", errors="replace").lstrip(), path.suffix.lower()
    if _LISTING.match(text[:8192]):
        return "markdown"
    if suffix in (*markdown_files.SUFFIXES, ".txt") and not text.startswith("{"):
        return "notes"
    with suppress(ValueError, RecursionError):
        first = json.loads(text.partition("\n")[0])
        if isinstance(first, dict) and first.keys() & {"content", "memory", "type"}:
            return "jsonl"
    if suffix in (".jsonl", ".ndjson"):
        return "json" if _DOCUMENT.match(text) else "jsonl"
    if text.startswith("[") or _LISTS.search(text):
        return "json"
    if text.startswith("{") or not text:
        return "jsonl"
    raise Fault(f"{path.name} is neither JSON nor Markdown. If it holds notes, add `--format notes`.")
