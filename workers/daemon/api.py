"""The worker's HTTP API: `POST /api/<operation>` with the bearer token, for each declared operation."""

import hmac
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any

import anyio
import msgspec
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipeline.caller import Caller
from pipeline.domain.checks import safe_project
from pipeline.errors import Denied, Fault, Unavailable
from pipeline.log import describe, log
from workers.operations import OPERATIONS
from workers.operations.call import Call, Question, Service
from workers.operations.declare import Operation

MAX_BODY_BYTES = 16 << 20
LOAD_WAIT_SECONDS = 0.25


class Envelope(msgspec.Struct, frozen=True):
    id: str
    caller: Caller
    arguments: dict[str, Any]


CallFor = Callable[[Operation, Envelope, Any], Call]


SignIn = Callable[[Request], Awaitable[CallFor | Response]]
"""Checks a request's token. Returns how to make its call, or the reply that ends it."""


class Api:
    def __init__(
        self,
        service: Service,
        operations: Mapping[str, Operation],
        sign_in: SignIn,
        most_bytes: int = MAX_BODY_BYTES,
        load_wait: float = LOAD_WAIT_SECONDS,
    ) -> None:
        self.last_used = time.monotonic()
        self.in_flight = 0
        self.app = Starlette(routes=[Route("/api/{name}", self._serve, methods=["POST"])])
        self._service, self._operations, self._sign_in, self._most_bytes = service, operations, sign_in, most_bytes
        self._load_wait = load_wait
        # Writers sit in their threads until the commit, and must never use up the ones that recall needs.
        self._threads = {False: anyio.CapacityLimiter(16), True: anyio.CapacityLimiter(64)}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1
            self.last_used = time.monotonic()

    def add_web_manager(self) -> None:
        self.app.add_route("/web/{door}/{page:path}", self._serve_page, methods=["GET", "POST"])

    @cached_property
    def _pages(self) -> Callable[[Request], Awaitable[Response]]:
        from workers.web.app import Manager  # Most workers never show a page, and start sooner without it.

        return Manager(self._service).serve

    async def _serve_page(self, request: Request) -> Response:
        self.in_flight += 1
        try:
            serve = await anyio.to_thread.run_sync(lambda: self._pages)  # No recall waits for the import.
            response = await serve(request)
        finally:
            self.in_flight -= 1
        if response.status_code < HTTPStatus.BAD_REQUEST:
            self.last_used = time.monotonic()
        return response

    async def _serve(self, request: Request) -> Response:
        if isinstance(call_for := await self._sign_in(request), Response):
            return call_for
        if (name := request.path_params["name"]) not in self._operations:
            return reply({"error": f"There is no operation {name[:64]!r}."}, HTTPStatus.NOT_FOUND)
        if int(request.headers.get("content-length", self._most_bytes + 1)) > self._most_bytes:
            error = f"A request needs a length, of at most {self._most_bytes:,} bytes."
            return reply({"error": error}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            with self.in_use():
                return await self._run(self._operations[name], await request.body(), call_for)
        except Question as question:
            return reply({"question": str(question)})
        except Denied as error:
            return reply({"error": str(error)}, HTTPStatus.FORBIDDEN)
        except Unavailable as error:
            return reply({"error": str(error)}, HTTPStatus.SERVICE_UNAVAILABLE)
        except (Fault, msgspec.DecodeError, RecursionError) as error:
            return reply({"error": str(error)}, HTTPStatus.BAD_REQUEST)
        except Exception as error:
            log("operation failed", operation=name, cause=describe(error))
            return reply({"error": f"The worker failed: {describe(error)}"}, HTTPStatus.INTERNAL_SERVER_ERROR)

    async def _run(self, operation: Operation, body: bytes, call_for: CallFor) -> Response:
        envelope = msgspec.json.decode(body, type=Envelope)
        arguments = operation.parse(envelope.arguments)
        # Finding out whether a named project is excluded may read the disk.
        is_named = bool(getattr(arguments, "project", None))
        make_call = partial(call_for, operation, envelope, arguments)
        call = await anyio.to_thread.run_sync(make_call) if is_named else make_call()
        run = partial(self._service.team.run, operation) if self._service.team else operation.run
        if not await self._is_loaded(call):
            return reply({"error": "The worker is still loading this project."}, HTTPStatus.SERVICE_UNAVAILABLE)
        result = await anyio.to_thread.run_sync(
            run, call, arguments, limiter=self._threads[operation.writes], abandon_on_cancel=True
        )
        return reply(result, afterwards=BackgroundTask(call.finish) if call.afterwards else None)

    async def _is_loaded(self, call: Call) -> bool:
        """A large cache takes a while. Saying so lets the client wait as it does for a start, not as for a hang."""
        store = self._service.store
        if not store.is_loaded(call.scope):
            with anyio.move_on_after(self._load_wait):
                await anyio.to_thread.run_sync(lambda: list(map(store.cache, call.scope)), abandon_on_cancel=True)
        return store.is_loaded(call.scope)


def local_api(service: Service, token: str) -> Api:
    """Every operation, and the web manager, for whoever has the worker's token."""
    authorization = f"Bearer {token}".encode()

    def call_for(operation: Operation, envelope: Envelope, arguments: Any) -> Call:
        call, project = Call(service, envelope.caller, envelope.id), getattr(arguments, "project", None)
        return operation.in_project(call, safe_project(project)) if project else call

    async def sign_in(request: Request) -> CallFor | Response:
        if not hmac.compare_digest(request.headers.get("authorization", "").encode(), authorization):
            return reply({"error": "The token is wrong."}, HTTPStatus.UNAUTHORIZED)
        return reply({}) if request.path_params["name"] == "ping" else call_for

    api = Api(service, OPERATIONS, sign_in)
    api.add_web_manager()
    return api


def reply(body: object, status: int = HTTPStatus.OK, afterwards: BackgroundTask | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json", background=afterwards)
