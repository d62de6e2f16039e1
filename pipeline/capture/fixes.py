"""In brief, the commands of a turn that failed and what then worked."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pipeline.language.cut import TROUBLE
from pipeline.language.redact import KnownSecrets
from pipeline.text import shorten
from workers.hosts.dsh.events import Call

MOST_FAILURES = 3
MOST_STEPS = 3
# A failure is looked for among this many of a turn's last steps.
MOST_SEARCHED = 200

_SHELLS = ("bash", "pwsh")
_EDITORS = ("edit", "write")
_LOOKS_ONLY = re.compile(
    r"(?:ls|cat|head|tail|grep|rg|find|pwd|which|wc|diff|tree|sed -n|git (?:status|diff|log|show))(?: [^>;&]*)?"
)
_PREAMBLE = re.compile(r"(?:cd \S+ *(?:&&|;) *|\w+=\S* +|sudo +)*")
_DSH_MARKER = re.compile(r"\[(?:stderr|exit code: -?\d+)\]|\(no output\)")


class _Step(NamedTuple):
    text: str
    program: str
    """Empty for an edit."""
    call: Call


def describe_fixes(calls: Sequence[Call], secrets: KnownSecrets | None = None) -> str:
    """Redacted. The latest failures are the ones kept, since the turn's result speaks of those."""
    if not any(call.failed for call in calls):
        return ""
    steps = [step for call in calls[-MOST_SEARCHED:] if (step := _step(call))]
    first_failures: dict[str, int] = {}
    for index, step in enumerate(steps):
        if step.program and step.call.failed and step.call.output:
            first_failures.setdefault(step.text, index)
    latest = list(first_failures.values())[-MOST_FAILURES:]
    return "\n".join(_describe(steps[index], steps[index + 1 :], secrets or KnownSecrets()) for index in latest)


def _step(call: Call) -> _Step | None:
    if call.tool in _EDITORS and (file := call.argument("file_path")):
        return _Step(file, "", call)
    command = call.argument("command").strip() if call.tool in _SHELLS else ""
    bare = _PREAMBLE.sub("", command, count=1)
    return _Step(command, bare.split()[0], call) if bare.strip() and not _LOOKS_ONLY.fullmatch(bare) else None


def _describe(failure: _Step, later: Sequence[_Step], secrets: KnownSecrets) -> str:
    name = partial(_name, secrets=secrets)
    line = f"{name(failure)} failed: {_error(secrets.redact(failure.call.output))}"
    passed = [step for step in later if not step.call.failed]
    again = [index for index, step in enumerate(passed) if failure.text in step.text]
    alike = [index for index, step in enumerate(passed) if step.program == failure.program]
    if retries := again or alike:
        return f"{line}\nThen worked: {', '.join(map(name, passed[: retries[0] + 1][-MOST_STEPS:]))}"
    return f"{line}\nThen ran: {', '.join(map(name, passed[:MOST_STEPS]))}" if passed else line


def _name(step: _Step, secrets: KnownSecrets) -> str:
    text = shorten(secrets.redact(step.text), 160)
    return f"`{text}`" if step.program else f"edited {text}"


def _error(output: str) -> str:
    lines = [text for line in output.splitlines() if (text := line.strip()) and not _DSH_MARKER.fullmatch(text)]
    telling = list(dict.fromkeys(line for line in lines if TROUBLE.search(line)))
    # Compilers give the cause first, and tracebacks last.
    chosen = dict.fromkeys(telling[:1] + telling[-1:] or lines[-2:])
    return " / ".join(shorten(line, 160) for line in chosen) or "no output"
