"""Passes prompts from the worker to the agent's model and the answers back, and knows which are still out."""

import threading
from contextlib import suppress

from pipeline.caller import Caller
from pipeline.domain.records import GLOBAL
from pipeline.errors import Fault
from workers.address import is_running
from workers.client import Client
from workers.hook.protocol import Json

SUBMIT_SECONDS = 3
_NOWHERE = Caller(project=GLOBAL)


class OpenRequests:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._out: set[str] = set()
        self._closed = False
        self._lock = threading.Lock()

    def next_request(self, provider: str, model: str) -> Json:
        return self.track(self._client.call("borrow", {"provider": provider, "model": model}, _NOWHERE))

    def submit_reply(self, request_id: str, answer: Json) -> Json:
        """A worker that has gone since has forgotten the request, and its successor takes the jobs back."""
        with self._lock:
            self._out.discard(request_id)
        if not is_running(self._client.home):
            return {}
        arguments = {"loan": request_id, "answer": answer}
        return self.track(self._client.call("repay", arguments, _NOWHERE, timeout=SUBMIT_SECONDS, start_timeout=0))

    def track(self, reply: Json) -> Json:
        if request := reply.get("loan"):
            with self._lock:
                self._out.add(request["id"])
                too_late = self._closed
            if too_late:
                return self.submit_reply(request["id"], {"end": "unavailable"})
        return reply

    def close(self) -> None:
        """The agent has gone, and its calls with it."""
        with self._lock:
            self._closed, out = True, list(self._out)
        for request_id in out:
            with suppress(Fault):
                self.submit_reply(request_id, {"end": "aborted"})
