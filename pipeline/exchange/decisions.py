"""Finds decision records, as adr-tools and MADR write them: a file each, or several under the headings of one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

from pipeline.domain.records import State
from pipeline.errors import Fault
from pipeline.exchange.filler import is_blank
from pipeline.exchange.outline import BOLD_LEVEL, Block, as_title, outline
from pipeline.text import words
from pipeline.times import local_day, parse_recorded_time

_PARTS = {
    "status": "status|状态",
    "date": "date|日期",
    "context": "context(?: and problem statement)?|背景|上下文",
    "decision": "(?:the )?decision(?: outcome)?|决[策定](?:结果)?",
}
_NAME = "|".join(f"(?P<{part}>{names})" for part, names in _PARTS.items())
_HEADING = re.compile(rf"[\W\d]*(?:{_NAME})\W*", re.I)
_FIELD = re.compile(rf"[\s>*_|#+-]*(?:{_NAME})[*_ ]*[:：|][*_ ]*(?P<value>.*)", re.I)
_SUPERSEDED = re.compile(r"\b(?:super[sc]eded|replaced by)\b|[已被].{0,80}?(?:取代|替代)", re.I)
_CHOICES = re.compile(r"\w ?[/|] ?[^\W\d]+ ?[/|] ?[^\W\d]")
"""A template's list of the statuses that there are."""
_TICKED = re.compile(r"\[[xX]\] ")
_PARTLY = re.compile(r"\bpart(?:s|ly|ially)?\b|部分", re.I)
_SUPERSEDES = re.compile(r"\bsuper[sc]edes\b[^\n]*", re.I)
_RETIRED = re.compile(r"[\W\d]*(?:deprecated|rejected|withdrawn|obsolete|已?(?:弃用|废弃|拒绝|否决))", re.I)
_PROPOSED = re.compile(r"[\W\d]*(?:proposed|draft|提议|草案)", re.I)
_DAY = re.compile(r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?")
_LINK = re.compile(r"\]\(<?([^()<>#\n]{1,500}\.md)")


class Decision(NamedTuple):
    first: int
    last: int
    title: str
    """With its status and its date."""
    decided: str
    is_template: bool
    day: datetime | None
    state: State
    is_in_force: bool
    """A proposal supersedes nothing yet."""
    successors: tuple[str, ...]
    """Links to the files of the records that it names as replacing it."""
    predecessors: tuple[str, ...]


def find_decisions(lines: list[str], fields: Mapping[str, Any]) -> Iterator[Decision]:
    """A record has a decision and, beside that, a status or a context. `fields` are the file's frontmatter."""
    top = Block("heading", 0, 0, str(fields.get("title") or ""))
    heads = [top, *(block for block in outline(lines) if block.kind == "heading" and block.level < BOLD_LEVEL)]
    parts: list[dict[str, str]] = [{} for _ in heads]
    ends = _ends(heads, len(lines))
    owners: list[int] = []
    for at, head in enumerate(heads):
        owners = [owner for owner in owners if ends[owner] > head.first]
        if at and (name := _part(_HEADING.fullmatch(head.title))):
            parts[owners[-1]].setdefault(name, "\n".join(lines[head.last : _own_end(heads, at, lines, ends)]).strip())
        elif at and (field := _FIELD.fullmatch(head.title)):
            parts[owners[-1]].setdefault(_part(field), field["value"])
        else:
            owners.append(at)
            parts[at] = _fields(lines[head.last : heads[at + 1].first if at + 1 < len(heads) else len(lines)])
    done = 0
    for head, end, found in zip(heads, ends, parts, strict=True):
        found = {name: str(fields[name]) for name in ("status", "date") if fields.get(name)} | found
        if head.first >= done and "decision" in found and found.keys() & {"status", "context"}:
            done = end
            yield _decision(head, end, found)


def _ends(heads: list[Block], lines: int) -> list[int]:
    """Where each heading's section ends."""
    ends, unended = [lines] * len(heads), list[int]()
    for at, head in enumerate(heads):
        while unended and heads[unended[-1]].level >= head.level:
            ends[unended.pop()] = head.first
        unended.append(at)
    return ends


def _own_end(heads: list[Block], at: int, lines: list[str], ends: list[int]) -> int:
    """Before its first subheading, unless nothing stands there."""
    end = heads[at + 1].first if at + 1 < len(heads) else len(lines)
    return end if any(lines[heads[at].last : end]) else ends[at]


def _part(found: re.Match[str] | None) -> str:
    return next(part for part in _PARTS if found[part]) if found else ""


def _fields(lines: list[str]) -> dict[str, str]:
    """Such as `Status: Accepted`. A value may stand on the next line."""
    said = [line for line in lines if line]
    found = ((_FIELD.fullmatch(line), after) for line, after in zip(said, [*said[1:], ""], strict=False))
    return {_part(field): field["value"].strip("| ") or after for field, after in reversed(list(found)) if field}


def _decision(head: Block, end: int, parts: Mapping[str, str]) -> Decision:
    status = parts.get("status", "")
    # A status may list what the record has been, and its links to others.
    stages = [line for line in _SUPERSEDES.sub("", status).splitlines() if as_title(line).strip("*-,.;( ")]
    stages = [_TICKED.sub("", line) for line in stages if "[ ]" not in line]
    stages = [line for line in stages if _SUPERSEDED.match(line) or not _CHOICES.search(as_title(line))]
    replaced = [line for line in stages if _SUPERSEDED.search(as_title(line)) and not _PARTLY.search(as_title(line))]
    retired = [line for line in stages if _RETIRED.match(line)]
    dated = [line for line in stages if _DAY.match(line)]
    shown = as_title((replaced or retired or dated[-1:] or stages or [""])[0]).strip("*-,.;( ")
    day = _day(parts.get("date") or status)
    label = ", ".join(filter(None, (_DAY.sub("", shown).strip()[:120], local_day(day) if day else "")))
    return Decision(
        head.first,
        end,
        f"{head.title} ({label})".strip() if label else head.title,
        parts["decision"],
        is_blank(parts["decision"]) or (bool(words(head.title)) and is_blank(head.title)),
        day,
        "superseded" if replaced else "archived" if retired else "active",
        not (retired or _PROPOSED.match(shown)),
        _links(replaced),
        _links([line for line in _SUPERSEDES.findall(status) if not _PARTLY.search(status)]),
    )


def _links(lines: list[str]) -> tuple[str, ...]:
    return tuple(unquote(link) for line in lines for link in _LINK.findall(line))


def _day(text: str) -> datetime | None:
    """One that cannot be read is still in the record's text."""
    with suppress(Fault):
        return parse_recorded_time(found[0] if (found := _DAY.search(text)) else as_title(text), "date")
    return None
