"""Commands that erase memories for good."""

from typing import Any

import click

from pipeline.errors import Fault
from workers.cli.common import ask, json_option, memory_table, project_option, report, say, yes_option
from workers.client import Json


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
        report(preview, as_json, show_erasure)
        if as_json or not preview["count"]:
            return
        try:
            click.confirm("Erase for good?", abort=True)
        except click.Abort:
            say("")
            raise Fault("Nothing was erased. Answer y, or pass --yes.") from None
    report(ask(operation, confirm=True, **options), as_json, show_erasure)


def show_erasure(erasure: Json) -> str:
    if erasure["erased"]:
        lines = [f"Erased: {erasure['count']:,}. DSH's own session logs keep their copy."]
    else:
        lines = [f"To be erased: {erasure['count']:,}.", memory_table(erasure["memories"], "")]
        if more := erasure["count"] - len(erasure["memories"]):
            lines.append(f"… and {more:,} more.")
    lines += erasure.get("notes", [])
    if erasure["derived"]:
        lines += [
            "These are related to it, and stay unless you delete them:",
            memory_table(erasure["derived"], ""),
        ]
    return "\n".join(lines)


COMMANDS = (delete, forget)
