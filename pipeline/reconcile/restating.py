"""Whether a model's wording says what a clause of the user's says, no more and no less. When unsure, it doesn't."""

from pipeline.language.changes import read_change, without_revising
from pipeline.language.terms import LIMITS, Terms, content, is_chinese, keys, missing, read_terms, spell
from pipeline.language.wording import PASSING, any_of, statement_of
from pipeline.models.serve import Models
from pipeline.reconcile.compare import compare
from pipeline.reconcile.meaning import cosine, judge

_ENTAILED = 0.9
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
_FOLLOW_THEIR_OBJECT = ("时候", "的话", "除外", "之前", "前", "之后", "后")


def says_the_same(clause: str, text: str, models: Models) -> bool:
    said, written = _bare(clause), _bare(text)
    if [term.word for term in read_terms(said)] == [term.word for term in read_terms(written)]:
        return bool(read_terms(said))
    before, after = subject_words(clause), subject_words(text)
    if not (before and after) or (PASSING.search(said) and not PASSING.search(written)):
        return False
    if _states_outcome(said, written):
        return True
    if not _same_logic(said, written):
        return False
    if is_chinese(said) != is_chinese(written):
        return _translates(said, written, models)
    dropped, added = missing(before, after), missing(after, before)
    if any(term.literal for term in dropped + added) or max(len(dropped), len(added)) > _MOST_REWORDED:
        return False
    if _skeleton(said) == _skeleton(written):
        return True
    if is_chinese(said):
        return compare(said, written, models) == "same"
    # The judge overlooks a lost or an added word, so each needs one in its place.
    if (dropped or added) and not (
        dropped and added and cosine(spell(dropped), spell(added), models) >= _SYNONYM_COSINE
    ):
        return False
    return judge(said, written, models).entailment >= _ENTAILED


def adds_nothing(text: str, heading: str) -> bool:
    """Whether a title or a summary only repeats words of the text, in their sense."""
    return not missing(subject_words(heading), subject_words(text)) and _same_logic(_bare(text), _bare(heading))


def limits(text: str) -> list[str]:
    """The kinds of condition and of order that the text has, and its negations."""
    terms = read_terms(_bare(text))
    return sorted({LIMITS[term.word] for term in terms if term.word in LIMITS}) + ["not"] * keys(terms).count("not")


def subject_words(text: str) -> Terms:
    return content(read_terms(_bare(text)))


def _bare(text: str) -> str:
    """Only fixed phrases are taken off, so that no claim can hide among them."""
    return _INSTEAD.sub(", not ", without_revising(_FRAME.sub("", statement_of(text)))).strip(" ,，")


def _governed(text: str) -> dict[str, set[str]]:
    """For the negation and each limiting word, the words of its clause that it applies to."""
    terms = read_terms(text)
    pauses = [-1, *(at for at, term in enumerate(terms) if term.sort == "pause"), len(terms)]
    governed: dict[str, set[str]] = {}
    for at, term in enumerate(terms):
        if name := "not" if term.sort == "negation" else LIMITS.get(term.word):
            start, end = max(p for p in pauses if p < at) + 1, min(p for p in pauses if p > at)
            reach = terms[start:at] if term.word in _FOLLOW_THEIR_OBJECT else terms[at + 1 : end]
            governed.setdefault(name, set()).update(keys(content(reach)))
    return governed


def _same_logic(one: str, other: str) -> bool:
    """The same negations and conditions, and no two words have changed places around one."""
    if limits(one) != limits(other):
        return False
    first, second = content(read_terms(one)), content(read_terms(other))
    shared, ours, theirs = set(keys(first)) & set(keys(second)), _governed(one), _governed(other)
    if any(
        shared & (words - theirs.get(name, words)) and shared & (theirs[name] - words) for name, words in ours.items()
    ):
        return False
    ordered = {t.key for t in first + second if t.key in shared and (t.sort == "number" or (t.literal and not ours))}
    orders = [list(dict.fromkeys(term.key for term in side if term.key in ordered)) for side in (first, second)]
    return orders[0] == orders[1]


def _states_outcome(said: str, written: str) -> bool:
    """ "We use pnpm" is what "We moved from npm to pnpm" leaves true."""
    if not (change := read_change(said)) or not change.adopted or limits(said) or limits(written):
        return False
    return set(keys(change.subject + change.adopted)) == set(keys(subject_words(written)))


def _skeleton(text: str) -> list[str]:
    """The order of its words, less those that change nothing."""
    terms = read_terms(text)
    directions = ("from", "to", "by", "从", "到", "由", "把")
    return [t.key for t in terms if content([t]) or t.sort == "negation" or t.word in LIMITS or t.word in directions]


def _translates(said: str, written: str, models: Models) -> bool:
    """Code and numbers are the same in both languages, and English has no more words than Chinese has characters."""
    chinese, english = (subject_words(text) for text in sorted((said, written), key=is_chinese, reverse=True))
    untranslated = tuple(term for term in missing(chinese, english) if term.literal)
    unsaid = tuple(term for term in missing(english, chinese) if term.sort in ("code", "number"))
    if untranslated or unsaid or len(english) > len(chinese) or cosine(said, written, models) < _TRANSLATED_COSINE:
        return False
    return judge(said, written, models).entailment >= _ENTAILED
