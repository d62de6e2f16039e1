"""A memory's title and summary, which are derived from its content unless they were given."""

from pipeline.domain.records import Memory
from pipeline.language.headed import may_forbid, split_headings, with_headings
from pipeline.text import shorten

TITLE_LENGTH, SUMMARY_LENGTH = 80, 280


def title_of(memory: Memory) -> str:
    text = memory.parts.request or memory.parts.result  # A delete may have taken the whole request.
    headings, text = split_headings(text) if memory.in_file else ((), text)
    opening = shorten(text.strip().partition("\n")[0].lstrip("# "), TITLE_LENGTH)
    # The nearest heading tells what it is about, and no ban may be left out.
    shown = [*filter(may_forbid, headings[:-1]), *headings[-1:]]
    return memory.title or " ".join(with_headings((shorten(each, TITLE_LENGTH) for each in shown), opening).split())


def summary_of(memory: Memory) -> str:
    return memory.summary or shorten(memory.parts.result or memory.parts.request, SUMMARY_LENGTH)
