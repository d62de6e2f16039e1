"""Checks each part in turn, and says how to mend what fails."""

import sqlite3
from collections.abc import Callable

from msgspec import Struct

from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.models.prepare import chosen_models, is_prepared
from pipeline.queue.broker import Queue
from pipeline.settings import load_settings
from workers.cli.common import NOWHERE
from workers.client import HUNG_SECONDS, Client
from workers.dsh.install import plugin_problem


class Check(Struct, frozen=True):
    name: str
    ok: bool
    detail: str


def examine(home: Home) -> list[Check]:
    parts = {"settings": _settings, "models": _models, "plugin": _plugin, "worker": _worker, "probe": _probe}
    return [_check(name, part, home) for name, part in (parts | {"queue": _queue}).items()]


def _check(name: str, part: Callable[[Home], str], home: Home) -> Check:
    try:
        return Check(name, True, part(home))
    except (Fault, OSError, sqlite3.Error) as error:
        return Check(name, False, str(error))


def _settings(home: Home) -> str:
    settings = load_settings(home)
    return f"valid; the mode is {settings.mode if settings.enabled else 'off'}"


def _models(home: Home) -> str:
    if missing := [role for role, name in chosen_models(load_settings(home)).items() if not is_prepared(name)]:
        raise Fault(f"Not prepared: the {' and the '.join(missing)}. Run `evolving-memory setup`.")
    return "the embedder, the judge and the reranker are prepared"


def _plugin(home: Home) -> str:
    if problem := plugin_problem():
        raise Fault(problem)
    return "installed in DSH's home"


def _worker(home: Home) -> str:
    home.start_fault.unlink(missing_ok=True)
    return f"answers, as process {Client(home).call('status', {}, NOWHERE, timeout=HUNG_SECONDS)['pid']}"


def _probe(home: Home) -> str:
    try:
        Client(home).call("probe", {}, NOWHERE)
    except Fault as error:
        status = Queue(home).status()
        backlog = f"Backlog: {status.backlog} jobs, the oldest {status.oldest_seconds or 0:.0f} s old."
        advice = (
            "They are safe. Check the disk's space and the folder's permissions, then `evolving-memory worker stop`."
        )
        raise Fault(f"{error} {backlog} {advice}" if status.backlog else str(error)) from error
    return "a test memory passed through the queue, the worker, the table and recall"


def _queue(home: Home) -> str:
    status = Queue(home).status()
    if status.failed:
        raise Fault(
            f"Failed jobs: {status.failed}. `evolving-memory queue list` shows why; `queue retry` or `drop` them."
        )
    return f"backlog: {status.backlog}; no failed jobs"
