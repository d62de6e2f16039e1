"""The `backfill` command."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.domain.jobs import Backfill
from pipeline.domain.records import turn_id
from pipeline.errors import Fault
from pipeline.home import open_home
from pipeline.project import identify
from pipeline.settings import Settings
from workers.cli.bulk import Run, batches, dry_run_option, progress, settings_to_write
from workers.cli.common import NOWHERE, json_option, report, say, table, yes_option
from workers.client import Client, Json
from workers.hosts.dsh import kept_out
from workers.hosts.dsh.home import dsh_home
from workers.user import locate

if TYPE_CHECKING:
    from workers.hosts.dsh.backfill import Candidate, Conversation

TURNS_AT_ONCE = 256
TURN_BYTES = 400
CAPTURE_OFF = "while `enabled`, `mode` or `autoCapture` turns capture off, in config.toml or the plugin's options"


@click.command()
@click.option("--project", help="Only this project: its id or absolute folder. Default: every project.")
@click.option("--distill", is_flag=True, help="Also distill lessons from the new turns, which spends model tokens.")
@dry_run_option
@yes_option
@json_option
def backfill(project: str | None, distill: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Remember the conversations in DSH's logs. It can be interrupted and repeated."""
    from workers.hosts.dsh.options import settings_in_dsh

    settings_to_write(dry_run)
    run, settings = Run(), settings_in_dsh(open_home())
    if distill and not settings.distill:
        raise Fault(
            "Distilling is off: by `distill` or `distillDailyTokens`, or by one of the plugin's options that belongs in"
            " config.toml. Mend that, or leave out --distill."
        )
    history = _History(settings, project, run)
    found = history.survey()
    new = sum(counts["new"] for counts in found["projects"].values())
    say(_show_found(found), err=as_json)
    if new and not dry_run:
        if not yes and sys.stdin.isatty():
            cost = "Distilling them spends model tokens" if distill else "It spends no model tokens"
            click.confirm(f"Remember {new:,} turns? {cost}", default=True, abort=True, err=True)
        with progress("Remembering") as advance:
            run.send(history.jobs(distill, lambda done: advance(done, done / new)))
    done = {"run": run.id if new and not dry_run else None, "kept": run.outcomes["kept"], "bad": run.bad}
    report(found | done | {"distilling": history.distilling}, as_json, lambda shown: _show_done(shown, run, dry_run))
    run.check()


class _History:
    def __init__(self, settings: Settings, project: str | None, run: Run) -> None:
        from workers.hosts.dsh.backfill import find_conversations

        self._settings, self._run, self._client = settings, run, Client(open_home())
        self._conversations: list[Conversation] = []
        self._left_out = Counter[str]()
        self.distilling = self._kept_out = 0
        self._activity = Activity(open_home())
        kept_out.restore_turns(self._activity)
        kept_out.restore_incognito(self._activity)
        wanted = locate(project).project if project else None
        for found in find_conversations(dsh_home(), settings, self._activity, _locator()):
            if isinstance(found, Fault):
                run.complain(found)
            elif isinstance(found, str):
                self._left_out[found] += 1
            elif wanted not in (None, found.caller.project):
                continue
            elif not settings.captures:
                self._left_out[CAPTURE_OFF] += 1
            else:
                self._conversations.append(found)
                self._kept_out += len(found.kept_out)

    def survey(self) -> Json:
        """Reads every log and keeps only counts, then forgets the conversations that have nothing new."""
        projects: dict[str, Counter[str]] = defaultdict(lambda: Counter(conversations=0, turns=0, new=0))
        promising = []
        with progress("Reading DSH's logs") as advance:
            for number, conversation in enumerate(self._conversations, start=1):
                news = Counter(is_new for _, is_new in self._turns(conversation, self._run.complain))
                projects[conversation.caller.project].update(conversations=1, turns=news.total(), new=news[True])
                promising += [conversation] if news[True] else []
                advance(number, number / len(self._conversations))
        self._conversations = promising
        return {"projects": dict(sorted(projects.items())), "leftOut": self._left_out, "turnsKeptOut": self._kept_out}

    def jobs(self, distill: bool, advance: Callable[[int], None]) -> Iterator[Backfill]:
        from pipeline.capture.candidate import distill_job
        from pipeline.queue.broker import DISTILL, Queue

        waiting, done = Queue(open_home(), DISTILL), 0
        turns = (turn for each in self._conversations for turn, new in self._turns(each, lambda _: None) if new)
        for batch in batches(turns, lambda turn: len(turn.capture.request + turn.capture.result) + TURN_BYTES):
            yield Backfill(run=self._run.id, turns=tuple(turn.capture for turn in batch))
            for turn, model in batch:
                may_distill = distill and not self._activity.is_kept_from_models(turn.session)
                if model and may_distill and (job := distill_job(turn, *model)):
                    waiting.enqueue(job)
                    self.distilling += 1
            advance(done := done + len(batch))

    def _turns(
        self, conversation: "Conversation", complain: Callable[[Fault], None]
    ) -> Iterator[tuple["Candidate", bool]]:
        """Each turn that is worth keeping, and whether it is new. The writer decides; this saves it the embedding."""
        from workers.hosts.dsh.backfill import candidates

        found = candidates(conversation, self._settings, lambda ids: bool(self._known(ids)["deleted"]))
        while some := list(islice(found, TURNS_AT_ONCE)):
            for fault in some:
                if isinstance(fault, Fault):
                    complain(fault)
            turns = {turn_id(t.capture.session, t.capture.turn): t for t in some if not isinstance(t, Fault)}
            known = self._known(turns)
            taken = {*known["kept"], *known["deleted"]}
            yield from ((turn, episode not in taken) for episode, turn in turns.items())

    def _known(self, ids: Collection[str]) -> Json:
        return self._client.call("known", {"ids": list(ids)}, NOWHERE)


def _locator() -> Callable[[Path], Caller]:
    """EVOLVING_MEMORY_PROJECT names the working folder's project. It must not claim every other project's history."""
    named = os.environ.pop("EVOLVING_MEMORY_PROJECT", None)
    here = identify(Path.cwd()).project

    def locate_folder(folder: Path) -> Caller:
        caller = identify(folder)
        return replace(caller, project=named, former=None) if named and caller.project == here else caller

    return locate_folder


def _show_found(found: Json) -> str:
    rows = [(each["conversations"], each["turns"], each["new"], name) for name, each in found["projects"].items()]
    text = table(("CONVERSATIONS", "TURNS", "NEW", "PROJECT"), rows, f"No conversations were found in {dsh_home()}.")
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in found["leftOut"].items())
    if found["turnsKeptOut"]:
        text += f"\nTurns left out, as they were when they ran: {found['turnsKeptOut']:,}."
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
