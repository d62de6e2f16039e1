"""What the commands share: options, the call to the worker, and printing."""

import re
from collections.abc import Callable, Iterable, Sequence
from shutil import get_terminal_size

import click
import msgspec

from pipeline.caller import Caller
from pipeline.domain.records import GLOBAL, SHORT_ID
from pipeline.domain.views import marks
from pipeline.home import open_home
from pipeline.text import wide_characters
from pipeline.times import local_day, local_time
from workers.client import Client, Json
from workers.user import call_as_user

NOWHERE = Caller(project=GLOBAL)
"""The caller of an operation that concerns no project."""
# A memory must not be able to move the cursor, or worse, when it is printed.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
project_option = click.option("--project", help="A project's id or absolute folder. Default: the working folder's.")
yes_option = click.option("--yes", "-y", "--confirm", is_flag=True, help="Don't ask for confirmation.")


def ask(operation: str, **arguments: object) -> Json:
    """Options have Python's spelling of the operation's arguments."""
    named = {re.sub(r"_(.)", lambda letter: letter[1].upper(), name): value for name, value in arguments.items()}
    return call_as_user(Client(open_home()), operation, named)


def report(result: object, as_json: bool, show: Callable[[Json], str]) -> None:
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(result)).decode())
    else:
        say(show(msgspec.to_builtins(result)))


def say(text: str, *, err: bool = False) -> None:
    click.echo(_CONTROL.sub("\ufffd", text), err=err)


def short(record_id: str) -> str:
    return record_id[:SHORT_ID]


def shown(field: str, value: object) -> object:
    """A field's value for a person to read: a time is local."""
    return local_time(value) if field.endswith("At") and isinstance(value, str) else value


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> str:
    """Aligned columns. The last is cut to the terminal's width. Rich would add a tenth of a second to each search."""
    lines = [[" ".join(str(cell).split()) for cell in row] for row in (headings, *rows)]
    if len(lines) == 1:
        return empty
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)][:-1]
    room = max(30, get_terminal_size((200, 0)).columns - sum(widths) - 2 * len(widths))
    padded = (
        [
            *(cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=False)),
            _cut(line[-1], room),
        ]
        for line in lines
    )
    return "\n".join("  ".join(line).rstrip() for line in padded)


def memory_table(memories: Iterable[Json], empty: str) -> str:
    rows = ((short(m["id"]), kind_of(m), local_day(m["saidAt"]), headline(m)) for m in memories)
    return table(("ID", "KIND", "DATE", "MEMORY"), rows, empty)


def kind_of(memory: Json) -> str:
    if memory.get("rule"):
        return "rule"
    category = memory.get("category")
    return str(memory["kind"]) if not category else "handoff" if category == "handoff" else "lesson"


def headline(memory: Json) -> str:
    """Its marks, and its title with what followed, since a turn's title may be no more than "continue"."""
    title, summary = memory["title"], memory["summary"]
    is_said = summary.startswith(title[:-1]) or (memory["kind"] != "episode" and title.removesuffix("…") in summary)
    return marks(memory) + str(summary if is_said else f"{title} → {summary}")


def _width(text: str) -> int:
    return len(text) + wide_characters(text)


def _cut(text: str, room: int) -> str:
    if _width(text) <= room:
        return text
    text = text[:room]
    while _width(text) >= room:
        text = text[:-1]
    return text + "…"
