"""The command that opens the web manager."""

import webbrowser
from pathlib import Path

import click

from pipeline.errors import Unavailable
from pipeline.home import open_home
from workers.cli.common import ask, json_option, project_option, report
from workers.client import Client
from workers.web_auth import TICKET_SECONDS


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the link.")
@project_option
@json_option
def web(no_open: bool, as_json: bool, project: str | None) -> None:
    """Open the web manager, to see and correct what is remembered."""
    folder = Path(project or Path.cwd())
    path = ask("web_ticket", project=project, folder=str(folder) if folder.is_absolute() else None)["path"]
    if (address := Client(open_home()).start()) is None:
        raise Unavailable("The worker has just stopped. Try again.")
    url = f"http://127.0.0.1:{address.port}{path}"
    report({"url": url}, as_json, lambda _: f"{url}\nThe link works once, within {TICKET_SECONDS // 60} minutes.")
    if not (no_open or as_json):
        webbrowser.open(url)


COMMANDS = (web,)
