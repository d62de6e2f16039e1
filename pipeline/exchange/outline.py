"""The outermost blocks of a Markdown text, as a reader sees them."""

import re
from itertools import pairwise
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.common.html_blocks import block_names

from pipeline.text import text_length

Kind = Literal["heading", "opening", "closing", "break", "paragraph", "bullets", "numbers", "table", "quote", "other"]

BULLET = re.compile(r"\s*(?:[-*+](?=\s|$)|[•·●▪]|(\d{1,9}(?:[.)](?=\s|$)|[、）](?!\d))))[ \t]*")
"""Markdown's, and those that people type in plain text."""
BOLD_LEVEL = 7
"""Of a short bold line, which people write in place of a heading."""
_LONGEST_BOLD_HEADING = 60
_LONGEST_LABEL, _WRAPPED = 40, 60
_BOLD = re.compile(r"[^\w*`-]{0,4}(\*\*|__)[^*]+\1[:：]?")
_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*)(?: [^<>]*)?(?<!/)>")
_EMPHASIS = re.compile(r"(?<![\w/*])\*\*(?=[^\s/*])|(?<=[^\s/*])\*\*(?![\w/*])")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_STOPS = tuple(".!?。！？")
_KINDS: dict[str, Kind] = {
    "p": "paragraph",
    "ul": "bullets",
    "ol": "numbers",
    "table": "table",
    "blockquote": "quote",
    "hr": "break",
}
_parse = MarkdownIt("commonmark").enable("table").disable("inline").parse


class Block(NamedTuple):
    kind: Kind
    first: int
    last: int
    """The line after its last. Both count from 0."""
    title: str = ""
    level: int = 0
    items: tuple[tuple[int, int], ...] = ()


def outline(lines: list[str]) -> list[Block]:
    """The lines must have no trailing space."""
    labels = {number: block for number in range(len(lines)) if (block := _label(lines, number))}
    # As a heading, a label ends the bullet or paragraph before it, and yet changes nothing inside a code block.
    tokens = _parse("\n".join("# label" if at in labels else _as_markdown(line) for at, line in enumerate(lines)))
    found: list[tuple[Block, list[tuple[int, int]]]] = []
    for token, following in pairwise([*tokens, None]):
        if not (token and token.map):
            continue
        first, last = token.map
        if token.type == "list_item_open" and token.level == 1:
            found[-1][1].append((first, last))
        elif token.type == "heading_open" and following and not token.level:
            heading = Block("heading", first, last, as_title(following.content), int(token.tag[1]))
            # A rule right under a paragraph makes a heading of it, which its writer did not mean.
            if token.markup in "-=" and (last > first + 2 or ends_sentence(lines[first])):
                heading = Block("paragraph", first, last - 1)
            found.append((labels.get(first, heading), []))
        elif not token.level:
            found.append((Block(_KINDS.get(token.tag, "other"), first, last), []))
    return [block._replace(items=tuple(items)) for block, items in found]


def _as_markdown(line: str) -> str:
    if not (mark := BULLET.match(line)) or mark[0].isascii():
        return line
    return " " * (len(line) - len(line.lstrip())) + ("1. " if mark[1] else "- ") + line[mark.end() :]


def as_title(text: str) -> str:
    """On one line, without emphasis, the targets of links or a final colon."""
    return " ".join(_EMPHASIS.sub("", _LINK.sub(r"\1", text)).split()).rstrip(":： ")


def ends_sentence(text: str) -> bool:
    return text.rstrip("*_)）").endswith(_STOPS)


def ends_in_colon(text: str) -> bool:
    return text.rstrip("*_ ").endswith((":", "："))


def _label(lines: list[str], number: int) -> Block | None:
    """A line that heads what follows, though Markdown takes it for a part of what precedes."""
    line = lines[number]
    if tag := _TAG.fullmatch(line):
        kind: Kind = "break" if tag[2].lower() in block_names else "closing" if tag[1] else "opening"
        return Block(kind, number, number + 1, line.strip("</>"))
    if _BOLD.fullmatch(line):
        if ends_in_colon(line) or ends_sentence(line) or text_length(line) > _LONGEST_BOLD_HEADING:
            return Block("paragraph", number, number + 1)
        return Block("heading", number, number + 1, as_title(line), BOLD_LEVEL)
    if not line or BULLET.match(line) or line.startswith((" ", "\t", "#", ">", "`", "~", "<", "|")):
        return None
    before, after = lines[number - 1] if number else "", lines[number + 1] if number + 1 < len(lines) else ""
    return Block("paragraph", number, number + 1) if _leads_in(before, line, after) else None


def _leads_in(before: str, line: str, after: str) -> bool:
    """Whether it stands between two lists, or over plain lines. The end of a wrapped bullet does neither."""
    is_short = text_length(line) <= _LONGEST_LABEL
    if not (BULLET.match(before) and BULLET.match(after)):
        return not before and is_short and ends_in_colon(line) and after[:1].isalnum()
    is_bullet_over = ends_sentence(before) or text_length(before) < _WRAPPED
    return ends_in_colon(line) or (is_short and is_bullet_over and not (line[0].islower() or ends_sentence(line)))
