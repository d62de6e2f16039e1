"""Finds the clauses of a message that are the user's own words, and that mean alone what they mean in their place."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from pipeline.language.pastes import own_sentences
from pipeline.language.wording import INLINE, PASSING, QUESTION, REPORTING, any_of, asks_to_keep, core_of, statement_of
from pipeline.text import negations, text_length, word_list

MAX_CLAUSES = 32
MAX_SENTENCE_LENGTH = 1000
_MAX_PARTS = 12
_LEAST_QUOTED = 0.75

_OWN_MOOD = any_of(r"^(?:always|never|please|don't|do not)\b|^(?:以后|永远|一律|统一|请|不要|别)")
_BREAK = re.compile(
    r"[,;:]\s+(?:(?:and|so) )?|[，；：]\s*|\s[-–—]+\s| and (?=(?:please|always|never|remember)\b)", re.I
)
_LIMITING = (
    r"if|unless|when(?:ever)?|while|until|only|except|provided|as long as|but|or|otherwise|before|after|once"
    r"|suppose|imagine|assuming|maybe|perhaps|not(?! [a-z]*\d)"
)
_LIMITING_ZH = "如果|假如|假设|要是|若|除非|除了|只有|只要|只在|仅|但|不过|否则|或者|也许|可能|前提"
_QUALIFIES = any_of(
    rf"\b(?:{_LIMITING})\b|{_LIMITING_ZH}|{REPORTING}",
    r"\b(?:kidding|joking|wrong|false|myth|bad|example|e\.g)\b|玩笑|错误|错的|反例|比如|例如",
    r"^(?:in|on|at|for|with|without|during|under|inside|outside|within|to|from|per|which|that|where|like)\b",
    "^(?:在|对于?|关于|针对|当)|(?:时|时候|的话|里|中|上|下|前|后|期间|除外)$",
)
_WIDENS = any_of(
    r"^(?:from (?:now|here) on|going forward|in (?:the )?future|(?:in|for|across) (?:all|every|any) (?:of )?(?:my )?"
    r"(?:projects?|repos?)|(?:in|for) this (?:project|repo)|everywhere|globally|以后|今后|从现在(?:开始|起)"
    r"|在?(?:所有|每个|这个|本)项目[里中]?)$"
)


def quoted_clauses(quote: str, said: str) -> list[str]:
    """The user's whole clauses that the quote holds, longest first. None unless all of the quote was said."""
    quoted = _spaced(quote)
    if not quoted.strip() or quoted not in _spaced(said):
        return []
    return sorted((clause for clause in own_clauses(said) if _spaced(clause) in quoted), key=len)[::-1][:MAX_CLAUSES]


def own_words(quote: str, said: str) -> str:
    """The user's own sentences that a model quotes, whole. Empty if the quote is mostly a paste, or was never said."""
    if not (quoted := _words(quote)):
        return ""
    own = own_sentences(said, strict=False)
    places = [(word, number) for number, sentence in enumerate(own) for word in _words(sentence)]
    # A model mends typos as it copies, so the words need only mostly agree.
    blocks = SequenceMatcher(None, [word for word, _ in places], quoted, autojunk=False).get_matching_blocks()
    if sum(block.size for block in blocks) < _LEAST_QUOTED * len(quoted):
        return ""
    runs = [block for block in blocks if block.size >= min(2, len(quoted))]
    if 2 * sum(run.size for run in runs) < len(quoted):
        return ""
    numbers = {number for run in runs for _, number in places[run.a : run.a + run.size]}
    return " ".join(own[number] for number in sorted(numbers))


def own_clauses(said: str) -> list[str]:
    own = (sentence for sentence in own_sentences(said, strict=True) if text_length(sentence) <= MAX_SENTENCE_LENGTH)
    return [
        clause for clause in dict.fromkeys(clause for each in own for clause in _clauses(each)) if word_list(clause)
    ]


def _words(text: str) -> list[str]:
    return word_list(re.sub("['’]", "", text))


def _spaced(text: str) -> str:
    return f" {' '.join(word_list(text))} "


def _clauses(sentence: str) -> Iterator[str]:
    statement = statement_of(sentence).rstrip(".。!！；;")
    if asks_to_keep(sentence):
        statement = statement.rstrip("?？")
        if INLINE.fullmatch(statement):
            statement = statement[1:-1]
    if QUESTION.search(core_of(statement)) or INLINE.fullmatch(statement):
        return
    yield statement
    # A break inside quotation marks, brackets or code parts nothing.
    masked = re.sub(rf"{INLINE.pattern}|(?<!\w)['‘].*?['’](?!\w)|[(（].*?[)）]", lambda m: "X" * len(m[0]), statement)
    breaks = list(_BREAK.finditer(masked))
    if len(breaks) >= _MAX_PARTS:
        return
    starts, ends = [0, *(b.end() for b in breaks)], [*(b.start() for b in breaks), len(statement)]
    parts = [statement[start:end] for start, end in zip(starts, ends, strict=True)]
    for first in range(len(parts)):
        if any(_governs(parts[at], breaks[at][0], parts[first]) for at in range(first)):
            continue
        for last in range(first, len(parts)):
            if not any(map(_qualifies, parts[:first] + parts[last + 1 :])):
                yield statement_of(statement[starts[first] : ends[last]])


def _governs(part: str, mark: str, later: str) -> bool:
    """Whether the later part may be in this part's list or its quotation, which the mark opens."""
    if mark[0] in ":：":
        return not (asks_to_keep(part + ":") or _WIDENS.search(part))
    return mark[0] not in ";；" and negations(part) > 0 and not _OWN_MOOD.search(later)


def _qualifies(part: str) -> bool:
    bare = statement_of(part)
    return not _WIDENS.search(bare) and bool(_QUALIFIES.search(bare) or PASSING.search(bare))
