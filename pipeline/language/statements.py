"""Finds the statements of a message that is nothing but plain lasting statements.

Any other message is the chat model's to judge. A missed statement costs little, since its turn is kept anyway.
"""

import re

from pipeline.language.cut import TROUBLE
from pipeline.language.small_talk import is_small_talk
from pipeline.language.standing import states_rule
from pipeline.language.wording import (
    MAX_SENTENCE_LENGTH,
    MOVED,
    MOVED_ZH,
    OPENER,
    PASSING,
    QUESTION,
    UNSURE,
    any_of,
    asks_to_keep,
    core_of,
)
from pipeline.text import sentences, text_length, word_list

MAX_STATEMENTS = 3

_NOT_PROSE = any_of(r"^[\s>$#/|+@<\[{\"“「]|```|~~~|[{}:：]$|=>|==|^(?-i:[A-Z]{4,})\b:|^\d{2,4}[-:/]\d")
# What these words point at is in the conversation, so the sentence can't stand alone.
_POINTING = any_of(
    r"^(?:it|they|there|he|she)\b|\b(?:this|these|those|here|below|above|option \w+)\b(?! (?:project|repo|codebase))"
    r"|\b(?:it|that|them)(?: one| again| any ?more)?\W*$|\bthe (?:first|second|last|other) one\b",
    "它|[这那](?!个?(?:项目|仓库))|下面|上面|如下|第[一二三][个种]|方案[一二三AB]",
)
_WE = r"^(?:(?:in|for|on) [^,]{1,40},? )?(?:we|the team)(?:'ve|'re| have| has| are)?(?: \w+ly| just| now| also)?"
# A subject holds no clause. And a first word with an object after it, as in "Check the…", is an order.
_THING = (
    r"^(?!(?!in |on |for |all )\S+ (?:the|an?|our|my|me|us) )"
    r"(?:(?!(?:i|you|we|wh(?:en|ich|y|ere|at|o|ether)|how|if|to|that|and|is|make|please)\b)[\w./'-]+ ){1,5}"
)
_CHANGE = any_of(
    rf"{_WE} (?:{MOVED} (?:\S+ ){{0,4}}(?:to|from|off)|replaced|dropped(?! some)|stopped using|no longer|chose|adopted"
    r"|do(?:n't| not) (?:use|support)|(?:decided|agreed) (?:to|on|that|against)|(?:going|went) with|went back"
    r"|(?:switching|moving|migrating|upgrading) (?:to|from))\b",
    rf"{_THING}(?:(?:was |has been )?{MOVED} (?:to|from)|no longer (?:uses|owns|runs|needs)|took over"
    r"|handed (?:\S+ ){0,3}over)\b|^let's (?:go|stick) with (?!the\b)",
    r"^you no longer (?:need|have) to\b|^(?:you )?do(?:n't| not) .* any ?more\b|^我不再",
    "^(?:我们|咱们|团队|项目)[^，,]{0,12}(?:决定|不再|弃用|不用.{1,20}了)|^以后不用|^不(?:用再|再需要)",
    rf"^(?![把将帮请给你])(?!我[^们])[^，,]{{2,30}}(?:{MOVED_ZH}|交接?给)(?:了.+|[^，,]+了(?:[，,。！!]|$))",
)
_FACT = any_of(
    rf"{_WE} (?:us(?:e|ing)(?! the)|deploy|host|store|keep|follow|target|support|release|ship|run|write|pin|require)\b",
    r"^i (?:only |usually )?use\b|^my (?:name|time ?zone|editor|shell|os) is\b|^call me\b",
    rf"{_THING}(?:listens? on|runs? (?:on|every)|uses(?! the| an? )|owns|maintains|lives? (?:in|at|under)"
    r"|defaults to|deploys to"
    r"|(?:is|are) (?:now )?(?:written in|hosted|deployed|stored|kept|managed|owned|maintained|pinned|on port))\b",
    # A name or a number is a value; an adjective, as in "the build is slow", is a report.
    r"^(?:our|the) (?:[\w./-]+ ){1,4}is (?:now )?(?:(?-i:[A-Z][a-z])|\d|X\b|\w+[./-]\w)\S*(?: \w+)?\W*$"
    r"|^(?:our|the) default \w+ is \w+\W*$",
    "^(?:我们|咱们|本项目|这个项目|这个仓库|项目|团队)[^，,]{0,16}?(?:使用|采用|用(?![户例])|基于)|^我叫|^叫我",
    "^(?![把将帮请给你])[^，,]{2,24}?(?:监听|(?:部署|托管|运行|跑|放|保存|存储)在|用的是|默认[是为用]"
    "|由.{1,12}(?:负责|维护))",
    r"^(?![把将帮请给你我])[^，,]{2,16}?(?:[^不还就而也都只但]是|(?<![调引作应复试启禁没不要])使?用)"
    r" ?[a-z\d][\w. +#/:-]*[秒天个]?。?$",
)
_TODAY = any_of(r"(?<!for) (?:today|this (?:morning|week|month))\b|今天(?!先)")
_CLAUSE_BREAK = re.compile(r"[,;]\s+|[，；]|\s[-–—]+\s|(?=但)|\s(?=but |so |and (?:then|now|please|the|it) )")
_COMPLETES = any_of(
    r"^(?:and |but )?(?:not|never|because|since|instead|unless|except|only|even|use|no|please\W*$|thanks)\b",
    "^(?:而?不是|不要?用|别用|因为|除非|除了|只|(?:现在|都|统一)?[改换]?[用成])",
)
_LEADS_IN = any_of(r"^(?:in|for|on|from|going|whenever|every|before|after)\b|^(?:从|以后|今后)|[时前后]$")


def lasting_statements(message: str) -> tuple[str, ...]:
    """The message's sentences, verbatim, if each states a lasting fact, decision, preference or rule."""
    if text_length(message) > MAX_STATEMENTS * MAX_SENTENCE_LENGTH or _NOT_PROSE.search(message.rstrip()):
        return ()
    said = [part for part in dict.fromkeys(sentences(message)) if OPENER.sub("", part) and not is_small_talk(part)]
    return tuple(said) if len(said) <= MAX_STATEMENTS and all(map(_lasts, said)) else ()


def _lasts(sentence: str) -> bool:
    core = core_of(sentence)
    if text_length(sentence) > MAX_SENTENCE_LENGTH or len(word_list(core)) < 2 or _NOT_PROSE.search(sentence):
        return False
    # A change that has been made holds from then on, whichever day it was made.
    core = _TODAY.sub("", core) if _CHANGE.search(core) else core
    if QUESTION.search(core) or PASSING.search(core):
        return False
    if asks_to_keep(sentence) and not re.search(r"(?i)\bremember to\b|记得|\bnote\b", sentence):
        return True
    if UNSURE.search(core) or _POINTING.search(core):
        return False
    clauses = list(filter(None, _CLAUSE_BREAK.split(core)))
    rest = clauses[2:] if _LEADS_IN.search(clauses[0]) else clauses[1:]
    return _has_lasting_form(core) and all(_COMPLETES.search(part) or _has_lasting_form(part) for part in rest)


def _has_lasting_form(core: str) -> bool:
    return states_rule(core) or bool(_CHANGE.search(core) or (_FACT.search(core) and not TROUBLE.search(core)))
