"""Hands out tasks to a chat model as requests, takes its replies, and counts their cost."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from pipeline.activity.usage import Outcome, Purpose, Tokens, Usage
from pipeline.domain.records import new_id
from pipeline.log import log
from pipeline.text import estimate_tokens

CALL_SECONDS = 120
REPLY_SECONDS = CALL_SECONDS + 10
MAX_ANSWER_CHARS = 64_000


class ChatModel(NamedTuple):
    provider: str
    model: str


ENDPOINT = ChatModel("", "")
"""The endpoint that the user configured, which may see any turn."""


class Prompt(Struct, frozen=True, kw_only=True, rename="camel"):
    system: str
    text: str
    max_tokens: int

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.system + self.text)


class Answer(Struct, frozen=True, kw_only=True):
    text: str = ""
    end: Literal["done", "cut", "error", "aborted", "unavailable"]
    """`unavailable`: no request was sent."""
    tokens: Tokens | None = None


class Settled(NamedTuple):
    sound: bool
    """Whether the answer was usable."""
    then: "ModelTask | object" = None
    """The next task for the same model, or what it all came to."""


@dataclass(frozen=True)
class ModelTask:
    purpose: Purpose
    prompt: Prompt
    settle: Callable[[Answer], Settled]
    """Called once, however the call ends."""
    retry: bool = False


class ModelRequest(Prompt, frozen=True, kw_only=True):
    id: str


Source = Callable[[ChatModel, int], ModelTask | float | None]
"""Given the tokens left today: a task within them, or the seconds after which there may be one, or nothing."""


class _Open(NamedTuple):
    task: ModelTask
    call: int
    due: float


class Dispatcher:
    def __init__(self, usage: Usage, sources: list[Source]) -> None:
        self._usage, self._sources = usage, sources
        self._open: dict[str, _Open] = {}
        self._choosing = threading.Lock()
        self.wake = threading.Event()
        """Set when a task may have become due."""

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def next_request(self, model: ChatModel, daily_tokens: int) -> ModelRequest | float | None:
        with self._choosing:
            self.expire_overdue()
            waits = []
            for source in self._sources:
                offer = source(model, daily_tokens - self._usage.tokens_today("consolidation"))
                if isinstance(offer, ModelTask):
                    return self.open_request(offer)
                waits += [] if offer is None else [offer]
            return min(waits, default=None)

    def open_request(self, task: ModelTask) -> ModelRequest:
        """Until its reply a call counts as aborted, at the most that it can cost, so a crash hides no spending."""
        prompt = task.prompt
        most = Tokens(uncached=prompt.tokens, output=prompt.max_tokens)
        call = self._usage.note_call(task.purpose, "aborted", most, retry=task.retry)
        request = ModelRequest(id=new_id(), system=prompt.system, text=prompt.text, max_tokens=prompt.max_tokens)
        self._open[request.id] = _Open(task, call, time.monotonic() + REPLY_SECONDS)
        return request

    def submit_reply(self, request_id: str, answer: Answer) -> object:
        """Returns the next request, or the task's result. An expired request, or another worker's, gives None."""
        if (held := self._open.pop(request_id, None)) is None:
            return None
        task = held.task
        settled = task.settle(answer)
        if answer.end == "unavailable":
            self._usage.cancel_call(held.call)
        else:
            outcome: Outcome = "aborted" if answer.end == "aborted" else "done" if settled.sound else "failed"
            # A provider reports the output last, so a call that broke off is estimated.
            reported = answer.tokens if answer.tokens != Tokens() else None
            tokens = reported or Tokens(uncached=task.prompt.tokens, output=estimate_tokens(answer.text))
            self._usage.amend_call(held.call, outcome, tokens)
            log("model call", purpose=task.purpose, end=answer.end, outcome=outcome, retry=task.retry)
        return self.open_request(settled.then) if isinstance(settled.then, ModelTask) else settled.then

    def expire_overdue(self) -> None:
        """Takes back the tasks of agents that have gone without a word."""
        for request_id, held in list(self._open.items()):
            if held.due < time.monotonic() and self._open.pop(request_id, None) is not None:
                held.task.settle(Answer(end="aborted"))
                log("model call", purpose=held.task.purpose, end="lost", outcome="aborted")

    lend = open_request
