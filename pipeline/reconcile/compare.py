"""Decides how a later statement stands to an earlier one. When unsure, they are different, and both are kept."""

import re
from collections import Counter
from typing import Literal, get_args

from pipeline.language.changes import effect, extends_name, read_change, without_revising
from pipeline.language.headed import may_forbid, split_headings
from pipeline.language.slots import Slot, slot
from pipeline.language.terms import (
    CHOOSING,
    COPULAS,
    LIMITS,
    MOODS,
    SPEAKERS,
    Gap,
    Terms,
    content,
    gaps,
    is_chinese,
    keys,
    read_terms,
    spell,
)
from pipeline.models.serve import Models
from pipeline.reconcile.meaning import closeness, distance, judge, judge_reads_chinese
from pipeline.text import plain, sentences, text_length

Verdict = Literal["different", "same", "conflicts", "corrects"]

NEIGHBOUR_COSINE = 0.6
"""Memories that are further apart are not compared."""

# A pair of statements of this length fits into the judge whole.
_MAX_STATEMENT_LENGTH = 400
_MAX_SENTENCES = 2000
_MAX_CHANGED_SENTENCES = 3
_MAX_GAPS = 2
_MOST_REWORDED = {False: 5, True: 21}
"""Five words in both texts together, or seven Chinese characters."""
_LIKELY, _SURE, _CERTAIN = 0.6, 0.8, 0.95
_CLOSE, _SYNONYMOUS = 0.5, 0.85
_NEAR, _DOUBT = 0.5, 100
_NEW_CLAIM = frozenset(word for word in CHOOSING | COPULAS | LIMITS.keys() if word.isascii()) | {"for", "做", "用"}

_ABBREVIATION = re.compile(r"\b([A-Z]|Inc|Ltd|Co|Corp|Jr|Sr|St|Mrs?|Ms|Dr|vs)\. ")


def compare(old: str, new: str, models: Models) -> Verdict:
    if plain(old) == plain(new):
        return "same"
    (old_headings, old), (new_headings, new) = split_headings(old), split_headings(new)
    if old_headings == new_headings:
        verdict = _compare_texts(old, new, models)
        return "conflicts" if verdict == "corrects" and may_forbid(" ".join(old_headings)) else verdict
    # Two headings may name two subjects, and under a ban a line means the opposite of what it says.
    if (old_headings and new_headings) or may_forbid(" ".join(old_headings + new_headings)):
        return "different"
    verdict = _compare_texts(old, new, models)
    return "different" if verdict == "same" else verdict


def _compare_texts(old: str, new: str, models: Models) -> Verdict:
    if plain(old) == plain(new):
        return "same"
    before, after = (sentences(_ABBREVIATION.sub(r"\1 ", text)) for text in (old, new))
    if max(text_length(old), text_length(new)) <= _MAX_STATEMENT_LENGTH and len(before) == 1:
        return _compare_statements(old, new, models)
    if len(after) == 1 and (change := read_change(new)):
        # One sentence never retires a whole document.
        short = (sentence for sentence in before[:_MAX_SENTENCES] if text_length(sentence) <= _MAX_STATEMENT_LENGTH)
        return "conflicts" if any(effect(change, sentence) for sentence in short) else "different"
    verdict = _compare_documents(before, after, models)
    has_code = "```" in old or "~~~" in old or "\n    " in old
    return "different" if verdict == "same" and has_code else verdict


def _compare_documents(before: list[str], after: list[str], models: Models) -> Verdict:
    """Sentence by sentence, so that nothing rests on a partial reading."""
    if len(before) != len(after):
        return "different"
    changed = [(a, b) for a, b in zip(before, after, strict=True) if a != b]
    if len(changed) > _MAX_CHANGED_SENTENCES or any(max(map(text_length, p)) > _MAX_STATEMENT_LENGTH for p in changed):
        return "different"
    verdicts = {_compare_wording(a, b, models) for a, b in changed}
    return "different" if "different" in verdicts else "conflicts" if "conflicts" in verdicts else "same"


def _compare_statements(old: str, new: str, models: Models) -> Verdict:
    if (change := read_change(new)) and (outcome := effect(change, old)):
        return outcome
    if (change := read_change(old)) and effect(change, new):
        return "conflicts"
    if (revised := without_revising(new)) != new.strip() and without_revising(old) == old.strip():
        verdict = _compare_wording(old, revised, models)
        return "corrects" if verdict == "conflicts" else verdict
    return _compare_wording(old, new, models)


def _compare_wording(old: str, new: str, models: Models) -> Verdict:
    before, after = read_terms(old), read_terms(new)
    if _negates(before, after) or _reverses(before, after):
        return "conflicts"
    found = gaps(before, after)
    if not set(keys(before)) & set(keys(after)):
        return "different"
    if _may_fold(before, after, found) and _says_the_same(old, new, found, models):
        return "same"
    return "conflicts" if _clashes(old, new, models) else "different"


def _claim(terms: Terms) -> Terms:
    """Less the negations, and the words that say only who claims it and how firmly."""
    slight = MOODS | SPEAKERS | COPULAS
    return tuple(t for t in terms if t.sort not in ("negation", "pause") and t.word not in slight)


def _negates(before: Terms, after: Terms) -> bool:
    """The same claim, once with a negation."""
    counts = sorted(keys(terms).count("not") for terms in (before, after))
    first, second = ([t.key for t in _claim(terms) if LIMITS.get(t.word) != "may"] for terms in (before, after))
    return counts == [0, 1] and first == second != []


def _reverses(before: Terms, after: Terms) -> bool:
    """Two terms have changed sides around a word such as "not" or "before"."""
    first, second = keys(before), keys(after)
    if first == second or Counter(first) != Counter(second):
        return False
    moved = [at for at, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]
    between = {*first[moved[0] + 1 : moved[-1]]} & {*second[moved[0] + 1 : moved[-1]]}
    orders = (term for term in before if term.key == "not" or LIMITS.get(term.word) in ("before", "after", "over"))
    return any(term.key in between for term in orders)


def _may_fold(before: Terms, after: Terms, found: list[Gap]) -> bool:
    """The veto, which no model overrules: a differing number, name, negation, condition or order of terms."""
    removed, added = [term for gap in found for term in gap.old], [term for gap in found for term in gap.new]
    if any(term.literal or term.sort == "negation" or term.word in LIMITS for term in removed + added):
        return False
    if set(keys(content(removed))) & set(keys(content(added))):
        return False
    # Aligned terms may differ in case or ending, which code and names must not.
    code = [[term.text for term in terms if term.sort == "code"] for terms in (before, after)]
    names = {term.word for term in before + after if term.sort == "name"}
    return code[0] == code[1] and all(names <= {term.word for term in terms} for terms in (before, after))


def _says_the_same(old: str, new: str, found: list[Gap], models: Models) -> bool:
    before, after = read_terms(old), read_terms(new)
    # A mere ending parts the users table from the user table.
    if _spelling(before) == _spelling(after) or not found:
        return _spelling(before) == _spelling(after)
    exchanged = [gap for gap in found if content(gap.old) or content(gap.new)]
    if 2 * sum(len(gap.old) + len(gap.new) for gap in exchanged) > len(before) + len(after):
        return False
    swapped = [gap for gap in exchanged if gap.old and gap.new]
    names_things = any(_slot(before, after, gap) != "value" for gap in swapped)
    if is_chinese(old):
        most_apart = 2 * _NEAR if judge_reads_chinese(models) else _NEAR
        is_near = swapped == exchanged and not names_things and distance(old, new, models) <= most_apart
        return is_near and judge(old, new, models).entailment >= _SURE
    near = min((closeness(spell(gap.old), spell(gap.new), models) for gap in swapped), default=_CLOSE)
    # The judge can't tell "reviews" from "ratings", so another noun needs the embedder's word too.
    if near <= 0 or (near < _SYNONYMOUS and any(_slot(before, after, gap) == "subject" for gap in swapped)):
        return False
    judgement = judge(old, new, models)
    return judgement.entailment >= (_LIKELY if near >= _CLOSE else _CERTAIN) and not any(map(_adds_prefix, swapped))


def _spelling(terms: Terms) -> list[str]:
    return [term.key if term.word in CHOOSING else term.word for term in _claim(terms)]


def _adds_prefix(gap: Gap) -> bool:
    """As in "unchecked", which negates the word."""
    short, long = sorted((spell(gap.old).lower(), spell(gap.new).lower()), key=len)
    return long.endswith(short) and long.removesuffix(short) in ("un", "non", "non-", "in", "im", "dis", "a")


def _slot(before: Terms, after: Terms, gap: Gap) -> Slot:
    slots = slot(before, gap.old_at, gap.old_at + len(gap.old)), slot(after, gap.new_at, gap.new_at + len(gap.new))
    return min(slots, key=get_args(Slot).index)


def _clashes(old: str, new: str, models: Models) -> bool:
    """Whether the two give one subject values that can't both hold."""
    before, after = read_terms(old), read_terms(new)
    found = [gap for gap in gaps(before, after) if _claim(gap.old + gap.new)]
    if not 0 < len(found) <= _MAX_GAPS or not (found[0].old and found[0].new):
        return False
    gap, slots = found[0], {_slot(before, after, gap) for gap in found if gap.old and gap.new}
    differing = tuple(term for each in found for term in each.old + each.new)
    if {LIMITS.get(term.word) for term in differing} == {"before", "after"}:
        return True
    # A new verb, ban or condition makes another claim: "we use SQLite for tests" leaves "we use Postgres" true.
    if "subject" in slots or any(t.sort == "negation" or t.word in _NEW_CLAIM for t in differing):
        return False
    if gap.old[0].sort == gap.new[0].sort == "number":
        return True
    if "object" in slots or _is_one_of_our_tools(before, gap):
        return False
    if len(found) == 1 and all(term.literal for term in differing):
        first, second = sorted((spell(gap.old).lower(), spell(gap.new).lower()), key=len)
        return not (second.startswith(first) and first.isalpha())  # Postgres is PostgreSQL.
    worded = sum(text_length(term.text[0]) for term in content(differing) if not term.literal)
    return worded <= _MOST_REWORDED[is_chinese(old)] and _contradicts(old, new, gap, models)


def _is_one_of_our_tools(terms: Terms, gap: Gap) -> bool:
    """Nothing in "we use Redis" says whether it excludes another."""
    rest = terms[: gap.old_at] + terms[gap.old_at + len(gap.old) :]
    is_used = terms[0].word in SPEAKERS and any(term.key in ("use", "用") for term in rest)
    return is_used and not content(rest) and not (extends_name(gap.old, gap.new) or extends_name(gap.new, gap.old))


def _contradicts(old: str, new: str, gap: Gap, models: Models) -> bool:
    contradiction, entailment = judge(old, new, models)
    if is_chinese(old):
        apart = distance(old, new, models)
        if judge_reads_chinese(models):
            return entailment < 1 - _LIKELY and apart >= _NEAR / 2
        # A judge trained on English makes out only a part, so the nearer the texts, the surer it must be.
        return apart**3 > _DOUBT * entailment
    # The judge may not know two values that the embedder finds unlike.
    is_unknown = len(gap.old) == len(gap.new) == 1 and entailment < 1 - _LIKELY
    return (
        contradiction >= _LIKELY
        or _adds_prefix(gap)
        or (is_unknown and closeness(spell(gap.old), spell(gap.new), models) < _CLOSE)
    )
