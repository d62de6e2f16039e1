"""The `distill` command."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import ceil
from pathlib import Path
from typing import NamedTuple

import click

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.chat.messages import ENDPOINT, ChatModel
from pipeline.domain.jobs import Distill
from pipeline.errors import Fault
from pipeline.exchange.reading import attempt
from pipeline.exclusion import is_folder_excluded
from pipeline.home import Home, open_home
from pipeline.project import identify
from pipeline.settings import Settings
from workers.cli.bulk import dry_run_option, only_project_option, settings_to_write
from workers.cli.common import json_option, report, say, yes_option
from workers.cli.queue import open_queue
from workers.client import Client, Json
from workers.hosts import HOSTS
from workers.hosts.dsh import kept_out
from workers.hosts.dsh.home import dsh_home
from workers.user import locate

UNKNOWN_PROVIDER = "provider unknown"
_ADVICE = (
    "A turn goes only to the provider that it ran on, and neither DSH's logs in {logs} nor another agent's name"
    " one for these."
    " Set DSH_HOME to the folder that has their logs, or set `endpointUrl` to have a model of your choice read them."
)


class _Batch(NamedTuple):
    """The turns of one conversation that go to one model."""

    project: str
    session: str
    model: ChatModel
    tokens_by_turn: dict[int, int]


@click.command()
@only_project_option
@dry_run_option
@yes_option
@json_option
def distill(project: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Make lessons from the stored turns that no model has read. It gives an estimate first, and can be repeated."""
    from workers.hosts.dsh.options import settings_in_dsh

    settings_to_write(dry_run)
    home = open_home()
    settings, client = settings_in_dsh(home), Client(home)
    if not (settings.distills or dry_run):
        raise Fault(
            "Distilling is off: by `distill` or `distillDailyTokens`, or by one of the plugin's options that belongs in"
            " config.toml. Mend that first."
        )
    kept_out.restore_incognito(Activity(home))
    arguments = {"everywhere": project is None, "excluded": settings.exclude_projects}
    unread = client.call("unread", arguments, locate(project))
    left_out = Counter[str](unread["leftOut"])
    batches = list(_batches(unread["conversations"], settings, left_out))
    estimate = _estimate(batches, unread, settings) | {"leftOut": left_out}
    say(_show_estimate(estimate), err=as_json)
    queued = 0
    if batches and not dry_run:
        if not yes:
            click.confirm("Distill them? It spends model tokens", abort=True, err=True)
        queued = _queue(home, client, batches)
    report(estimate | {"queued": queued}, as_json, lambda _: _show_done(queued, settings, dry_run))


def _batches(conversations: list[Json], settings: Settings, left_out: Counter[str]) -> Iterator[_Batch]:
    """Sorts the turns by the model that may read them, and counts in `left_out` those that none may."""
    logged = dict(_read_logs({each["session"] for each in conversations}))
    for conversation in conversations:
        folder, models = logged.get(conversation["session"], (None, {}))
        if folder and is_folder_excluded(settings.exclude_projects, folder, identify(folder)):
            left_out["excluded"] += len(conversation["turns"])
            continue
        by_model: dict[ChatModel, dict[int, int]] = {}
        for turn, tokens in conversation["turns"]:
            if turn in models or settings.endpoint_url:
                by_model.setdefault(models.get(turn, ENDPOINT), {})[turn] = tokens
            else:
                left_out[UNKNOWN_PROVIDER] += 1
        yield from (_Batch(conversation["project"], conversation["session"], *each) for each in by_model.items())


def _read_logs(sessions: set[str]) -> Iterator[tuple[str, tuple[Path | None, Mapping[int, ChatModel]]]]:
    """Of each of these conversations that an agent has a log of: its folder, and the model that each turn ran on."""
    from workers.hosts.backfill import read_headers
    from workers.hosts.history import logs_of
    from workers.hosts.transcripts import LoggedTurn

    for logs in map(logs_of, ("dsh", *HOSTS)) if sessions else ():
        for found in attempt(logs.title, 1, read_headers, logs):
            if not isinstance(found, Fault) and (header := found[1]).id in sessions:
                turns = attempt(header.id, 1, logs.read_turns, *found)
                models = {t.number: t.model for t in turns if isinstance(t, LoggedTurn) and t.model}
                folder = Path(header.cwd).expanduser() if header.cwd and "\0" not in header.cwd else None
                yield header.id, (folder, models)


def _estimate(batches: list[_Batch], unread: Json, settings: Settings) -> Json:
    calls = sum(ceil(len(batch.tokens_by_turn) / unread["turnsACall"]) for batch in batches)
    tokens = calls * unread["tokensACall"] + sum(sum(batch.tokens_by_turn.values()) for batch in batches)
    models = Counter[str]()
    for batch in batches:
        models["the endpoint" if settings.endpoint_url else str(batch.model)] += len(batch.tokens_by_turn)
    return {
        "conversations": len({batch.session for batch in batches}),
        "turns": models.total(),
        "calls": calls,
        "tokens": tokens,
        "dailyCap": settings.distill_daily_tokens,
        "models": models,
    }


def _queue(home: Home, client: Client, batches: list[_Batch]) -> int:
    queue, queued = open_queue(home), 0
    # Another run may have queued them while the user was being asked.
    waiting = {(job.session, job.turn) for _, job in queue.jobs() if isinstance(job, Distill)}
    for project, session, (provider, model), turns in batches:
        for turn in turns:
            if (session, turn) not in waiting:
                queue.enqueue_backlog(
                    Distill(project=project, session=session, turn=turn, provider=provider, model=model)
                )
                queued += 1
        client.call("end", {}, Caller(project=project, session=session))
    return queued


def _show_estimate(estimate: Json) -> str:
    lines = ["No stored turn is left to give to a model."]
    if estimate["turns"]:
        models = ", ".join(f"{turns:,} by {name}" for name, turns in estimate["models"].items())
        lines = [
            "Turns to read: {turns:,}. Conversations: {conversations:,}.".format_map(estimate) + f" Read: {models}.",
            "Estimate: about {tokens:,} tokens. Calls: {calls:,}.".format_map(estimate),
        ]
    if estimate["tokens"] > (cap := estimate["dailyCap"]) > 0:
        days = ceil(estimate["tokens"] / cap)
        lines.append(f"At {cap:,} a day (`distillDailyTokens`) that takes {days:,} days, and new turns wait behind.")
    if left_out := ", ".join(f"{turns:,} {reason}" for reason, turns in estimate["leftOut"].items()):
        lines.append(f"Turns left out: {left_out}.")
    if UNKNOWN_PROVIDER in estimate["leftOut"]:
        lines.append(_ADVICE.format(logs=dsh_home()))
    return "\n".join(lines)


def _show_done(queued: int, settings: Settings, dry_run: bool) -> str:
    if dry_run:
        return "This was a dry run, so nothing has changed."
    if not queued:
        return "Nothing was queued."
    when = (
        "The endpoint reads them now"
        if settings.endpoint_url
        else "They are read when their agent next runs on that model"
    )
    return f"Turns queued: {queued:,}. {when}; `evolving-memory queue status` counts those that still wait."


COMMANDS = (distill,)
