"""Picks the steps of a turn that are worth keeping: files, commands, and the line that says why a command failed."""

import re
from collections.abc import Sequence

from pipeline.domain.turn import NO_OUTPUT, Call, Step
from pipeline.language.cut import TROUBLE
from pipeline.language.redact import KnownSecrets
from pipeline.language.shell import simple_commands
from pipeline.text import shorten

MOST_SEARCHED = 200
"""Of a turn's last calls."""
MOST_STEPS = 40
TARGET_LENGTH, CAUSE_LENGTH = 300, 200
_STEPS_AFTER_A_FAILURE = 3

_LOOKS_ONLY = re.compile(
    r"(?:cd|ls|cat|head|tail|grep|rg|find|pwd|which|wc|diff|tree|sed -n|git (?:status|diff|log|show))(?: [^>]*)?"
)
_EXCEPTION = re.compile(r"(?:E +|Caused by: |Uncaught )?[\w.$]{1,120}(?:Error|Exception)(?: \[\w+\])?(?::|$)")


def steps_of(calls: Sequence[Call], secrets: KnownSecrets, most_chars: int) -> tuple[Step, ...]:
    """Redacted, and in their order. When there are too many, the latest failures and what followed them stay."""
    calls = [call for call in calls[-MOST_SEARCHED:] if _is_work(call)]
    kept: dict[int, Step] = {}
    for place in _by_worth(calls)[:MOST_STEPS]:
        step = _step(calls[place], secrets)
        if (size := len(step.target + step.cause)) <= most_chars:
            kept[place], most_chars = step, most_chars - size
    return tuple(kept[place] for place in sorted(kept))


def cause_in(output: str) -> str:
    """The line of a failed command's output that says why, or the two that may."""
    lines = [text for line in output.splitlines() if (text := line.strip())]
    raised = [line for line in lines if _EXCEPTION.match(line)]
    telling = [line for line in lines if TROUBLE.search(line)]
    # A traceback gives the cause last, and a compiler first.
    chosen = dict.fromkeys(raised[-1:] or telling[:1] + telling[-1:] or lines[-2:])
    return " / ".join(shorten(line, CAUSE_LENGTH) for line in chosen)


def _is_work(call: Call) -> bool:
    """A search fails without a word when it finds nothing, and a call that was never answered may not have run."""
    if call.action == "run":
        looks_only = all(_LOOKS_ONLY.fullmatch(" ".join(words)) for words in simple_commands(call.target))
        if call.failed:
            return bool(call.output) and not (looks_only and call.output == NO_OUTPUT)
        return not looks_only
    return call.action in ("read", "edit") and bool(call.target) and not call.failed


def _by_worth(calls: Sequence[Call]) -> list[int]:
    """The places of the calls. Away from a failure, only the last of equal calls counts."""
    work = [place for place, call in enumerate(calls) if call.action != "read"]
    mending = [
        place
        for number, failure in reversed(list(enumerate(work)))
        if calls[failure].failed
        for place in work[number : number + 1 + _STEPS_AFTER_A_FAILURE]
    ]
    last = {(call.action, call.target): place for place, call in enumerate(calls)}
    others = sorted(last.values(), key=lambda place: (calls[place].action == "read", -place))
    return list(dict.fromkeys(mending + others))


def _step(call: Call, secrets: KnownSecrets) -> Step:
    target = shorten(secrets.redact(call.target), TARGET_LENGTH)
    if call.action == "run":
        return Step("run", target, call.failed, cause_in(secrets.redact(call.output)) if call.failed else "")
    return Step("edit" if call.action == "edit" else "read", target)
