"""Tells what a Markdown file holds besides knowledge: a template's text, a changelog, and aids to finding one's way."""

import re
from pathlib import PurePosixPath

from pipeline.exchange.notes import Note
from pipeline.exchange.outline import ends_in_colon
from pipeline.language.headed import may_forbid
from pipeline.language.standing import is_standing
from pipeline.text import sentences, words

_FILE = re.compile(r"change-?log|changes|release[-_ ]?notes|更新日志|(?:(?:adr|\d*|x+)[-_]){0,2}template", re.I)
_DAY = r"(?:\d{4}|YYYY)[-/.年](?:\d\d?|MM)[-/.月](?:\d\d?|DD)日?(?:[ T][\dHMS:]+)?"
_VERSION = r"v?\d+\.\d+(?:\.\d+)?[\w.-]*"
_RELEASE = re.compile(rf"\W*(?:unreleased\W*$|(?:version |release )?v?\d+\.\d+\.\d+[\w.-]*\W+{_DAY})", re.I)
_RECENT = re.compile(
    r"\W*(?:(?:recent|latest) (?:changes|updates)\b|(?:最近|近期|最新)的?(?:变更|更新|更改|修改|变化))", re.I
)
_LOG = re.compile(
    r"\W*(?:change ?log|release notes|(?:change|version|revision|update) history"
    r"|(?:更新|变更|修订|版本)(?:日志|记录|历史))\W*$",
    re.I,
)
_LOGGED = re.compile(rf"^\W*(?:{_VERSION}|(?!need)\w+ed\b)|{_DAY}", re.I | re.M)
_STAMP = re.compile(
    rf"\W*(?:(?:last )?(?:updated|modified)(?: on)?|最后更新(?:时间)?|更新(?:时间|日期))\W*{_DAY}\W*", re.I
)
_ABOUT_ITSELF = re.compile(r"[\s>*_]*(?:this (?:file|document)\b|[本此该]文[件档])", re.I)
_MORE_ABOUT_ITSELF = re.compile(
    rf"\bthis (?:file|document)\b|[本此该]文[件档]|^\W*(?:(?:initially )?it\b|它|{_DAY})", re.I
)
_SQUARE = r"\[[^\[\]\n]{2,}\]"
_GAP = rf"{_SQUARE}|\{{\{{?[^{{}}\n]+\}}\}}?|<(?!\w+:)[^<>\n]+>|TBD|TODO|待(?:补充|填写|定)"
_OPENING = r"[^\w`\[{<(]*(?:\d+[.)] |\[[ x]\] )?[*_]*"
_BLANK = re.compile(rf"{_OPENING}(?:(?:{_SQUARE}[ :：*-]*)?(?:{_GAP})|\([^()]+\))[.。*_]*")
# Behind a label, brackets with a figure or a list in them hold a value.
_LABELLED = re.compile(rf"{_OPENING}[^:：`]{{1,40}}[:：][*_ ]*(?:(?=.e\.g\.|[^\d,，]*$)(?:{_GAP})|—)[.。*_]*")
_SIGNPOST = re.compile(
    rf"{_OPENING}(?:\[[^\]]*\]\((?:#[^)]*|[^):]*\.md)\)|(?:\[?!\[[^\]]*\]\([^)]*\)(?:\]\([^)]*\))? ?)+"
    r"|(?:@\S+\.md(?: +|$))+)"
)
# What is left of a symbolic link where git checks those out as plain files.
_LINK_TARGET = re.compile(r"[\w./-]+\.mdc?", re.ASCII)
_LONGEST_LINE = 400


def is_filler_file(name: str) -> bool:
    return bool(_FILE.fullmatch(PurePosixPath(name).name.partition(".")[0]))


def without_filler(note: Note) -> Note | None:
    if _is_logged(note) or _LINK_TARGET.fullmatch(note.content):
        return None
    text = note.text
    if len(note.headings) <= 1 and _ABOUT_ITSELF.match(text):
        opening, gap, rest = text.partition("\n\n")
        said = sentences(" ".join(opening.split()))
        text = " ".join(one for one in said if is_standing(one) or not _MORE_ABOUT_ITSELF.search(one)) + gap + rest
    is_ordered = any(is_standing(title) or may_forbid(title) for title in (*note.headings[-1:], *note.lead_ins))
    return None if is_blank(text) and not (is_ordered and "](" in text) else note._replace(text=text.strip())


def is_blank(text: str) -> bool:
    """Whether it has only gaps to fill in, labels for those, and signposts."""
    if "```" in text and words(text):
        return False
    lines = [line.strip() for line in text.splitlines() if words(line)]
    said = [line for line in lines if not _says_nothing(line)]
    return not said or (len(said) < len(lines) and all(map(_is_label, said)))


def _is_label(line: str) -> bool:
    return ends_in_colon(line) and not (is_standing(line) or may_forbid(line))


def _says_nothing(line: str) -> bool:
    if len(line) > _LONGEST_LINE or not any(form.fullmatch(line) for form in (_BLANK, _LABELLED, _SIGNPOST, _STAMP)):
        return False
    return not (may_forbid(line) and is_standing(line.strip("-*_ [](){}")))


def _is_logged(note: Note) -> bool:
    """A section on the changelog may also say how to write it."""
    above = (*note.headings, *note.lead_ins, *note.text.splitlines()[:1] * ("\n" in note.text))
    if any(map(_RELEASE.match, note.headings)):
        return True
    if not any(_RECENT.match(title) or _LOG.match(title) for title in above) or is_standing(note.text):
        return False
    return any(map(_RECENT.match, note.headings[-1:])) or bool(_LOGGED.search("\n".join((*above[-2:], note.text))))
