"""A memory's title and summary, which are derived from its content unless they were given."""

from pipeline.domain.records import Memory
from pipeline.language.headed import split_headings, with_headings
from pipeline.text import shorten

TITLE_LENGTH, SUMMARY_LENGTH = 80, 280


def title_of(memory: Memory) -> str:
    text = memory.parts.request or memory.parts.result  # A delete may have taken the whole request.
    headings, rest = split_headings(text) if memory.in_file else ((), text)
    opening = shorten(rest.strip().partition("\n")[0].lstrip("# "), TITLE_LENGTH)
    return memory.title or shorten(with_headings(headings, opening), SUMMARY_LENGTH)


def summary_of(memory: Memory) -> str:
    return memory.summary or shorten(memory.parts.result or memory.parts.request, SUMMARY_LENGTH)
