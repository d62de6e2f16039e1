"""Matches files and commands against a memory's cues, by labels that make a miss cost a few dictionary look-ups."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pipeline.domain.records import Cues, Memory
from pipeline.language.shell import Words, simple_commands
from pipeline.text import is_subsequence

Label = tuple[str, str]

# A longer text mentions many things that it is not about.
_LONGEST_READ = 600
_MOST_MENTIONS = 4
_WILDCARD = re.compile(r"[*?\[]")
_BRACES = re.compile(r"\{([^{}]*)\}")
_CODE = re.compile(r"`([A-Za-z./][^`\n]{1,120})`")
_PATH = re.compile(
    r"(?<![\w:/.*@-])(?:[\w.*-]*/[\w.*/-]*[\w*/]|[\w.*-]*[\w*]\.[a-z]{1,5}\b|\.[a-z][\w.-]+\w)", re.ASCII
)
_MENTION = re.compile(r"[`/]|\.[a-z]")
_NO_CUES = Cues()


def cues_of(memory: Memory) -> Cues:
    """Its own cues or, for a short text that no model wrote, the paths and the quoted commands that it mentions."""
    if memory.cues or memory.category or not isinstance(memory.body, str) or len(memory.body) > _LONGEST_READ:
        return memory.cues or _NO_CUES
    if not _MENTION.search(memory.body):
        return _NO_CUES
    commands = [code for code in _CODE.findall(memory.body) if " " in code or not _PATH.fullmatch(code)]
    files = _PATH.findall(_CODE.sub(lambda code: " " if " " in code[1] else code[0], memory.body))
    return Cues(files=tuple(files[:_MOST_MENTIONS]), commands=tuple(commands[:_MOST_MENTIONS]))


def cue_labels(cues: Cues) -> Iterator[Label]:
    for steps in (_steps(glob) for cue in cues.files for glob in _expanded(cue)):
        if steps:
            literal = [step for step in steps if not _WILDCARD.search(step)]
            ending = steps[-1].rpartition(".")[2]
            yield "file", literal[-1] if literal else "*" if _WILDCARD.search(ending) else f"*.{ending}"
    for cue in cues.commands:
        yield from (("command", _program(words)) for words in simple_commands(cue))


def file_labels(path: str) -> list[Label]:
    """Those under which a cue that matches this path may be found."""
    steps = _steps(path)
    return [("file", name) for step in steps for name in (step, f"*.{step.rpartition('.')[2]}", "*")]


def command_labels(commands: list[Words]) -> list[Label]:
    return [("command", _program(words)) for words in commands]


def file_match(cue: str, path: str) -> int:
    """How many of the cue's steps are literal, plus one; 0 if it names neither the path nor a folder above it.

    A cue may start anywhere in the path, since either may be relative to another folder.
    """
    steps = _steps(path)
    globs = (glob for glob in map(_steps, _expanded(cue)) if glob and _is_within(glob, steps))
    return max((1 + sum(not _WILDCARD.search(step) for step in glob) for glob in globs), default=0)


def command_match(cue: str, commands: list[Words]) -> int:
    """How many words the cue has, if one of the commands runs its program with its other words in their order."""
    wanted = [words for words in simple_commands(cue) if words[0] != "cd"][:1] or simple_commands(cue)[:1]
    return max((len(words) for words in wanted for command in commands if _runs(words, command)), default=0)


def _runs(cue: Words, command: Words) -> bool:
    return _program(cue) == _program(command) and is_subsequence(cue[1:], command[1:])


def _program(words: Words) -> str:
    return words[0].rpartition("/")[2]


def _steps(path: str) -> list[str]:
    return [step for step in path.replace("\\", "/").split("/") if step not in ("", ".", "..", "~")]


def _expanded(glob: str) -> list[str]:
    """`*.{ts,tsx}` is two globs."""
    found = _BRACES.search(glob)
    return [glob[: found.start()] + one + glob[found.end() :] for one in found[1].split(",")] if found else [glob]


def _is_within(glob: list[str], steps: list[str]) -> bool:
    # The places in the path that the glob's steps so far can end at.
    ends = set(range(len(steps)))
    for step in glob:
        if step == "**":
            ends = set(range(min(ends), len(steps) + 1))
        else:
            # Some frameworks name folders `[id]`, which is no wildcard there.
            ends = {
                end + 1 for end in ends if end < len(steps) and (steps[end] == step or fnmatchcase(steps[end], step))
            }
        if not ends:
            return False
    return True
