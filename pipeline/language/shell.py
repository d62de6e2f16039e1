"""What a guard matches. `abilities.mjs` in the plugin does the same, and one test holds the two together."""

import re
from collections.abc import Sequence

MOST_CHARS = 10_000

Words = tuple[str, ...]

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[;&|()\n]|[^ \t\r;&|()\n"']+""")
_PREAMBLE = re.compile(r"sudo$|[A-Za-z_][A-Za-z0-9_]*=")


def simple_commands(line: str) -> list[Words]:
    """The words of each command in a shell line, up to any here-document. Quoted text is one word."""
    commands: list[list[str]] = [[]]
    for token in _TOKEN.findall(line[:MOST_CHARS].partition("<<")[0]):
        if token in ";&|()\n":
            commands.append([])
        elif commands[-1] or not (_PREAMBLE.match(token) or token[0] in "\"'"):
            commands[-1].append(token)
    return [tuple(words) for words in commands if words]


def program_of(line: str) -> str:
    """The first program that a shell line runs, after any change of folder."""
    return next((words[0] for words in simple_commands(line) if words[0] != "cd"), "")


def matches(command: Sequence[str], unless: Sequence[str], line: str) -> bool:
    return any(
        command and words[: len(command)] == tuple(command) and not any(word in unless for word in words)
        for words in simple_commands(line)
    )


def slug(*words: str) -> str:
    """A name that DSH accepts for a skill."""
    return "-".join(re.findall("[a-z0-9]+", " ".join(words).lower()[:60]))
