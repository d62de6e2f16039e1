"""Commands that change memories."""

import sys
from typing import Any

import click

from pipeline.errors import Fault
from workers.cli.common import ask, json_option, memory_table, project_option, report, say, short, table, yes_option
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
@memory_options
def save(content: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Remember a fact. With `-`, read it from standard input."""
    text = sys.stdin.read().removeprefix("\ufeff") if content == ("-",) else " ".join(content)
    report(
        ask("memory_save", content=text, **options), as_json, lambda r: OUTCOMES[r["outcome"]].format(id=short(r["id"]))
    )


@click.command()
@click.argument("id")
@click.option("--content", help="The new text.")
@click.option(
    "--pin/--unpin", "pinned", default=None, help="A pinned memory never expires and opens each conversation."
)
@memory_options
def revise(as_json: bool, **options: Any) -> None:
    """Correct a memory. Its earlier versions are kept."""
    report(ask("memory_revise", **options), as_json, show_memory)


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
    """Reverse a ledger entry (see `history`), or a whole import."""
    report(ask("undo", **options), as_json, lambda r: f"Undone. `evolving-memory undo {short(r['entry'])}` redoes it.")


@click.command()
@click.argument("id")
@yes_option
@project_option
@json_option
def delete(yes: bool, as_json: bool, **options: Any) -> None:
    """Erase a memory for good, with its versions and the turns that hold it."""
    _erase("memory_delete", yes, as_json, options)


@click.command()
@click.option("--project", is_flag=False, flag_value="", help="Erase this project, or the one with this id.")
@click.option("--session", help="Erase the DSH conversation with this id.")
@yes_option
@json_option
def forget(yes: bool, as_json: bool, **options: Any) -> None:
    """Erase all of a project, or of a conversation, for good."""
    _erase("forget", yes, as_json, options | {"whole_project": options["project"] is not None})


def _erase(operation: str, yes: bool, as_json: bool, options: Json) -> None:
    if not yes:
        preview = ask(operation, **options)
        report(preview, as_json, _show_erasure)
        if as_json or not preview["count"]:
            return
        try:
            click.confirm("Erase for good?", abort=True)
        except click.Abort:
            say("")
            raise Fault("Nothing was erased. Answer y, or pass --yes.") from None
    report(ask(operation, confirm=True, **options), as_json, _show_erasure)


def _show_erasure(erasure: Json) -> str:
    if erasure["erased"]:
        lines = [f"Erased: {erasure['count']:,}. DSH's own session logs keep their copy."]
    else:
        lines = [f"To be erased: {erasure['count']:,}.", memory_table(erasure["memories"], "")]
        if more := erasure["count"] - len(erasure["memories"]):
            lines.append(f"… and {more:,} more.")
    if erasure["derived"]:
        lines += [
            "These are related to it, and stay unless you delete them:",
            memory_table(erasure["derived"], ""),
        ]
    return "\n".join(lines)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def projects(context: click.Context, as_json: bool) -> None:
    """List the projects that have memories, or merge two."""
    if context.invoked_subcommand is None:
        context.invoke(list_projects, as_json=as_json)


@projects.command("list")
@json_option
def list_projects(as_json: bool) -> None:
    """List the projects that have memories."""

    def show(found: Json) -> str:
        rows = [(project["memories"], project["id"]) for project in found["projects"]]
        rows += [(found["globalMemories"], "(global)")] * bool(found["globalMemories"])
        return table(("MEMORIES", "PROJECT"), rows, "No memories yet.")

    report(ask("projects"), as_json, show)


@projects.command()
@click.argument("former", metavar="FROM")
@click.argument("project", metavar="INTO")
@json_option
def merge(as_json: bool, **options: Any) -> None:
    """Move one project's memories into another. From then on both ids mean the second."""
    report(ask("merge", **options), as_json, lambda r: f"Moved into {r['project']}: {r['moved']:,}.")


COMMANDS = (save, revise, archive, resolve, undo, delete, forget, projects)
