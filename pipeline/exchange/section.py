"""The marked section that `rules write` keeps in a Markdown file such as AGENTS.md.

Each memory is one list item, with a comment that names it and holds a checksum of its text as it was written.
Nothing but those items is ever changed, inside the section or outside it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from pipeline.errors import Fault
from pipeline.exchange.checksums import checksum

BEGIN = "<!-- evolving-memory:begin (kept by `evolving-memory rules write`; `import` takes edits back) -->"
END = "<!-- evolving-memory:end -->"
HEADING = "## Rules and lessons"
KEY_LENGTH = 8
TAG_PREFIX = "section:"

_PARSER = MarkdownIt("commonmark", {"maxNesting": 100}).disable("inline")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_NEWLINE = re.compile(r"\r\n|\r|\n")
_MARKER = re.compile(r"\s*<!-- evolving-memory:(begin|end)\b")
_BULLET = re.compile(r" *(?:[-*+]|\d+[.)])[ \t]{0,4}")
_MARK = re.compile(r" ?<!--\s+em:([\w-]{8}):([0-9a-f]{6})\s+-->")
_OUR_COMMENT = re.compile(r"<(\\*)(?=!--\s*(?:em|evolving-memory):)")
# Claude Code and Gemini CLI put the contents of a file in the place of `@path`, unless that is in code.
_MENTION = re.compile(r"(?<![`\\])(`{1,16})(?!`).+?(?<!`)\1(?!`)|(?<!\S)(\\*)(?=@\S)", re.DOTALL)


class Item(NamedTuple):
    key: str
    """The start of its memory's id."""
    written: str
    """The `fingerprint` of its text when it was written."""
    text: str
    lines: range
    """Counted from 0."""

    @property
    def line(self) -> int:
        return self.lines.start + 1

    @property
    def tag(self) -> str:
        """Its key and checksum, as an import carries them to the writer."""
        return f"{TAG_PREFIX}{self.key}:{self.written}"


class NewItem(NamedTuple):
    """An item to be written."""

    key: str
    text: str
    written: str = ""
    """An earlier text's `fingerprint`, if this one is to read as an edit of that."""


class Section(NamedTuple):
    begin: int
    end: int
    items: list[Item]


def fingerprint(text: str) -> str:
    """Editors wrap lines and trim spaces without being asked, so neither counts."""
    return checksum(" ".join(text.split()))[:6]


def split(text: str) -> tuple[str, list[Item]]:
    """The file with the lines that we wrote left blank, and the items among those."""
    if not (section := find_section(text)):
        return text, []
    lines = _LINE.findall(text)
    ours = {section.begin, section.end, *(number for item in section.items for number in item.lines)}
    ours |= {number for number in range(section.begin, section.end) if lines[number].strip() == HEADING}
    return "".join("\n" if number in ours else line for number, line in enumerate(lines)), section.items


def find_section(text: str) -> Section | None:
    """Markers that a code block only quotes are none."""
    if "<!-- evolving-memory:" not in text:
        return None
    text = text.removeprefix("\ufeff")
    lines = _LINE.findall(text)
    blocks = [(token, range(*token.map)) for token in _PARSER.parse(text) if token.map]
    markers = [
        (found[1], span.start)
        for token, span in blocks
        if token.type == "html_block" and (found := _MARKER.match(lines[span.start]))
    ]
    if not markers:
        return None
    if [name for name, _ in markers] != ["begin", "end"]:
        places = ", ".join(f"`{name}` on line {number + 1}" for name, number in markers[:6])
        raise Fault(f"The evolving-memory section needs one `begin` marker and then one `end`, but has {places}.")
    (_, begin), (_, end) = markers
    spans = (span for token, span in blocks if token.type == "list_item_open" and token.level == 1)
    items = (_read_item(lines, range(span.start, min(span.stop, end))) for span in spans if begin < span.start < end)
    return Section(begin, end, list(filter(None, items)))


def rewritten(text: str, replaced: Mapping[Item, NewItem | None], added: Sequence[NewItem]) -> str:
    """The file with these items replaced or removed, and others added behind them."""
    newline = found[0] if (found := _NEWLINE.search(text)) else "\n"
    if added and not find_section(text):
        body = text.removeprefix("\ufeff")
        gap = newline * (2 - min(len(_NEWLINE.findall(body[len(body.rstrip("\r\n")) :])), 2)) if body else ""
        text += gap + newline.join([BEGIN, HEADING, "", "", END, ""])
    if not (section := find_section(text)):
        if added:
            raise Fault("The file ends inside a code block or a comment. Close that, and try again.")
        return text
    lines = _LINE.findall(text)
    for item, new in replaced.items():
        lines[item.lines.start : item.lines.stop] = [_item(new, newline) if new else ""] + [""] * (len(item.lines) - 1)
    after = section.items[-1].lines.stop if section.items else _first_place(lines, section)
    lines.insert(after, "".join(_item(new, newline) for new in added))
    result = "".join(lines)
    kept = (replaced.get(item, NewItem(item.key, item.text)) for item in section.items)
    again = find_section(result)
    if not again or [item.key for item in again.items] != [new.key for new in (*filter(None, kept), *added)]:
        raise Fault("The section would not read back as it was written, so nothing was changed. Pick fewer memories.")
    return result


def _first_place(lines: list[str], section: Section) -> int:
    """Before the blank line that ends the section, unless that is the one under its heading."""
    last = range(section.end - 1, section.begin, -1)
    return next((one for one, above in pairwise(last[:2]) if not (lines[one] + lines[above]).strip()), section.end)


def _item(new: NewItem, newline: str) -> str:
    """Further lines are indented, so that no text can pass for another item or a marker."""
    first, *rest = (line.rstrip() for line in _escaped(new.text.strip(), lambda slashes: slashes + "\\").splitlines())
    mark = f"<!-- em:{new.key}:{new.written or fingerprint(new.text)} -->"
    lines = [f"- {first} {mark}", *(f"  {line}" if line else "" for line in rest)]
    return newline.join([*lines, ""])


def _read_item(lines: list[str], span: range) -> Item | None:
    while not lines[span[-1]].strip():
        span = span[:-1]
    bullet = _BULLET.match(lines[span.start])
    width = bullet.end() if bullet else 0
    rest = (re.sub(f"^ {{0,{width}}}", "", lines[number]) for number in span[1:])
    text = "\n".join(line.rstrip() for line in (lines[span.start][width:], *rest))
    if not (mark := _MARK.search(text)):
        return None
    text = _escaped(_MARK.sub("", text, count=1).strip(), lambda slashes: slashes[1:])
    return Item(mark[1], mark[2], text, span)


def _escaped(text: str, change: Callable[[str], str]) -> str:
    """Changes the backslashes before what would be taken for our comment, or for a file to be included."""
    text = _OUR_COMMENT.sub(lambda found: "<" + change(found[1]), text)
    return _MENTION.sub(lambda found: found[0] if found[1] else change(found[2]), text)
