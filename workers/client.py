"""Calls the worker's API, starting the worker on demand. Light enough for the hook and the CLI; safe across threads."""

import socket
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from pipeline.caller import Caller
from pipeline.domain.records import new_id
from pipeline.errors import Fault, Unavailable
from pipeline.home import Home
from workers import launch, wire
from workers.address import VERSION, Address, is_running, read_address

Json = dict[str, Any]

START_SECONDS = 60
CONNECT_SECONDS = 1
HUNG_SECONDS = 10
POLL_SECONDS = 0.01


class _Line(NamedTuple):
    """An open connection."""

    connection: socket.socket
    token: str


class Client:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._idle: list[_Line] = []
        self._spawned: subprocess.Popen[bytes] | None = None
        self._spawned_at = 0.0
        self._spawning = threading.Lock()
        self._replaced: set[str] = set()
        self._reviving = threading.Lock()

    def call(
        self,
        name: str,
        arguments: Mapping[str, object],
        caller: Caller,
        *,
        timeout: float | None = None,
        start_timeout: float = START_SECONDS,
    ) -> Json:
        """`timeout` is for a running worker; `start_timeout` is the whole wait for one that is starting or loading.

        Without a timeout the call waits for as long as the worker shows signs of life.
        """
        # The id stays the same when the request is sent again, so a write takes effect once.
        body = msgspec.json.encode({"id": new_id(), "caller": caller, "arguments": arguments})
        give_up = time.monotonic() + start_timeout
        while True:
            try:
                status, reply = self._post(self._line(give_up), name, body, timeout)
            except TimeoutError as error:
                threading.Thread(target=self._replace_if_hung, daemon=True).start()
                raise Unavailable("The worker did not answer in time.") from error
            except OSError:
                status, reply = HTTPStatus.SERVICE_UNAVAILABLE, {"error": "The worker cannot be reached."}
            if status == HTTPStatus.OK:
                return reply
            if status != HTTPStatus.SERVICE_UNAVAILABLE:
                raise Fault(reply["error"])
            if time.monotonic() >= give_up:
                raise Unavailable(reply["error"])
            time.sleep(POLL_SECONDS)

    def start(self) -> Address | None:
        """See to it that a worker is on its way, without waiting. Returns its address if it is serving already."""
        with self._spawning:
            ended = self._spawned.poll() if self._spawned else None
            if ended is not None:
                self._spawned = None
            if is_running(self.home):
                address = read_address(self.home)
                # After a downgrade, the successor of an older worker is just as old.
                if address is None or not _is_older(address.version) or address.version in self._replaced:
                    return address if address and address.port else None
                self._replaced.add(address.version)
                launch.stop(self.home)
            elif ended is not None and ended > 0 and self._was_waiting():
                raise launch.explain_exit(self.home)
            if self._spawned is None:
                self._spawned, self._spawned_at = launch.spawn(self.home), time.monotonic()
        return None

    def _was_waiting(self) -> bool:
        """A failure that is only noticed at the next turn may have been mended since."""
        return time.monotonic() - self._spawned_at < launch.RETRY_START_SECONDS

    def settle(self) -> None:
        """Wait until a worker that seemed hung has answered or been replaced. A short DSH run would leave it hung."""
        with self._reviving:
            pass

    def _line(self, give_up: float) -> _Line:
        with suppress(IndexError):
            return self._idle.pop()
        while (address := self.start()) is None:
            if time.monotonic() >= give_up:
                raise Unavailable("The worker is still starting.")
            time.sleep(POLL_SECONDS)
        return _connect(address)

    def _post(self, line: _Line, name: str, body: bytes, timeout: float | None) -> tuple[int, Json]:
        try:
            wire.send(line.connection, line.token, f"api/{quote(name)}", body, timeout or HUNG_SECONDS)
            while timeout is None and not _has_reply(line):
                self._replace_if_hung()
            status, answer = wire.receive(line.connection)
            reply = msgspec.json.decode(answer, type=Json)
        except BaseException:
            line.connection.close()
            raise
        self._idle.append(line)
        return status, reply

    def _replace_if_hung(self) -> None:
        if not self._reviving.acquire(blocking=False):
            return
        try:
            if is_running(self.home) and (address := read_address(self.home)) and address.port:
                self._post(_connect(address), "ping", b"", HUNG_SECONDS)
        except TimeoutError:
            if read_address(self.home) == address:
                launch.stop(self.home, patience=0)
            with suppress(Unavailable):
                self.start()
        except OSError:
            pass  # It has gone by itself, and the next call starts another.
        finally:
            self._reviving.release()


def _connect(address: Address) -> _Line:
    assert address.port
    return _Line(wire.connect(address.port, CONNECT_SECONDS), address.token)


def _has_reply(line: _Line) -> bool:
    try:
        line.connection.recv(1, socket.MSG_PEEK)
    except TimeoutError:
        return False
    return True


def _is_older(version: str) -> bool:
    return version != VERSION and _numbers(version) < _numbers(VERSION)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]
