"""Text becomes hashed keywords: stemmed words, identifiers whole and in parts, Chinese characters and their pairs."""

import re
import unicodedata
import zlib
from functools import lru_cache
from itertools import pairwise

import Stemmer

from pipeline.text import HAN

_UNSPACED = f"{HAN}\u3040-\u30ff\uac00-\ud7af"
_LETTERS = rf"[^\W_{_UNSPACED}]+"
_WORD = re.compile(rf"[{_UNSPACED}]+|{_LETTERS}(?:(?:[-_./\\:@'’]|__|::){_LETTERS})*")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z\d]+|\d+")
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{7,}")
_NAME = re.compile(r"[a-z][A-Z]|[A-Za-z][-_./\\:\d]|\d[A-Za-z]|\d{3}")
_SHORT_HASH = 7
_LONGEST_WORD = 200

_FUNCTION_WORDS = """
a about after again all also am an and any are as at be because been before being both but by can could did do does
doing for from had has have having he her here hers him his how i i'd i'll i'm i've if in into is it it's its just
let's me my of on or our ours please she should so some such than that that's the their them then there these they this
those to too us very was we we're we've were what what's when where which while who whom whose why will with would you
you're your yours
的 了 吗 呢 吧 啊 呀 是 在 和 与 及 或 把 被 请 我 你 他 她 它 们 这 那 哪 什 么 怎 谁 个 也 都 就 还 又 有
"""
_SKIPPED = frozenset(_FUNCTION_WORDS.split())


def term(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace"))


def terms(text: str) -> list[int]:
    found: list[int] = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text)):
        found += _characters(word) if _IS_UNSPACED(word) else _spellings(word[:_LONGEST_WORD])
    return found


def names(text: str) -> set[int]:
    """The terms that stand for a whole identifier, path, hash or long number."""
    words = _WORD.findall(unicodedata.normalize("NFKC", text))
    return {found for word in words if _NAME.search(word) for found in _spellings(word[:_LONGEST_WORD])[:1]}


def _characters(run: str) -> list[int]:
    """Pairs stand in for words, so no dictionary is needed and a new word is found like any other."""
    codes = [0 if character in _SKIPPED else ord(character) for character in run]
    # Each of these characters takes 16 bits, so a pair is its own hash.
    return [*filter(None, codes), *[first << 16 | second for first, second in pairwise(codes) if first and second]]


@lru_cache(maxsize=1 << 14)
def _spellings(word: str) -> tuple[int, ...]:
    """`src/userStore.ts` is found by itself, by `userStore.ts`, by `user_store` and by "user store"."""
    lower = word.lower().replace("’", "'")
    if lower in _SKIPPED:
        return ()
    if "'" in lower:
        return _spellings(re.split("['’]", word)[0])
    if _HASH.fullmatch(lower):
        return (term(lower[:_SHORT_HASH]),)
    steps = [word, *re.split(r"[/\\:@]+", word), *re.split(r"[/\\:@.]+", word)]
    wholes = ["".join(_PART.findall(name)).lower() if name[:1].isalpha() else name.lower() for name in steps]
    parts = [part.lower() for part in _PART.findall(word)]
    # A stemmer must not be shared between threads, and making one costs less than a lock.
    stems = Stemmer.Stemmer("english", 0).stemWords([part for part in wholes + parts if part and part not in _SKIPPED])
    return tuple(map(term, dict.fromkeys(stems)))
