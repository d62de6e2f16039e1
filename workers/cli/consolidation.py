"""Commands on the catalog, governance and token use."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pipeline.domain.views import marks
from pipeline.times import local_day, local_time
from workers.cli.common import ask, json_option, project_option, report, say, short, table
from workers.cli.erasing import show_erasure
from workers.cli.week import show_week
from workers.client import Json

STALE = {"files": "names files that are gone", "unused": "long unused"}


def _titles(path: str) -> list[str]:
    return [title.strip() for title in path.split(">")] if path else []


@click.group(invoke_without_command=True)
@click.option("--path", default="", help='Only what is under this node, as in "Testing > Database".')
@click.option("--memories", "-m", type=int, is_flag=False, flag_value=20, help="List memories too: 20 a node, or N.")
@project_option
@json_option
@click.pass_context
def catalog(context: click.Context, /, path: str, as_json: bool, **options: Any) -> None:
    """Print the project's catalog, or move a node."""
    if context.invoked_subcommand is None:
        report(ask("catalog", path=_titles(path), **options), as_json, _show_catalog)


def _show_catalog(tree: Json) -> str:
    unfiled = f", {tree['unfiled']:,} unfiled" if tree["unfiled"] else ""
    lines = list(_lines(tree, "")) or ["No nodes yet. Each lesson is filed under its topic."]
    return "\n".join([f"{tree['project']} (generation {tree['generation']}{unfiled})", *lines])


def _lines(branch: Json, indent: str) -> Iterator[str]:
    for node in branch["nodes"]:
        yield f"{indent}{node['title']} ({node['count']:,})" + (f": {node['summary']}" if node["summary"] else "")
        yield from _lines(node, indent + "  ")
    yield from (f"{indent}- {short(memory['id'])}  {marks(memory)}{memory['title']}" for memory in branch["memories"])


@catalog.command()
@click.argument("former", metavar="FROM")
@click.argument("path", metavar="TO")
@project_option
@json_option
def move(former: str, path: str, as_json: bool, **options: Any) -> None:
    """Move or rename a node, as in "Tests" "Quality > Tests". Onto another node, it merges the two."""
    report(ask("catalog_move", former=_titles(former), path=_titles(path), **options), as_json, _show_change)


def _show_change(change: Json) -> str:
    return f"Done. `evolving-memory undo {short(change['entry'])}` reverses it."


@click.command()
@click.option("--accept", metavar="ID", help="Accept this proposal.")
@click.option("--decline", metavar="ID", help="Decline this proposal, for good.")
@click.option("--list", "only_list", is_flag=True, help="Print the proposals, and ask nothing.")
@project_option
@json_option
def review(accept: str | None, decline: str | None, only_list: bool, as_json: bool, **options: Any) -> None:
    """Go through what governance proposes, and what an assistant has asked for."""
    if accept and decline:
        raise click.UsageError("Give either --accept or --decline.")
    if accept or decline:
        waiting = ask("proposals", **options)["proposals"] if accept and not as_json else []
        for proposal in (each for each in waiting if each["id"].startswith(accept)):
            _preview_erasure(proposal, options)
        report(ask("proposal_decide", id=accept or decline, accept=bool(accept), **options), as_json, _show_decision)
    elif as_json or only_list:
        report(ask("proposals", **options), as_json, _show_proposals)
    else:
        _walk(options)


def _walk(options: Json) -> None:
    passed: set[str] = set()
    # Listed afresh each time, because one answer can settle other proposals.
    while proposal := next((p for p in ask("proposals", **options)["proposals"] if p["id"] not in passed), None):
        passed.add(proposal["id"])
        say(_show_proposal(proposal))
        _preview_erasure(proposal, options)
        try:
            answer = click.prompt("yes, no, later or quit", type=click.Choice(["y", "n", "l", "q"]), default="l")
        except click.Abort:
            answer = "q"
        if answer == "q":
            return
        if answer != "l":
            say(_show_decision(ask("proposal_decide", id=proposal["id"], accept=answer == "y", **options)))
        say("")
    say("Nothing more to review." if passed else "Nothing to review.")


def _preview_erasure(proposal: Json, options: Json) -> None:
    if proposal["kind"] == "erase":
        say(show_erasure(ask("memory_delete", id=proposal["memories"][0]["id"], **options)))


def _show_decision(decision: Json) -> str:
    return show_erasure(decision) if "erased" in decision else _show_change(decision)


def _show_proposals(found: Json) -> str:
    return "\n\n".join(map(_show_proposal, found["proposals"])) or "Nothing to review."


def _show_proposal(proposal: Json) -> str:
    lines = [f"{short(proposal['id'])}  {proposal['question']}"]
    for memory in proposal["memories"]:
        flag = f", {STALE[memory['stale']]}" if memory["stale"] else ""
        flag += ", rejected" * memory["rejected"] + ", disputed" * bool(memory["disputedBy"])
        lines.append(f"  {short(memory['id'])} ({local_day(memory['saidAt'])}, {memory['speaker']}{flag})")
        lines += [f"    {line}" for line in memory["content"].splitlines()]
        content = " ".join(memory["content"].split())
        lines += [
            f"    {part}: {memory[part]}" for part in ("title", "summary") if memory[part].rstrip("…") not in content
        ]
    return "\n".join(lines)


@click.command()
@click.option("--runs", is_flag=True, help="List the latest runs, which `undo` takes, and change nothing.")
@project_option
@json_option
def govern(runs: bool, as_json: bool, project: str | None) -> None:
    """Check for stale facts now, which also happens by itself, and retire empty catalog nodes."""
    if runs:
        report(ask("runs", project=project), as_json, _show_runs)
        return
    # Another project's files are not in the working folder.
    folder = Path(project) if project else Path.cwd()
    done = ask("govern", project=project, folder=str(folder) if folder.is_absolute() else None)
    report(done, as_json, "Flagged as stale: {flagged:,}. To review: {proposals:,}.".format_map)


def _show_runs(found: Json) -> str:
    rows = (
        (short(run["id"]), local_time(run["at"]), ", ".join(f"{n} {action}" for action, n in run["actions"].items()))
        for run in found["runs"]
    )
    return table(("RUN", "TIME", "CHANGES"), rows, "No runs yet.")


@click.command()
@click.option("--days", type=int, default=30, help="How far back. Default: 30.")
@json_option
def usage(days: int, as_json: bool) -> None:
    """Count the tokens of the main task, of recall and of consolidation, and say what memory has done this week."""
    columns = ("calls", "failed", "aborted", "retried", "uncached", "cached", "output")

    def show(spending: Json) -> str:
        rows = ([spent["purpose"], *(f"{spent[column]:,}" for column in columns)] for spent in spending["totals"])
        headings = (f"LAST {days} DAYS", "CALLS", "FAILED", "ABORTED", "RETRIED", "UNCACHED IN", "CACHED IN", "OUT")
        today = f"Consolidation today: {spending['spentToday']:,} of at most {spending['dailyCap']:,} tokens."
        return f"{table(headings, rows, '')}\n{today}\n\n{show_week(spending['week'], 'in all projects')}"

    report(ask("usage", days=days) | {"week": ask("week", everywhere=True)}, as_json, show)


COMMANDS = (catalog, review, govern, usage)
