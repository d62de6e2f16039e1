"""Hands out tasks to a chat model as requests, takes its replies, and counts their cost."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.activity.usage import Outcome, Purpose, Tokens, Usage
from pipeline.chat.limits import Limits, tokens_read_if_cut, was_spent_on_thought
from pipeline.chat.messages import ENDPOINT, Answer, ChatModel, ModelRequest, Prompt
from pipeline.chat.stops import Stops
from pipeline.domain.records import new_id
from pipeline.log import log
from pipeline.text import estimate_tokens

__all__ = [
    "ENDPOINT",
    "Answer",
    "ChatModel",
    "Dispatcher",
    "ModelRequest",
    "ModelTask",
    "NeedsTokens",
    "Prompt",
    "Settled",
]

GRACE_SECONDS = 10
"""How long after a call's time is up its reply is still awaited."""
SUSPECT_AFTER_FAILURES = 6
POOR_REPLIES = 6
CHECK = Prompt(system="You are a connection test.", text="Reply with OK.", max_tokens=16)
"""A model that answers this, and not a task's prompt, refuses that very prompt."""
_NOT_SERVED = Answer(end="unavailable")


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


class NeedsTokens(NamedTuple):
    """A task is due, but takes at least this many tokens."""

    tokens: int


Source = Callable[[ChatModel, int], ModelTask | NeedsTokens | float | None]
"""Given the tokens that prompt and reply may take: a task, or the seconds after which there may be one, or nothing."""


@dataclass(frozen=True)
class _Open:
    task: ModelTask
    model: ChatModel | None = None
    """None for a task that somebody waits for, which is never delayed or asked again."""
    is_shortest: bool = False
    is_check: bool = False
    """Whether `CHECK` was sent in place of the task's prompt."""
    call: int = 0
    due: float = 0

    @property
    def prompt(self) -> Prompt:
        return CHECK if self.is_check else self.task.prompt


class Dispatcher:
    def __init__(self, usage: Usage, sources: list[Source]) -> None:
        self._usage, self._sources = usage, sources
        self._open: dict[str, _Open] = {}
        self._limits: dict[ChatModel | None, Limits] = defaultdict(Limits)
        self._poor_replies = Counter[ChatModel]()
        self._choosing = threading.Lock()
        self.stops = Stops(usage)
        self.wake = threading.Event()
        """Set when a task may have become due."""

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def next_request(self, model: ChatModel, daily_tokens: int) -> ModelRequest | float | None:
        """A request for this model, or the seconds after which there may be one, or nothing."""
        with self._choosing:
            self.expire_overdue()
            if (stop := self.stops.of(model)) and (wait := stop.seconds_left):
                return wait
            limits = self._limits[model]
            left = daily_tokens - self._usage.tokens_today("consolidation") - limits.thought
            waits = []
            for source in self._sources:
                offer, is_shortest = source(model, limits.within_context(left)), False
                if isinstance(offer, NeedsTokens) and offer.tokens <= left:
                    # The context's size is an estimate, so what cannot be made shorter is still tried.
                    offer, is_shortest = source(model, offer.tokens), True
                if isinstance(offer, ModelTask):
                    self.stops.clear_cap()
                    return self._send(_Open(offer, model, is_shortest))
                if isinstance(offer, NeedsTokens):
                    self.stops.note(model, "cap")
                    break
                waits += [] if offer is None else [offer]
            return min(waits, default=None)

    def open_request(self, task: ModelTask) -> ModelRequest:
        """The request for a task that somebody waits for."""
        return self._send(_Open(task))

    def submit_reply(self, request_id: str, answer: Answer) -> object:
        """Returns the next request, or the task's result. An expired request, or another worker's, gives None."""
        if (held := self._open.pop(request_id, None)) is None:
            return None
        if held.model is not None and self._should_check(held, held.model, answer):
            self._count(held, answer, sound=False)
            return self._send(replace(held, is_check=True))
        given = answer if held.model is None else self._judge(held, held.model, answer)
        settled = held.task.settle(given)
        self._count(held, answer, sound=settled.sound)
        if held.model is not None and given.end in ("done", "cut"):
            self._note_reply(held.model, sound=settled.sound)
        return self._send(_Open(settled.then, held.model)) if isinstance(settled.then, ModelTask) else settled.then

    def expire_overdue(self) -> None:
        """Takes back the tasks of agents that have gone without a word."""
        for request_id, held in list(self._open.items()):
            if held.due < time.monotonic() and self._open.pop(request_id, None) is not None:
                held.task.settle(Answer(end="aborted"))
                log("model call", purpose=held.task.purpose, end="lost", outcome="aborted")

    def _send(self, held: _Open) -> ModelRequest:
        """Until its reply a call counts as aborted, at the most that it can cost, so a crash hides no spending."""
        prompt, limits = held.prompt, self._limits[held.model]
        output = prompt.max_tokens + (0 if held.is_check else limits.thought)
        most = Tokens(uncached=prompt.tokens, output=output)
        call = self._usage.note_call(held.task.purpose, "aborted", most, retry=held.task.retry)
        request = ModelRequest(
            id=new_id(), system=prompt.system, text=prompt.text, max_tokens=output, seconds=limits.seconds
        )
        self._open[request.id] = replace(held, call=call, due=time.monotonic() + limits.seconds + GRACE_SECONDS)
        return request

    def _should_check(self, held: _Open, model: ChatModel, answer: Answer) -> bool:
        """Whether the fault may be the prompt's. Providers also say 400 of a bad key, and 500 of one bad prompt."""
        stop = self.stops.of(model)
        keeps_failing = answer.cause == "server" and stop is not None and stop.failures >= SUSPECT_AFTER_FAILURES
        return not held.is_check and (answer.cause == "refused" or keeps_failing)

    def _judge(self, held: _Open, model: ChatModel, answer: Answer) -> Answer:
        """Learns from an answer, and returns what its task is told. `unavailable` uses up none of its attempts."""
        limits, prompt = self._limits[model], held.task.prompt
        if held.is_check and answer.end in ("done", "cut"):
            self.stops.clear(model)
            limits.thought //= 2  # It may have been the allowance that was refused.
            return Answer(end="error")
        if (read := tokens_read_if_cut(held.prompt, answer)) or answer.cause == "context":
            log("model fault", purpose=held.task.purpose, fault="prompt too long", count=1)
            limits.shorten(prompt, read)
            if not held.is_shortest:
                return _NOT_SERVED
            limits.thought //= 2
            self.stops.note(model, "context")
            return Answer(end="error")
        if answer.cause:
            if answer.cause == "timeout":
                limits.note_timeout(prompt)
            self.stops.note(model, answer.cause, answer.retry_after)
            return _NOT_SERVED
        return _NOT_SERVED if was_spent_on_thought(answer) and limits.allow_more_thought() else answer

    def _note_reply(self, model: ChatModel, *, sound: bool) -> None:
        self._poor_replies[model] = 0 if sound else self._poor_replies[model] + 1
        if self._poor_replies[model] >= POOR_REPLIES:
            self.stops.note(model, "replies")
        else:
            self.stops.clear(model)

    def _count(self, held: _Open, answer: Answer, *, sound: bool) -> None:
        if answer.end == "unavailable":
            self._usage.cancel_call(held.call)
            return
        outcome: Outcome = "aborted" if answer.end == "aborted" else "done" if sound else "failed"
        tokens = answer.tokens or Tokens()
        # A provider reports the output last, so a call that broke off is estimated. One that was refused is free.
        if tokens == Tokens() and (answer.text or answer.end != "error"):
            tokens = Tokens(uncached=held.prompt.tokens, output=estimate_tokens(answer.text))
        self._usage.amend_call(held.call, outcome, tokens)
        log("model call", purpose=held.task.purpose, end=answer.end, outcome=outcome, retry=held.task.retry)
