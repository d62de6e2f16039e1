"""Small text helpers that capture, reconciling and recall share. They treat Chinese and English alike."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"

NEGATION = re.compile(
    r"(?<![\w-])(?:not|no|never|none|nor|neither|nobody|nothing|cannot|without|avoid|dont)(?![\w-])|n['’]t\b"
    "|不(?![同过仅断错管论])|没有?|勿|(?<![级识区类特分性个])别(?![名人的])|未(?![来知])|无(?![论状])|禁止|严禁|避免",
    re.IGNORECASE | re.ASCII,
)

_WIDE = re.compile(f"[{HAN}\u3040-\u30ff\uac00-\ud7af]+")
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SENTENCE_END = re.compile(r"(?<=[。！？；])|(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)\s+|\n")


def well_formed(text: str) -> str:
    """JavaScript strings may hold half a character, which no file or database takes."""
    return _SURROGATE.sub("\ufffd", text)


def plain(text: str) -> str:
    """The form in which two texts count as equal: spacing and the final stop aside. Case can matter in code."""
    return " ".join(unicodedata.normalize("NFC", text).split()).rstrip(".。!！")


def fingerprint(text: str) -> int:
    """A hash of 64 bits that, unlike Python's own, is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def word_list(text: str) -> list[str]:
    """The words in order, without case. Each Chinese character counts as one."""
    return _WORD.findall(text.casefold())


def words(text: str) -> frozenset[str]:
    return frozenset(word_list(text))


def is_subsequence(part: Iterable[object], whole: Iterable[object]) -> bool:
    rest = iter(whole)
    return all(word in rest for word in part)


def negations(text: str) -> int:
    return len(NEGATION.findall(text))


def wide_characters(text: str) -> int:
    return 0 if text.isascii() else len(text) - len(_WIDE.sub("", text))


def text_length(text: str) -> int:
    """A length in English characters: one Chinese character says about as much as three of those."""
    return len(text) + 2 * wide_characters(text)


def estimate_tokens(text: str) -> int:
    """On the high side for both prose and code."""
    return text_length(text) * 10 // 35 + 1


def shorten(text: str, most: int) -> str:
    """One line of at most this weight."""
    line = text[: most * 4]
    if not line.isprintable() or "  " in line:  # Most texts have only single spaces, and splitting is slow.
        line = " ".join(line.split())
    line = line.strip()
    if len(line) <= most and text_length(line) <= most and len(text) <= most * 4:
        return line
    line = line[: most - 1]
    excess = text_length(line) - most + 1
    while excess > 0:
        cut = max(1, excess // 3)
        line, excess = line[:-cut], excess - text_length(line[-cut:])
    return line.rstrip() + "…"
