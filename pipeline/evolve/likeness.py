"""Tells whether two memories teach the same thing. When unsure, they don't."""

import re
from functools import lru_cache

from pipeline.domain.records import Memory
from pipeline.evolve.command_fixes import Slip, slips_of
from pipeline.language.cut import TROUBLE
from pipeline.language.keywords import terms
from pipeline.language.terms import Terms, gaps, keys, read_terms
from pipeline.text import sentences

ALIKE_COSINE = 0.83
_SHARED_TERMS, _FEWEST_SHARED, _SHARED_ERROR = 0.45, 3, 0.5
_SAME_FRAME, _MUCH_SHARED = 0.6, 6
_CODE = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*|\b[A-Za-z_]\w*(?=\()")
"""Options, and the names of what is called."""
_READ_CHARS = 1000
_LABEL = re.compile(r"^[ \t-]*\*\*[^*\n]{1,30}\*\*[:：]?|^#+ .*", re.M)
_MENDING = re.compile(
    r"\b(?:fix(?:e[sd])?|bugs?|hangs?|hung|crash\w*|broke\w*|breaks?|wrong|because|caused?|time[sd] out|instead)\b"
    r"|修复|修好|原因|因为|导致|崩溃|卡住|超时|改成|改用|解决",
    re.I,
)


def may_teach(memory: Memory) -> bool:
    """A turn teaches only if something went wrong in it. Routine work repeats too."""
    if memory.kind != "episode":
        return memory.kind == "fact"
    request, result, commands = memory.parts.request, memory.parts.result, memory.parts.failures()
    told = f"{request[:_READ_CHARS]}\n{result[:_READ_CHARS]}"
    return bool(result and (commands or TROUBLE.search(told) or _MENDING.search(told)))


def lesson_of(memory: Memory) -> str:
    return memory.parts.result or memory.content


def shared_slip(one: Memory, other: Memory) -> Slip | None:
    """As the first memory has it."""
    theirs = slips_of(other)
    return next((slip for slip in slips_of(one) if any(is_same_slip(slip, each) for each in theirs)), None)


def is_same_slip(one: Slip, other: Slip) -> bool:
    return one.shape == other.shape and overlap(one.error, other.error) >= _SHARED_ERROR


def says_the_same(one: Memory, other: Memory) -> bool:
    """For two that are close in meaning, which two facts about different things in the same words also are."""
    if slips_of(one) and slips_of(other):
        return bool(shared_slip(one, other))
    first, second = _gist(one), _gist(other)
    if len(_terms(first) & _terms(second)) < _FEWEST_SHARED or overlap(first, second) < _SHARED_TERMS:
        return False
    # A short note opens with its subject or its action, and two that ignore each other's only share a topic.
    is_addressed = terms(first)[0] in _terms(second) or terms(second)[0] in _terms(first)
    is_longer = "\n\n" in one.content + other.content
    return (is_addressed or is_longer) and not _differ_in_a_detail(one, other)


def _gist(memory: Memory) -> str:
    """Without its headings, which all lessons share."""
    return _LABEL.sub("", lesson_of(memory)[:_READ_CHARS])


def overlap(one: str, other: str) -> float:
    first, second = _terms(one), _terms(other)
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 1.0


@lru_cache(maxsize=1024)
def _terms(text: str) -> frozenset[int]:
    return frozenset(terms(text))


@lru_cache(maxsize=1024)
def _read(text: str) -> Terms:
    return tuple(term for sentence in sentences(text) for term in read_terms(sentence))


def _differ_in_a_detail(memory: Memory, another: Memory) -> bool:
    """Each has a detail that the other lacks, or they are one sentence with a word swapped or negated."""
    texts = _gist(memory), _gist(another)
    one, other = map(_read, texts)
    found = gaps(one, other)
    changed = sum(len(gap.old) + len(gap.new) for gap in found)
    is_one_sentence = 1 - changed / max(len(one) + len(other), 1) >= _SAME_FRAME
    if is_one_sentence and any("not" in keys(gap.old + gap.new) for gap in found):
        return True
    first, second = ({term.key for term in each if term.literal} for each in (one, other))
    # Turns tell the same fix for different tasks, and name different files and tests in doing so.
    if (
        memory.kind == another.kind == "episode"
        and first & second
        and len(_terms(texts[0]) & _terms(texts[1])) >= _MUCH_SHARED
    ):
        return _each_has_its_own(*({term.key for term in each if term.sort == "number"} for each in (one, other)))
    if (first - set(keys(other)) and second - set(keys(one))) or _each_has_its_own(*map(_code, texts)):
        return True
    return is_one_sentence and any(keys(gap.old) and keys(gap.new) for gap in found)


def _each_has_its_own(one: set[str], other: set[str]) -> bool:
    return bool(one - other and other - one)


def _code(text: str) -> set[str]:
    return set(_CODE.findall(text))
