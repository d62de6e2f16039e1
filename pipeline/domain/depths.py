"""A memory's three depths (title, summary, content), and the layout of a captured turn."""

from pipeline.domain.records import Memory
from pipeline.text import shorten

TITLE_LENGTH, SUMMARY_LENGTH = 80, 280
REQUEST, RESULT, FIXES = "Request: ", "\n\nResult: ", "\n\nCommands:\n"


def turn_content(request: str, result: str, fixes: str = "") -> str:
    return REQUEST + request + (RESULT + result if result else "") + (FIXES + fixes if fixes else "")


def turn_parts(content: str) -> tuple[str, str, str]:
    """The request, result and commands of a captured turn. Any other text is all request."""
    if not content.startswith(REQUEST):
        return content, "", ""
    rest, _, fixes = content.removeprefix(REQUEST).partition(FIXES)
    request, _, result = rest.partition(RESULT)
    return request, result, fixes


def title_of(memory: Memory) -> str:
    return memory.title or shorten(turn_parts(memory.content)[0].strip().partition("\n")[0].lstrip("# "), TITLE_LENGTH)


def summary_of(memory: Memory) -> str:
    request, result, _ = turn_parts(memory.content)
    return memory.summary or shorten(result or request, SUMMARY_LENGTH)
