"""The command line. Commands import what is heavy only when they run, so that a search starts at once."""

import io
import sqlite3
import sys
from importlib import import_module

import click

from pipeline.errors import Fault
from workers.address import VERSION

MODULES = (
    "finding",
    "changing",
    "rules",
    "programs",
    "queue",
    "projects",
    "erasing",
    "install",
    "consolidation",
    "distill",
    "evolution",
    "exchange",
    "web",
    "team",
)
"""Those with commands, the most used first."""


class _Commands(click.Group):
    """Imports the modules only as far as the command that is asked for."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        self._load(until=cmd_name)
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._load(until=None)
        return super().list_commands(ctx)

    def _load(self, until: str | None) -> None:
        for module in MODULES:
            if until in self.commands:
                break
            for command in import_module(f"{__name__}.{module}").COMMANDS:
                self.add_command(command)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="evolving-memory")
def cli() -> None:
    """Local long-term memory for DeepSeek Harness. Start with `setup`."""


def run() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        cli(prog_name="evolving-memory")
    except (Fault, OSError) as error:
        sys.exit(f"Error: {error}")
    except sqlite3.Error as error:
        sys.exit(f"Error: a database file in the data folder cannot be used: {error}. Run `evolving-memory doctor`.")
