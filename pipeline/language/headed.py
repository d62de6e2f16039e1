"""A line of a document behind the headings that it stood under, without which a ban would read as advice."""

import re
from collections.abc import Iterable

from pipeline.text import NEGATION

MARK = " ›"
_BLOCK = re.compile(r"```|~~~|[|>]|(?:[-*+]|\d+[.)]) [^\n]*\n")
_BAN = re.compile(
    r"\b(?:forbid|prohibit|disallow|discourag|deprecat|ban(?:s|ned)?\b|bad\b|wrong|incorrect|invalid|anti-?pattern"
    r"|don['’]?ts|pitfall|mistake|off.limits|out of scope)|禁用|禁忌|反例|反模式|错误|红线|[❌🚫⛔✗]",
    re.I,
)


def with_headings(headings: Iterable[str], text: str) -> str:
    """Such as `Never do these › Migrations › Edit one that has shipped.`"""
    opening = " ".join(heading + MARK for heading in headings)
    return opening + ("\n" if _BLOCK.match(text) else " ") + text if opening else text


def split_headings(content: str) -> tuple[tuple[str, ...], str]:
    first, newline, rest = content.partition("\n")
    *headings, opening = f"{first} ".split(f"{MARK} ")
    if not (headings and (text := (opening[:-1] + newline + rest).strip())):
        return (), content
    return tuple(headings), text


def may_forbid(text: str) -> bool:
    """Whether what stands under it may be what not to do. A wrong yes only keeps more words, or two memories."""
    return bool(NEGATION.search(text) or _BAN.search(text))
