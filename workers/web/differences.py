"""The words in which two texts differ."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from pipeline.text import HAN

_WORD = re.compile(rf"(?:[^\W{HAN}]+|\S)\s*|\s+")
# Comparing takes time with the product of the lengths, so longer texts go by lines, and past that as a whole.
MOST_PAIRS = 100_000


class Stretch(NamedTuple):
    old: str
    new: str
    same: bool


def differences(old: str, new: str) -> list[Stretch]:
    before, after = _WORD.findall(old), _WORD.findall(new)
    start = _common(before, after)
    end = _common(before[start:][::-1], after[start:][::-1])
    middle = _compare(before[start : len(before) - end], after[start : len(after) - end])
    opening = Stretch("".join(before[:start]), "".join(after[:start]), True)
    closing = Stretch("".join(before[len(before) - end :]), "".join(after[len(after) - end :]), True)
    return [stretch for stretch in (opening, *middle, closing) if stretch.old or stretch.new]


def _common(before: list[str], after: list[str]) -> int:
    pairs = enumerate(zip(before, after, strict=False))
    return next((place for place, (old, new) in pairs if old.strip() != new.strip()), min(len(before), len(after)))


def _compare(before: list[str], after: list[str]) -> list[Stretch]:
    if len(before) * len(after) > MOST_PAIRS:
        before, after = ("".join(words).splitlines(keepends=True) for words in (before, after))
    if len(before) * len(after) > MOST_PAIRS:
        return [Stretch("".join(before), "".join(after), False)]
    matcher = SequenceMatcher(None, [word.strip() for word in before], [word.strip() for word in after])
    return [
        Stretch("".join(before[old_start:old_end]), "".join(after[new_start:new_end]), change == "equal")
        for change, old_start, old_end, new_start, new_end in matcher.get_opcodes()
    ]
