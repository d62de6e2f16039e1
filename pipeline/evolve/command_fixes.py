"""Reads from a turn's steps which commands failed, and what made them work with no file edited in between."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple

from pipeline.domain.records import Memory
from pipeline.domain.turn import Step
from pipeline.language.shell import Words, simple_commands
from pipeline.text import is_subsequence, words

Kind = Literal["program", "variable", "option", "without", "first"]
Change = tuple[Kind, str]
"""Another program, a variable set, an option added or left out, or a command run first; each with its name."""

_SHARED_ERROR = 0.5
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:-]*")
_RUNNERS = ("-m", "run", "exec")
_ONLY_ASKS = {"--help", "-h", "--version", "--dry-run"}
_OUTPUT = re.compile(r"""("[^"]*"|'[^']*')|\s[\d&]?>>?\s*\S[^\s;&|]*|\s\|\s[^;&\n]*""")
"""Redirections and pipes. Quoted text is matched first, so that it can be kept."""
_SETTER = re.compile(r"(?<![^\s;&(])(?:(?:export|env|set)\s+|\$env:)(?=\w+=)")
_ASSIGNMENT = re.compile(r"""(?<![^\s;&(])([A-Za-z_]\w*)=(?:"[^"]*"|'[^']*'|[^\s;&|)])*""")


class CommandFix(NamedTuple):
    failed: Words
    error: str
    changes: dict[Change, str]
    """What was different when it worked, each as it was typed."""
    worked: str
    """The line that then did the job."""

    def is_like(self, other: "CommandFix") -> bool:
        """Whether the same command failed in the same way, whatever its arguments."""
        return head(self.failed) == head(other.failed) and is_same_error(self.error, other.error)

    def is_told_by(self, text: str) -> bool:
        return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text, re.A) for _, name in self.changes)


class _Line(NamedTuple):
    text: str
    variables: dict[str, str]
    commands: list[Words]


def head(command: Words) -> Words:
    """The program, with its subcommand, module or script name if it has one."""
    if len(command) > 2 and command[1] in _RUNNERS:
        return command[:3]
    return command[:2] if len(command) > 1 and _SUBCOMMAND.fullmatch(command[1]) else command[:1]


def is_same_error(one: str, other: str) -> bool:
    first, second = words(one), words(other)
    return 2 * len(first & second) >= _SHARED_ERROR * (len(first) + len(second))


def fixes_of(memory: Memory) -> tuple[CommandFix, ...]:
    steps = memory.parts.steps if memory.kind == "episode" else ()
    return _fixes(steps) if any(step.failed for step in steps) else ()


def common_fix(fixes: Sequence[CommandFix]) -> CommandFix:
    """The last one, without the changes that only some of them have, which were incidental."""
    changes = {change: typed for change, typed in fixes[-1].changes.items() if all(change in f.changes for f in fixes)}
    return fixes[-1]._replace(changes=changes)


@lru_cache(maxsize=4096)
def _fixes(steps: tuple[Step, ...]) -> tuple[CommandFix, ...]:
    found = (_fix(step, steps[place + 1 :]) for place, step in enumerate(steps) if step.failed)
    return tuple(fix for fix in found if fix and fix.changes)


def _fix(failure: Step, later: Sequence[Step]) -> CommandFix | None:
    line = _read(failure.target)
    if not line.commands:
        return None
    failed, passed = line.commands[-1], _passed(takewhile(lambda step: step.action != "edit", later))
    prepared: dict[Change, str] = {}
    for then in passed:
        prepared |= {("variable", name): typed for name, typed in then.variables.items() if typed not in line.text}
        for command in then.commands:
            if _is_retry(command, failed):
                return CommandFix(failed, failure.cause, prepared | _options(command, failed, failure.cause), then.text)
            if command not in line.commands and head(command) != head(failed):
                name = command if command[0] == "cd" else head(command)
                prepared["first", " ".join(name)] = " ".join(command)
    # If it worked after an edit, the code was at fault, and another program with its arguments had another job.
    if any(_is_retry(command, failed) for then in _passed(later) for command in then.commands):
        return None
    for then in passed:
        for command in then.commands:
            if instead := " ".join(_replacement(command, failed)):
                return CommandFix(failed, failure.cause, {("program", instead): instead}, then.text)
    return None


def _passed(steps: Iterable[Step]) -> list[_Line]:
    return [_read(step.target) for step in steps if step.action == "run" and not step.failed]


def _read(target: str) -> _Line:
    text = _OUTPUT.sub(lambda found: found[1] or "", target).strip()
    bare = _SETTER.sub("", text)
    commands = simple_commands(bare)
    arguments = " ".join(word for command in commands for word in command)
    variables = {found[1]: found[0] for found in _ASSIGNMENT.finditer(bare) if f"{found[1]}=" not in arguments}
    return _Line(text, variables, commands)


def _is_option(word: str) -> bool:
    return word.startswith("-") or "=" in word[1:]


def _is_retry(command: Words, failed: Words) -> bool:
    """Whether it is asked to do the same job. A mistyped argument that was corrected teaches nothing."""
    arguments = (word for word in failed if not _is_option(word))
    return head(command) == head(failed) and is_subsequence(arguments, command) and not _ONLY_ASKS & set(command)


def _options(command: Words, failed: Words, error: str) -> dict[Change, str]:
    changes: dict[Change, str] = {}
    for word, following in zip(command, (*command[1:], ""), strict=True):
        if _is_option(word) and word not in failed:
            has_value = following and following not in failed and not _is_option(following)
            changes["option", word] = f"{word} {following}" if has_value else word
    refused = (word for word in failed if _is_option(word) and word not in command and word in error)
    return changes | {("without", word): word for word in refused}


def _replacement(command: Words, failed: Words) -> Words:
    """The first words of a command that wraps the failed one, or gives its arguments to another program."""
    start, arguments = head(failed), failed[len(head(failed)) :]
    for place in range(1, len(command)):
        # A program's name as the last word may be a package to install, unless a runner comes before it.
        is_run = len(failed) > 1 or command[place - 1] in _RUNNERS or place == 1
        if is_run and _is_retry(command[place:], failed):
            return command[: place + len(start)]
    if command[0] == failed[0]:
        return ()
    if len(failed) > 1 and command[1:] == failed[1:]:
        return command[: len(start)]
    is_same_job = arguments and len(head(command)) == len(start) > 1 and command[len(start) :] == arguments
    return head(command) if is_same_job else ()
