"""The `export` command."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import BinaryIO

import click

from pipeline.errors import Fault
from pipeline.home import open_home
from workers.address import VERSION
from workers.cli.common import ask, json_option, project_option, report


@click.command()
@click.option("--format", "form", type=click.Choice(["markdown", "json", "okf"]), help="Default: markdown.")
@click.option("--all", "every", is_flag=True, help="Every project.")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A file; for okf, a new or empty folder.")
@project_option
@json_option
def export(form: str | None, every: bool, output: Path | None, project: str | None, as_json: bool) -> None:
    """Write out this project's memories and the global ones.

    `--format json --all` is the backup, and `import` restores it. `--format okf` writes a folder of Markdown files that
    can be edited and imported again.
    """
    form = form or ("json" if as_json else "markdown")
    _check_output(form, output)
    path = ask("export", format="markdown" if form == "markdown" else "json", all=every, project=project)["path"]
    # The worker spells the folder in UTF-8, which this locale may not.
    file = open_home().exports / Path(path).name
    try:
        with file.open("rb") as exported:
            if output is None:
                shutil.copyfileobj(exported, sys.stdout.buffer)
                return
            if form == "okf":
                save_bundle(exported, output, None if every else ask("status", project=project)["project"])
            else:
                _save_file(exported, output)
    finally:
        file.unlink(missing_ok=True)
    report({"format": form, "path": str(output.absolute())}, as_json, lambda done: f"Wrote {done['path']}.")


def _check_output(form: str, output: Path | None) -> None:
    if form != "okf":
        if output and output.is_dir():
            raise Fault(f"{output} is a folder. Name a file for `--output`.")
    elif output is None:
        raise Fault("An OKF bundle is a folder. Name a new or empty one with `--output`.")
    elif output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise Fault(f"{output} is not an empty folder. Name a new one, so that no edit is overwritten.")


def _save_file(exported: BinaryIO, output: Path) -> None:
    """An earlier backup of that name stays until the new one is whole and on disk."""
    if output.exists() and not output.is_file():
        with output.open("wb") as device:
            shutil.copyfileobj(exported, device)
        return
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent, prefix=".") as scratch:
        with NamedTemporaryFile(dir=scratch, delete=False) as draft:
            shutil.copyfileobj(exported, draft)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(output)


def save_bundle(backup: BinaryIO, output: Path, project: str | None) -> None:
    from pipeline.exchange.bundle import write_bundle
    from pipeline.exchange.json_files import read_document
    from pipeline.exchange.reading import Stored

    def records() -> Iterator[object]:
        for found in read_document(backup, "The store's export", ""):
            if isinstance(found, Fault):
                raise found
            if isinstance(found, Stored):
                yield found.records[-1]

    output.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_bundle(output, records(), project, f"evolving-memory/{VERSION}")
