"""Decides how a later statement stands to an earlier one. `docs/reconciling.md` explains the steps."""

import re
from collections import Counter
from typing import Literal

from pipeline.language.alternatives import listed_under, rivals
from pipeline.language.corrections import (
    chooses_otherwise_in_translation,
    effect,
    read_change,
    read_new_choice,
    without_revising,
)
from pipeline.language.roles import (
    CHOOSING,
    COPULAS,
    MOODS,
    SPEAKERS,
    is_bare_choice,
    is_content,
    is_one_of_many,
    is_value,
    takes_many,
    verb_at,
)
from pipeline.language.terms import Gap, Terms, gaps, is_chinese, keys, read_terms, same_thing, word_set
from pipeline.models.serve import Models
from pipeline.reconcile.meaning import contradicts, relate_chinese, restates
from pipeline.text import plain, sentences, text_length

Verdict = Literal["different", "same", "conflicts", "corrects"]

# "Our database is MySQL" and "We migrated to Postgres last week" are at 0.64 with the default embedder.
NEIGHBOUR_COSINE = 0.6

# A pair of statements of this weight fits into the judge whole.
_MAX_STATEMENT_LENGTH = 400
_MAX_SENTENCES = 2000
_MAX_CHANGED_SENTENCES = 3
_MIN_SHARED_WORDS = 0.5

# The judge overlooks these small words, which change what a rule demands.
_LOGIC = word_set(
    "was were only except unless if or by before after until may can some most least more less above below"
    " 只 仅 只有 只能 除了 除非 如果 或 或者 被 允许 能 可以 可能 部分 有些 最多 至少 最少 以上 以下"
)
_SLIGHT_CHINESE = word_set("要 必须 应该 应 应当 需要 需 会 总是 一律 统一 始终 是 为 里 中 个 我们 进行")
_ABBREVIATION = re.compile(r"\b([A-Z]|Inc|Ltd|Co|Corp|Jr|Sr|St|Mrs?|Ms|Dr|vs)\. ")
_ORDERING = word_set("not before after over than then override overrides 不 先 再 比 优先 覆盖 之前 之后")
_NAMING = word_set("branch table column field flag variable command bucket queue key package module function class")


def compare(old: str, new: str, models: Models) -> Verdict:
    if plain(old) == plain(new):
        return "same"
    if max(text_length(old), text_length(new)) > _MAX_STATEMENT_LENGTH or len(_sentences(old)) > 1:
        return _compare_documents(old, new, models)
    return _compare_statements(old, new, models)


def _sentences(text: str) -> list[str]:
    return sentences(_ABBREVIATION.sub(r"\1 ", text))


def _compare_documents(old: str, new: str, models: Models) -> Verdict:
    """Sentence by sentence, so that nothing rests on a partial reading. One sentence never retires a whole document."""
    before, after = _sentences(old), _sentences(new)
    if len(after) == 1 and text_length(new) <= _MAX_STATEMENT_LENGTH and (change := read_change(new)):
        short = (sentence for sentence in before[:_MAX_SENTENCES] if text_length(sentence) <= _MAX_STATEMENT_LENGTH)
        return "conflicts" if any(effect(change, sentence) for sentence in short) else "different"
    if len(before) != len(after):
        return "different"
    changed = [(a, b) for a, b in zip(before, after, strict=True) if a != b]
    if len(changed) > _MAX_CHANGED_SENTENCES or any(
        text_length(s) > _MAX_STATEMENT_LENGTH for pair in changed for s in pair
    ):
        return "different"
    if any(_shared(read_terms(a), read_terms(b)) < _MIN_SHARED_WORDS for a, b in changed):
        return "different"
    verdicts = {_compare_statements(a, b, models) for a, b in changed}
    if "different" in verdicts:
        return "different"
    if verdicts - {"same"}:
        return "conflicts"
    return "different" if "```" in old or "~~~" in old or "\n    " in old else "same"


def _compare_statements(old: str, new: str, models: Models) -> Verdict:
    if (change := read_change(new)) and (outcome := effect(change, old)):
        return "conflicts" if _may_be_routine(old, new) else outcome
    if (change := read_change(old)) and effect(change, new):
        return "conflicts"
    revised = without_revising(new)
    if revised != new.strip() and without_revising(old) == old.strip():
        verdict = _compare_wording(old, revised, models)
        if verdict == "different" and (change := read_new_choice(new)):
            return effect(change, old) or verdict
        return "corrects" if verdict == "conflicts" else verdict
    return _compare_wording(old, new, models)


def _may_be_routine(old: str, new: str) -> bool:
    """Two tellings of a move may both describe what a program does. The user's own move, or a finished one, doesn't."""
    before, after = read_terms(old), read_terms(new)
    if not read_change(old) or after[0].word in SPEAKERS:
        return False
    is_reordered = Counter(keys(filter(is_content, before))) == Counter(keys(filter(is_content, after)))
    return is_reordered or (is_chinese(new) and not re.search("了|已|以后", new))


def _compare_wording(old: str, new: str, models: Models) -> Verdict:
    if chooses_otherwise_in_translation(old, new):
        return "conflicts"
    before, after = read_terms(old), read_terms(new)
    if not (before and after) or _shared(before, after) < 0.25:
        return "different"
    if _negates(before, after) or _reverses(before, after):
        return "conflicts"
    found = gaps(before, after)
    if _may_fold(before, after, found) and _equivalent(old, new, found, models):
        return "same"
    clash = bool(found) and (_chooses_otherwise(before, after) or _clashes(old, new, found, models))
    return "conflicts" if clash else "different"


def _shared(before: Terms, after: Terms) -> float:
    first, second = set(keys(before)), set(keys(after))
    return 2 * len(first & second) / max(1, len(first) + len(second))


def _negates(before: Terms, after: Terms) -> bool:
    """The same claim, once with a negation."""
    claims = [
        keys(term for term in terms if term.sort != "negation" and term.word not in MOODS | SPEAKERS | COPULAS)
        for terms in (before, after)
    ]
    negations = [keys(terms).count("not") for terms in (before, after)]
    return claims[0] == claims[1] and bool(claims[0]) and sorted(negations) == [0, 1]


def _reverses(before: Terms, after: Terms) -> bool:
    """Two terms have changed sides around a word such as "not" or "before"."""
    first, second = keys(before), keys(after)
    if first == second or Counter(first) != Counter(second):
        return False
    moved = [at for at, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]
    inner = slice(moved[0] + 1, moved[-1])
    words = [[term.word for term in terms if term.sort != "pause"] for terms in (before, after)]
    return bool(_ORDERING.intersection(words[0][inner], words[1][inner]))


def _chooses_otherwise(before: Terms, after: Terms) -> bool:
    """Rival values for the same words, however these are arranged."""
    old, new = ({t.key: t for t in terms if is_content(t) and t.word not in CHOOSING} for terms in (before, after))
    dropped, added = (
        [term for key, term in one.items() if key not in other] for one, other in ((old, new), (new, old))
    )
    return (
        len(dropped) == len(added) == 1
        and _plainly_exclusive(Gap((dropped[0],), (added[0],), 0, 0))
        and "not" not in keys(before + after)
        and all(
            is_value(terms, terms.index(term), terms.index(term) + 1)
            for terms, term in ((before, dropped[0]), (after, added[0]))
        )
    )


def _may_fold(before: Terms, after: Terms, found: list[Gap]) -> bool:
    """Rules out what no model may overrule: a differing number, identifier, negation or order of terms."""
    removed = [term for gap in found for term in gap.old if term.sort != "pause"]
    added = [term for gap in found for term in gap.new if term.sort != "pause"]
    if any(term.literal or term.sort == "negation" or term.word in _LOGIC for term in removed + added):
        return False
    if any((a.key == b.key and a.word not in COPULAS) or rivals(a.text, b.text) for a in removed for b in added):
        return False
    return _spelled_alike(before, after) and _spelled_alike(after, before)


def _spelled_alike(one: Terms, other: Terms) -> bool:
    """Aligned terms may differ in case or ending, which code and names must not."""
    code = [[term.text for term in terms if term.sort == "code"] for terms in (one, other)]
    names = {term.word for at, term in enumerate(one) if term.sort == "name" or _names_something(one, at)}
    return code[0] == code[1] and names <= {term.word for term in other}


def _names_something(terms: Terms, at: int) -> bool:
    """In "the users table", no synonym will do for "users"."""
    if at > 0 and terms[at - 1].word in ("named", "called"):
        return True
    return any(term.word in _NAMING and not term.after_article for term in terms[at + 1 : at + 2]) and is_content(
        terms[at]
    )


def _equivalent(old: str, new: str, found: list[Gap], models: Models) -> bool:
    before, after = read_terms(old), read_terms(new)
    wordings = [[t.word for t in terms if t.sort != "pause" and t.word != "always"] for terms in (before, after)]
    if wordings[0] == wordings[1]:
        return True
    if _shared(before, after) < _MIN_SHARED_WORDS:
        return False
    if is_chinese(old + new):
        worded = [Gap(_weighty(gap.old), _weighty(gap.new), gap.old_at, gap.new_at) for gap in found]
        worded = [gap for gap in worded if gap.old or gap.new]
        return len(worded) <= 2 and all(
            gap.old and gap.new and relate_chinese(before, gap, models) == "equivalent" for gap in worded
        )
    return restates(old, new, found, models)


def _weighty(span: Terms) -> Terms:
    return tuple(term for term in span if term.sort != "pause" and term.word not in _SLIGHT_CHINESE)


def _clashes(old: str, new: str, found: list[Gap], models: Models) -> bool:
    """Whether the two give one subject values that can't both hold."""
    before, after = read_terms(old), read_terms(new)
    if not all(
        is_value(before, gap.old_at, gap.old_at + len(gap.old))
        and is_value(after, gap.new_at, gap.new_at + len(gap.new))
        for gap in found
    ):
        return False
    first, last = found[0], found[-1]
    old_end, new_end = last.old_at + len(last.old), last.new_at + len(last.new)
    gap = Gap(before[first.old_at : old_end], after[first.new_at : new_end], first.old_at, first.new_at)
    chinese, longest = is_chinese(old + new), max(len(gap.old), len(gap.new))
    other_predicate = gap.old_at <= verb_at(before) and longest > 1 + (chinese and not any(t.literal for t in gap.old))
    if not (gap.old and gap.new) or other_predicate or (longest == 1 and same_thing(gap.old[0], gap.new[0])):
        return False
    if all(_plainly_exclusive(each) for each in found):
        return True
    if takes_many(before, gap) or (is_bare_choice(before, gap.old_at, old_end) and _may_coexist(gap, before)):
        return False
    if len(found) == 1 and all(term.literal for term in gap.old + gap.new):
        return True
    if chinese:
        return len(found) == 1 and longest <= 3 and relate_chinese(before, gap, models) == "opposed"
    return not is_one_of_many(before, gap) and contradicts(old, new, gap, models)


def _plainly_exclusive(gap: Gap) -> bool:
    return any(rivals(a.text, b.text) or a.sort == b.sort == "number" for a in gap.old for b in gap.new)


def _may_coexist(gap: Gap, statement: Terms) -> bool:
    """A project uses many tools, and these two aren't known to compete."""
    terms = gap.old + gap.new
    whole_project = not any(map(is_content, statement[: verb_at(statement)]))
    return any(listed_under("tools", term.text) or (whole_project and term.literal) for term in terms)
