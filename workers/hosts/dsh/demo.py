"""`make demo`: real DSH and a scripted model, in temporary homes. What one conversation learns, the next gets right."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from deepseek_harness import DeepSeekHarness, Notification

from workers.hosts.dsh import demo_story as story
from workers.hosts.dsh.mock_model import Request, ToolCall, mock_model

NEXT_TASK = "再加一个会员折扣，打八折，然后跑一下测试。"
LESSON_SECONDS = 60

Turn = Callable[[Request], story.Steps]
Say = Callable[[str, Turn], None]


class Outcome(NamedTuple):
    uses_cents: bool
    wrong_tries: int
    passes: bool

    def __str__(self) -> str:
        money = "whole cents" if self.uses_cents else "floats"
        return f"{money}, {self.wrong_tries} wrong tries, and the tests {'pass' if self.passes else 'fail'}"


class Agent:
    """Plays one turn's script at a time, and prints what it is handed and what it does."""

    def __init__(self, *, waits_for_lessons: bool = False) -> None:
        self.commands: list[str] = []
        self.last_request: Request | None = None
        self._waits = waits_for_lessons
        self._turn: Turn | None = None
        self._steps: story.Steps | None = None

    def begin(self, turn: Turn) -> None:
        self._turn, self._steps = turn, None

    def __call__(self, request: Request) -> str | ToolCall:
        if not (request.is_step and self._turn):
            return story.distil(request)
        self._show(request)
        if self._waits and self._steps is None:
            wait_for_lessons()
        try:
            if self._steps is None:
                self._steps = self._turn(request)
                call = next(self._steps)
            else:
                call = self._steps.send(request)
        except StopIteration as finished:
            return str(finished.value)
        self.commands.append(call.arguments.get("command") or f"{call.name} {call.arguments['file_path']}")
        if self.commands[-1] != story.TESTS:
            print(f"         {self.commands[-1]}")
        return call

    def _show(self, request: Request) -> None:
        if self._steps and self.commands[-1:] == [story.TESTS]:
            print(f"         {story.TESTS}  {'✗ fails' if story.has_failed(request) else '✓ passes'}")
        shown = len(story.handed(self.last_request)) if self.last_request else 0
        for frame in story.handed(request)[shown:]:
            lines = (textwrap.fill(line, 100, subsequent_indent="  ") for line in frame.splitlines())
            print("Memory hands the model:\n" + textwrap.indent("\n".join(lines), "       │ "))
        self.last_request = request


def command(*arguments: str) -> str:
    return subprocess.check_output([sys.executable, "-P", "-m", "evolving_memory", *arguments], encoding="utf-8")


def show_notice(notification: Notification) -> None:
    event: Any = notification.payload.get("event")
    if isinstance(event, dict) and event["type"] == "command/done":
        print(textwrap.indent(event["data"]["text"], "Memory tells you: "))


def wait_for_lessons() -> None:
    """A real model thinks for some seconds, in which the last conversation is distilled. A script has to wait."""
    give_up = time.monotonic() + LESSON_SECONDS
    while time.monotonic() < give_up:
        status = json.loads(command("queue", "status", "--json"))
        if not (status["waiting"] or status["pending"] or status["running"]):
            return
        time.sleep(0.2)


@contextmanager
def conversation(title: str, project: Path, agent: Agent, mode: str = "on") -> Iterator[Say]:
    print(f"\n── {title} ──")
    session, env = uuid.uuid4().hex, {"EVOLVING_MEMORY_MODE": mode}
    with (
        mock_model(agent) as model,
        DeepSeekHarness(
            base_url=model.url, api_key="mock", cwd=str(project), dsh_home=os.environ["DSH_HOME"], env=env
        ) as dsh,
    ):

        def say(prompt: str, turn: Turn) -> None:
            print(f"\nYou:   {prompt}")
            agent.begin(turn)
            result = dsh.run(prompt, session_id=session, on_notification=show_notice)
            print(f"Agent: {result.final_response}")

        yield say


def next_conversation(title: str, project: Path, mode: str) -> Outcome:
    story.check_out(project)
    agent = Agent(waits_for_lessons=mode == "on")
    with conversation(title, project, agent, mode) as say:
        say(NEXT_TASK, story.add_member_discount)
    return Outcome(
        uses_cents=story.IN_CENTS.format(tenths=8) in (project / "prices.py").read_text(encoding="utf-8"),
        wrong_tries=sum(guess in agent.commands for guess in story.GUESSES[:-1]),
        passes=agent.last_request is not None and not story.has_failed(agent.last_request),
    )


def tell_story(project: Path) -> tuple[Outcome, Outcome]:
    """Returns how the next conversation went without memory, and with it."""
    story.check_out(project)
    with conversation("The first conversation", project, Agent()) as say:
        say("The checkout tests fail. Can you get them running?", story.fix_the_tests)
        say("Add a 10% student discount.", story.add_student_discount)
        say(f"{story.CORRECTION}. otherwise fine", story.take_the_correction)
    return (
        next_conversation("The next one, on a fresh checkout, with memory off", project, "off"),
        next_conversation("The same again, with memory on", project, "on"),
    )


def main() -> None:
    print("This is real DSH, which really runs the commands. The model is a script, and so are the lessons' words.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("EVOLVING_MEMORY_PROJECT", None)
        os.environ.update(
            EVOLVING_MEMORY_HOME=str(Path(scratch, "memory")),
            EVOLVING_MEMORY_MODE="on",
            DSH_HOME=str(Path(scratch, "dsh")),
            DSH_TELEMETRY_DISABLED="1",
            PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        )
        if sys.platform == "linux" and not shutil.which("bwrap"):
            print("DSH's sandbox needs bubblewrap, so the script's few fixed commands run outside it.")
            os.environ["DSH_PERMISSION_MODE"] = "danger-full-access"
        try:
            command("setup")
            command("worker", "start")
            without, remembering = tell_story(Path(scratch, "shop"))
        finally:
            command("worker", "stop")
    print(f"\nWithout memory: {without}.\nWith memory:    {remembering}.")
    if remembering != Outcome(uses_cents=True, wrong_tries=0, passes=True):
        sys.exit("Memory did not hand over what the first conversation had learned.")
    if without.uses_cents or not without.wrong_tries:
        sys.exit("The script did well without memory, so this shows nothing.")


if __name__ == "__main__":
    main()
