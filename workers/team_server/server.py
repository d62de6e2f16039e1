"""The three programs of a team's server: the writer, a worker that embeds, and the API."""

import signal
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

import anyio
from starlette.requests import Request
from starlette.responses import Response

from pipeline.activity.events import Activity
from pipeline.errors import Denied, Fault, Unavailable
from pipeline.home import Home
from pipeline.index.chunking import CHUNKING
from pipeline.log import start_log
from pipeline.models.serve import Models
from pipeline.recall.query import understand
from pipeline.settings import load_settings
from pipeline.tasks import huey
from pipeline.team.backends import Backends, open_backends
from pipeline.team.follower import Follower
from pipeline.team.lease import Lease
from pipeline.team.queue import TeamQueue
from pipeline.team.table import TeamTable
from pipeline.team.tokens import Tokens
from workers.daemon.allocator import release_unused
from workers.daemon.api import Api, CallFor, reply
from workers.daemon.serve import http_server, listen
from workers.daemon.worker import SWITCH_SECONDS
from workers.daemon.writer import Writer
from workers.foreground import Foreground
from workers.operations.call import Service
from workers.team_server.operations import OFFERED, authorize
from workers.team_server.writing import RemoteWriter, prepare_jobs, team_writer

FOLLOW_SECONDS = 0.5
MOST_CONNECTIONS = 4000
MOST_BODY_BYTES = 512 << 10
LOAD_WAIT_SECONDS = 30
"""A first read from object storage is slow, and a command such as `connect` asks only once."""
Tell = Callable[[str], None]


def team_api(service: Service, tokens: Tokens, per_minute: int) -> Api:
    def admit(token: str, name: str) -> CallFor | Response:
        try:
            grant = tokens.check(token)
            wait = tokens.count_request(grant, per_minute, writes=name in OFFERED and OFFERED[name].writes)
        except Unavailable:
            return reply({"error": "Tokens cannot be checked just now."}, HTTPStatus.SERVICE_UNAVAILABLE)
        except Denied as error:
            return reply({"error": str(error)}, HTTPStatus.UNAUTHORIZED)
        if not wait:
            return partial(authorize, service, grant)
        too_many = f"The token is over its limit of {per_minute:,} requests a minute. Try again in {wait} s."
        refusal = reply({"error": too_many}, HTTPStatus.TOO_MANY_REQUESTS)
        refusal.headers["Retry-After"] = str(wait)
        return refusal

    async def sign_in(request: Request) -> CallFor | Response:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return await anyio.to_thread.run_sync(admit, token, request.path_params["name"])

    return Api(service, OFFERED, sign_in, MOST_BODY_BYTES, LOAD_WAIT_SECONDS)


def open_table(home: Home, backends: Backends, models: Models, lease: Lease | None = None) -> TeamTable:
    return TeamTable(backends, f"{models.embedder_id}/{CHUNKING}", lease)


def following_service(home: Home, backends: Backends, models: Models, follower: Follower) -> Service:
    writer = RemoteWriter(TeamQueue(huey, backends), follower)
    return Service(home, follower.store, models, writer, Activity(home), Foreground())


def run_writer(home: Home, tell: Tell, *, standby: bool) -> None:
    settings = load_settings(home)
    backends, models = open_backends(settings), Models(settings)
    lease = Lease(backends, settings.team_lease_seconds, models.embedder_id)
    while not lease.take():
        if not standby:
            raise Fault("This store has a writer already. With --standby, this one waits to take over.")
        time.sleep(settings.team_lease_seconds / 4)
    try:
        threading.Thread(target=lease.keep, daemon=True).start()
        start_log(home)
        models.embed_document("warm")
        writer = team_writer(home, open_table(home, backends, models, lease), models, TeamQueue(huey, backends, lease))
        _on_stop(writer.stop)
        threading.Thread(target=_stop_with, args=(lease, writer), daemon=True).start()
        tell("Writing.")
        with suppress(Unavailable):
            writer.run()
        if lease.ended.is_set():
            raise Fault("This writer has lost its lease, and has stopped.")
    finally:
        lease.give_up()


def _stop_with(lease: Lease, writer: Writer) -> None:
    lease.ended.wait()
    writer.stop()


def run_preparer(home: Home, tell: Tell) -> None:
    settings = load_settings(home)
    queue, models, stopping = TeamQueue(huey, open_backends(settings)), Models(settings), threading.Event()
    models.embed_document("warm")
    _on_stop(stopping.set)
    tell("Preparing jobs.")
    prepare_jobs(queue, models, stopping)


def run_api(home: Home, tell: Tell, host: str, port: int, certificate: Path | None, key: Path | None) -> None:
    settings = load_settings(home)
    backends, models = open_backends(settings), Models(settings)
    tokens = Tokens(backends)
    if not tokens.grants():
        raise Fault("Nobody could sign in. Make a token first, with `evolving-memory team token add`.")
    start_log(home)
    follower = Follower(open_table(home, backends, models))
    service = following_service(home, backends, models, follower)
    understand("warm", models)
    server = http_server(
        team_api(service, tokens, settings.team_requests_per_minute),
        ssl_certfile=certificate,
        ssl_keyfile=key,
        timeout_keep_alive=300,
        limit_concurrency=MOST_CONNECTIONS,
    )
    try:
        server.config.load()
    except ssl.SSLError as error:
        raise Fault("--certificate and --key must be a certificate chain and its private key, as PEM.") from error
    listener = listen(host, port)
    threading.Thread(target=_follow, args=(follower, settings.cached_memories), daemon=True).start()
    sys.setswitchinterval(SWITCH_SECONDS)
    _on_stop(lambda: setattr(server, "should_exit", True))
    tell(f"Serving on {'https' if certificate else 'http'}://{host}:{listener.getsockname()[1]}")
    server.run([listener])


def _follow(follower: Follower, most_cached: int) -> None:
    loaded = set[str]()
    while True:
        time.sleep(FOLLOW_SECONDS)
        follower.store.evict(most_cached)
        if loaded != (loaded := {cache.project for cache in follower.store.loaded()}):
            release_unused()
        with suppress(Unavailable):  # Recall goes on with what the caches hold.
            follower.catch_up()


def _on_stop(stop: Callable[[], object]) -> None:
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: stop())
