"""The `import` command."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from pipeline.domain.jobs import Import, Job, Restore
from pipeline.domain.records import GLOBAL, Memory, Node
from pipeline.errors import Fault
from pipeline.exclusion import is_excluded
from workers.cli.bulk import Run, batches, dry_run_option, progress, settings_to_write
from workers.cli.common import ask, json_option, report, say, table
from workers.client import Json
from workers.user import locate

if TYPE_CHECKING:
    from pipeline.exchange.reading import Found
    from pipeline.exchange.sources import Source

FORMATS = ("jsonl", "json", "markdown", "notes", "okf", "mnemosyne")
RECORD_BYTES = 100
OUTCOMES = {
    "created": "new",
    "restored": "restored",
    "revised": "revised",
    "replaced": "replaced or outdated",
    "conflict": "in conflict",
    "duplicate": "folded into a duplicate",
    "unchanged": "already here",
    "deleted": "left out as deleted here",
}


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--format", "form", type=click.Choice(FORMATS), help="Default: recognised from the contents.")
@click.option("--project", help="For records that name none: a project's id or absolute folder. Default: this one.")
@dry_run_option
@json_option
def import_path(path: Path, form: str | None, project: str | None, dry_run: bool, as_json: bool) -> None:
    """Import memories, and return when all are searchable.

    PATH is a backup or other export, JSON Lines, a mem0 dump, the MCP memory server's file, Markdown notes, an OKF
    bundle, or a project with a dsh-Mnemosyne store.
    """
    from pipeline.exchange.bundle import SOURCE_PREFIX
    from pipeline.exchange.sources import open_source

    settings, caller, run = settings_to_write(dry_run), locate(project), Run()
    is_here_excluded = is_excluded(settings.exclude_projects, caller.project, caller.former, *caller.earlier)
    tally = _Tally(run, (*settings.exclude_projects, *([caller.project] if is_here_excluded else [])))

    def known() -> Json:
        return {} if dry_run else ask("sources", prefix=SOURCE_PREFIX, project=project)

    with open_source(path, form, caller.project, known) as source, progress("Importing") as advance:
        for remark in _remarks(path, source.format, None if project else caller.project):
            say(remark, err=True)
        jobs = jobs_for(tally.sound(source.records), run.id, source, lambda share: advance(tally.total, share))
        if dry_run:
            for _ in jobs:
                pass
        else:
            run.send(jobs)
    done = {"run": None if dry_run else run.id, "format": source.format, "imported": tally.total}
    counts = {"excluded": tally.excluded, "bad": run.bad, "projects": tally.projects, "outcomes": run.outcomes}
    report(done | counts, as_json, lambda shown: _show(shown, run))
    run.check()
    if run.bad:
        raise Fault(f"Records left out: {run.bad:,}. Mend them and import again; nothing is doubled.")


class _Tally:
    def __init__(self, run: Run, excluded_projects: tuple[str, ...]) -> None:
        self._run, self._excluded_projects = run, excluded_projects
        self.projects = Counter[str]()
        self.total = self.excluded = 0

    def sound(self, records: Iterable["Found"]) -> Iterator[Any]:
        from pipeline.exchange.reading import Remark, Stored

        for found in records:
            if isinstance(found, Fault):
                self._run.complain(found)
            elif isinstance(found, Remark):
                say(found.text, err=True)
            else:
                record = found.records[-1] if isinstance(found, Stored) else found
                if is_excluded(self._excluded_projects, record.project):
                    self.excluded += isinstance(record, Memory)
                    continue
                if isinstance(record, Memory):
                    self.projects[record.project] += 1
                    self.total += 1
                yield found


def jobs_for(
    records: Iterable[Any], run: str, source: "Source", advance: Callable[[float | None], None]
) -> Iterator[Job]:
    for batch in batches(records, _size):
        memories, nodes = (tuple(found for found in batch if isinstance(found, kind)) for kind in (Memory, Node))
        stored = [found for found in batch if not isinstance(found, Memory | Node)]
        if stored:
            apart = tuple(found.records[-1].id for found in stored if found.apart)
            yield Restore(run=run, records=tuple(record for found in stored for record in found.records), apart=apart)
        if memories or nodes:
            yield Import(run=run, memories=memories, nodes=nodes, revises=source.revises)  # type: ignore[arg-type]
        advance(source.share_read() if source.share_read else None)


def _size(found: Any) -> int:
    if isinstance(found, Memory):
        return len(found.content.encode()) + len(found.summary) + len(found.extra) + RECORD_BYTES
    # A stored record is mostly ids and names of fields, which cost the worker far less than text does.
    return len(msgspec.json.encode(found)) // 4


def _remarks(path: Path, form: str, working_project: str | None) -> Iterator[str]:
    from pipeline.exchange.mnemosyne import FOLDER
    from workers.hosts.dsh.home import INSTRUCTION_FILES

    if path.name in INSTRUCTION_FILES:
        yield f"DSH loads a project's {path.name} by itself, so its notes are worth importing only from elsewhere."
    if form == "mnemosyne" and working_project:
        folder = str(path.resolve()).partition(FOLDER)[0]
        if locate(folder).project != working_project:
            yield f"The memories are for this folder's project, {working_project}. `--project` names another."


def _show(done: Json, run: Run) -> str:
    rows = [(f"{count:,}", "(global)" if name == GLOBAL else name) for name, count in done["projects"].items()]
    lines = [table(("MEMORIES", "PROJECT"), rows, "No memories were found.")]
    if done["excluded"]:
        lines.append(f"Left out as excluded projects: {done['excluded']:,}.")
    if done["run"] is None:
        lines.append(f"Read as {done['format']}: {done['imported']:,}. This was a dry run, so nothing has changed.")
    elif outcomes := ", ".join(
        f"{run.outcomes[name]:,} {told}" for name, told in OUTCOMES.items() if run.outcomes[name]
    ):
        undo = f" {run.undo_hint}" if run.outcomes.keys() - {"unchanged", "deleted"} else ""
        lines.append(f"Imported: {done['imported']:,} ({outcomes}).{undo}")
    return "\n".join(lines)
