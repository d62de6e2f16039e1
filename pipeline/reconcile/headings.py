"""Keeps a title or a summary of its own true when a memory's content is revised."""

import re
from difflib import SequenceMatcher

from pipeline.language.terms import Gap, Terms, gaps, is_chinese, missing, read_terms, spell
from pipeline.models.serve import Models
from pipeline.reconcile.compare import compare
from pipeline.reconcile.restating import limits, subject_words
from pipeline.text import plain, sentences

_CONTRADICTED = 0.5
_MOST_CHARACTERS = 2000


def updated_heading(heading: str, old: str, new: str, models: Models) -> str:
    """As it was if it still holds, or with the new value for the old. Empty if it has to be derived afresh."""
    if not heading or plain(heading) == plain(old):
        return ""
    before, after = _changed_sentences(old, new)
    if not before:
        return heading
    named, still_said = subject_words(heading), subject_words(new[: 4 * _MOST_CHARACTERS] + "\n" + after)
    shared = missing(named, missing(named, subject_words(before)))
    # A changed value counts even if another sentence still has it.
    dropped = missing(shared, still_said) or tuple(t for t in missing(shared, subject_words(after)) if t.literal)
    is_claim = len(shared) > 1 or len(shared) == len(named) or bool(limits(heading))
    if shared and is_claim and limits(before) != limits(after):
        return ""
    if dropped:
        is_reworded = not any(term.literal for term in dropped) and compare(before, after, models) == "same"
        return heading if is_reworded else _with_new_values(heading, dropped, before, after)
    if _is_contradicted(heading, before, after, models) or _is_reordered(shared, before, after):
        return ""
    return heading


def _changed_sentences(old: str, new: str) -> tuple[str, str]:
    before, after = sentences(old), sentences(new)
    changes = [change for change in SequenceMatcher(None, before, after).get_opcodes() if change[0] != "equal"]
    gone = " ".join(sentence for _, start, end, _, _ in changes for sentence in before[start:end])
    come = " ".join(sentence for _, _, _, start, end in changes for sentence in after[start:end])
    return gone[:_MOST_CHARACTERS], come[:_MOST_CHARACTERS]


def _with_new_values(heading: str, dropped: Terms, before: str, after: str) -> str:
    found = gaps(read_terms(before), read_terms(after))
    if 2 * sum(len(gap.old) for gap in found) > len(read_terms(before)):
        return ""
    exchanged = {spell(old).casefold(): spell(new) for gap in found for old, new in _pairs(gap)}
    if any(term.word not in exchanged for term in dropped):
        return ""
    words = "|".join(re.escape(term.text) for term in dropped)
    pattern = rf"(?:(?<![a-z0-9])|(?=[^\x00-\x7f]))(?:{words})(?:(?![a-z0-9])|(?<=[^\x00-\x7f]))"
    return re.sub(pattern, lambda word: exchanged[word[0].casefold()], heading, flags=re.I)


def _pairs(gap: Gap) -> list[tuple[Terms, Terms]]:
    if len(gap.old) == len(gap.new):
        return [((old,), (new,)) for old, new in zip(gap.old, gap.new, strict=True)]
    return [(gap.old, gap.new)] if gap.new else []


def _is_contradicted(heading: str, before: str, after: str, models: Models) -> bool:
    """The judge finds unrelated texts contradictory, so only a change in its verdict counts."""
    if not after or is_chinese(heading + before + after):
        return False
    was, now = models.infer(before, heading), models.infer(after, heading)
    return now.contradiction >= _CONTRADICTED and was.entailment >= _CONTRADICTED


def _is_reordered(shared: Terms, before: str, after: str) -> bool:
    """ "Tabs over spaces" holds no longer once the two have changed places."""
    keys = {term.key for term in shared}
    first, second = ([term.key for term in read_terms(text) if term.key in keys] for text in (before, after))
    return sorted(first) == sorted(second) and first != second
