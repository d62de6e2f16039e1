"""Reads Markdown files, each as what it is: rules, decision records, one concept, or notes."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from textwrap import dedent
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from pipeline.capture.paths import repository_root
from pipeline.domain.records import GLOBAL, Memory, derived_id, new_id
from pipeline.errors import Fault
from pipeline.exchange import frontmatter, section
from pipeline.exchange.bundle import CATALOG, INDEX, RESERVED
from pipeline.exchange.concepts import Concepts, is_concept
from pipeline.exchange.decisions import Decision, find_decisions
from pipeline.exchange.filler import is_filler_file, without_filler
from pipeline.exchange.folder_walk import is_inside, markdown_files, whole_path
from pipeline.exchange.notes import Note, split_notes
from pipeline.exchange.outline import ends_in_colon
from pipeline.exchange.reading import Destination, Found, Read, Remark, attempt, catalog_path, imported
from pipeline.exchange.rule_files import INCLUDING, Reach, as_markdown, included_files, is_rule_file, reach_of
from pipeline.language.redact import redact
from pipeline.text import shorten

CLAUDE_INDEX = "MEMORY.md"
FILES_SAMPLED = 50
MOST_HOPS = 5
"""How far a file's included files may include others."""
_SUMMARY_LENGTH = 600
_PLACES_NAMED = 8
_INDEX_LINE = re.compile(r"\W*?\[[^\n]{0,500}?\]\(([^()\n]{1,500}\.md)\)[^\n]*")


def is_bundle(root: Path) -> bool:
    """It says so, or most of its files have a `type`, as all of a bundle's should."""

    def has(key: str, name: str) -> bool:
        return next(attempt(name, 1, lambda: [key in frontmatter.load(root / name).fields])) is True

    if (root / INDEX).is_file() and has("okf_version", INDEX):
        return True
    sample = list(islice(filter(_may_be_concept, markdown_files(root)), FILES_SAMPLED))
    return not (root / CLAUDE_INDEX).exists() and 2 * sum(has("type", name) for name in sample) > len(sample)


def _may_be_concept(name: str) -> bool:
    return name.rpartition("/")[2] not in RESERVED


class Reader:
    """For files under one folder, which are named by their paths from it."""

    def __init__(self, root: Path, to: Destination) -> None:
        self._root, self._to = root, to
        self._top = repository_root(root)
        # Never stored, so that an id tells nothing of the file's name, which is often the title.
        self._salt = new_id()
        self._concepts = Concepts(root, to.project, self._id)
        self._indexed: dict[str, None] = {}
        self._rules_read: dict[tuple[Reach, str], int] = {}
        """For each text, how far the files that it includes have been followed."""
        self._records: list[Memory] = []
        self._replaced: dict[str, str] = {}
        self._left_out: list[str] = []

    def bundle(self) -> Iterator[Found]:
        yield from attempt(CATALOG, 1, self._concepts.catalog)
        yield from self.files(filter(_may_be_concept, markdown_files(self._root)))

    def files(self, names: Iterable[str]) -> Iterator[Found]:
        done = set()
        for name in names:
            done.add(name)
            yield from self._file(name)
        for name in [name for name in self._indexed if name not in done]:
            yield from self._file(name)
        # Only now is it known which records a later one supersedes.
        ids = {record.id for record in self._records}
        for record in self._records:
            heir = next((each for each in (record.superseded_by, self._replaced.get(record.id)) if each in ids), None)
            yield replace(record, state="superseded" if heir else record.state, superseded_by=heir)
        if self._left_out:
            more = " and more" if len(self._left_out) > _PLACES_NAMED else ""
            places = ", ".join(self._left_out[:_PLACES_NAMED]) + more
            yield Remark(f"Left out as template text, changelog or signposts: {len(self._left_out):,} ({places}).")

    def _id(self, name: str) -> str:
        return derived_id(self._salt, name)

    def _file(self, name: str) -> Iterator[Found]:
        is_whole = True
        for found in attempt(name, 1, self._read, name):
            is_whole &= not isinstance(found, Fault)
            yield found
        if is_whole:
            yield Read(self._to.name(self._root / name))

    def _read(self, name: str) -> Iterator[Found]:
        file = self._root / name
        is_rules = is_rule_file(whole_path(file))
        document = frontmatter.load(file, loosely=is_rules or (file.parent / CLAUDE_INDEX).exists())
        written = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        fields = {"said_at": written, "source": self._to.name(file), "in_file": True}
        if is_rules:
            yield from self._rules(name, document._replace(body=as_markdown(document.body)), fields)
        elif is_concept(document):
            yield self._concepts.read(name, document, self._to.name(file))
        elif is_filler_file(name):
            self._left_out.append(name)
        else:
            yield from self._lines(name, document, fields, has_decisions=True)

    def _rules(self, name: str, document: frontmatter.Document, fields: dict[str, Any]) -> Iterator[Found]:
        file = self._root / name
        folder = PurePosixPath() if self._to.project == GLOBAL else whole_path(file.parent.relative_to(self._top))
        reach = reach_of(whole_path(file), document.fields, folder)
        start = 0
        for part in self._with_included(file, document, reach, MOST_HOPS if file.name in INCLUDING else 0):
            if isinstance(part, Remark):
                yield part
            else:
                shown, text = part
                yield from self._lines(shown or name, text, fields | reach._asdict(), start)
                start += text.body_line + text.body.count("\n")

    def _with_included(
        self, file: Path, document: frontmatter.Document, reach: Reach, hops: int, shown: str = ""
    ) -> Iterator[tuple[str, frontmatter.Document] | Remark]:
        """A copy of a file that has been read, or a link to one, gives nothing more."""
        followed = self._rules_read.get((reach, document.body))
        if followed is None:
            yield shown, document
        self._rules_read[reach, document.body] = max(hops, followed or 0)
        for path in included_files(document.body) if hops > (followed or 0) else []:
            other = file.parent / os.path.expanduser(path)  # noqa: PTH111 (never raises)
            if is_inside(other, self._top):
                yield from self._with_included(other, _included(other, path), reach, hops - 1, path)
            elif os.path.lexists(other):
                yield Remark(f"{file.name} includes {path}, which lies outside its folder and was not read.")

    def _lines(
        self,
        name: str,
        document: frontmatter.Document,
        fields: dict[str, Any],
        start: int = 0,
        *,
        has_decisions: bool = False,
    ) -> Iterator[Found]:
        def memory(note: Note, **more: Any) -> list[Memory]:
            path, order = catalog_path(note.headings), start + document.body_line + note.line
            return [imported(self._to.project, note.content, path=path, order=order, **fields, **more)]

        outside, items = section.split("\n" * (document.body_line - 1) + document.body)
        # Redacting comes first, as a cut could part a secret from what shows it to be one.
        lines = [line.rstrip() for line in dedent(redact(outside.replace("\N{NO-BREAK SPACE}", " "))).split("\n")][
            document.body_line - 1 :
        ]
        for number, decision in enumerate(list(find_decisions(lines, document.fields)) if has_decisions else []):
            line = document.body_line + decision.first
            yield from attempt(name, line, self._keep_record, name, number, decision, lines, fields | {"order": line})
            lines[decision.first : decision.last] = [""] * (decision.last - decision.first)
        for found in split_notes(lines):
            line = document.body_line + found.line
            if self._is_index(name, found.text):
                continue
            if not (note := without_filler(found)):
                self._left_out.append(f"{name}:{line}")
            else:
                headings = tuple(title for title in note.headings if title.casefold() != Path(name).name.casefold())
                yield from attempt(name, line, memory, note._replace(headings=headings))
        for item in items:
            note = Note(item.line - document.body_line, (), (), item.text)
            yield from attempt(name, item.line, partial(memory, entry=item.tag), note)

    def _keep_record(
        self, name: str, number: int, decision: Decision, lines: list[str], fields: dict[str, Any]
    ) -> list[Found]:
        def linked(link: str) -> str:
            return self._id(posixpath.normpath(posixpath.join(posixpath.dirname(name), link)))

        if decision.is_template:
            self._left_out.append(f"{name}:{fields['order']}")
            return []
        record = imported(
            self._to.project,
            "\n".join(lines[decision.first : decision.last]),
            **fields | {"said_at": decision.day or fields["said_at"]},
            id=new_id() if number else self._id(name),
            title=shorten(decision.title, _SUMMARY_LENGTH),
            summary=shorten(decision.decided, _SUMMARY_LENGTH),
            state=decision.state,
            superseded_by=next(map(linked, decision.successors), None),
        )
        self._records.append(record)
        if decision.is_in_force:
            self._replaced |= {linked(link): record.id for link in decision.predecessors if linked(link) != record.id}
        return []

    def _is_index(self, name: str, text: str) -> bool:
        """Whether these are lines of Claude Code's index, which stand for the files that they name."""
        if Path(name).name != CLAUDE_INDEX:
            return False
        found = [_INDEX_LINE.fullmatch(line) for line in text.splitlines() if line and not ends_in_colon(line)]
        targets = [(self._root / name).parent / unquote(line[1]).replace("\0", "") for line in found if line]
        if not found or not all(found) or not all(is_inside(target, self._root) for target in targets):
            return False
        self._indexed |= dict.fromkeys(target.resolve().relative_to(self._root).as_posix() for target in targets)
        return True


def _included(file: Path, path: str) -> frontmatter.Document:
    match next(attempt(path, 1, lambda: [frontmatter.load(file, loosely=True)])):
        case Fault() as fault:
            raise Fault(f"it includes {fault}")
        case document:
            return document
