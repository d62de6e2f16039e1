"""Cuts Markdown into notes: a bullet, a short list or a stretch of prose, each with all that it stands under."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from textwrap import dedent
from typing import NamedTuple

from pipeline.exchange.outline import BOLD_LEVEL, BULLET, Block, as_title, ends_in_colon, ends_sentence, outline
from pipeline.language.headed import may_forbid, with_headings
from pipeline.language.standing import is_standing
from pipeline.text import sentences, shorten, text_length, word_list, words

SHORT, LONG = 300, 800
"""A list stays whole with its lead-in up to the first length. Prose, steps and tables do up to the second."""
_LONGEST_LEAD_IN = 160
_MOST_LEVELS = 4
_MOST_LABEL_WORDS = 3
_LISTS = ("bullets", "numbers")
_HEADS = ("heading", "opening", "closing", "break")
_COMMENT = re.compile(r"\s*<!--.*?(?:-->|\Z)", re.S)
_QUOTED = re.compile(r"^ {0,3}> ?")
_POINTS_AHEAD = re.compile(r"\b(?:following|these|below)\b|以下|下列|如下|下面", re.I)


class Note(NamedTuple):
    line: int
    """Counted from 0."""
    headings: tuple[str, ...]
    lead_ins: tuple[str, ...]
    text: str

    @property
    def content(self) -> str:
        return with_headings((*self.headings, *self.lead_ins), self.text)


_TOP = Note(0, (), (), "")


def split_notes(lines: list[str], outer: Note = _TOP, depth: int = 0) -> Iterator[Note]:
    """`outer` is the bullet or the quote that these lines are the inside of."""

    def under(headings: list[tuple[float, Block]]) -> Note:
        titles = tuple(block.title for _, block in headings if block.title)
        return outer._replace(lead_ins=outer.lead_ins + titles) if depth else outer._replace(headings=titles)

    above: list[tuple[float, Block]] = []
    blocks = outline(lines)
    bare = {block for block, after in pairwise([*blocks, None]) if block and _is_bare(block, after)}
    for heads, run in groupby(blocks, lambda block: block.kind in _HEADS):
        if not heads:
            yield from _Cutter(lines, under(above), depth).cut(list(run))
            continue
        for block in run:
            above = _after(above, block)
            if block in bare and _says_something(block):
                yield under(above[:-1])._replace(line=outer.line + block.first, text=block.title)


def _says_something(heading: Block) -> bool:
    """As "## Never commit secrets" does, with nothing under it."""
    is_stressed = heading.level == BOLD_LEVEL and len(word_list(heading.title)) > _MOST_LABEL_WORDS
    return is_stressed or ends_sentence(heading.title) or is_standing(heading.title)


def _is_bare(block: Block, after: Block | None) -> bool:
    return block.kind == "heading" and (not after or (after.kind == "heading" and after.level <= block.level))


def _after(above: list[tuple[float, Block]], block: Block) -> list[tuple[float, Block]]:
    """The headings and the tags that are open, each with its level."""
    if block.kind == "heading":
        return [*(each for each in above if each[0] < block.level), (block.level, block)]
    if block.kind == "opening" and len(above) < 4 * _MOST_LEVELS:
        return [*above, ((above[-1][0] if above else 0) + 0.01, block)]
    opened = [at for at, (_, tag) in enumerate(above) if tag.kind == "opening" and tag.title.split()[0] == block.title]
    return above[: opened[-1]] if block.kind == "closing" and opened else above


class _Cutter:
    """For the blocks under one heading, or inside one bullet. `outer` says where those lines stand."""

    def __init__(self, lines: list[str], outer: Note, depth: int = 0) -> None:
        self._lines, self._outer, self._depth = lines, outer, depth

    def cut(self, blocks: Sequence[Block]) -> Iterator[Note]:
        prose: list[Note] = []
        for *introduction, block in self._groups(blocks):
            first = (introduction or [block])[0].first
            whole = self._note(first, block.last)
            most = LONG if block.kind != "bullets" else SHORT if introduction else 0
            fits = text_length(whole.text) <= most
            if fits and block.kind not in _LISTS:
                prose.append(whole)
                continue
            yield from _joined(prose)
            prose = []
            yield from [whole] if fits else self._parts(introduction, block)
        yield from _joined(prose)

    def _groups(self, blocks: Sequence[Block]) -> Iterator[list[Block]]:
        """Each block behind the paragraphs that introduce it."""
        group: list[Block] = []
        said = [block for block in blocks if self._text(block.first, block.last)]
        for block, following in zip(said, [*said[1:], None], strict=False):
            group.append(block)
            if not (following and len(group) <= _MOST_LEVELS and self._introduces(block, following)):
                yield group
                group = []

    def _introduces(self, block: Block, following: Block) -> bool:
        text = self._text(block.first, block.last)
        if block.kind != "paragraph":
            return False
        if ends_in_colon(text) or (self._depth and not block.first and following.kind in _LISTS):
            return True
        last = _last_sentence(text)
        is_open = not ends_sentence(last) or bool(_POINTS_AHEAD.search(last))
        return following.kind != "paragraph" and is_open

    def _parts(self, introduction: Sequence[Block], block: Block) -> Iterator[Note]:
        lead_ins = self._outer.lead_ins
        for paragraph in (self._note(each.first, each.last) for each in introduction):
            lead_in = paragraph.text
            if text_length(lead_in) > (SHORT if may_forbid(lead_in) else _LONGEST_LEAD_IN):
                yield paragraph._replace(lead_ins=lead_ins)
                lead_in = _last_sentence(lead_in)
            lead_ins += (shorten(as_title(lead_in), SHORT),)
        if block.kind in _LISTS:
            for first, last in block.items:
                yield from self._item(self._note(first, last)._replace(lead_ins=lead_ins))
        elif block.kind == "quote" and self._depth < _MOST_LEVELS:
            lines = [_QUOTED.sub("", line) for line in self._lines[block.first : block.last]]
            outer = self._note(block.first, block.last)._replace(lead_ins=lead_ins)
            yield from split_notes(lines, outer, self._depth + 1)
        else:
            yield from (part._replace(lead_ins=lead_ins) for part in self._pieces(block))

    def _item(self, item: Note) -> Iterator[Note]:
        opening, _, rest = item.text.partition("\n")
        mark = BULLET.match(opening)
        text = f"{opening[mark.end() if mark else 0 :]}\n{dedent(rest)}".strip()
        number = f"{mark[1]} " if mark and mark[1] else ""
        if text_length(text) <= LONG or self._depth >= _MOST_LEVELS:
            yield from [item._replace(text=number + text)] if words(text) else []
        else:
            numbered = f"({number[:-2]}) {text}" if number else text  # So it opens no list again.
            yield from split_notes(numbered.split("\n"), item, self._depth + 1)

    def _pieces(self, block: Block) -> Iterator[Note]:
        """A table's rows, each under its header; a paragraph's lines, as far as they end sentences; or all of it."""
        if block.kind == "table" and block.last > block.first + 2:
            header = self._text(block.first, block.first + 1)
            rows = (self._note(row, row + 1) for row in range(block.first + 2, block.last))
            yield from (row._replace(text=f"{header}\n{row.text}") for row in rows)
        elif block.kind == "paragraph":
            ends = [row + 1 for row in range(block.first, block.last - 1) if ends_sentence(self._lines[row])]
            yield from _joined([self._note(*span) for span in pairwise([block.first, *ends, block.last])], "\n")
        else:
            yield self._note(block.first, block.last)

    def _note(self, first: int, last: int) -> Note:
        return self._outer._replace(line=self._outer.line + first, text=self._text(first, last))

    def _text(self, first: int, last: int) -> str:
        text = "\n".join(self._lines[first:last])
        return dedent(_COMMENT.sub("", text) if _COMMENT.match(text) else text).strip()


def _last_sentence(paragraph: str) -> str:
    return sentences(" ".join(paragraph.split()))[-1]


def _joined(notes: Sequence[Note], gap: str = "\n\n") -> Iterator[Note]:
    """Neighbours stay together as long as they fit."""
    held: Note | None = None
    for note in notes:
        if held and text_length(held.text + note.text) <= LONG:
            held = held._replace(text=held.text + gap + note.text)
            continue
        yield from [held] if held else []
        held = note
    yield from [held] if held else []
