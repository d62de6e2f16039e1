"""The `backfill` command."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.domain.jobs import Backfill
from pipeline.domain.records import SHORT_ID, turn_id
from pipeline.errors import Fault
from pipeline.home import open_home
from pipeline.plugin_options import shared_options
from pipeline.project import identify
from pipeline.settings import Settings, load_settings
from workers.cli.bulk import Run, batches, dry_run_option, only_project_option, progress, settings_to_write
from workers.cli.common import NOWHERE, json_option, report, say, table, yes_option
from workers.cli.install import host_option
from workers.cli.memory_files import find_memory_files, offer_memory_files
from workers.client import Client, Json
from workers.hosts.dsh import kept_out
from workers.user import locate

if TYPE_CHECKING:
    from workers.hosts.backfill import Candidate, Conversation
    from workers.hosts.history import Logs

TURNS_AT_ONCE = 256
TURN_BYTES = 400
CAPTURE_OFF = "while `enabled`, `mode` or `autoCapture` turns capture off, in config.toml or the plugin's options"


@click.command()
@host_option
@only_project_option
@click.option("--distill", is_flag=True, help="Also distill lessons from the new turns, which spends model tokens.")
@dry_run_option
@yes_option
@json_option
def backfill(host: str, project: str | None, distill: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Remember the conversations in DSH's logs, or another agent's. It can be interrupted and repeated."""
    from workers.hosts.dsh.options import settings_in_dsh
    from workers.hosts.history import logs_of

    settings_to_write(dry_run)
    run, logs, home = Run(), logs_of(host), open_home()
    settings = settings_in_dsh(home) if host == "dsh" else load_settings(home, shared_options(home))
    if distill and not settings.distill:
        raise Fault(
            "Distilling is off: by `distill` or `distillDailyTokens`, or by one of the plugin's options that belongs in"
            " config.toml. Mend that, or leave out --distill."
        )
    history = _History(logs, settings, project, run)
    files = find_memory_files(host, history.conversations)
    found = history.survey()
    new = sum(counts["new"] for counts in found["projects"].values())
    say(_show_found(found, logs.folder), err=as_json)
    if new and not dry_run:
        if not yes and sys.stdin.isatty():
            cost = "Distilling them spends model tokens" if distill else "It spends no model tokens"
            click.confirm(f"Remember {new:,} turns? {cost}", default=True, abort=True, err=True)
        with run.progress("Remembering") as advance:
            run.send(history.jobs(distill, lambda done: advance(done, done / new)))
    done: Json = {"run": run.id if new and not dry_run else None, "kept": run.outcomes["kept"], "bad": run.bad}
    done |= {"distilling": history.distilling} | ({} if host == "dsh" else {"memoryFiles": files})
    report(found | done, as_json, lambda shown: _show_done(shown, run, dry_run))
    run.check()
    if not as_json:
        offer_memory_files(logs.title, files, may_ask=not (yes or dry_run) and sys.stdin.isatty())


class _History:
    def __init__(self, logs: "Logs", settings: Settings, project: str | None, run: Run) -> None:
        from workers.hosts.backfill import find_conversations

        self._settings, self._run, self._client = settings, run, Client(open_home())
        self.conversations: list[Conversation] = []
        self._title = logs.title
        self._last_delete = cache(self._ask_last_delete)
        self._left_out = Counter[str]()
        self.distilling = self._kept_out = 0
        self._activity = Activity(open_home())
        kept_out.restore_turns(self._activity)
        kept_out.restore_incognito(self._activity)
        wanted = locate(project).project if project else None
        for found in find_conversations(logs, settings, self._activity, _locator()):
            if isinstance(found, Fault):
                run.complain(found)
            elif isinstance(found, str):
                self._left_out[found] += 1
            elif wanted not in (None, found.caller.project):
                continue
            elif not settings.captures:
                self._left_out[CAPTURE_OFF] += 1
            else:
                self.conversations.append(found)
                self._kept_out += len(found.kept_out)

    def survey(self) -> Json:
        """Reads every log and keeps only counts, then forgets the conversations that have nothing new."""
        projects: dict[str, Counter[str]] = defaultdict(lambda: Counter(conversations=0, turns=0, new=0))
        promising, before_delete = [], 0
        with progress(f"Reading {self._title}'s logs") as advance:
            for number, conversation in enumerate(self.conversations, start=1):
                turns = self._turns(conversation, self._run.complain)
                dates = [turn.capture.said_at if is_new else None for turn, is_new in turns if turn.capture]
                new = list(filter(None, dates))
                projects[conversation.caller.project].update(conversations=1, turns=len(dates), new=len(new))
                promising += [conversation] if new else []
                if new and (deleted := self._last_delete(conversation.caller.project)):
                    before_delete += sum(said_at <= deleted for said_at in new)
                advance(number, number / len(self.conversations))
        self.conversations = promising
        found = {"projects": dict(sorted(projects.items())), "leftOut": self._left_out, "turnsKeptOut": self._kept_out}
        return found | {"turnsBeforeDelete": before_delete}

    def jobs(self, distill: bool, advance: Callable[[int], None]) -> Iterator[Backfill]:
        from pipeline.tasks import open_queue

        queue, done = open_queue(open_home()), 0
        turns = (turn for each in self.conversations for turn in self._new_turns(each))
        for batch in batches(turns, _size):
            if captures := tuple(turn.capture for turn in batch if turn.capture):
                yield Backfill(run=self._run.id, turns=captures)
            for job in (turn.distill for turn in batch if distill and turn.distill):
                if not self._activity.is_kept_from_models(job.session):
                    queue.enqueue_backlog(job)
                    self.distilling += 1
            advance(done := done + len(captures))

    def _new_turns(self, conversation: "Conversation") -> Iterator["Candidate"]:
        """A turn that makes no episode leaves no sign of having been read, so it is read if an episode beside it is."""
        from pipeline.erase.commit import forgotten_ids

        caller = conversation.caller
        was_forgotten = self._known(forgotten_ids(project=caller.project, session=caller.session))["deleted"]
        slight: list[Candidate] = []
        is_beside_new = False
        for turn, is_new in self._turns(conversation, lambda _: None):
            if turn.capture and turn.capture.keep:
                is_beside_new = is_new
            elif is_new and not was_forgotten:
                slight.append(turn._replace(capture=None))
            if is_new and turn.capture:
                yield turn if turn.capture.keep else turn._replace(distill=None)
            if is_beside_new:
                yield from slight
            if is_beside_new or (turn.capture and turn.capture.keep):
                slight = []

    def _turns(
        self, conversation: "Conversation", complain: Callable[[Fault], None]
    ) -> Iterator[tuple["Candidate", bool]]:
        """Each turn, and whether it is new. The writer decides that again; this saves it the embedding."""
        from workers.hosts.backfill import candidates

        found = candidates(
            conversation, self._settings, lambda ids: any(each[:SHORT_ID] in self._deleted for each in ids)
        )
        while some := list(islice(found, TURNS_AT_ONCE)):
            for fault in some:
                if isinstance(fault, Fault):
                    complain(fault)
            turns = {turn_id(conversation.header.id, t.number): t for t in some if not isinstance(t, Fault)}
            known = self._known(turns)
            taken = {*known["kept"], *known["deleted"]}
            yield from ((turn, episode not in taken) for episode, turn in turns.items())

    @cached_property
    def _deleted(self) -> set[str]:
        return set(self._client.call("deleted", {}, NOWHERE)["ids"])

    def _ask_last_delete(self, project: str) -> datetime | None:
        at = self._client.call("last_delete", {}, Caller(project=project))["at"]
        return datetime.fromisoformat(at) if at else None

    def _known(self, ids: Collection[str]) -> Json:
        return self._client.call("known", {"ids": list(ids)}, NOWHERE)


def _size(turn: "Candidate") -> int:
    return TURN_BYTES + (sum(map(len, turn.capture.parts.texts())) if turn.capture else 0)


def _locator() -> Callable[[Path], Caller]:
    """EVOLVING_MEMORY_PROJECT names the working folder's project. It must not claim every other project's history."""
    named = os.environ.pop("EVOLVING_MEMORY_PROJECT", None)
    here = identify(Path.cwd()).project

    def locate_folder(folder: Path) -> Caller:
        caller = identify(folder)
        return replace(caller, project=named, former=None) if named and caller.project == here else caller

    return locate_folder


def _show_found(found: Json, folder: Path) -> str:
    rows = [(each["conversations"], each["turns"], each["new"], name) for name, each in found["projects"].items()]
    text = table(("CONVERSATIONS", "TURNS", "NEW", "PROJECT"), rows, f"No conversations were found in {folder}.")
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in found["leftOut"].items())
    if found["turnsKeptOut"]:
        text += f"\nTurns left out, as they were when they ran: {found['turnsKeptOut']:,}."
    if found["turnsBeforeDelete"]:
        text += (
            f"\nNew turns from before your latest delete: {found['turnsBeforeDelete']:,}. Nothing is kept of deleted"
            " text, so if they repeat it, it comes in again and has to be deleted again."
        )
    return f"{text}\nConversations left out: {left_out}." if left_out else text


def _show_done(done: Json, run: Run, dry_run: bool) -> str:
    bad = f" Parts of logs that could not be read: {run.bad:,}." if run.bad else ""
    if dry_run:
        return f"This was a dry run, so nothing has changed.{bad}"
    waiting = f" {done['distilling']:,} wait to be distilled when a model is at hand." if done["distilling"] else ""
    return (
        f"Turns remembered: {done['kept']:,}.{waiting} {run.undo_hint}{bad}"
        if done["kept"]
        else f"Nothing is new.{bad}"
    )
