"""Which words name competing choices, as listed in `alternatives.txt` or shown by a prefix such as "un-"."""

from collections import defaultdict
from importlib.resources import files
from typing import NamedTuple


class Member(NamedTuple):
    section: str
    family: int
    name: str


def _read() -> dict[str, frozenset[Member]]:
    members = defaultdict(set)
    section = ""
    lines = (files("pipeline.language") / "alternatives.txt").read_text(encoding="utf-8").splitlines()
    for family, line in enumerate(lines):
        if line.startswith("["):
            section = line.strip("[]")
        elif not line.startswith("#"):
            for name in line.split():
                for spelling in name.split("/"):
                    members[spelling].add(Member(section, family, name))
    return {spelling: frozenset(found) for spelling, found in members.items()}


_MEMBERS = _read()
_NEGATING_PREFIXES = ("un", "non", "non-", "dis", "in", "im", "ir", "il", "de", "a")
SPELLINGS = frozenset(_MEMBERS)


def memberships(word: str) -> frozenset[Member]:
    word = word.casefold().replace(" ", "_")
    return _MEMBERS.get(word) or _MEMBERS.get(word.removesuffix("s")) or _MEMBERS.get(word + "s") or frozenset()


def rivals(first: str, second: str) -> bool:
    shorter, longer = sorted((first.casefold(), second.casefold()), key=len)
    if len(shorter) > 3 and longer.endswith(shorter) and longer.removesuffix(shorter) in _NEGATING_PREFIXES:
        return True
    return any(a.family == b.family and a != b for a in memberships(first) for b in memberships(second))


def listed_under(section: str, word: str) -> bool:
    return any(member.section == section for member in memberships(word))
