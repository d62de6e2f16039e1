"""Reads an explicit change ("we moved from npm to pnpm") and finds whether it is a change to an earlier statement."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from pipeline.language.alternatives import listed_under, memberships, rivals
from pipeline.language.roles import CHOOSING, COPULAS, PREPOSITIONS, is_content, verb_at
from pipeline.language.terms import Term, Terms, is_chinese, keys, read_terms, same_thing, word_set


class Change(NamedTuple):
    dropped: Terms
    adopted: Terms
    subject: Terms
    """What changed, as named before the verb or as its object."""
    purpose: Terms
    of_version: bool
    """An upgrade to Java 17 replaces another Java, and no rival of Java."""


# "Old files are moved to the archive" is a routine, not a change.
_MOVED = (
    r"\b(?:(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\bget )(?<!\bgets )"
    r"(?:mov|switch|migrat|chang|upgrad|downgrad|bump|renam|updat|revert|rais|lower|increas|reduc)ed"
    r"|moving|switching|migrating)\b"
)
_MOVED_ZH = (
    "(?:(?:迁移|迁|切换|更换|换|修改|更改|改名|改|升级|降级|升|降|调整|调|搬|替换|更新|变更|挪)(?:到|成|为|至|回)"
    "|切到|切回|[改换]用|改由)"
)
_OLD, _NEW, _WHAT = r"(?P<old>[^,]+?)", r"(?P<new>[^,]+)", r"(?P<what>[^,]*?)"
_INSTEAD = rf"(?:(?:,| and| but| in favou?r of| for(?= \S+$)) ?{_NEW})?$"
_FORMS = [
    re.compile(form, re.I)
    for form in (
        rf"(?:{_MOVED}|\b(?:switch|went)\b){_WHAT} from {_OLD} to {_NEW}",
        rf"{_MOVED}{_WHAT} to (?P<new>[^,]+?) from (?P<old>[^,]+)",
        rf"\b(?:replac|swapp)(?:ed|ing) {_OLD} (?:with|by|for) {_NEW}",
        rf"\b(?:rewrote|rewritten){_WHAT} in {_NEW}",
        r"用(?P<new>[^,]+?)重写了",
        rf"^{_OLD} (?:was|is|has been|got) (?:replaced|superseded) (?:with|by) {_NEW}",
        r"^(?P<new>[^,]+?) (?:has )?replace[sd] (?P<old>[^,]+)",
        r"\b(?:use|uses|using|prefer) (?P<new>[^,]+?),? (?:instead of|rather than) (?P<old>[^,]+)",
        rf"(?:\bno longer|\bno more|\bstop(?:ped)? using|\bwe(?:'ve| have)? (?:dropped|ditched)|{_MOVED} (?:off"
        rf"|away from)) {_OLD}{_INSTEAD}",
        rf"(?:n't|\bnot) {_OLD} (?:any ?more|any longer){_INSTEAD}",
        rf"(?:{_MOVED}|^switch\b|\bwent back\b){_WHAT} to {_NEW}",
        rf"[从由]{_OLD}{_MOVED_ZH}{_NEW}",
        rf"[把将]{_OLD}{_MOVED_ZH}{_NEW}",
        r"用(?P<new>[^,]+?)(?:代替|替代|取代|替换)(?:掉)?(?P<old>[^,]+)",
        rf"(?:不[想要]?再|别再|弃用|停用了|放弃了?|不(?=[用要][^,]+了)){_OLD}(?:,.*?(?:{_MOVED_ZH}|用){_NEW}|,|$)",
        rf"{_MOVED_ZH}{_NEW}",
    )
]
_CHOICE = re.compile(
    rf"(?:\b(?:prefer|uses?|using|(?:is|are|'re)(?: on)?(?! using))\b|更?喜欢|[使采]?用(?!户)|是) ?{_NEW}", re.I
)
_ADDING = re.compile(r"\b(?:also|too|as well|both|not)\b|n't|[也还不]|同时", re.I)
_REASON = re.compile(r"(?:\b(?:because|since|due to|so that|as it)\b|因为|由于).*", re.I)
_WHEN = re.compile(
    r"\b(?:(?:last|this) (?:week|month|year|sprint|quarter)|yesterday|today|recently|already|just"
    r"|finally|going forward)\b"
    r"|上周|上个月|昨天|今天|最近|已经|已|刚刚|以后|今后",
    re.I,
)
_REVISING = re.compile(
    r"\b(?:from now on|now|actually|instead(?! of)|these days)\b,?|^(?:correction|update|no|sorry|scratch that)[:,]"
    r"|(?:从现在开始|从现在起|现在|其实|实际上|更正|纠正一下|不对|算了)[,:，：]?",
    re.I,
)
_CHANGE_HINT = re.compile(
    rf"{_MOVED}|switch|went|replace|swapp|rewr|重写|instead|rather|longer|more|stop|dropped|ditched|{_MOVED_ZH}"
    rf"|[替取代弃停]|不[再用要想]|别再",
    re.I,
)
_GENERAL = CHOOSING | word_set(
    "project repo repository team codebase over back here 项目 仓库 团队 本 这里 全部 再 以后 今后"
)
# "The test framework" and "to run tests" name one topic.
_KINDS = word_set("code tool tools tooling framework store runner manager 代码 工具 框架 库 方案 管理器")
_EVERYDAY = word_set("go make just rest echo fetch merge main edge develop request requests moment solid express space")
_PORT = word_set("port listen 端口 监听")
_PLACING = CHOOSING | COPULAS | PREPOSITIONS


def without_revising(text: str) -> str:
    """The statement less any "now" or "actually"."""
    return _REVISING.sub("", text).strip()


@lru_cache(maxsize=512)
def read_change(text: str) -> Change | None:
    return _read(text, _FORMS) if _CHANGE_HINT.search(text) else None


def read_new_choice(text: str) -> Change | None:
    """ "I prefer spaces now" names no move, yet takes an earlier choice back. "We now also use" doesn't."""
    return _read(text, [_CHOICE]) if _REVISING.search(text) and not _ADDING.search(text) else None


def _read(text: str, forms: list[re.Pattern[str]]) -> Change | None:
    text = re.sub("[，；;]", ",", text.replace("’", "'"))
    text = " ".join(_WHEN.sub("", without_revising(_REASON.sub("", text))).split()).strip(",.。!！ ")
    for form in forms:
        if found := form.search(text):
            parts = found.groupdict()
            lead = read_terms(text[: found.start()].rpartition(",")[2])
            if any(term.sort == "negation" or term.word in _UNREAL for term in lead):
                return None
            dropped, dropped_for = _split_purpose(parts.get("old") or "")
            adopted, adopted_for = _split_purpose(parts.get("new") or "")
            subject = _specific(lead + read_terms(parts.get("what") or ""))
            of_version = not dropped and bool(re.search("(?:up|down)grad|bump|[升降]级?[到至为成]", found[0], re.I))
            return Change(dropped, adopted, subject, dropped_for + adopted_for, of_version)
    return None


_UNREAL = word_set(
    "if when before after might may could would consider considering considered tried about"
    " 如果 可能 考虑 打算 计划 尝试 会 要 需要 必须 可以 自动 时 后 前 每天"
)


def _split_purpose(phrase: str) -> tuple[Terms, Terms]:
    terms = read_terms(phrase)
    at = next(
        (at for at, t in enumerate(terms) if t.word in ("for", "in", "as", "做", "作为") and _specific(terms[:at])),
        len(terms),
    )
    return _specific(terms[:at]), _specific(terms[at + 1 :])


def _specific(terms: Terms) -> Terms:
    return tuple(term for term in terms if is_content(term) and term.word not in _GENERAL)


def _among(term: Term, others: Terms) -> bool:
    return any(same_thing(term, other) or {term.key, other.key} <= _PORT for other in others)


def _held(text: str) -> tuple[Terms, Terms]:
    """A statement's terms less what it turns down, and those of them that it puts forward as a value."""
    if change := read_change(text):
        return change.subject + change.adopted + change.purpose, change.adopted
    terms = read_terms(text)
    terms = terms[: next((at for at, term in enumerate(terms) if term.sort == "negation"), len(terms))]
    verb = verb_at(terms)
    times = tuple(term for term in terms[:verb] if listed_under("times", term.text))
    return _specific(terms), _specific(times + terms[verb:])


def effect(change: Change, old: str) -> Literal["corrects", "conflicts"] | None:
    """A change that covers only a part of the old statement must not retire the rest, so it disputes it."""
    held, values = _held(old)
    target = _target(change, held, values)
    if not target:
        return None
    topic = tuple(term for term in change.subject + change.dropped + change.purpose if not _among(term, target))
    rest = tuple(term for term in held if term not in target and not _among(term, change.adopted))
    if topic and rest and not _same_topic(topic, rest):
        return None
    versioned = any(_among(term, held) for term in change.adopted)
    if rest and not (topic or versioned or _is_chosen(target[0], old)):
        return None
    others = [term for term in _other_tools(old, values) if term in rest]
    partial = any(not _among(term, topic) for term in others) or (change.subject and topic and not rest)
    guessed = not change.dropped and len(rest) > len(topic) > 0 and not _competes(target, change.adopted)
    return "conflicts" if partial or guessed else "corrects"


def _other_tools(text: str, values: Terms) -> list[Term]:
    """ "We use requests for HTTP" chooses one tool; "npm for builds and Postgres for data" chooses two."""
    purpose = () if re.search(r"\b(?:and|with|plus)\b|[,;，、和及]", text) else _split_purpose(text)[1]
    return [term for term in values if term.literal and listed_under("tools", term.text) and term not in purpose]


def chooses_otherwise_in_translation(old: str, new: str) -> bool:
    """Word for word the same in English and in Chinese, but for one value and its rival."""
    if is_chinese(old) == is_chinese(new) or "not" in keys(read_terms(old) + read_terms(new)):
        return False
    before, after = read_terms(without_revising(old)), read_terms(without_revising(new))
    dropped, adopted = (
        tuple(term for term in _specific(one) if term.word not in ("write", "写") and not _among(term, other))
        for one, other in ((before, after), (after, before))
    )
    return len(dropped) == len(adopted) == 1 and _competes(dropped, adopted)


def _competes(old: Terms, new: Terms) -> bool:
    return any(rivals(a.text, b.text) or a.sort == b.sort == "number" for a in old for b in new)


def _target(change: Change, held: Terms, values: Terms) -> Terms:
    """The old statement's terms that the change replaces."""
    if change.adopted and all(_among(term, held) for term in change.adopted):
        return ()
    if change.of_version and any(memberships(term.text) and not _among(term, held) for term in change.adopted):
        return ()
    named = tuple(term for term in values if _among(term, change.dropped)) or tuple(
        term for term in values if _among(term, change.subject)
    )
    if change.dropped and named and all(_among(term, held) for term in change.dropped if term.literal):
        return named
    if any(term.literal or listed_under("tools", term.text) for term in change.dropped) and not any(
        rivals(a.text, b.text) for a in values for b in change.adopted
    ):
        return ()
    fresh = [term for term in change.adopted if not _among(term, held)]
    if competing := tuple(term for term in values if any(rivals(term.text, other.text) for other in fresh)):
        return competing
    topic = change.subject + change.dropped + tuple(term for term in change.adopted if term not in fresh)
    if not (topic and fresh and all(_among(term, held) for term in topic)):
        return ()
    numeric = any(term.sort == "number" for term in fresh)
    left = tuple(term for term in values if not _among(term, topic) and (term.sort == "number") == numeric)
    # Both being listed and no rivals, they are of different kinds.
    if not numeric and all(any(memberships(term.text) for term in side) for side in (left, fresh)):
        return ()
    unexplained = [term for term in held if not _among(term, topic) and term not in left]
    return left if len(unexplained) <= 1 and (numeric or len(left) <= len(fresh) + 1) else ()


def _same_topic(topic: Terms, rest: Terms) -> bool:
    about, known = (tuple(term for term in side if term.word not in _KINDS) or side for side in (topic, rest))
    return all(_among(term, rest) for term in about) or all(_among(term, topic) for term in known)


def _is_chosen(value: Term, text: str) -> bool:
    """ "We build with npm" records a choice, while "npm audit fails" only mentions it."""
    terms = read_terms(text)
    at = next((at for at, term in enumerate(terms) if term.key == value.key), 0)
    return read_change(text) is not None or any(term.word in _PLACING for term in terms[max(0, at - 2) : at])


@lru_cache(maxsize=2048)
def dropped_values(old: str, new: str) -> frozenset[str]:
    """The distinctive values of a superseded fact that no longer hold, casefolded; none when unsure."""
    held, values = _held(old)
    change = read_change(new) or read_new_choice(new)
    kept = _held(new)[0]
    gone = _target(change, held, values) if change else ()
    if not gone:
        gone = tuple(term for term in values if _competes((term,), tuple(t for t in kept if not _among(t, held))))
    return frozenset(term.word for term in gone if _is_distinctive(term) and not _among(term, kept))


def _is_distinctive(value: Term) -> bool:
    """Whether another sentence that holds this word most likely means this value."""
    if value.sort == "number":
        return len(value.text) > 2 and value.text.isascii() and not value.text.isalpha()
    return len(value.text) > 1 and value.word not in _EVERYDAY and (value.literal or listed_under("tools", value.text))
