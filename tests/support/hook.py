"""The hook and the worker in the test's own process, with no pipe or socket between them."""

import json

import msgspec

from workers.hook.context import Context
from workers.hook.operations import Hook
from workers.hook.protocol import to_request


class InProcessHook:
    """It stands in for the hook's client too. `sent` has each call to the worker: its name, arguments and caller."""

    def __init__(self, worker, cwd):
        self.worker, self.home, self.cwd, self.sent = worker, worker.home, cwd, []
        context = Context()
        context.client = self
        self._hook = Hook(context)

    def call(self, name, arguments, caller, **_patience):
        self.sent.append((name, arguments, caller))
        return self.worker.call(name, caller, **msgspec.to_builtins(arguments))

    def ask(self, op, **fields):
        usual = {"op": op, "cwd": str(self.cwd), "project": "shop", "session": "talk"}
        return self._hook.answer(to_request(usual | fields))

    def capture(self, turn, request, result, *calls, **fields):
        """Each call is a tool's name, its arguments and its output."""
        queued = self.ask("capture", turn=turn, events=list(_events(request, result, calls)), **fields)["queued"]
        self.worker.drain()
        return queued


def _events(request, result, calls):
    def text(words):
        return {"content": [{"type": "text", "text": words}]}

    yield {"type": "user/message", "data": text(request) | {"source": {"kind": "user"}}}
    for number, (name, arguments, output) in enumerate(calls):
        yield {"type": "tool/call", "data": {"callId": f"c{number}", "name": name, "arguments": json.dumps(arguments)}}
        yield {"type": "tool/result", "data": {"message": text(output) | {"toolCallId": f"c{number}"}}}
    yield {"type": "assistant/message", "data": {"message": text(result)}}
    yield {"type": "turn/end", "data": {"reason": {"kind": "completed"}}}
