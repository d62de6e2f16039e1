"""Shortens a text to whole sentences and whole blocks of code, without headings or decoration."""

import re
from collections.abc import Collection
from textwrap import dedent

from pipeline.language.cut import GAP
from pipeline.language.keywords import terms
from pipeline.text import shorten, text_length

_MOST_READ = 8000
_FENCED = re.compile(r"^[ \t]*```[^\n]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
_DECORATION = re.compile(r"[\U0001f300-\U0001faff\u2600-\u27bf\u2b50\ufe0f\ufffd] ?")
_BOLD = re.compile(r"(?<![\w*/])\*\*(?=[^\s/])([^*\n]+)\*\*")
_HEADING = re.compile(r"#{1,6} .*|\*\*[^*]+\*\*[:：]?|[-=*_|: ]{3,}")
_AT_A_CUT = re.compile(rf"[^\n。.!?]{{0,300}}{re.escape(GAP)}(?:[^\n。.!?]{{0,300}}[。.!?]?)")
_BULLET = re.compile(r"^(?:[-*•]|\d+\.) +")
_SENTENCE = re.compile(r"(?:`[^`]{1,400}`|\b(?:e\.g|i\.e)\.|.)+?(?:[。！？]+|[.!?]+(?=\s)|$)")
_STOPS = ".!?:;,。！？：；，"
_LONGEST_CHEER = 60


def excerpt(text: str, asked: Collection[int], most: int, *, end: bool = False) -> str:
    """The parts that share most with the `asked` terms, in their order. Among equals the first wins, or the last."""
    parts = _parts(text if len(text) <= _MOST_READ else f"{text[: _MOST_READ // 2]}\n{text[-_MOST_READ // 2 :]}")
    if not parts or sum(map(text_length, parts)) + 2 * len(parts) <= most:
        return _joined(parts)
    shared = [len({term for term in terms(part) if term in asked}) if asked else 0 for part in parts]
    # A text states its point first or last, whatever words it has there.
    worth = [count + (place in (0, len(parts) - 1)) for place, count in enumerate(shared)]
    order = sorted(range(len(parts)), key=lambda place: (-worth[place], -place if end else place))
    kept, room = [], most
    for place in order:
        if (size := text_length(parts[place]) + 2) <= room:
            kept.append(place)
            room -= size
    if order[0] not in kept and not parts[order[0]].startswith("```") and (not kept or shared[order[0]]):
        return _cut(parts[order[0]], most)
    return _joined([parts[place] for place in sorted(kept)])


def _joined(parts: list[str]) -> str:
    """Only a block of code keeps lines of its own. The items of a list have no stops, so they are given one."""
    stopped = [f"{part};" if part[-1] not in _STOPS and not part.startswith("```") else part for part in parts[:-1]]
    return " ".join(f"\n{part}\n" if part.startswith("```") else part for part in stopped + parts[-1:]).strip()


def _parts(text: str) -> list[str]:
    """The sentences on each side of a gap that capture left are incomplete, and go."""
    parts: list[str] = []
    text = _AT_A_CUT.sub("\n", text) if GAP in text else text
    for place, piece in enumerate(_FENCED.split(text)):
        if place % 2 == 0:
            parts += _sentences(piece)
        elif code := dedent(piece).strip("\n"):
            parts.append(f"```\n{code.rstrip()}\n```" if "\n" in code.strip() else f"`{code.strip()}`")
    return list(dict.fromkeys(part for part in parts if not _is_filler(part))) or parts


def _sentences(prose: str) -> list[str]:
    lines = (_DECORATION.sub("", line).strip() for line in prose.splitlines())
    said = (_BOLD.sub(r"\1", _BULLET.sub("", line)) for line in lines if not _HEADING.fullmatch(line))
    return [sentence.strip() for line in said for sentence in _SENTENCE.findall(line) if sentence.strip()]


def _is_filler(sentence: str) -> bool:
    """A short cheer, or a short lead-in to a list."""
    return sentence.endswith(("!", "！", ":", "：")) and "`" not in sentence and text_length(sentence) <= _LONGEST_CHEER


def _cut(sentence: str, most: int) -> str:
    """The start of a sentence that is too long, up to a space outside any code."""
    start = shorten(sentence, most).removesuffix("…")
    if start.count("`") % 2:
        start = start.rpartition("`")[0]
    elif start[-1:].isascii() and " " in start:
        start = start.rpartition(" ")[0]
    return f"{start.rstrip()}…"
