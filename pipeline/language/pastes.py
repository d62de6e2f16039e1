"""Finds the sentences of a message that the user wrote, as against those that they pasted or quoted."""

import re
from collections.abc import Iterator

from pipeline.language.wording import INLINE, OPENER, QUESTION, REPORTING, any_of, asks_to_keep, statement_of
from pipeline.text import sentences

# Of a long message only the ends can be the user's own words.
_EDGE = 3000

_FENCED = re.compile(r"(?:[:：]\s*)?^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*|\Z)", re.M | re.S)
_TAGGED = re.compile(r"^<(\w+)[^<>\n]*>.*?</\1>", re.M | re.S)
_QUOTATION = re.compile(r"\"[^\"]*\"|“[^“”]*”|「[^「」]*」|(?<!\w)['‘][^'‘’]*['’](?!\w)")
_NOT_PROSE = any_of(r"^(?: {4}|\t|\s*(?:[>|+]|\$ |//|/\*|\[\d|\d{2,4}[-:/]\d|at \S+ \(|\w*(?:error|warn\w*|hint)[:!]))")
_READING = r"\b(?:translate|summari[sz]e|proofread)\b|翻译|总结|润色"
_OUTPUT = any_of(r"\b(?:logs?|errors?|output|trace\w*|fail\w*|warnings?)\b|日志|报错|输出|错误")
_DOCUMENT = (
    r"\b(?:readme|docs?|document\w*|file|e-?mail|text|article|post|page|issue|spec\w*|prompt|message)\b"
    "|文档|文件|邮件|文章|内容|原文|这[段篇份封]"
)
_ASKS_TO_READ = any_of(
    rf"^(?!always|never|以后)(?:.{{0,20}}(?:{_READING})"
    rf"|.{{0,12}}(?:\b(?:check|read|review|explain|look at)\b|看|读|解释).{{0,24}}(?:{_DOCUMENT}|\bthis\W*$))"
)
_ANNOUNCES_PASTE = any_of(
    r"^(?:#{1,6} |[-=]{3,}|<[\w!])|\b(?:below(?! \d)|pasted?)\b|以下[是的内]|下面[是的这]|\bth(?:is|ese):",
    rf"\bhere(?:'s| is| are) .{{0,30}}(?:{_DOCUMENT}|{_OUTPUT.pattern})",
    rf"(?:{REPORTING}|{_READING}|{_DOCUMENT}|{_OUTPUT.pattern})[^.。]{{0,40}}(?::(?!\S)|：)",
)
_MAY_ANNOUNCE_PASTE = any_of(
    r"[:：]$|\b(?:the following|here(?:'s| is| are))\b|如下|这[段篇份封]|\b(?:this|from)\b[^.。]{0,60}(?::\s|：)"
)
_POINTS_BACK = any_of(
    r"^(?:that|this|(?:the |text )*above)(?:'s| is| was| comes)+ (?:what|from)\b|^(?:上面|以上)[是的内]"
)
_MAY_POINT_BACK = any_of(rf"\babove\b(?! \d)|^(?:that|this|it)\b.{{0,40}}(?:{REPORTING}|\bfrom\b)|上述|上面")
_NAMES_FILE = re.compile(r"@\S|\w/\w")
_FIRST_PERSON = any_of(r"\b(?:i|me|my|please|let's|be sure|make sure)\b|我|你|以后|^(?-i:[a-z]+ )")
_CONTINUES = any_of(r"^(?:only|unless|except|but|just kidding|not really)\b|^(?:除非|除了|仅|但|不过|前提|开玩笑)")


def own_sentences(message: str, *, strict: bool) -> list[str]:
    """Where an unfenced paste starts and ends can only be guessed. If `strict`, nothing counts that may be in one."""
    text = _FENCED.sub("\n", message)
    if len(text) > 2 * _EDGE:
        text = f"{text[:_EDGE]}…\n…{text[-_EDGE:]}"
    text = _QUOTATION.sub(lambda found: "“…”" if len(sentences(found[0])) > 1 else found[0], _TAGGED.sub("", text))
    found: list[str] = []
    for sentence in _own(text, strict):
        if _POINTS_BACK.search(sentence) or (strict and _MAY_POINT_BACK.search(sentence)):
            found = []
        elif found and _CONTINUES.search(sentence):
            found[-1] = f"{found[-1].rstrip('.。；')}, {sentence}"
        else:
            found.append(sentence)
    return found


def _own(text: str, strict: bool) -> Iterator[str]:
    announcement, lead_in, has_pasted = "", "", False
    lines = text.rstrip().split("\n")
    for number, line in enumerate(lines):
        if announcement:
            starts_paragraph = not lines[number - 1].strip()
            is_in_last = all(map(str.strip, lines[number:]))
            if strict or not (has_pasted and _ends_paste(line, announcement, starts_paragraph, is_in_last)):
                has_pasted = has_pasted or bool(line.strip())
                continue
            announcement, has_pasted = "", False
        if not line.strip() or _NOT_PROSE.search(line):
            continue
        # "Remember:" holds for the line after it, and for each item of a list.
        is_item, prefix = line.startswith(("-", "*", "•")), lead_in
        lead_in = lead_in if is_item else ""
        for sentence in sentences(line):
            if asks_to_keep(sentence) and not statement_of(sentence):
                lead_in = "Remember: "
            elif _announces_paste(sentence, strict):
                announcement = sentence
                if not strict:
                    yield re.split(r":\s|：", sentence)[0]
                if strict or (re.search(r":\s|：", sentence) and not _NAMES_FILE.search(line[-80:])):
                    break
            else:
                yield prefix + sentence.lstrip("-*• ")
                if (
                    _ASKS_TO_READ.search(sentence)
                    and not asks_to_keep(sentence)
                    and (strict or not _NAMES_FILE.search(sentence))
                ):
                    announcement = sentence


def _announces_paste(sentence: str, strict: bool) -> bool:
    bare = INLINE.sub("X", sentence)
    return not asks_to_keep(bare) and bool(
        _ANNOUNCES_PASTE.search(bare) or (strict and _MAY_ANNOUNCE_PASTE.search(bare))
    )


def _ends_paste(line: str, announcement: str, starts_paragraph: bool, is_in_last_paragraph: bool) -> bool:
    """A program's output ends at a blank line. After a document, the user shows by how they talk."""
    if not line[:1].isalpha():
        return False
    if starts_paragraph and _OUTPUT.search(announcement):
        return True
    if not is_in_last_paragraph or re.match("(?i)note|important|please|注意|请", line):
        return False
    # What is to be summarized or translated may itself be a letter.
    is_personal = _FIRST_PERSON.search(line) and not re.search(_READING, announcement, re.I)
    return bool(OPENER.match(line) or QUESTION.search(line) or is_personal)
