"""Runs the API and the writer side by side until the worker should go."""

import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from typing import Any

import anyio
import msgspec
import uvicorn

from pipeline.errors import Fault
from pipeline.home import Home, write_private
from pipeline.log import describe, log
from pipeline.settings import start_settings
from pipeline.tasks import huey, open_queue
from workers.address import VERSION, Address, read_address
from workers.daemon.allocator import release_unused
from workers.daemon.api import Api, local_api
from workers.daemon.endpoint import serve_from_endpoint
from workers.daemon.hooks import Hooks
from workers.daemon.model_updates import watch_model_folders
from workers.daemon.upgrade import is_superseded, refresh_plugin
from workers.daemon.writer import Writer
from workers.operations.call import Service
from workers.operations.health import sample_backlog

WATCH_SECONDS = 1
GOODBYE_SECONDS = 2


def serve(service: Service, writer: Writer, idle_seconds: float) -> None:
    # Huey skips a run that no worker was alive for, and most workers live only minutes.
    _run_periodic(service, huey.periodic)
    refresh_plugin()
    # A daemon, so that a slow model never keeps the worker from going. The next worker takes its jobs back.
    threading.Thread(target=serve_from_endpoint, args=(service, service.dispatcher), daemon=True).start()
    threading.Thread(target=watch_model_folders, args=(service.models.names,), daemon=True).start()
    # Uvicorn stops at these, then raises them again, which must not cut the writer off in mid-commit.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: None)
    anyio.run(_serve, service, writer, idle_seconds)


def _run_periodic(service: Service, tasks: Iterable[Any]) -> None:
    for task in tasks:
        try:
            with closing(open_queue(service.home)) as queue:
                task.call_local(queue, service.activity)
        except Exception as error:  # Housekeeping is no reason for the worker to stop.
            log("periodic task failed", task=task.func.__name__, cause=describe(error))


async def _keep_schedule(service: Service) -> None:
    while True:
        await anyio.sleep(61 - datetime.now().second)
        await anyio.to_thread.run_sync(_run_periodic, service, huey.due(datetime.now()))


def http_server(api: Api, **options: Any) -> uvicorn.Server:
    config = uvicorn.Config(
        api.app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=GOODBYE_SECONDS,
        **options,
    )
    return uvicorn.Server(config)


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Asyncio leaves Nagle's algorithm on for a socket that it is handed, which adds 40 ms to each reply.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(service: Service, writer: Writer, idle_seconds: float) -> None:
    listener = listen("127.0.0.1", 0)
    address = Address(os.getpid(), VERSION, listener.getsockname()[1], secrets.token_urlsafe(32))
    api = local_api(service, address.token)
    api.app.add_route("/hook", Hooks(api, service.home, address).serve, methods=["POST"])
    server = http_server(api, timeout_keep_alive=3600)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, writer.run)
        tasks.start_soon(_keep_schedule, service)
        tasks.start_soon(_watch, service, writer, api, server, address, idle_seconds)
        try:
            await server.serve([listener])
        finally:
            writer.stop()
            tasks.cancel_scope.cancel()


def _start_settings(home: Home, otherwise: object) -> object:
    """A file that is wrong, or half written, is no reason to go: no other worker could start."""
    try:
        return start_settings(home)
    except (Fault, OSError):
        return otherwise


async def _watch(
    service: Service, writer: Writer, api: Api, server: uvicorn.Server, address: Address, idle_seconds: float
) -> None:
    home = service.home
    started_with = _start_settings(home, None)
    # Without its lock file the data folder has been removed, and a second worker could start.
    while home.lock.exists():
        if read_address(home) != address:
            write_private(home.address, msgspec.json.encode(address))
        await anyio.sleep(WATCH_SECONDS)
        await anyio.to_thread.run_sync(sample_backlog, service)
        idle = time.monotonic() - max(api.last_used, writer.last_busy)
        if WATCH_SECONDS / 2 < idle <= 2 * WATCH_SECONDS:
            await anyio.to_thread.run_sync(release_unused)
        should_go = idle > idle_seconds or is_superseded() or service.models.is_outdated()
        should_go = should_go or _start_settings(home, started_with) != started_with
        if should_go and not (api.in_flight or service.dispatcher.busy or writer.queue.status().backlog):
            break
    server.should_exit = True
