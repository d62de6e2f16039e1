"""A memory's title and summary, which are derived from its content unless they were given."""

from pipeline.domain.records import Memory
from pipeline.text import shorten

TITLE_LENGTH, SUMMARY_LENGTH = 80, 280


def title_of(memory: Memory) -> str:
    text = memory.parts.request or memory.parts.result  # A delete may have taken the whole request.
    return memory.title or shorten(text.strip().partition("\n")[0].lstrip("# "), TITLE_LENGTH)


def summary_of(memory: Memory) -> str:
    return memory.summary or shorten(memory.parts.result or memory.parts.request, SUMMARY_LENGTH)
