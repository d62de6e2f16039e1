"""Whether a model's wording says what a clause of the user's says, no more and no less. When unsure, it doesn't."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from pipeline.language.alternatives import rivals
from pipeline.language.corrections import read_change, without_revising
from pipeline.language.dictionary import senses
from pipeline.language.roles import CHOOSING, is_content, verb_at
from pipeline.language.terms import Term, Terms, is_chinese, read_terms, same_thing, spell, word_set
from pipeline.language.wording import PASSING, any_of, statement_of
from pipeline.models.serve import Models
from pipeline.reconcile.compare import compare

_ENTAILED, _CONTRADICTED = 0.9, 0.5
_TRANSLATED_COSINE, _SYNONYM_COSINE = 0.8, 0.75
_MOST_REWORDED = 2

# Whom or what it is said of, and that it lasts: a memory's scope and its being kept say that already.
_FRAME = any_of(
    r"^(?:the )?user(?:'s)? (?:(?:wants|asks|said)(?: (?:you|the assistant|us))? (?:to|that) )?",
    r"\b(?:from (?:now|here) on|going forward|everywhere|globally|(?:in|for|across) (?:this|all|every)(?: of)?(?: my)?"
    r" (?:projects?|repo(?:s|sitory)?))\b",
    "^用户(?=喜欢|偏好|习惯|希望|要求)(?:希望|要求)?|以后(?=都|[，,])|^以后|今后|从现在(?:开始|起)|在?(?:所有|这个|本)项目[里中]",
)
_INSTEAD = any_of(r",? (?:instead of|rather than) |，?而(?:不是|非)")
# The words that limit or order a statement, by what they mean. Those of the second string follow their object.
_RELATIONS = {
    "if": ("if when whenever while provided 如果 若 要是 当", "时 时候 的话"),
    "unless": ("unless except 除非 除了", "除外"),
    "only": ("only 只 仅 只有 只能 只用", ""),
    "before": ("before until 再", "前 之前 以前"),
    "after": ("after", "后 之后 以后"),
    "or": ("or 或 或者", ""),
    "over": ("over than 比", ""),
    "past": ("was were formerly 曾经 原来", ""),
    "may": ("may might can could 可以 可能 允许", ""),
}
_LEADING = {word: name for name, (words, _) in _RELATIONS.items() for word in words.split()}
_TRAILING = {word: name for name, (_, words) in _RELATIONS.items() for word in words.split()}
_SLIGHT = word_set("me your 先 得 记得 务必 一定 都要 我的 进行 下")


class _Reading(NamedTuple):
    words: Terms
    """Those that carry its subject matter."""
    relations: dict[str, Terms]
    """For the negation and each limiting word, the words that it applies to."""
    negations: int


def says_the_same(clause: str, content: str, models: Models) -> bool:
    said, written = _bare(clause), _bare(content)
    if [term.word for term in read_terms(said)] == [term.word for term in read_terms(written)]:
        return bool(read_terms(said))
    before, after = _read(said), _read(written)
    if not (before.words and after.words) or (PASSING.search(said) and not PASSING.search(written)):
        return False
    if _states_outcome(said, after):
        return True
    dropped, added = missing(before.words, after.words), missing(after.words, before.words)
    if not _same_logic(before, after) or any(term.literal for term in dropped + added):
        return False
    if max(len(dropped), len(added)) > _MOST_REWORDED or any(rivals(a.text, b.text) for a in dropped for b in added):
        return False
    if is_chinese(said) != is_chinese(written):
        return not _swaps_ends(before, after) and _translates(said, written, dropped, added, models)
    if is_chinese(said):
        in_order = [term.key for term in before.words] == [term.key for term in after.words]
        return in_order or compare(said, written, models) == "same"
    return _rewords(said, written, dropped, added, models)


def adds_nothing(text: str, heading: str) -> bool:
    """Whether a title or a summary only repeats words of the text, in their sense."""
    whole, part = _read(_bare(text)), _read(_bare(heading))
    return not missing(part.words, whole.words) and _same_logic(whole, part)


def limits(text: str) -> list[str]:
    """The kinds of condition and of order that the text has, and its negations."""
    reading = _read(_bare(text))
    return sorted(reading.relations.keys() - {"not"}) + ["not"] * reading.negations


def subject_words(text: str) -> Terms:
    return _read(_bare(text)).words


def missing(terms: Terms, among: Terms) -> Terms:
    """The terms that the others hold in no spelling or translation."""
    return tuple(term for term in terms if not any(_matches(term, other) for other in among))


def cosine(first: str, second: str, models: Models) -> float:
    return float(models.embed_document(first) @ models.embed_document(second))


def _bare(text: str) -> str:
    """Only fixed phrases are taken off, so that no claim can hide among them."""
    stated = statement_of(text)
    return _INSTEAD.sub(", not ", without_revising(_FRAME.sub("", stated))).strip(" ,，")


def _read(text: str) -> _Reading:
    terms = read_terms(text)
    pauses = [-1, *(at for at, term in enumerate(terms) if term.sort == "pause"), len(terms)]
    relations: dict[str, Terms] = {}
    for at, term in enumerate(terms):
        if name := "not" if term.sort == "negation" else _LEADING.get(term.word):
            reach = terms[at + 1 : min(pause for pause in pauses if pause > at)]
        elif name := _TRAILING.get(term.word):
            reach = terms[max(pause for pause in pauses if pause < at) + 1 : at]
        else:
            continue
        relations[name] = relations.get(name, ()) + tuple(filter(_carries, reach))
    return _Reading(tuple(filter(_carries, terms)), relations, sum(term.sort == "negation" for term in terms))


def _carries(term: Term) -> bool:
    return is_content(term) and not any(term.word in words for words in (CHOOSING, _SLIGHT, _LEADING, _TRAILING))


def _matches(one: Term, other: Term) -> bool:
    if one.word == other.word or same_thing(one, other):
        return True
    english, chinese = (one, other) if one.text.isascii() else (other, one)
    return english.text.isascii() and english.sort != "number" and english.key in _glossed(chinese.text)


@lru_cache(maxsize=1024)
def _glossed(word: str) -> frozenset[str]:
    """The words of the dictionary's short renderings, where none of them is a denial."""
    renderings = map(read_terms, senses(word) if is_chinese(word) else [])
    return frozenset(t.key for terms in renderings if len(terms) <= 2 and all(map(is_content, terms)) for t in terms)


def _same_logic(one: _Reading, other: _Reading) -> bool:
    """The same negations and conditions, and no two words have changed places around one."""
    if one.negations != other.negations or one.relations.keys() != other.relations.keys():
        return False

    def leaves(first: _Reading, second: _Reading, name: str) -> bool:
        return bool(missing(missing(first.relations[name], second.relations[name]), missing(first.words, second.words)))

    if any(leaves(one, other, name) and leaves(other, one, name) for name in one.relations):
        return False
    return _same_order(one, other, lambda term: term.sort == "number") and (
        bool(one.relations) or _same_order(one, other, lambda term: term.literal)
    )


def _same_order(one: _Reading, other: _Reading, counts: Callable[[Term], bool]) -> bool:
    shared = {t.word for t in one.words if counts(t)} & {t.word for t in other.words if counts(t)}
    first, second = (list(dict.fromkeys(t.word for t in side.words if t.word in shared)) for side in (one, other))
    return first == second


def _states_outcome(said: str, written: _Reading) -> bool:
    """ "We use pnpm" is what "We moved from npm to pnpm" leaves true."""
    if not (change := read_change(said)) or not change.adopted or written.relations or _read(said).relations:
        return False
    outcome = tuple(filter(_carries, change.subject + change.adopted + change.purpose))
    return not (missing(outcome, written.words) or missing(written.words, outcome))


def _rewords(said: str, written: str, dropped: Terms, added: Terms, models: Models) -> bool:
    """For English. The judge overlooks a lost or an added word, so each needs one in its place."""
    if dropped and added and cosine(spell(dropped), spell(added), models) < _SYNONYM_COSINE:
        return False
    if bool(dropped) != bool(added) and not _is_verb(dropped or added, said if dropped else written):
        return False
    if _skeleton(said) == _skeleton(written):
        return True
    return min(models.infer(said, written).entailment, models.infer(written, said).entailment) >= _ENTAILED


def _is_verb(words: Terms, text: str) -> bool:
    """As in "lives in", which "is in" says too."""
    terms = read_terms(text)
    return (at := verb_at(terms)) > 0 and words == terms[at : at + 1]


def _skeleton(text: str) -> list[str]:
    return [
        t.key for t in read_terms(text) if _carries(t) or t.sort == "negation" or re.fullmatch("from|to|by", t.word)
    ]


def _swaps_ends(one: _Reading, other: _Reading) -> bool:
    """The two languages order their words differently, but neither exchanges a subject and its object."""
    first, second = one.words, other.words
    return not one.relations and len(first) > 2 and _matches(first[0], second[-1]) and _matches(first[-1], second[0])


def _translates(said: str, written: str, dropped: Terms, added: Terms, models: Models) -> bool:
    """The embedder finds opposites alike, so the judge looks at the words that the dictionary didn't pair."""
    if not (dropped or added):
        return True
    if not (dropped and added) or cosine(said, written, models) < _TRANSLATED_COSINE:
        return False
    first, second = (" ".join((senses(t.text) or [t.text])[0] for t in side) for side in (dropped, added))
    is_near = cosine(spell(dropped), spell(added), models) >= _SYNONYM_COSINE
    return is_near and models.infer(first, second).contradiction < _CONTRADICTED
