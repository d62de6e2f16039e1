"""Hands an agent's event to the worker. A process starts for this at every step, so it imports next to nothing."""

import json
import os
import socket
import sys

from workers import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PING_SECONDS, EVENT_SECONDS = 0.5, 8
VARIABLES = (
    *("EVOLVING_MEMORY_MODE", "EVOLVING_MEMORY_PROJECT", "HOME", "USERPROFILE"),
    *("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"),
)
"""Those that decide anything. No other part of the agent's environment leaves it."""


def run_event(agent: str, *, is_ending: bool) -> None:
    """One event on standard input. Whatever goes wrong, it ends well and prints nothing that the agent would mind."""
    try:
        event, route = sys.stdin.buffer.read(), None
        if is_ending:
            from workers.hook import distilling

            route = distilling.route(agent, os.getcwd())
        reply = forward(agent, event, route=route)
        if reply.get("output"):
            print(json.dumps(reply["output"]), flush=True)
        if is_ending and reply.get("distil"):
            provider, model = reply["distil"]
            distilling.start(agent, provider, model, reply["cwd"])
    finally:
        # An ordinary exit would wait for the threads that are still calling the worker.
        os._exit(0)


def forward(agent: str, event: bytes = b"", *, seconds: float = EVENT_SECONDS, **more: object) -> "dict[str, Any]":
    """Without a worker that answers, this process does the work itself: slowly, but losing no turn."""
    variables = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    sender = {"agent": agent, "variables": variables, "folder": os.getcwd()} | more
    message = json.dumps(sender).encode() + b"\n" + event
    try:
        line, token = _connect()
    except (OSError, ValueError, LookupError, TypeError) as error:
        return _answer_here(message, is_hung=isinstance(error, TimeoutError))
    with line:
        try:
            return _post(line, token, "hook", message, seconds)
        except ConnectionError:
            if "call" in more:  # It may have taken effect.
                raise
    return _answer_here(message, is_hung=False)


def _connect() -> tuple[socket.socket, str]:
    """A suspended worker is sent no event, since it would act on it long after the agent has gone on."""
    folder = os.path.expanduser(os.environ.get("EVOLVING_MEMORY_HOME") or "~/.evolving-memory")
    if not _is_running(folder):
        raise ConnectionError
    with open(os.path.join(folder, "worker.json"), "rb") as file:
        address = json.load(file)
    line = wire.connect(address["port"], PING_SECONDS)
    try:
        _post(line, address["token"], "api/ping", b"", PING_SECONDS)
    except BaseException:
        line.close()
        raise
    return line, address["token"]


def _is_running(folder: str) -> bool:
    """Whatever listens on a dead worker's port must never be sent a prompt. This is the lock that `filelock` takes."""
    with open(os.path.join(folder, "worker.lock"), "rb") as lock:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
                msvcrt.locking(lock.fileno(), msvcrt.LK_UNLCK, 1)
            else:
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _post(line: socket.socket, token: str, path: str, body: bytes, seconds: float) -> "dict[str, Any]":
    wire.send(line, token, path, body, seconds)
    status, answer = wire.receive(line)
    if status != 200:  # The worker is leaving, or is from an older release.
        raise ConnectionError
    reply: dict[str, Any] = json.loads(answer)
    return reply


def _answer_here(message: bytes, *, is_hung: bool) -> "dict[str, Any]":
    from workers import launch
    from workers.hook.context import Context
    from workers.hook.native import Native

    context = Context()
    if is_hung:
        # Telling a hang from a busy moment takes longer than this process may live.
        launch.detach(context.client.home, "worker", "start")
    return Native(context).answer(message)
