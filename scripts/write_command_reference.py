"""Writes docs/cli.md from the program's own help. `make docs` runs it, and a test fails when the page is stale."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from workers.cli import cli
from workers.cli.common import json_option, project_option

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
OPENING = """\
# Commands

<!-- Generated from the program's help by `make docs`. Edit the help, not this page. -->

Each command follows `evolving-memory`, and takes `--help`. A fault exits non-zero with one message. The first four or
more characters of an id will do. Wherever a heading shows one of these options, it means the same:"""


@click.command()
@project_option
@json_option
def _common() -> None:
    """Holds the options that most commands share."""


def contexts(parent: click.Context) -> Iterator[click.Context]:
    """Those of every command below this one, in the order in which the program declares them."""
    group = parent.command
    for name in group.list_commands(parent) if isinstance(group, click.Group) else ():
        context = click.Context(group.commands[name], info_name=name, parent=parent)
        yield context
        yield from contexts(context)


def options(context: click.Context) -> list[tuple[str, str]]:
    records = (each.get_help_record(context) for each in context.command.params if isinstance(each, click.Option))
    return [record for record in records if record]


def listed(records: list[tuple[str, str]]) -> str:
    return "\n".join(f"- `{names}`: {' '.join(text.split())}" for names, text in records)


def section(context: click.Context, common: list[tuple[str, str]]) -> str:
    command, own = context.command, options(context)
    arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
    shared = [f"[{names.split()[0]}]" for names, text in own if (names, text) in common]
    usage = " ".join([context.command_path.strip(), *arguments, *shared])
    level = "###" if " " in context.command_path.strip() else "##"
    parts = f"{level} `{usage}`", inspect.cleandoc(command.help or ""), listed([o for o in own if o not in common])
    return "\n\n".join(filter(None, parts))


def reference() -> str:
    common = options(click.Context(_common))
    sections = (section(context, common) for context in contexts(click.Context(cli, info_name="")))
    return "\n\n".join([OPENING, listed(common), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
