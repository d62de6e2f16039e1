"""Commands that erase memories for good."""

from typing import Any

import click

from pipeline.errors import Fault
from workers.cli.common import ask, json_option, project_option, report, say, yes_option
from workers.client import Json
from workers.hook.command import describe_erasure

spare_option = click.option(
    "--spare", multiple=True, metavar="ID_OR_FILE", help="Leave this item of the preview as it is. Can be repeated."
)
offset_option = click.option("--offset", type=click.IntRange(0), help="List a long preview from this item on.")


@click.command()
@click.argument("id")
@spare_option
@offset_option
@yes_option
@project_option
@json_option
def delete(yes: bool, as_json: bool, **options: Any) -> None:
    """Erase a memory for good, with its versions. Turns that repeat it lose that sentence."""
    _erase("memory_delete", yes, as_json, options)


@click.command()
@click.option("--project", is_flag=False, flag_value="", help="Erase this project, or the one with this id.")
@click.option("--session", help="Erase the conversation with this id.")
@spare_option
@offset_option
@yes_option
@json_option
def forget(yes: bool, as_json: bool, **options: Any) -> None:
    """Erase all of a project, or of a conversation, for good."""
    _erase("forget", yes, as_json, options | {"whole_project": options["project"] is not None})


def _erase(operation: str, yes: bool, as_json: bool, options: Json) -> None:
    if not yes:
        preview = ask(operation, **options)
        report(preview, as_json, show_erasure)
        if as_json or not any(preview[part] for part in ("count", "trimmedCount", "files", "notes")):
            return
        try:
            click.confirm("Erase for good?", abort=True)
        except click.Abort:
            say("")
            raise Fault("Nothing was erased. Answer y, or pass --yes.") from None
        options = options | {"preview": preview["preview"]}
    report(ask(operation, confirm=True, **options), as_json, show_erasure)


def show_erasure(erasure: Json) -> str:
    done = erasure["erased"]
    heading = f"{'Erased' if done else 'To be erased'}: {erasure['count']:,}."
    if erasure["trimmedCount"]:
        heading += f" {'Trimmed' if done else 'To be trimmed'}: {erasure['trimmedCount']:,}."
    lines = [heading, describe_erasure(erasure)]
    if done:
        lines.append("The agent's own logs keep their copy.")
    elif erasure["nextOffset"]:
        lines.append(f"`--offset {erasure['nextOffset']}` lists the next ones.")
    if not done and erasure["count"] + erasure["trimmedCount"] + len(erasure["files"]) > 1:
        lines.append("`--spare ID_OR_FILE` leaves one as it is.")
    return "\n".join(filter(None, lines))


COMMANDS = (delete, forget)
