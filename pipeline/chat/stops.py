"""Records why a model gives no lessons and when to ask it again, and says so in words."""

import time
from datetime import date
from typing import Literal

import msgspec
from msgspec import Struct

from pipeline.activity.usage import Usage
from pipeline.chat.messages import ENDPOINT, Cause, ChatModel
from pipeline.log import log
from pipeline.settings import Settings

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 5, 300
DAY_SECONDS = 86_400
BRIEF_SECONDS = 15
"""A fault that may pass by itself is not worth the user's attention until the wait is this long."""

Reason = Cause | Literal["cap", "replies"]
_MAY_PASS = ("rate", "server", "timeout", "connection")
_EXPLANATIONS: dict[Reason, str] = {
    "key": "refuses the API key, or has been given none that can be sent (401 or 403). Check the key",
    "balance": "says that the balance or quota is used up (402). Top it up",
    "rate": "is limiting the rate of calls (429)",
    "server": "answers with a server error (5xx), or with something that is no reply",
    "timeout": "does not answer in time",
    "connection": "cannot be reached. Check its address, its certificate and that it is running",
    "model": "is not found (404). Check the address and the model's name",
    "refused": "refuses every request (400). Check the model's name, its options and the account",
    "context": "has too small a context for one turn. Raise it to 8,192 tokens (in Ollama, OLLAMA_CONTEXT_LENGTH)",
    "program": "cannot be asked through its agent's program. Check that it is on the PATH, up to date and logged in",
    "replies": "keeps giving replies that cannot be used. Try a more capable model",
}


class Stop(Struct, frozen=True, kw_only=True):
    model: ChatModel
    reason: Reason
    since: float
    last: float
    failures: int = 0
    wait: float = 0
    """The seconds after `last` in which the model is left alone."""

    @property
    def seconds_left(self) -> float:
        passed = time.time() - self.last
        return max(self.wait - passed, 0) if passed >= 0 else 0

    @property
    def is_brief(self) -> bool:
        return self.reason in _MAY_PASS and self.wait < BRIEF_SECONDS

    def explain(self, settings: Settings) -> str:
        if self.reason == "cap":
            return (
                f"Lessons have stopped for today: the daily cap of {settings.distill_daily_tokens:,} tokens is reached."
                " The turns wait until tomorrow, or until you raise `distillDailyTokens`."
            )
        name = "the endpoint" if self.model == ENDPOINT else f"the model {self.model}"
        is_given_up = self.reason in ("context", "replies")
        then = "Then run `evolving-memory distill`" if is_given_up else "The turns wait, and are tried again"
        return f"Lessons have stopped: {name} {_EXPLANATIONS[self.reason]}. {then}."


class Stops:
    """They are in the activity file, so that `doctor` and the next worker know of them."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._stops = {stop.model: stop for stop in msgspec.json.decode(usage.read_stops(), type=list[Stop])}

    def of(self, model: ChatModel) -> Stop | None:
        return self._stops.get(model)

    def note(self, model: ChatModel, reason: Reason, retry_after: float = 0) -> None:
        """Each failure in a row doubles the wait. The cap and poor replies bring none."""
        at, before = time.time(), self.of(model)
        if before and before.reason == reason == "cap" and _is_today(before.last):
            return
        failures, wait = 0, 0.0
        if reason not in ("cap", "replies"):
            failures = before.failures + 1 if before else 1
            back_off = min(FIRST_WAIT_SECONDS << min(failures - 1, 16), LONGEST_WAIT_SECONDS)
            wait = max(back_off, min(retry_after, DAY_SECONDS))
        since = before.since if before and before.reason == reason != "cap" else at
        self._stops[model] = Stop(model=model, reason=reason, since=since, last=at, failures=failures, wait=wait)
        self._save()
        log("daily cap reached" if reason == "cap" else "model stopped", reason=reason, wait=wait)

    def clear(self, model: ChatModel) -> None:
        if self._stops.pop(model, None):
            self._save()

    def clear_cap(self) -> None:
        for stop in list(self._stops.values()):
            if stop.reason == "cap":
                self.clear(stop.model)

    def recent(self) -> list[Stop]:
        """Those that still hold, as far as is known: a model that has not been tried for a day may be out of use."""
        return [
            stop
            for stop in list(self._stops.values())
            if (_is_today(stop.last) if stop.reason == "cap" else time.time() - stop.last < DAY_SECONDS)
        ]

    def current(self, settings: Settings) -> list[Stop]:
        """The recent ones of the models that these settings ask."""
        is_asked = settings.writes and settings.distills
        return [stop for stop in self.recent() if is_asked and (stop.model == ENDPOINT) == bool(settings.endpoint_url)]

    def _save(self) -> None:
        self._usage.write_stops(msgspec.json.encode(list(self._stops.values())).decode())


def _is_today(at: float) -> bool:
    return date.fromtimestamp(at) == date.today()
