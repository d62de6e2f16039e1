"""Commands on whole projects."""

from pathlib import Path
from typing import Any

import click

from pipeline.home import open_home
from pipeline.project import identify, keep_apart
from workers.cli.common import ask, json_option, report, table
from workers.client import Json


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


@projects.command("keep-apart")
@json_option
def keep_project_apart(as_json: bool) -> None:
    """Stop the hints that this folder's project may be the same as another. No memory moves."""
    open_home()
    keep_apart(Path.cwd())
    done = {"project": identify(Path.cwd()).project}
    report(done, as_json, lambda r: f"{r['project']} stays a project of its own.")


COMMANDS = (projects,)
