"""Puts a borrowed chat model to work. Whatever wants one offers errands; this hands them out and counts their cost."""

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
LOAN_SECONDS = CALL_SECONDS + 10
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
    """The next errand for the same lender, or what it all came to."""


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
"""Given the tokens left today: an errand within them, or the seconds after which there may be one, or nothing."""


class _Open(NamedTuple):
    errand: ModelTask
    call: int
    due: float


class Dispatcher:
    def __init__(self, usage: Usage, sources: list[Source]) -> None:
        self._usage, self._sources = usage, sources
        self._open: dict[str, _Open] = {}
        self._borrowing = threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def borrow(self, lender: ChatModel, daily_tokens: int) -> ModelRequest | float | None:
        with self._borrowing:
            self.call_in()
            waits = []
            for source in self._sources:
                offer = source(lender, daily_tokens - self._usage.tokens_today("consolidation"))
                if isinstance(offer, ModelTask):
                    return self.lend(offer)
                waits += [] if offer is None else [offer]
            return min(waits, default=None)

    def lend(self, errand: ModelTask) -> ModelRequest:
        """Until it is repaid a call counts as aborted, at the most that it can cost, so a crash hides no spending."""
        prompt = errand.prompt
        most = Tokens(uncached=prompt.tokens, output=prompt.max_tokens)
        call = self._usage.note_call(errand.purpose, "aborted", most, retry=errand.retry)
        loan = ModelRequest(id=new_id(), system=prompt.system, text=prompt.text, max_tokens=prompt.max_tokens)
        self._open[loan.id] = _Open(errand, call, time.monotonic() + LOAN_SECONDS)
        return loan

    def repay(self, loan: str, answer: Answer) -> object:
        """Returns the next loan, or the errand's result. A loan that was called in, or another worker's, gives None."""
        if (held := self._open.pop(loan, None)) is None:
            return None
        errand = held.errand
        settled = errand.settle(answer)
        if answer.end == "unavailable":
            self._usage.cancel_call(held.call)
        else:
            outcome: Outcome = "aborted" if answer.end == "aborted" else "done" if settled.sound else "failed"
            # A provider reports the output last, so a call that broke off is estimated.
            reported = answer.tokens if answer.tokens != Tokens() else None
            tokens = reported or Tokens(uncached=errand.prompt.tokens, output=estimate_tokens(answer.text))
            self._usage.amend_call(held.call, outcome, tokens)
            log("model call", purpose=errand.purpose, end=answer.end, outcome=outcome, retry=errand.retry)
        return self.lend(settled.then) if isinstance(settled.then, ModelTask) else settled.then

    def call_in(self) -> None:
        """Takes back the errands of lenders that have gone without a word."""
        for loan, held in list(self._open.items()):
            if held.due < time.monotonic() and self._open.pop(loan, None) is not None:
                held.errand.settle(Answer(end="aborted"))
                log("model call", purpose=held.errand.purpose, end="lost", outcome="aborted")
