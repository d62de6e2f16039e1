"""Commands that change memories."""

import sys
from typing import Any

import click

from workers.cli.common import ask, json_option, memory_table, project_option, report, short
from workers.cli.finding import show_memory
from workers.client import Json

OUTCOMES = {
    "created": "Saved as {id}.",
    "duplicate": "Already known as {id}; your wording is recorded there.",
    "replaced": "Saved as {id}. It replaces an earlier memory.",
    "conflict": "Saved as {id}, in conflict with another memory. See `evolving-memory conflicts`.",
}


def memory_options(command: Any) -> Any:
    for option in (
        json_option,
        project_option,
        click.option("--expires-at", "--expires", help="A date, or `never`."),
        click.option("--scope", type=click.Choice(["project", "global"]), help="Global memories hold everywhere."),
        click.option("--confidence", type=float, help="From 0 to 1. A save has 0.9."),
        click.option("--summary", help="Default: the start of the content."),
        click.option("--title", help="Default: the first line."),
        click.option("--key", help="A stable name for the fact, such as staging.port."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("content", nargs=-1, required=True)
@click.option("--standing/--no-standing", default=None, help="Whether it is a rule. Default: its wording decides.")
@click.option("--pin", "pinned", is_flag=True, help="A pinned memory never expires and opens each conversation.")
@memory_options
def save(content: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Remember a fact. With `-`, read it from standard input."""
    report(ask("add", content=given_text(content), **options), as_json, show_saved)


def given_text(words: tuple[str, ...]) -> str:
    return sys.stdin.read().removeprefix("\ufeff") if words == ("-",) else " ".join(words)


def show_saved(saved: Json) -> str:
    as_rule = " It is a rule, and opens each conversation." if saved["rule"] else ""
    return OUTCOMES[saved["outcome"]].format(id=short(saved["id"])) + as_rule


@click.command()
@click.argument("id")
@click.option("--content", help="The new text.")
@click.option(
    "--pin/--unpin", "pinned", default=None, help="A pinned memory never expires and opens each conversation."
)
@memory_options
def revise(as_json: bool, **options: Any) -> None:
    """Correct a memory. Its earlier versions are kept."""
    revised = ask("memory_revise", **options)
    report(revised, as_json, lambda memory: "\n".join(filter(None, [show_memory(memory), memory.get("note")])))


@click.command()
@click.argument("id")
@click.option("--restore", is_flag=True, help="Bring back an archived, superseded, expired or rejected memory.")
@project_option
@json_option
def archive(as_json: bool, **options: Any) -> None:
    """Take a memory out of recall, or bring one back."""
    report(ask("memory_archive", **options), as_json, lambda memory: f"{short(memory['id'])} is {memory['state']}.")


@click.command()
@click.argument("conflict_id")
@click.option("--keep", type=click.Choice(["old", "new", "both"]), help="The side that holds.")
@click.option("--content", help="Or a merged text that replaces both.")
@project_option
@json_option
def resolve(as_json: bool, **options: Any) -> None:
    """Settle a conflict."""
    report(
        ask("memory_conflict_resolve", **options), as_json, lambda r: "Now active:\n" + memory_table(r["active"], "")
    )


@click.command()
@click.argument("id", metavar="ENTRY")
@json_option
def undo(as_json: bool, **options: Any) -> None:
    """Reverse a ledger entry (see `history`), or a whole run of `import`, `backfill` or `govern`."""
    report(ask("undo", **options), as_json, lambda r: f"Undone. `evolving-memory undo {short(r['entry'])}` redoes it.")


COMMANDS = (save, revise, archive, resolve, undo)
