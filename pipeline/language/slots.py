"""Tells from word order what part a span of terms plays in its statement."""

from typing import Literal

from pipeline.language.terms import CHOOSING, COPULAS, LIMITS, MOODS, PREPOSITIONS, SPEAKERS, Terms, content, spell
from pipeline.language.wording import any_of

Slot = Literal["subject", "object", "value"]
"""A subject has one `value`, and may have many an `object`: "Ann owns billing", and search too."""

_VERBS = COPULAS | MOODS | CHOOSING
_CONDITIONS = frozenset({"for", "if", "when", "whenever", "unless", "before", "after", "如果"})
_HAVING = any_of(
    r"\b(?:owns?|maintains?|manages?|supports?|calls?|needs?|includes?|contains?|depends? on|works? on)$",
    "(?:负责|维护|支持|调用|需要|包含|依赖)$",
)


def slot(terms: Terms, start: int, end: int) -> Slot:
    """A condition counts as a part of the subject."""
    before, after = terms[:start], terms[end:]
    lead = {term.word for term in before}
    is_order = terms[0].word in MOODS | CHOOSING or terms[0].sort == "negation" or bool(lead & {"必须", "要"})
    is_verb = bool(after) and after[0].after_article
    if not (is_order or is_verb) and _is_in_subject(before, after):
        return "subject"
    if terms[start].sort == "number" or not before:
        return "value"
    is_chinese_condition = any(LIMITS.get(t.word) in ("if", "before", "after") and not t.text.isascii() for t in after)
    if is_chinese_condition or (lead & _CONDITIONS and not lead & COPULAS):
        return "subject"
    if any(term.sort == "negation" for term in before) or _HAVING.search(spell(before)):
        return "object"
    if before[-1].word in COPULAS | CHOOSING:
        return "value"
    modifies = bool(content(after[:1])) and after[0].text.isascii()
    if before[-1].word in PREPOSITIONS:
        return "object" if modifies and (is_order or terms[start].literal) else "value"
    if lead & (COPULAS | CHOOSING) and not modifies:
        return "value"
    # In "store logs in S3", the value is still to come.
    return "object" if is_order or any(term.sort in ("name", "code") for term in after) else "value"


def _is_in_subject(before: Terms, after: Terms) -> bool:
    if any(term.word in _VERBS or term.word in ("we", "i", "我们") for term in before):
        return False
    if not before or (len(before) == 1 and len(before[0].text) == 1 and before[0].word not in SPEAKERS):
        return True
    has_verb = any(term.word.endswith("s") and term.sort == "word" for term in before[1:])
    verb_follows = len(after) > 1 and after[0].word.endswith("s") and not has_verb
    return verb_follows or any(term.word in _VERBS for term in after)
