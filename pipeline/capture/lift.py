"""Reads the user's own words: what is meant to last, and whether the last result was turned down."""

import re

from pipeline.text import sentences

_STANDING = re.compile(r"\b(?:always|never|prefer|from now on)\b|以后|总是|永远|一律|喜欢", re.I)
_FACT = re.compile(r"\bwe (?:use|moved|switched)\b|\blistens on\b|no longer|记住|我们.{0,6}用", re.I)
_PASSING = re.compile(r"[?？]|for now|这次|暂时", re.I)
_REJECTION = re.compile(r"still (?:broken|fail)|revert it|that's wrong|^不对", re.I)


def lasting_statements(text: str) -> tuple[str, ...]:
    found = (s for s in sentences(text) if (_STANDING.search(s) or _FACT.search(s)) and not _PASSING.search(s))
    return tuple(found)[:8]


def is_standing(sentence: str) -> bool:
    return bool(_STANDING.search(sentence))


def rejects(text: str) -> bool:
    return bool(_REJECTION.search(text[:200]))
