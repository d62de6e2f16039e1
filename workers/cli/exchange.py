"""Import and export."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from pipeline.errors import Fault
from pipeline.home import open_home
from pipeline.queue.jobs import Import
from pipeline.settings import load_settings
from pipeline.store.records import Memory, new_id
from workers.cli.common import ask, json_option, project_option, report, say, short
from workers.cli.queue import open_queue, wait_until
from workers.client import Json
from workers.user import locate

BATCH_BYTES = 48 * 1024
RECORD_BYTES = 100
JOBS_AHEAD = 4
FAULTS_SHOWN = 20


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@project_option
@json_option
def import_file(file: Path, project: str | None, as_json: bool) -> None:
    """Import memories from a JSON Lines file, and return when all are searchable."""
    from rich.console import Console
    from rich.progress import open as open_with_progress

    from pipeline.exchange.jsonl import read_jsonl

    home = open_home()
    settings = load_settings(home)
    if not settings.writes:
        raise Fault("Nothing is imported while `enabled`, `mode` or EVOLVING_MEMORY_MODE keeps memory from writing.")
    jobs, run, counts = open_queue(home), new_id(), Counter[str]()
    failed = jobs.status().failed
    console = Console(stderr=True)

    def sound(records: Iterable[Memory | Fault]) -> Iterator[Memory]:
        for record in records:
            if isinstance(record, Memory) and record.project in settings.exclude_projects:
                counts["excluded"] += 1
            elif isinstance(record, Memory):
                counts["imported"] += 1
                yield record
            else:
                counts["bad"] += 1
                if counts["bad"] <= FAULTS_SHOWN:
                    say(f"{file.name}, {record}", err=True)

    with open_with_progress(
        file, "rb", description="Importing", console=console, disable=not console.is_terminal
    ) as raw:
        for batch in _batches(sound(read_jsonl(raw, locate(project).project))):
            jobs.enqueue(Import(run=run, memories=batch))
            # Reading only a little ahead of the worker keeps the queue's file small and the progress bar true.
            wait_until(lambda: jobs.status().backlog < JOBS_AHEAD)
        wait_until(lambda: not jobs.status().backlog)
    report({"run": run, **{name: counts[name] for name in ("imported", "excluded", "bad")}}, as_json, _show_import)
    if jobs.status().failed > failed:
        raise Fault("Some jobs failed. `evolving-memory queue list` shows why, and `queue retry` tries them again.")
    if counts["bad"]:
        raise Fault(f"Lines left out: {counts['bad']:,}. Mend them and import the file again; nothing is doubled.")


def _batches(memories: Iterable[Memory]) -> Iterator[tuple[Memory, ...]]:
    batch: list[Memory] = []
    size = 0
    for memory in memories:
        batch.append(memory)
        size += len(memory.content.encode()) + RECORD_BYTES
        if size >= BATCH_BYTES:
            yield tuple(batch)
            batch, size = [], 0
    if batch:
        yield tuple(batch)


def _show_import(done: Json) -> str:
    excluded = f" Left out as excluded projects: {done['excluded']:,}." if done["excluded"] else ""
    undo = f" `evolving-memory undo {short(done['run'])}` takes back what was new." if done["imported"] else ""
    return f"Imported: {done['imported']:,}.{excluded}{undo}"


@click.command()
@click.option("--format", type=click.Choice(["markdown", "json"]), default="markdown", help="Default: markdown.")
@click.option("--all", is_flag=True, help="Every project.")
@project_option
@json_option
def export(as_json: bool, **options: Any) -> None:
    """Print this project's memories and the global ones."""
    file = Path(ask("export", **options | ({"format": "json"} if as_json else {}))["path"])
    try:
        with file.open("rb") as exported:
            shutil.copyfileobj(exported, sys.stdout.buffer)
    finally:
        file.unlink(missing_ok=True)


COMMANDS = (import_file, export)
