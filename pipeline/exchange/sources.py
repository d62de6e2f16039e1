"""Tells which format a file or folder is in, and starts its reader."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import Fault
from pipeline.exchange import json_files, listing, mnemosyne
from pipeline.exchange.backup import FORMAT_PREFIX
from pipeline.exchange.folder_walk import SUFFIXES, is_for_agents, markdown_files, whole_path
from pipeline.exchange.markdown_files import Reader, is_bundle
from pipeline.exchange.planning import Ask, FilePlan, is_filed, plan
from pipeline.exchange.reading import NOT_UTF8, Destination, Found, Read, Remark
from pipeline.exchange.rule_files import TOOL_FOLDERS, is_rule_file

HEAD_BYTES = 64 * 1024
CONCEPT_FIELDS = (
    *("content", "title", "summary", "key", "confidence", "pinned"),
    *("state", "superseded_by", "expires_at", "path", "extra"),
)
_LISTS = re.compile(r'\A\{\s*\n|"(?:ledger|memories|results|entities|relations|items)"\s*:\s*\[|\A[^\n]*?:\s*\[\s*\{')
_DOCUMENT = re.compile(rf'\[\s*\{{|\{{"format": "{FORMAT_PREFIX}')
_LISTING = re.compile(rf"\s*# [^\n]*\s+## [^\n]*\s+{listing.FACTS.pattern}")
_ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b|\x28\xb5\x2f\xfd|.{257}ustar[ \0]", re.S)


class Source(NamedTuple):
    format: str
    records: Iterator[Found]
    revises: tuple[str, ...] = ()
    """The fields that it can change in a memory that has the same id. Empty if its ids are always new."""
    share_read: Callable[[], float] | None = None
    files: Sequence[FilePlan] = ()
    """What becomes of each file of notes or rules."""
    remarks: Sequence[Remark | Fault] = ()
    """What the user should know before agreeing to that."""


@contextmanager
def open_source(
    path: Path, form: str | None, to: Destination, ask: Ask, beside: Sequence[Path] = ()
) -> Iterator[Source]:
    """`beside` are the folders in which agents keep their notes on the project, for an import of its own folder."""
    project = to.project
    if path.is_dir():
        yield _folder(path.resolve(), form, to, ask, beside)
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
            case "notes" | "rules":
                path = path.parent.resolve() / path.name
                yield _planned(form, [(path, Reader(path.parent, to).files([path.name]))], to, ask)
            case _:
                raise Fault(f"The format {form} is a folder, and {path.name} is a file.")


def _folder(path: Path, form: str | None, to: Destination, ask: Ask, beside: Sequence[Path]) -> Source:
    store = mnemosyne.find_store(path) if form in (None, "mnemosyne") else None
    if not (store or form in (None, "okf", "notes", "rules")):
        raise Fault(f"The folder {path.name} is not in the format {form}.")
    is_project = os.path.lexists(path / ".git") or path.name in TOOL_FOLDERS or (path / mnemosyne.FOLDER).is_dir()
    rules = _project(path, to, ask, beside, form) if form == "rules" or (not form and is_project) else None
    if store:
        records = chain(mnemosyne.read_mnemosyne(store, to.project), rules.records if rules else ())
        return (rules or Source("", records))._replace(format="mnemosyne", records=records, revises=("state", "path"))
    if rules:
        return rules
    if form == "okf" or (form is None and is_bundle(path)):
        return Source("okf", _streamed(path, to, ask), CONCEPT_FIELDS)
    names = list(markdown_files(path))
    source = _planned("notes", [(path, Reader(path, to).files(names)), *_whole(beside, to)], to, ask)
    if not (names or source.files):
        raise Fault(f"The folder {path.name} holds no rule file, no Markdown file and no dsh-Mnemosyne store.")
    return source


def _project(path: Path, to: Destination, ask: Ask, beside: Sequence[Path], form: str | None) -> Source | None:
    """What a project keeps for its agents, without its other documents. None if it may be a repository of notes."""
    every = list(markdown_files(path, is_project=True))
    if path.name in TOOL_FOLDERS:  # It also holds the tool's plugins, and what it has noted on other projects.
        every = [name for name in every if "/" not in name or name.startswith("rules/") or path.name == ".clinerules"]
    names = [name for name in every if is_for_agents(path, name)]
    has_rules = any(is_rule_file(whole_path(path / name)) for name in names)
    if not (form or has_rules or (names and not is_bundle(path)) or _had_rules(path, to, ask)):
        return None
    others = len(every) - len(names)
    remarks = [Remark(f"Other Markdown files, which `--format notes` would read too: {others:,}.")] * bool(others)
    return _planned("rules", [(path, chain(Reader(path, to).files(names), remarks)), *_whole(beside, to)], to, ask)


def _had_rules(path: Path, to: Destination, ask: Ask) -> bool:
    """A repository whose last rule file is removed does not turn into a folder of notes."""
    sources = {line.said.source for line in ask(to.name(path), []).lines if line.said.in_file}
    return any(is_rule_file(whole_path(to.file(source))) for source in sources if source)


def _whole(folders: Sequence[Path], to: Destination) -> list[tuple[Path, Iterable[Found]]]:
    return [(folder, Reader(folder, to).files(markdown_files(folder))) for folder in folders]


def _planned(form: str, read: Sequence[tuple[Path, Iterable[Found]]], to: Destination, ask: Ask) -> Source:
    plans = [plan(list(found), path, to, ask) for path, found in read]
    every = [record for each in plans for record in each.records]
    remarks = [record for record in every if isinstance(record, Remark | Fault)]
    records = (record for record in every if not isinstance(record, Remark | Fault))
    # A file by itself says nothing of the folder that it was filed in.
    revises = tuple(field for field in CONCEPT_FIELDS if field != "path" or all(path.is_dir() for path, _ in read))
    return Source(form, records, revises, files=[file for each in plans for file in each.files], remarks=remarks)


def _streamed(path: Path, to: Destination, ask: Ask) -> Iterator[Found]:
    """Our own exports need no plan, so a bundle of any size is never held whole."""
    held = []
    for found in Reader(path, to).bundle():
        if is_filed(found) or isinstance(found, Read):
            held.append(found)
        else:
            yield found
    yield from plan(held, path, to, ask).records


def _recognise(path: Path, head: bytes) -> str:
    if _ARCHIVE.match(head):
        raise Fault(f"{path.name} is an archive. Unpack it, and import what it holds.")
    if b"\0" in head[:4]:
        raise Fault(f"{path.name}: {NOT_UTF8}")
    text, suffix = head.decode("utf-8-sig", errors="replace").lstrip(), path.suffix.lower()
    if _LISTING.match(text[:8192]):
        return "markdown"
    if is_rule_file(whole_path(path.parent.resolve() / path.name)):
        return "rules"
    if suffix in (*SUFFIXES, ".txt") and not text.startswith("{"):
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
