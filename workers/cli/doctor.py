"""Checks each part in turn, and says how to mend what fails."""

import os
import shutil
import sqlite3
import stat
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from pipeline.activity.conversations import Conversations
from pipeline.activity.usage import Usage
from pipeline.chat.endpoint import read_key
from pipeline.chat.stops import Stops
from pipeline.errors import Fault
from pipeline.home import Home, check_writable
from pipeline.log import describe
from pipeline.models.cache import model_folder
from pipeline.models.prepare import chosen_models, is_prepared, prepare_models
from pipeline.models.weights import has_changed
from pipeline.salvage import is_sound, salvage
from pipeline.settings import load_settings
from pipeline.tasks import open_queue
from workers import launch
from workers.cli.common import NOWHERE, report, say
from workers.client import HUNG_SECONDS, Client
from workers.hosts import HOSTS
from workers.hosts.dsh.install import install_plugin, is_installed, plugin_problem
from workers.hosts.dsh.options import check_options
from workers.hosts.host import Host, load_host
from workers.hosts.installing import own_command

FIX = "Run `evolving-memory doctor --fix`."


class Check(Struct, frozen=True):
    name: str
    ok: bool
    detail: str


class Part(NamedTuple):
    name: str
    check: Callable[[Home], str]
    mend: Callable[[Home], str] | None = None
    """Returns what it did. It discards nothing that cannot be made again."""


def examine(home: Home, *, fix: bool = False) -> list[Check]:
    agents = [host for host in map(load_host, HOSTS) if host.installer.is_set_up()]
    own = (
        *([Part("plugin", _plugin, _mend_plugin)] if is_installed() or not agents else []),
        Part("databases", _databases, _mend_databases),
        *(Part(host.name, partial(_agent, host), partial(_mend_agent, host)) for host in agents),
        Part("store", _store, _mend_store),
        Part("worker", _worker),
        Part("probe", _probe),
        Part("queue", _queue, _mend_queue),
        Part("lessons", check_lessons),
        *([Part("team", _team)] if home.links.exists() else []),
    )
    if not _is_server(home):
        return _run([*_basics(), *own], home, fix=fix)
    # A machine that only serves a team has no agent, and no store of its own.
    return _run([*_basics(), *_server_parts(home), *(own if home.table.exists() else ())], home, fix=fix)


def prepare_server(home: Home) -> list[Check]:
    """Checks and makes what a team's server needs before its programs start."""
    folder, settings, models = _basics()
    checks = _run([folder, settings, *_server_parts(home, running=False)], home, fix=True)
    # Last, so that no mistake in the settings shows only after a long download.
    return checks + (_run([models], home, fix=True) if all(check.ok for check in checks) else [])


def _basics() -> list[Part]:
    return [Part("folder", _folder, _mend_folder), Part("settings", _settings), Part("models", _models, _mend_models)]


def _is_server(home: Home) -> bool:
    with suppress(Fault, OSError):  # The check of the settings reports that.
        settings = load_settings(home)
        return bool(settings.team_redis or settings.team_store or settings.team_store_endpoint)
    return False


def _server_parts(home: Home, *, running: bool = True) -> list[Part]:
    def is_described(home: Home) -> str:
        from workers.team_server.checks import check_settings  # Fails without the `team` extra.

        return check_settings(home)

    if not _check("server", is_described, home).ok:
        return [Part("server", is_described)]
    from workers.team_server import checks

    needs = [
        Part("redis", checks.check_redis),
        Part("storage", checks.check_storage, checks.make_bucket),
        Part("table", checks.check_table, checks.make_table),
    ]
    work = [Part("writer", checks.check_writer), Part("jobs", checks.check_jobs), Part("tokens", checks.check_tokens)]
    return needs + work if running else needs


def _run(parts: list[Part], home: Home, *, fix: bool) -> list[Check]:
    os.environ.setdefault("LANCEDB_LOG", "off")
    checks: list[Check] = []
    for part in parts:
        check = _check(part.name, part.check, home)
        # In a folder that cannot be written, a sound file may look damaged.
        if fix and part.mend and not check.ok and (not checks or checks[0].ok):
            mended = _check(part.name, part.mend, home)
            check = _check(part.name, part.check, home) if mended.ok else mended
            check = Check(part.name, True, f"mended: {mended.detail}") if check.ok else check
        checks.append(check)
    return checks


def report_checks(checks: list[Check], as_json: bool) -> None:
    """Exits unless all are fine."""
    healthy, width = all(check.ok for check in checks), max(len(check.name) for check in checks)
    lines = (f"{'ok  ' if check.ok else 'FAIL'}  {check.name:<{width}} {check.detail}" for check in checks)
    report({"ok": healthy, "checks": checks}, as_json, lambda _: "\n".join(lines))
    if not healthy:
        sys.exit(1)


def _check(name: str, step: Callable[[Home], str], home: Home) -> Check:
    try:
        return Check(name, True, step(home))
    except (Fault, OSError, sqlite3.Error) as error:
        return Check(name, False, describe(error))


def _closed_to_us(home: Home) -> list[Path]:
    paths = (home.root, *home.root.rglob("*"))
    return [path for path in paths if not os.access(path, os.R_OK | os.W_OK) and os.access(path, os.F_OK)]


def _folder(home: Home) -> str:
    check_writable(home)
    if closed := _closed_to_us(home):
        raise Fault(f"{closed[0].relative_to(home.root)} in the data folder cannot be written. {FIX}")
    return f"writable, with {shutil.disk_usage(home.root).free >> 20:,} MB free"


def _mend_folder(home: Home) -> str:
    for path in _closed_to_us(home):
        with suppress(OSError):  # Only the user can mend a read-only disk, or another owner's file.
            path.chmod(path.stat().st_mode | (stat.S_IRWXU if path.is_dir() else stat.S_IRUSR | stat.S_IWUSR))
    check_writable(home)
    launch.stop(home)  # SQLite may have opened its files for reading only.
    return "you can write to it again. Restart DSH if it is running"


def _settings(home: Home) -> str:
    settings = load_settings(home)
    check_options(home)
    return f"valid; the mode is {settings.mode if settings.enabled else 'off'}"


def _models(home: Home) -> str:
    names = chosen_models(load_settings(home))
    if missing := [role for role, name in names.items() if not is_prepared(name)]:
        raise Fault(f"Not prepared: the {' and the '.join(missing)}. Run `evolving-memory setup`.")
    if changed := [role for role, name in names.items() if has_changed(name)]:
        raise Fault(f"Changed since the export: the {' and the '.join(changed)}. Run `evolving-memory setup`.")
    if damaged := _damaged_models(home):
        raise Fault(f"Damaged: the {' and the '.join(damaged)}. {FIX}")
    return "the embedder, the judge and the reranker are prepared"


def _damaged_models(home: Home) -> dict[str, str]:
    from pipeline.models.serve import Models

    settings = load_settings(home)
    damaged: dict[str, str] = {}
    for role, name in chosen_models(settings).items():
        try:
            getattr(Models(settings), role)
        except Fault:
            damaged[role] = name
    return damaged


def _mend_models(home: Home) -> str:
    launch.stop(home)
    for name in _damaged_models(home).values():
        shutil.rmtree(model_folder(name), ignore_errors=True)
    prepare_models(load_settings(home), lambda step: say(step, err=True))
    return "prepared again"


def _plugin(home: Home) -> str:
    if problem := plugin_problem():
        raise Fault(problem)
    return "installed in DSH's home"


def _mend_plugin(home: Home) -> str:
    from workers.operations import tool_schemas

    install_plugin(tool_schemas())
    return "installed again"


def _agent(host: Host, home: Home) -> str:
    if problem := host.installer.problem():
        raise Fault(problem)
    with closing(Conversations(home)) as conversations:
        last, faults = conversations.runs(host.name)
    if last is None:
        return f"set up, but its hooks have never run. {host.approval}".strip()
    ran = f"its hooks last ran on {datetime.fromtimestamp(last):%Y-%m-%d at %H:%M}"
    if faults:
        raise Fault(f"{' '.join(faults)} Nothing of that was stored, and {ran}. A newer evolving-memory may mend this.")
    return ran


def _mend_agent(host: Host, home: Home) -> str:
    host.installer.install(own_command())
    return f"set up again. {host.approval}".strip()


def _damaged_databases(home: Home) -> dict[Path, Callable[[Home], None]]:
    makers: dict[Path, Callable[[Home], None]] = {
        home.queue: lambda elsewhere: open_queue(elsewhere).close(),
        home.activity: lambda elsewhere: Usage(elsewhere).close(),
    }
    return {file: create for file, create in makers.items() if not is_sound(file)}


def _databases(home: Home) -> str:
    if damaged := _damaged_databases(home):
        raise Fault(f"Damaged: {' and '.join(file.name for file in damaged)}. {FIX}")
    return "the queue's file and the activity file are sound"


def _mend_databases(home: Home) -> str:
    with launch.kept_away(home):
        damaged = _damaged_databases(home)
        done = [salvage(home, file, create) for file, create in damaged.items()]
    if home.activity in damaged:
        done.append("Restart DSH, and check with `/memory` that a conversation is still incognito.")
    return " ".join(done)


def _store(home: Home) -> str:
    from pipeline.store.repair import is_whole
    from pipeline.store.table import DAMAGED, is_utf8

    if not is_utf8(home.table):
        return "not checked in this locale; set PYTHONUTF8=1 for that"
    if not is_whole(home):
        raise Fault(DAMAGED)
    return "every row can be read"


def _mend_store(home: Home) -> str:
    from pipeline.store.repair import is_whole, repair_table

    with launch.kept_away(home):
        # The worker's upkeep may have got in the way of the first look.
        return "nothing was wrong" if is_whole(home) else repair_table(home)


def _worker(home: Home) -> str:
    home.start_fault.unlink(missing_ok=True)
    return f"answers, as process {Client(home).call('status', {}, NOWHERE, timeout=HUNG_SECONDS)['pid']}"


def _probe(home: Home) -> str:
    try:
        Client(home).call("probe", {}, NOWHERE)
    except Fault as error:
        status = open_queue(home).status()
        backlog = f"Backlog: {status.backlog} jobs, the oldest {status.oldest_seconds or 0:.0f} s old."
        advice = (
            "They are safe. Check the disk's space and the folder's permissions, then `evolving-memory worker stop`."
        )
        raise Fault(f"{error} {backlog} {advice}" if status.backlog else str(error)) from error
    return "a test memory passed through the queue, the worker, the table and recall"


def _queue(home: Home) -> str:
    status = open_queue(home).status()
    if status.failed:
        raise Fault(
            f"Failed jobs: {status.failed}. `evolving-memory queue list` shows why; `queue retry` or `drop` them."
        )
    return f"backlog: {status.backlog}; no failed jobs"


def check_lessons(home: Home) -> str:
    """Fails only if a model has been asked and does not serve. The daily cap is the user's own choice."""
    settings = load_settings(home)
    if not (settings.writes and settings.distills):
        return "distilling is off in the settings"
    if settings.endpoint_url:
        read_key(home, settings)
    with closing(Usage(home)) as usage:
        stops, spent = Stops(usage).current(settings), usage.tokens_today("consolidation")
    explained = " ".join(dict.fromkeys(stop.explain(settings) for stop in stops))
    if any(stop.reason != "cap" for stop in stops):
        raise Fault(explained)
    asked = "the endpoint" if settings.endpoint_url else "the agent's own model, while the agent runs"
    return explained or f"made by {asked}; tokens today: {spent:,} of {settings.distill_daily_tokens:,}"


def _team(home: Home) -> str:
    from workers.team.link import Remote, read_links

    for link in (links := read_links(home)).values():
        try:
            may_write = Remote(link).call("access", {})["writes"]
        except Fault as error:
            raise Fault(f"{error} Changes wait here meanwhile.") from error
        if link.writes != may_write:
            raise Fault(f"The token for {link.url} has other rights now. Run `evolving-memory connect` again.")
    return f"linked projects whose server answers: {len(links)}"


def _mend_queue(home: Home) -> str:
    from workers.cli.queue import wait_until

    queue = open_queue(home)
    count = queue.retry(None)
    wait_until(lambda: not queue.status().backlog)
    return f"failed jobs that have now run: {count}"
