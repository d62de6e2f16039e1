"""Cuts Markdown notes into memories: one for each bullet, and one for each stretch of prose under a heading."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from textwrap import dedent
from typing import NamedTuple

from markdown_it import MarkdownIt

from pipeline.domain.depths import TITLE_LENGTH
from pipeline.domain.records import Memory
from pipeline.exchange.frontmatter import Document
from pipeline.exchange.reading import catalog_path, imported
from pipeline.language.redact import redact
from pipeline.text import shorten, words

PROSE_CHARS = 1200
"""Past this, the next paragraph starts another memory."""
_BULLET = re.compile(r"\s*[-*+]\s*")
_LEADS_IN = re.compile(r"[:：][*_]*$")
_blocks = MarkdownIt("commonmark").disable("inline").parse


class Note(NamedTuple):
    line: int
    headings: tuple[str, ...]
    text: str


def split_notes(document: Document) -> Iterator[Note]:
    lines = document.body.split("\n")
    headings: dict[str, str] = {}
    start = end = 0

    def note(first: int, last: int, bullet: bool = False) -> Iterator[Note]:
        text = "\n".join(line.rstrip() for line in lines[first:last])
        if bullet and (mark := _BULLET.match(text)):
            opening, _, rest = text[mark.end() :].partition("\n")
            text = f"{opening}\n{dedent(rest)}"
        if words(text):
            yield Note(document.body_line + first, tuple(headings.values()), text.strip())

    for kind, first, last, title in _outline(document.body):
        # A list that a colon introduces means little without its introduction, so the two stay together.
        led_in = start < end and _LEADS_IN.search(lines[end - 1].rstrip())
        if kind == "bullets" and not led_in:
            yield from note(start, end)
            start = end = last
        elif kind == "bullet":
            if start == end:
                yield from note(first, last, bullet=True)
        elif re.fullmatch(r"h\d|hr", kind) or (kind == "html" and lines[first].lstrip().startswith("<!--")):
            yield from note(start, end)
            start = end = last
            if kind[1:].isdigit():
                headings = {level: text for level, text in headings.items() if level < kind} | {kind: title}
        else:
            if kind == "p" and not led_in and sum(map(len, lines[start:end])) > PROSE_CHARS:
                yield from note(start, end)
                start = end
            start, end = start if start < end else first, last
    yield from note(start, end)


def _outline(text: str) -> Iterator[tuple[str, int, int, str]]:
    """The outermost blocks, and the items of the outermost bulleted lists."""
    for token, following in pairwise([*_blocks(text), None]):
        if token and token.map:
            first, last = token.map
            if token.level == 0:
                kind = {"bullet_list_open": "bullets", "html_block": "html"}.get(token.type, token.tag)
                yield kind, first, last, following.content if following else ""
            elif token.level == 1 and token.type == "list_item_open" and token.markup in "-*+":
                yield "bullet", first, last, ""


def note_memory(note: Note, name: str, project: str, said_at: datetime) -> list[Memory]:
    # The heading is often what a bullet is about. Redacting comes first, as a cut could hide a secret's form.
    opening = redact(note.text[:4096]).partition("\n")[0]
    title = shorten(f"{redact(note.headings[-1])}: {opening}", TITLE_LENGTH) if any(note.headings[-1:]) else ""
    path = catalog_path(note.headings)
    return [imported(project, note.text, said_at, title=title, path=path, source=name, order=note.line)]
