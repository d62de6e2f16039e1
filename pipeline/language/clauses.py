"""Finds the clauses of a message that are the user's own words, and that mean alone what they mean in their place."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from pipeline.language.wording import INLINE, PASSING, QUESTION, any_of, asks_to_keep, core_of, statement_of
from pipeline.text import negations, sentences, text_length, word_list

MAX_CLAUSES = 32
MAX_SENTENCE_LENGTH = 1000
_MAX_PARTS = 12
_EDGE = 3000
_LEAST_QUOTED = 0.75

_FENCED = re.compile(r"(?:[:：]\s*)?^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*|\Z)", re.M | re.S)
_REPORTING = (
    r"\b(?:says?|said|reads|writes|wrote|states?|claims?|told|tells?|according to|suggests?|recommends?|quot\w+"
    r"|thinks|believes|insists)\b|[他她它上里中人]说|据说|听说|写着|写道|提到|声称|认为"
)
_READING = r"\b(?:translate|summari[sz]e|proofread)\b|翻译|总结|润色"
_DOCUMENT = (
    r"\b(?:readme|docs?|document\w*|file|e-?mail|text|article|page|issue|logs?|this|these)\b|文档|文件|邮件|文章|日志"
)
_ASKS_TO_READ = any_of(
    rf"^(?!always|never|以后)(?:.{{0,20}}(?:{_READING})"
    r"|.{0,12}(?:\b(?:check|read|review|explain|look at)\b|看|读|解释)"
    rf".{{0,24}}(?:{_DOCUMENT}))"
)
_POINTS_BACK = any_of(
    rf"\babove\b(?! \d)|^(?:that|this|it)\b.{{0,40}}(?:{_REPORTING}|\bfrom\b)", "上面|以上[是的内]|上述"
)
_QUOTATION = re.compile(r"\"[^\"]*\"|“[^“”]*”|「[^「」]*」|(?<!\w)['‘][^'‘’]*['’](?!\w)")
_OWN_MOOD = any_of(r"^(?:always|never|please|don't|do not)\b|^(?:以后|永远|一律|统一|请|不要|别)")
_ANNOUNCES_PASTE = any_of(
    r"[:：]$|^(?:#{1,6} |[-=]{3,}|<[\w!])",
    r"\b(?:below(?! \d)|the following|pasted?|here(?:'s| is| are))\b|如下|以下[是的内]|下面[是的这]|这[段篇份封]",
    rf"(?:{_REPORTING}|{_READING}|\bthis\b|\bfrom\b|内容|原文)[^.。]{{0,60}}(?::\s|：)",
    r"^(?:translate|summari[sz]e|proofread|review|explain|read) (?:this|these)\b",
)
_BREAK = re.compile(
    r"[,;:]\s+(?:(?:and|so) )?|[，；：]\s*|\s[-–—]+\s| and (?=(?:please|always|never|remember)\b)", re.I
)
_LIMITING = (
    r"if|unless|when(?:ever)?|while|until|only|except|provided|as long as|but|or|otherwise|before|after|once"
    r"|suppose|imagine|assuming|maybe|perhaps|not(?! [a-z]*\d)"
)
_LIMITING_ZH = "如果|假如|假设|要是|若|除非|除了|只有|只要|只在|仅|但|不过|否则|或者|也许|可能|前提"
_QUALIFIES = any_of(
    rf"\b(?:{_LIMITING})\b|{_LIMITING_ZH}|{_REPORTING}",
    r"\b(?:kidding|joking|wrong|false|myth|bad|example|e\.g)\b|玩笑|错误|错的|反例|比如|例如",
    r"^(?:in|on|at|for|with|without|during|under|inside|outside|within|to|from|per|which|that|where|like)\b",
    "^(?:在|对于?|关于|针对|当)|(?:时|时候|的话|里|中|上|下|前|后|期间|除外)$",
)
_WIDENS = any_of(
    r"^(?:from (?:now|here) on|going forward|in (?:the )?future|(?:in|for|across) (?:all|every|any) (?:of )?(?:my )?"
    r"(?:projects?|repos?)|(?:in|for) this (?:project|repo)|everywhere|globally|以后|今后|从现在(?:开始|起)"
    r"|在?(?:所有|每个|这个|本)项目[里中]?)$"
)
_CONTINUES = any_of(r"^(?:only|unless|except|but|just kidding|not really)\b|^(?:除非|除了|仅|但|不过|前提|开玩笑)")


def quoted_clauses(quote: str, said: str) -> list[str]:
    """The user's whole clauses that the quote holds, longest first. None unless all of the quote was said."""
    quoted = _spaced(quote)
    if not quoted.strip() or quoted not in _spaced(said):
        return []
    return sorted((clause for clause in own_clauses(said) if _spaced(clause) in quoted), key=len)[::-1][:MAX_CLAUSES]


def own_words(quote: str, said: str) -> str:
    """The user's own sentences that a model quotes, whole. Empty if the quote is mostly a paste, or was never said."""
    quoted = word_list(quote)
    if not quoted:
        return ""
    own = _own_sentences(said)
    places = [(word, number) for number, sentence in enumerate(own) for word in word_list(sentence)]
    # A model mends typos as it copies, so the words need only mostly agree.
    blocks = SequenceMatcher(None, [word for word, _ in places], quoted, autojunk=False).get_matching_blocks()
    runs = [block for block in blocks if block.size >= min(2, len(quoted))]
    if sum(run.size for run in runs) < _LEAST_QUOTED * len(quoted):
        return ""
    numbers = {number for run in runs for _, number in places[run.a : run.a + run.size]}
    return " ".join(own[number] for number in sorted(numbers))


def own_clauses(said: str) -> list[str]:
    found = (clause for sentence in _own_sentences(said) for clause in _clauses(sentence))
    return [clause for clause in dict.fromkeys(found) if word_list(clause)]


def _spaced(text: str) -> str:
    return f" {' '.join(word_list(text))} "


def _own_sentences(said: str) -> list[str]:
    """Where a paste ends can't be told unless it is fenced or in quotation marks, so nothing after its start counts."""
    text = _QUOTATION.sub(lambda found: "“…”" if len(sentences(found[0])) > 1 else found[0], _FENCED.sub("\n", said))
    found: list[str] = []
    for sentence in own_sentences("\n".join(_own_lines(text))):
        if found and _CONTINUES.search(sentence):
            found[-1] = f"{found[-1].rstrip('.。；')}, {sentence}"
        else:
            found.append(sentence)
    return [sentence for sentence in found if text_length(sentence) <= MAX_SENTENCE_LENGTH]


def _own_lines(text: str) -> list[str]:
    lines: list[str] = []
    lead_in = ""
    for line in text.split("\n"):
        parts = sentences(line)
        if any(_POINTS_BACK.search(part[:MAX_SENTENCE_LENGTH]) for part in parts):
            lines = []
        if announcing := next(filter(_announces_paste, parts), None):
            return [*lines, line[: line.index(announcing)]]
        if parts and asks_to_keep(parts[-1]) and not statement_of(parts[-1]):
            lines.append(line[: line.rindex(parts[-1])])
            lead_in = "Remember: "
            continue
        lines.append(lead_in + line.lstrip("-*• ") if lead_in and parts and line[0] not in " \t>" else line)
        lead_in = lead_in if line.startswith(("-", "*", "•")) or not parts else ""
        if any(_ASKS_TO_READ.search(part) and not asks_to_keep(part) for part in parts):
            break
    return lines


def _announces_paste(sentence: str) -> bool:
    return not asks_to_keep(sentence) and bool(_ANNOUNCES_PASTE.search(INLINE.sub("X", sentence[:2000])))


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


def own_sentences(text: str) -> Iterator[str]:
    fenced = introduced = False
    start = 0
    text = text.rstrip()
    for line in text.split("\n"):
        end = start + len(line) + 1
        # After a long paste people often go on without a blank line.
        introduced = introduced and not end > len(text) > _EDGE
        if line.lstrip().startswith(("```", "~~~")):
            fenced = not fenced if line.count("```") < 2 else fenced
            introduced = False
        elif not line.strip():
            introduced = False
        elif not (fenced or introduced) and (start < _EDGE or end > len(text) - _EDGE):
            yield from _line_sentences(line)
            introduced = bool(_INTRODUCES_PASTE.search(line[-80:]))
        start = end


_INTRODUCES_PASTE = any_of(
    r"(?:\b(?:says?|said|wrote|logs?|output|error|trace\w*|readme|docs?|message|text|email"
    r"|translate|summari[sz]e|this)\b"
    r"|日志|输出|报错|文档|翻译|总结|写着|写道|如下|这段)[^.。]{0,30}[:：]\s*$"
)


def _line_sentences(line: str) -> list[str]:
    if len(line) > 2 * _EDGE:
        return sentences(line[:_EDGE])[:-1] + sentences(line[-_EDGE:])[1:]
    pasted = line.startswith(("    ", "\t")) or line.lstrip().startswith((">", "#", "//", "/*", "$ ", "[", "|", "+"))
    if pasted:
        return []
    # A quotation of several sentences is cut with them, so no one of them shows that it is quoted.
    masked = INLINE.sub(lambda quoted: "\0" if len(sentences(quoted[0])) > 1 else quoted[0], line)
    return [sentence for sentence in sentences(masked) if "\0" not in sentence]
