"""Answers agents' hooks inside the worker, where no import and no open file is paid for twice."""

import hmac
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING

import anyio
from starlette.requests import Request
from starlette.responses import Response

from pipeline.home import Home
from pipeline.log import describe, log
from workers.address import Address
from workers.client import Client
from workers.daemon.api import MAX_BODY_BYTES, Api, reply

if TYPE_CHECKING:
    from workers.hook.native import Native


class OwnClient(Client):
    """Calls this very worker as any client does, and so with the same deadlines. It never starts or replaces one."""

    def __init__(self, home: Home, address: Address) -> None:
        super().__init__(home)
        self._address = address

    def start(self) -> Address:
        return self._address

    def _replace_if_hung(self) -> None:
        pass


class Hooks:
    def __init__(self, api: Api, home: Home, address: Address) -> None:
        self._api, self._home, self._address = api, home, address
        # An event waits for operations, and so must never use up their threads.
        self._threads = anyio.CapacityLimiter(32)

    @cached_property
    def _native(self) -> "Native":
        from workers.hook.context import Context  # A worker that serves only DSH starts sooner without these.
        from workers.hook.native import Native

        context = Context()
        context.client = OwnClient(self._home, self._address)
        return Native(context)

    async def serve(self, request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if not hmac.compare_digest(given, f"Bearer {self._address.token}".encode()):
            return reply({"error": "The token is wrong."}, HTTPStatus.UNAUTHORIZED)
        if int(request.headers.get("content-length", MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
            return reply({"error": "The event is too long."}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        message = await request.body()
        with self._api.in_use():
            try:
                return reply(
                    await anyio.to_thread.run_sync(self._answer, message, abandon_on_cancel=True, limiter=self._threads)
                )
            except Exception as error:
                log("hook failed", cause=describe(error))
                return reply({"error": f"The worker failed: {describe(error)}"})

    def _answer(self, message: bytes) -> object:
        return self._native.answer(message)
