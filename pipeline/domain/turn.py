"""One turn of a conversation in its parts, the same for every agent."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from pipeline.language.shell import program_of

Action = Literal["read", "edit", "run"]

NO_OUTPUT = "no output"
"""The output of a call that failed and printed nothing."""
FAILURES_SHOWN, STEPS_SHOWN = 3, 3


class Call(Struct, frozen=True):
    """A tool call, as an agent's adapter reports it."""

    action: Action | Literal["memory", "erase", "other"]
    """`memory` is one of our own tools, and `erase` the one that deletes."""
    target: str = ""
    """The file's path, or the command."""
    output: str = ""
    failed: bool = False


class RawTurn(Struct, frozen=True, kw_only=True):
    """A turn as an agent's adapter reports it. Nothing in it is redacted yet."""

    request: str
    result: str
    calls: tuple[Call, ...] = ()
    completed: bool = True
    said_at: datetime | None = None


class Step(Struct, frozen=True, omit_defaults=True, gc=False):
    """Something that the agent did: a file that it read or edited, or a command that it ran."""

    action: Action
    target: str
    """The file's path, or the command."""
    failed: bool = False
    cause: str = ""
    """The line of a failed command's output that says why."""

    def __str__(self) -> str:
        return (
            f"`{self.target}`"
            if self.action == "run"
            else f"{'edited' if self.action == 'edit' else 'read'} {self.target}"
        )


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A turn as it is stored: redacted, and cut to size."""

    request: str = ""
    result: str = ""
    steps: tuple[Step, ...] = ()
    """In the order in which they happened."""

    def targets(self, action: Action) -> list[str]:
        return list(dict.fromkeys(step.target for step in self.steps if step.action == action))

    def texts(self) -> Iterator[str]:
        yield from (self.request, self.result)
        for step in self.steps:
            yield from (step.target, step.cause)

    def edited(self, edit: Callable[[str], str]) -> Self:
        """The turn with this function applied to each of its texts. A step whose target it empties is dropped."""
        steps = (replace(step, target=edit(step.target), cause=edit(step.cause)) for step in self.steps)
        return replace(
            self, request=edit(self.request), result=edit(self.result), steps=tuple(s for s in steps if s.target)
        )

    def failures(self) -> str:
        """The last few commands that failed, each with its cause and what was done next."""
        first: dict[str, int] = {}
        for place, step in enumerate(self.steps):
            if step.cause:
                first.setdefault(step.target, place)
        return "\n".join(self._failure(place) for place in list(first.values())[-FAILURES_SHOWN:])

    def _failure(self, place: int) -> str:
        failure = self.steps[place]
        line = f"{failure} failed: {failure.cause}"
        passed = [step for step in self.steps[place + 1 :] if step.action != "read" and not step.failed]
        commands = [(number, step.target) for number, step in enumerate(passed, 1) if step.action == "run"]
        again = [number for number, command in commands if failure.target in command]
        alike = [number for number, command in commands if program_of(command) == program_of(failure.target)]
        if retries := again or alike:
            return f"{line}\nThen worked: {', '.join(map(str, passed[: retries[0]][-STEPS_SHOWN:]))}"
        return f"{line}\nThen ran: {', '.join(map(str, passed[:STEPS_SHOWN]))}" if passed else line

    def __str__(self) -> str:
        """The turn as people and models read it. It is never parsed back."""
        parts = (("Request: ", self.request), ("Result: ", self.result), ("Commands:\n", self.failures()))
        return "\n\n".join(label + text for label, text in parts if text)
