"""The command line. Commands import what is heavy only when they run, so that a search starts at once."""

import io
import sqlite3
import sys

import click

from pipeline.errors import Fault
from workers.address import VERSION
from workers.cli import (
    changing,
    consolidation,
    distill,
    erasing,
    evolution,
    exchange,
    finding,
    install,
    programs,
    projects,
    queue,
    rules,
    team,
    web,
)

MODULES = (
    install,
    finding,
    changing,
    rules,
    erasing,
    projects,
    consolidation,
    distill,
    evolution,
    exchange,
    queue,
    programs,
    web,
    team,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="evolving-memory")
def cli() -> None:
    """Local long-term memory for DeepSeek Harness. Start with `setup`."""


for module in MODULES:
    for command in module.COMMANDS:
        cli.add_command(command)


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
