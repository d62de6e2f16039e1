"""Reads a change that has been made ("we moved from npm to pnpm"), and finds whether it ends an earlier statement."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from pipeline.language.terms import (
    CHOOSING,
    COPULAS,
    LIMITS,
    MOODS,
    SPEAKERS,
    Terms,
    content,
    keys,
    missing,
    read_terms,
)
from pipeline.language.wording import MAX_SENTENCE_LENGTH, MOVED, MOVED_ZH, UNSURE, any_of, statement_of
from pipeline.text import negations, text_length

Effect = Literal["corrects", "conflicts"] | None


class Change(NamedTuple):
    dropped: Terms
    adopted: Terms
    subject: Terms
    """What changed, or for which purpose."""


_OLD, _NEW, _WHAT = "(?P<old>[^,]+?)", "(?P<new>[^,]+)", "(?P<what>[^,]*?)"
_INSTEAD = rf"(?:(?:,| and| in favou?r of) ?{_NEW})?$"
_FORMS = [
    re.compile(form, re.I)
    for form in (
        rf"{MOVED}{_WHAT} from {_OLD} to {_NEW}",
        rf"{MOVED}{_WHAT} to (?P<new>[^,]+?) from (?P<old>[^,]+)",
        rf"\breplaced {_OLD} with {_NEW}",
        r"\b(?:use|prefer) (?P<new>[^,]+?),? (?:instead of|rather than) (?P<old>[^,]+)",
        rf"^{_OLD} handed{_WHAT} over{_WHAT.replace('what', 'object')} to {_NEW}",
        rf"(?:\bno longer|\bstop(?:ped)? using|^we(?:'ve| have)? dropped|{MOVED} (?:off|away from)) {_OLD}{_INSTEAD}",
        rf"\bdo(?:n't| not) {_OLD} any ?more{_INSTEAD}",
        rf"(?:{MOVED}|\bwent back){_WHAT} to {_NEW}",
        rf"^{_OLD}把{_WHAT}交接?给{_NEW}",
        rf"(?:[从由]|把(?= ?[a-z])){_OLD}{MOVED_ZH}{_NEW}",
        rf"(?:不[想要用]?再|别再|弃用|不(?=用[^,]+了)){_OLD}(?:,.*?(?:{MOVED_ZH}|用){_NEW}|,|$)",
        rf"{MOVED_ZH}(?=.*了){_NEW}",
    )
]
_ASIDE = any_of(
    r"(?:\b(?:because|since)\b|因为).*|\b(?:(?:last|this) (?:week|month|year|morning)|yesterday|today|recently|just"
    r"|already|need to|have to)\b|上周|上个月|昨天|今天|最近|已经?|以后"
)
_REVISING = any_of(
    r"\b(?:from now on|now|actually|instead(?! of))\b,?|^(?:correction|update|no|scratch that)[:,]",
    "(?:从?现在(?:开始|起)?|其实|更正|不对|算了)[,:，：]?",
)
_BARE_WITHDRAWAL = any_of(
    r"^you (?:no longer|do(?:n't| not)) (?:need|have) to(?: any ?more)?\W*$|^(?:以后)?不再?(?:用|需要)再?了\W*$"
)
_PLANNED = any_of(r"\b(?:next|will|soon|plan\w*)\b|下[周个]|明[天年]|计划|打算|准备|[将会要]$")


def withdraws_last(text: str) -> bool:
    """Whether it takes back what was said last, without saying what that was."""
    return bool(_BARE_WITHDRAWAL.search(statement_of(text)))


def without_revising(text: str) -> str:
    """The statement less any "now" or "actually"."""
    return _REVISING.sub("", text).strip()


@lru_cache(maxsize=512)
def read_change(text: str) -> Change | None:
    if text_length(text) > MAX_SENTENCE_LENGTH or UNSURE.search(text):
        return None
    text = re.sub("[，；;]", ",", text.replace("’", "'"))
    text = " ".join(without_revising(_ASIDE.sub("", text)).split()).strip(",.。!！ ")
    if not (found := next(filter(None, (form.search(text) for form in _FORMS)), None)):
        return None
    lead, parts = text[: found.start()], {name: part or "" for name, part in found.groupdict().items()}
    if negations(lead) or _PLANNED.search(lead) or any(LIMITS.get(t.word, "past") != "past" for t in read_terms(lead)):
        return None
    if parts.get("what") and lead.strip() and not SPEAKERS & {term.word for term in read_terms(lead)}:
        return None  # "The job moved rows from Redis to MySQL" tells what a program did.
    (dropped, dropped_for), (adopted, adopted_for) = (_split_purpose(parts.get(side, "")) for side in ("old", "new"))
    subject = content(read_terms(f"{lead} {parts.get('what', '')} {parts.get('object', '')}"))
    return Change(dropped, adopted, subject + dropped_for + adopted_for)


def _split_purpose(phrase: str) -> tuple[Terms, Terms]:
    value, *purpose = re.split(r"(?<=\w) (?:for|in|as) |做|作为", phrase, maxsplit=1)
    return content(read_terms(value)), content(read_terms("".join(purpose)))


def effect(change: Change, statement: str) -> Effect:
    """`conflicts` if the change may be about something else, or the statement says other things too."""
    earlier = read_change(statement)
    terms = earlier.subject + earlier.adopted if earlier else read_terms(statement)
    said = content(terms)
    is_about_it = 3 * len(missing(change.subject, said)) <= len(change.subject)
    if not is_about_it or "not" in keys(terms) or (change.adopted and not missing(change.adopted, said)):
        return None
    if any("/" in term.text for term in missing(said, change.subject + change.dropped)):
        return None  # It is about one folder, and the change may have been made in another.
    if not change.dropped:
        found = _effect_of_new_value(change, terms)
    elif missing(change.dropped, said):
        return None
    else:
        found = "corrects" if _holds(terms, change) else "conflicts" if change.subject else None
    is_compound = any(term.word in ("and", "or", "和", "或", ",") for term in terms)
    return "conflicts" if found and is_compound and keys(said) != keys(change.dropped) else found


def extends_name(old: Terms, new: Terms) -> bool:
    """A tool that is named after another is there to replace it: npm and pnpm, vim and neovim."""
    return len(old) == len(new) == 1 and len(old[0].word) > 2 and new[0].word.endswith(old[0].word)


def _holds(terms: Terms, change: Change) -> bool:
    """Whether the statement has the dropped value as its own, and not in a name ("the npm registry")."""
    if len(missing(content(terms), change.dropped + change.subject)) <= bool(change.subject):
        return True
    at = next(at for at, term in enumerate(terms) if term.key == change.dropped[0].key)
    rest = missing(terms[at:], change.dropped)
    is_chosen = at > 0 and terms[at - 1].word in CHOOSING | COPULAS
    modifies = bool(content(rest[:1])) and rest[0].text.isascii() and rest[0].sort != "number"
    is_its_order = len(change.dropped) > 1 and terms[0].word in MOODS and not content(terms[:at])
    return not modifies and (is_chosen or is_its_order or not content(rest))


def _effect_of_new_value(change: Change, terms: Terms) -> Effect:
    """For a change that names no old value. It corrects only where the statement has just one place for the new."""
    said = content(terms)
    old, new = missing(said, change.subject + change.adopted), missing(change.adopted, said)
    if not (old and new):
        return None
    if not change.subject and new == change.adopted:
        return "corrects" if extends_name(old, new) else None
    numbers = tuple(term for term in old if term.sort == "number")
    if any(term.sort == "number" for term in new):
        # What is left may be a verb. A word before the subject narrows it, as "read" does "the timeout".
        rest = missing(old, numbers)
        return "corrects" if len(numbers) == 1 and len(rest) <= 2 and said[0] not in rest else None
    if numbers or said[0] in old or not (len(old) == 1 or all(term.literal for term in old)):
        return None
    # "The API uses REST" survives "the API moved to AWS", but "the database is MySQL" no move of the database.
    return "corrects" if terms[terms.index(old[0]) - 1].word in COPULAS else "conflicts"
