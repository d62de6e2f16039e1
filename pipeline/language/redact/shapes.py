"""Finds keys by the shape that their vendor gives them."""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from pipeline.language.redact.values import Span, is_mixed

# A pattern sees only this much of the text, which keeps the time linear whatever the pattern is.
_WINDOW = 600
_WORD = r"[A-Za-z0-9_-]"
_START = re.compile(rf"(?<!{_WORD})[A-Za-z0-9](?=[A-Za-z0-9_.:+/=~-]{{15}})")
_REST = re.compile(rf"(?:\.?{_WORD})*+")
# The commonest keys at any length, since vendors change it and people paste a part, and those that Betterleaks lacks.
_LOOSE = {
    "sk-": rf"sk-(?={_WORD}{{0,80}}\d){_WORD}{{20,}}",
    **{
        start: rf"{start}[A-Za-z0-9]{{16,}}"
        for start in ("sk_live_", "rk_live_", "sk_test_", "rk_test_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_")
    },
    **{start: rf"{start}{_WORD}{{20,}}" for start in ("github_pat_", "glpat-", "GOCSPX-", "whsec_", "pypi-AgE")},
    **{start: rf"{start}[A-Za-z0-9]{{30,}}" for start in ("hf_", "npm_", "gsk_", "xai-", "shpat_", "dop_v1_", "AKID")},
    **{start: rf"{start}[A-Z0-9]{{16}}(?![A-Za-z0-9])" for start in ("AKIA", "ASIA")},
    **{start: rf"{start}{_WORD}{{30,}}" for start in ("AIza", "AGE-SECRET-KEY-", "AKLT", "bce-v3/")},
    "LTAI": r"LTAI[A-Za-z0-9]{12,}",
    "xox": r"xox[a-z]-[A-Za-z0-9-]{10,}",
    "xapp-": r"xapp-\d[A-Za-z0-9-]{10,}",
    "ya29.": rf"ya29\.{_WORD}{{20,}}",
    "SG.": rf"SG\.{_WORD}{{16,}}+\.{_WORD}{{16,}}",
}
# Any vendor's prefix before a long run of random characters. The ids of requests and objects are shorter.
_PREFIXED = re.compile(r"(?:[a-z]{2,12}[_-]){1,3}(?P<random>[A-Za-z0-9]{32,})")
# Telegram's and Zhipu's, which have no prefix.
_UNPREFIXED = re.compile(rf"(?:bot)?\d{{8,10}}:AA{_WORD}{{30,}}|[0-9a-f]{{32}}\.[A-Za-z0-9]{{16}}(?![A-Za-z0-9])")


def find_keys(text: str) -> Iterator[Span]:
    position = 0
    while word := _START.search(text, position):
        start, position = word.span()
        if key := _key_at(text, start):
            rest = _REST.match(text, key.end())
            position = rest.end() if rest else key.end()
            yield start, position


def _key_at(text: str, start: int) -> re.Match[str] | None:
    end = start + _WINDOW
    for pattern in _patterns().get(text[start : start + 3].lower(), ()):
        # A name in code can have a vendor's prefix and length, but it is not random.
        if (key := re.compile(pattern, re.ASCII).match(text, start, end)) and not _is_words(key[0]):
            return key
    if (key := _PREFIXED.match(text, start, end)) and is_mixed(key["random"]):
        return key
    return _UNPREFIXED.match(text, start, end)


def _is_words(key: str) -> bool:
    parts = re.split(r"[_./:-]", key)
    return len(parts) > 2 and all(re.fullmatch(r"(?:[a-z]{0,15}|[A-Z]{1,15})\d{0,2}", part) for part in parts)


@cache
def _patterns() -> dict[str, list[str]]:
    """By the first three characters of the key, in lower case. Each is compiled when a text first needs it."""
    published = json.loads(files(__package__).joinpath("betterleaks.json").read_text("utf-8"))["rules"]
    patterns = {start[:3].lower(): list[str]() for start in _LOOSE}
    for start, pattern in _LOOSE.items():
        patterns[start[:3].lower()].append(pattern)
    for rule in published.values():
        for start in rule["starts"]:
            patterns.setdefault(start, []).append(rule["pattern"])
    return patterns
