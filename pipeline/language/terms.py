"""Splits a statement into terms, and finds where two statements differ.

The only words listed here are those of grammar. Chinese is read by the character, apart from those words.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal, NamedTuple

import Stemmer

from pipeline.text import HAN, NEGATION


def word_set(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


ARTICLES = word_set("a an the")
SPEAKERS = word_set("i we our my me you your project repo team this 我们 咱们 我 你 项目 这个 团队")
COPULAS = word_set("is are am was were be been 是 为")
MOODS = word_set("always must should will do does did has have") | word_set(
    "要 必须 应该 需要 会 都 总是 一律 统一 始终 永远 默认 有"
)
CHOOSING = word_set("use uses using used prefer prefers want wants like 用 使用 采用 喜欢 偏好 习惯")
PREPOSITIONS = word_set("in on at to from with by as of into under per via for 在 到 从 由 按 以 于 把 里 上")
# The words that limit or order a statement, by what they mean.
_LIMITS = {
    "if": "if when whenever while provided 如果 时候 的话",
    "unless": "unless except 除非 除了 除外",
    "only": "only 只 仅",
    "before": "before until 之前 前",
    "after": "after 之后 后",
    "or": "or 或者 或",
    "over": "over than 比",
    "past": "was were formerly 曾经",
    "may": "may might can could some 可以 可能 允许 能",
}
LIMITS = {word: name for name, words in _LIMITS.items() for word in words.split()}
_GRAMMAR = SPEAKERS | COPULAS | MOODS | CHOOSING | PREPOSITIONS | LIMITS.keys() | word_set("and it that 和 先")
_EMPTY = ARTICLES | word_set("please 的 了 请 吧 啊")

_DIGITS = "zero one two three four five six seven eight nine ten", "零 一 二 三 四 五 六 七 八 九 十"
_NUMBER_WORDS = {word: str(value) for row in _DIGITS for value, word in enumerate(row.split())} | {"两": "2"}
_NUMBER = re.compile(
    r"[-+v]?\d[\d.,:]*[a-z%]{0,3}|[百千万亿半]|\w{3,5}teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|eleven|twelve|hundred|thousand|million|once|twice|half"
)
_SHORT_FORMS = {"can't": "can not", "won't": "will not", "n't": " not", "'re": " are", "'ve": " have", "'m": " am"}
_SHORT_FORM = re.compile(rf"(?:{'|'.join(_SHORT_FORMS)})\b", re.I)
_LETTER = rf"[^\W{HAN}]"
_CHINESE_GRAMMAR = "|".join(sorted((word for word in _GRAMMAR if not word.isascii()), key=len, reverse=True))
_TOKEN = re.compile(
    rf"(?P<quoted>`[^`]+`|(?<!{_LETTER})'[^'\s]+'|\"[^\"]+\"|“[^”]+”|「[^」]+」)"
    rf"|(?P<word>(?:(?<!{_LETTER})[-./~$@#]+)?{_LETTER}+(?:(?:[-./:@\\]+|,(?=\d{{3}})){_LETTER}+)*[+#%/]*)"
    rf"|(?P<negation>(?=[{HAN}])(?:{NEGATION.pattern}))|(?P<han>用[户例]|[启停禁应调占引费复]用|[前后][端台缀]|[功性]能|{_CHINESE_GRAMMAR}|[{HAN}])"
    r"|(?P<pause>[,;:、]|\s[-–—]+\s)|(?P<filler>['\"`“”‘’。]|[.!](?!\S))|(?P<symbol>\S)"
)
_CODE = re.compile(r"[\W\d_]|.[A-Z]")

Sort = Literal["word", "name", "code", "number", "negation", "pause"]


class Term(NamedTuple):
    text: str
    key: str
    """Equal for the forms of one word."""
    sort: Sort
    after_article: bool = False

    @property
    def word(self) -> str:
        return self.text.casefold()

    @property
    def literal(self) -> bool:
        return self.sort in ("name", "code", "number")


Terms = tuple[Term, ...]


class Gap(NamedTuple):
    """A place where two statements differ, with its start in each."""

    old: Terms
    new: Terms
    old_at: int
    new_at: int


@lru_cache(maxsize=512)
def read_terms(text: str) -> Terms:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    text = _SHORT_FORM.sub(lambda found: _SHORT_FORMS[found[0].lower()], text)
    stem = Stemmer.Stemmer("english", 0).stemWord  # A stemmer must not be shared between threads.
    among_chinese, previous = is_chinese(text), ""
    found: list[Term] = []
    for token in _TOKEN.finditer(text):
        word, lower, kind = token[0], token[0].casefold(), token.lastgroup
        if kind == "quoted":
            found.append(Term(word[1:-1], lower[1:-1], "code"))
        elif kind == "pause":
            found.append(Term(",", ",", "pause"))
        elif kind == "negation" or NEGATION.fullmatch(word):
            found.append(Term(word, "not", "negation"))
        elif lower in _NUMBER_WORDS or _NUMBER.fullmatch(lower):
            found.append(Term(word, _NUMBER_WORDS.get(lower, lower), "number"))
        elif kind == "symbol" or (kind == "word" and _CODE.search(word)):
            found.append(Term(word, lower, "code", previous in ARTICLES))
        elif kind != "filler" and (lower not in _EMPTY or (word == "A" and found)):
            is_name = kind == "word" and (among_chinese or (word[0].isupper() and token.start() > 0 and word != "I"))
            key = "用" if word in ("使用", "采用") else stem(lower)
            found.append(Term(word, key, "name" if is_name else "word", previous in ARTICLES))
        previous = lower
    return tuple(found)


def is_chinese(text: str) -> bool:
    return re.search(f"[{HAN}]", text) is not None


def content(terms: Iterable[Term]) -> Terms:
    """The terms that carry subject matter."""
    return tuple(term for term in terms if term.sort not in ("pause", "negation") and term.word not in _GRAMMAR)


def keys(terms: Iterable[Term]) -> list[str]:
    return [term.key for term in terms if term.sort != "pause"]


def missing(terms: Terms, among: Terms) -> Terms:
    known = set(keys(among))
    return tuple(term for term in terms if term.key not in known)


def gaps(old: Sequence[Term], new: Sequence[Term]) -> list[Gap]:
    matcher = SequenceMatcher(None, [term.key for term in old], [term.key for term in new], autojunk=False)
    return [
        Gap(tuple(old[i:j]), tuple(new[k:m]), i, k)
        for change, i, j, k, m in matcher.get_opcodes()
        if change != "equal" and (keys(old[i:j]) or keys(new[k:m]))
    ]


def spell(terms: Iterable[Term]) -> str:
    return re.sub(f"(?<=[{HAN}]) (?=[{HAN}])", "", " ".join(term.text for term in terms))
