"""Picks what matters out of a long prompt: the user's own words, and the errors in what they pasted."""

import re
from collections import Counter
from typing import TypeVar

from pipeline.text import HAN, shorten, text_length

T = TypeVar("T")

GIST_LENGTH = 480
_LINE_LENGTH = 240
_MOST_CHARACTERS = 2_000_000
_MOST_LINES = 30_000
_MOST_SHAPES = 2_000

_QUESTION = ("?", "？")
_BREAK = re.compile(r"[\n。]|(?<=？)|(?<=[.?!]) (?=[A-Z])")
_VARYING = b"0123456789abcdef"
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
_ERROR = re.compile(
    r"err[o!]|exception|fatal|fail|panic|denied|refused|not found|no such|can ?not|could not|unable"
    r"|错误|失败|异常|无法",
    re.IGNORECASE,
)
_SPEECH = re.compile(r"\b(?:i|we|you|my|our|please|why|how|what|which|where)\b|[我你请吗呢]|怎么|什么", re.IGNORECASE)
_PROSE = re.compile(rf"(?:[A-Za-z][a-z']*,? ){{3}}|[{HAN}]{{2}}")


def gist(text: str) -> str:
    """A short text as it is; of a long one, the lines that say most, in their order."""
    text = text.strip()
    if len(text) <= GIST_LENGTH and text_length(text) <= GIST_LENGTH:
        return _COLOUR.sub("", text)
    lines = _distinct_lines(text)
    ends = (0, len(lines) - 1)
    worth = [_worth(line) + 2 * (place in ends) - 2 * repeated for place, (line, repeated) in enumerate(lines)]
    chosen: dict[int, str] = {}
    room = GIST_LENGTH
    for place in sorted(range(len(lines)), key=lambda place: (-worth[place], min(place, len(lines) - place))):
        if room < _LINE_LENGTH // 4 or (chosen and worth[place] <= 0):
            break
        chosen[place] = shorten(lines[place][0], min(room, _LINE_LENGTH))
        room -= text_length(chosen[place])
    return "\n".join(chosen[place] for place in sorted(chosen))


def _distinct_lines(text: str) -> list[tuple[str, bool]]:
    """One line of each shape, and whether that shape recurs, as those of a log do."""
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]}\n{text[-_MOST_CHARACTERS // 2 :]}"
    lines = []
    for line in _both_ends(_BREAK.split(_COLOUR.sub("", text)), _MOST_LINES):
        line = line.strip()
        lines += [line] if len(line) <= 2 * _LINE_LENGTH else [line[:_LINE_LENGTH], line[-_LINE_LENGTH // 2 :]]
    shapes = [line.encode(errors="replace").translate(None, _VARYING) for line in lines]
    counts = Counter(shapes)
    example = dict(zip(shapes, lines, strict=True))
    questions = [shape for shape, line in example.items() if line.endswith(_QUESTION)]
    read = {*_both_ends(list(counts), _MOST_SHAPES), *_both_ends(questions, _MOST_SHAPES // 10)}
    return [(line, counts[shape] > 2) for shape, line in example.items() if line and shape in read]


def _both_ends(items: list[T], most: int) -> list[T]:
    return items if len(items) <= most else items[: most // 2] + items[-most // 2 :]


def _worth(line: str) -> int:
    line = line[:_LINE_LENGTH]
    asks = line.endswith(_QUESTION)
    return 3 * asks + 2 * bool(_SPEECH.search(line)) + bool(_PROSE.match(line)) + 3 * bool(_ERROR.search(line))
