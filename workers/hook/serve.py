"""Reads requests, runs them side by side, and writes the replies."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

import msgspec
from msgspec.structs import replace

from pipeline.errors import Fault
from workers.hook.context import Context, explain
from workers.hook.operations import Hook
from workers.hook.protocol import MAX_LINE_BYTES, Capture, Event, Json, Recall, Request, Warm, decode_line, to_request

if TYPE_CHECKING:
    from workers.hook.agents import Agents

THREADS = 16
MOST_OPEN_REQUESTS = 1024
# At the end of input, how long a reply other than a capture's is still waited for.
LAST_REPLY_SECONDS = 10


class _Server:
    def __init__(self, replies: BinaryIO) -> None:
        self._context = Context()
        self._hook = Hook(self._context)
        self._replies = replies
        self._writing = threading.Lock()
        # Captures reach the queue in the order of their turns, and a recall never waits behind a slow tool.
        self._captures = ThreadPoolExecutor(1)
        self._recalls = ThreadPoolExecutor(THREADS)
        self._others = ThreadPoolExecutor(THREADS)
        self._room = threading.Semaphore(MOST_OPEN_REQUESTS)
        self._open: set[Future[None]] = set()
        self._last_capture: Future[None] | None = None

    def accept(self, line: bytes) -> None:
        fields: Json = {}
        try:
            fields = decode_line(line)
            request = to_request(fields)
        except Fault as fault:
            request_id = fields.get("id")
            self._reply(None if isinstance(request_id, (dict, list)) else request_id, {"error": str(fault)})
            return
        self._room.acquire()
        moment = request.moment if isinstance(request, Event) else None
        if isinstance(request, Capture) or moment in ("stop", "end"):
            work = self._last_capture = self._captures.submit(self._answer, fields.get("id"), request)
        elif isinstance(request, Recall):
            work = self._recalls.submit(self._answer, fields.get("id"), request)
        else:
            # A delete must find the captures that were sent before it.
            work = self._others.submit(self._answer, fields.get("id"), request, self._last_capture)
        if not isinstance(request, Warm):
            self._open.add(work)
        work.add_done_callback(self._close)

    def finish(self) -> None:
        self._captures.shutdown()
        self._hook.abort_model_requests()
        wait(self._open.copy(), LAST_REPLY_SECONDS)
        self._hook.abort_model_requests()
        self._hook.leave()

    def _close(self, work: Future[None]) -> None:
        self._open.discard(work)
        self._room.release()

    def _answer(self, request_id: object, request: Request, after: Future[None] | None = None) -> None:
        if after:
            wait([after])
        try:
            reply = self._event(request) if isinstance(request, Event) else self._hook.answer(request)
        except Exception as error:  # Whatever went wrong, the request is owed a reply.
            reply = {"error": explain(error)}
        self._reply(request_id, reply)
        if reply.get("queued"):
            self._hook.wake_worker()

    @cached_property
    def _agents(self) -> "Agents":
        from workers.hook.agents import Agents  # DSH's hook starts sooner without it.

        return Agents(self._context, self._hook)

    def _event(self, event: Event) -> Json:
        """From a plugin whose child this process is, so that it has the agent's environment."""
        from workers.hook import distilling

        folder = event.cwd or ""
        route = distilling.route(event.agent, folder) if event.moment in ("stop", "end") else None
        self._agents.note_run(event.agent, event.moment)
        reply = self._agents.answer(replace(event, variables=dict(os.environ), route=route))
        if "distil" in reply:
            provider, model = reply["distil"]
            distilling.start(event.agent, provider, model, folder)
        return reply

    def _reply(self, request_id: object, reply: Json) -> None:
        line = msgspec.json.encode({"id": request_id} | reply) + b"\n"
        # DSH may have gone, and the captures that it sent still count.
        with self._writing, suppress(OSError):
            self._replies.write(line)
            self._replies.flush()


def _lines(source: BinaryIO) -> Iterator[bytes]:
    """Of a line over the limit, only enough is held to tell that it is."""
    while line := source.readline(MAX_LINE_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = source.readline(MAX_LINE_BYTES)
        if not line.isspace():
            yield line


def run_hook() -> None:
    server = _Server(sys.stdout.buffer)
    with suppress(KeyboardInterrupt):
        for line in _lines(sys.stdin.buffer):
            server.accept(line)
    server.finish()
    # An ordinary exit would wait for the threads that are still calling the worker.
    os._exit(0)
