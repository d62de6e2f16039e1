"""A statement becomes a row of terms, and two rows are aligned."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal, NamedTuple

import Stemmer

from pipeline.language import dictionary
from pipeline.language.alternatives import SPELLINGS, memberships
from pipeline.text import HAN

Sort = Literal["word", "name", "code", "number", "negation", "pause"]


class Term(NamedTuple):
    text: str
    key: str
    """Equal for the forms and spellings of one word."""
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
    """A place where two rows differ, with its start in each."""

    old: Terms
    new: Terms
    old_at: int
    new_at: int


def word_set(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


_ARTICLES = word_set("a an the")
_EMPTY = _ARTICLES | word_set("please 一个 的 了 地 都 请 吧 啊 呢 着 来 就")
_NEGATIONS = word_set(
    "not no never none nor neither nobody nothing nowhere without cannot dont avoid nicht kein pas nunca"
    " 不 没 没有 未 别 勿 无 非 禁止 严禁 不得 不准 不许 避免 切勿 绝不 从不 永不"
)
_NOT_NEGATED = word_set("不同 不过 不仅 不断 不错 不久 不少 不管 不论")
_NUMBER_WORDS = {
    word: str(value)
    for row in (
        "zero one two three four five six seven eight nine ten eleven twelve",
        "零 一 二 三 四 五 六 七 八 九 十",
    )
    for value, word in enumerate(row.split())
} | {"两": "2"}
_NUMBER = re.compile(
    r"[-+]?\d[\d.,:]*[a-z%]{0,3}|v\d[\d.]*|[零一二两三四五六七八九十百千万亿半]+|第[一二三四五六七八九十]+"
    r"|(?:thir|four|for|fif|six|seven|eigh|nine)(?:teen|ty|th)|twenty|(?:hundred|thousand|million|billion|dozen)s?"
    r"|once|twice|half|first|third"
)
_SHORT_FORMS = {"can't": "can not", "won't": "will not", "n't": " not", "'re": " are", "'ve": " have", "'m": " am"}
_SHORT_FORMS |= {f"{word}'s": f"{word} is" for word in ("it", "that", "there")}
_SHORT_FORM = re.compile(rf"(?:{'|'.join(_SHORT_FORMS)})\b", re.I)
_PROJECT_USES = re.compile(
    r"^(?:(?:the|this|our) (?:project|repo) uses |(?:本|这个)?项目(?=使用|采用|用(?![户例])))", re.I
)
_PHRASES = "|".join(sorted(spelling.replace("_", " ") for spelling in SPELLINGS if "_" in spelling))
_LETTER = rf"[^\W{HAN}]"
_TOKEN = re.compile(
    rf"(?P<quoted>`[^`]+`|(?<!{_LETTER})'[^'\s]+'|\"[^\"]+\"|“[^”]+”|「[^」]+」)"
    rf"|(?P<han>[{HAN}]+)"
    rf"|(?P<word>(?i:{_PHRASES})\b|(?:(?<!{_LETTER})[-./~$@#]+)?{_LETTER}+(?:(?:[-./:@\\]+"
    rf"|,(?=\d{{3}})){_LETTER}+)*[+#%/]*)"
    r"|(?P<pause>[,;:、]|\s[-–—]+\s)"
    r"|(?P<filler>['\"`“”‘’。]|[.!](?!\S))"
    r"|(?P<symbol>\S)"
)
# Words that the dictionary lacks, or would join to a neighbour.
_CHINESE = (
    SPELLINGS
    | _NEGATIONS
    | word_set("用 在 是 为 由 把 从 时 的 会 要 默认 使用 不要 不能 我们 改用 站会 运维 灰度 缩进")
)
# Programmers' senses that the dictionary lacks.
_JARGON = {
    "回答": ["respond"],
    "回复": ["respond", "answer"],
    "提交": ["commit"],
    "注释": ["comment"],
    "缩进": ["indent"],
    "默认": ["default"],
    "依赖": ["dependency"],
}
_COUNTED = re.compile("(?!一个)([一二两三四五六七八九十百千万半]+)([次个天秒年周条位台份层级种倍人行])")
_CODE = re.compile(r"[\W\d_]|.[A-Z]")


@lru_cache(maxsize=512)
def read_terms(text: str) -> Terms:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    text = _SHORT_FORM.sub(lambda found: _SHORT_FORMS[found[0].lower()], text)
    text = _PROJECT_USES.sub(lambda found: "我们" if is_chinese(found[0]) else "we use ", text)
    # A stemmer must not be shared between threads.
    stemmer = Stemmer.Stemmer("english", 0)
    among_chinese = is_chinese(text)
    # In a heading, a capital marks no name.
    heading = sum(word[0].isupper() for word in text.split()) > max(4, 0.7 * len(text.split()))
    found: list[Term] = []
    previous = ""
    for token in _TOKEN.finditer(text):
        match token.lastgroup:
            case "quoted":
                found.append(Term(token[0][1:-1], token[0][1:-1].casefold(), "code"))
            case "symbol":
                found.append(Term(token[0], token[0], "code"))
            case "pause":
                found.append(Term(",", ",", "pause"))
            case "han":
                found += (_term(word, word, "word") for word in _chinese_words(token[0]) if word not in _EMPTY)
            case "word" if token[0].lower() not in _EMPTY or (token[0] == "A" and found):
                word = token[0]
                capital = word[0].isupper() and token.start() > 0 and word != "I" and not heading
                named = among_chinese or capital or not word.isascii()
                sort: Sort = "code" if _CODE.search(word) else "name" if named else "word"
                found.append(_term(word, word.casefold() if sort == "code" else stemmer.stemWord(word.lower()), sort))
                if previous in _ARTICLES:
                    found[-1] = found[-1]._replace(after_article=True)
        previous = token[0].lower()
    return tuple(found)


def _term(text: str, key: str, sort: Sort) -> Term:
    word = text.lower()
    if word in _NEGATIONS:
        return Term(text, "not", "negation")
    if _NUMBER.fullmatch(word) or word in _NUMBER_WORDS:
        return Term(text, _NUMBER_WORDS.get(word, word), "number")
    return Term(text, "用" if word in ("使用", "采用") else key, sort)


def _chinese_words(run: str) -> Iterator[str]:
    for word in dictionary.words(run, _CHINESE):
        if len(word) > 1 and word[0] in "不没无未" and word not in _NEGATIONS | _NOT_NEGATED:
            yield from (word[0], word[1:])
        elif len(word) == 2 and word[0] == "按" and word[1] in "年月周天日":
            yield from word
        elif counted := _COUNTED.fullmatch(word):
            yield from counted.groups()
        else:
            yield word.removesuffix("的") if len(word) > 2 else word


def is_chinese(text: str) -> bool:
    return re.search(f"[{HAN}]", text) is not None


def keys(terms: Iterable[Term]) -> list[str]:
    return [term.key for term in terms if term.sort != "pause"]


def same_thing(first: Term, second: Term) -> bool:
    if first.key == second.key or memberships(first.text) & memberships(second.text):
        return True
    english, chinese = (first, second) if first.text.isascii() else (second, first)
    return english.text.isascii() and not chinese.text.isascii() and english.key in _translations(chinese.text)


@lru_cache(maxsize=1024)
def _translations(word: str) -> frozenset[str]:
    senses = dictionary.senses(word) + _JARGON.get(word, []) if is_chinese(word) else []
    return frozenset(Stemmer.Stemmer("english", 0).stemWords([sense.lower() for sense in senses]))


def gaps(old: Sequence[Term], new: Sequence[Term]) -> list[Gap]:
    matcher = SequenceMatcher(None, [term.key for term in old], [term.key for term in new], autojunk=False)
    return [
        Gap(tuple(old[i:j]), tuple(new[k:m]), i, k)
        for change, i, j, k, m in matcher.get_opcodes()
        if change != "equal" and (keys(old[i:j]) or keys(new[k:m]))
    ]


def spell(terms: Iterable[Term]) -> str:
    return re.sub(f"(?<=[{HAN}]) (?=[{HAN}])", "", " ".join(term.text for term in terms))
