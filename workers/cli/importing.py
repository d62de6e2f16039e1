"""The `import` command."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from pipeline.capture.paths import repository_root
from pipeline.domain.jobs import Import, Job, LineChanged, LineRemoved, Restore
from pipeline.domain.records import GLOBAL, Memory, Node
from pipeline.errors import Fault
from pipeline.exclusion import is_excluded
from pipeline.home import open_home
from pipeline.project import identify
from pipeline.text import shorten
from workers.cli.bulk import Run, batches, dry_run_option, settings_to_write
from workers.cli.common import ask, json_option, report, say, table, yes_option
from workers.client import Json
from workers.user import locate

if TYPE_CHECKING:
    from pipeline.exchange.lines import Tracked
    from pipeline.exchange.planning import FilePlan
    from pipeline.exchange.reading import Destination, Found, Remark
    from pipeline.exchange.sources import Source

FORMATS = ("jsonl", "json", "markdown", "notes", "rules", "okf", "mnemosyne")
RECORD_BYTES = 100
PATH_SHOWN = 40
FILES_SHOWN = 60
OUTCOMES = {
    "created": "new",
    "restored": "restored",
    "revised": "revised",
    "archived": "archived as removed",
    "released": "removed from the file, but kept as said elsewhere",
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
@click.option("--scope", type=click.Choice(["project", "global"]), help="Global memories hold in every project.")
@dry_run_option
@yes_option
@json_option
def import_path(
    path: Path, form: str | None, project: str | None, scope: str | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Import memories, and return when all are searchable.

    PATH is a repository (`import .` finds its rule files, memory bank and decision records), a rule file, Markdown
    notes, a backup or other export, JSON Lines, a mem0 dump, the MCP memory server's file, an OKF bundle, or a project
    with a dsh-Mnemosyne store.

    Import Markdown again to update: a changed line is revised, and a removed line or file is archived.
    """
    from pipeline.exchange.reading import Destination
    from pipeline.exchange.sources import open_source

    if project and scope == "global":
        raise Fault("Global memories belong to no project. Give either `--project` or `--scope global`.")
    settings, caller, run = settings_to_write(dry_run), locate(project), Run()
    is_here_excluded = is_excluded(settings.exclude_projects, caller.project, caller.former, *caller.earlier)
    tally = _Tally(run, (*settings.exclude_projects, *([caller.project] if is_here_excluded else [])))
    to = Destination(GLOBAL) if scope == "global" else Destination(caller.project, _folder_of(project))
    may_ask = settings.reads and open_home().table.exists() and (to.project == GLOBAL or not is_here_excluded)
    tracked = partial(_tracked, project, to, may_ask)
    with open_source(path, form, to, tracked, _memory_folders(path, to)) as source:
        for remark in _remarks(path, source.format, None if project or scope else caller.project):
            say(remark, err=True)
        for told in source.remarks:
            tally.tell(told)
        if source.files and not as_json:
            say(_show_plan(source.files, settings.brief_tokens))
        if _needs_consent(source.files) and not (yes or dry_run) and sys.stdin.isatty():
            click.confirm("Go on?", default=True, abort=True, err=True)
        with run.progress("Importing") as advance:
            jobs = jobs_for(tally.sound(source.records), run.id, source, lambda share: advance(tally.total, share))
            if dry_run:
                for _ in jobs:
                    pass
            else:
                run.send(jobs)
    done = {"run": None if dry_run else run.id, "format": source.format, "imported": tally.total}
    counts = {"excluded": tally.excluded, "bad": run.bad, "projects": tally.projects, "outcomes": run.outcomes}
    report(done | counts | {"files": source.files}, as_json, lambda shown: _show(shown, run))
    run.check()
    if run.bad:
        raise Fault(f"Records left out: {run.bad:,}. Mend them and import again; nothing is doubled.")


def _folder_of(project: str | None) -> Path | None:
    """The root of the project's files. A project that is only named has none that is sure to be the same next time."""
    if "EVOLVING_MEMORY_PROJECT" in os.environ or (
        project and not (Path(project).is_absolute() and Path(project).is_dir())
    ):
        return None
    folder = Path(project or Path.cwd()).resolve()
    root = repository_root(folder)
    return root if identify(root).project == identify(folder).project else folder


def _memory_folders(path: Path, to: Destination) -> list[Path]:
    """Claude Code keeps what it has noted on a project outside of it."""
    own = Path(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))  # noqa: PTH111 (never raises)
    folder = own / "projects" / re.sub("[^A-Za-z0-9]", "-", str(path.resolve())) / "memory"
    return [folder.resolve()] if to.project != GLOBAL and os.path.isdir(folder) else []  # noqa: PTH112 (never raises)


def _tracked(project: str | None, to: Destination, may_ask: bool, folder: str, keys: list[str]) -> Tracked:
    from pipeline.exchange.lines import Tracked

    if not may_ask:
        return Tracked()
    found = ask("imported_lines", folder=folder, keys=keys, everywhere=to.project == GLOBAL, project=project)
    return msgspec.convert(found, Tracked)


def _needs_consent(files: Sequence[FilePlan]) -> bool:
    """Rules steer every conversation, and may have come with a clone."""
    return any(file.removed or (file.applies and (file.new or file.changed)) for file in files)


def _when(file: FilePlan) -> str:
    is_left = file.new or file.changed or file.unchanged
    return shorten(file.applies, 40) or ("when relevant" if is_left else "no longer")


def _end_of(path: str) -> str:
    """A long path keeps its end, which has the file's own name."""
    return path if len(path) <= PATH_SHOWN else f"…{path[-PATH_SHOWN:]}"


def _show_plan(files: Sequence[FilePlan], brief_tokens: int) -> str:
    shown = sorted(files, key=lambda file: not (file.applies or file.removed))[:FILES_SHOWN]
    rows = ((f.new, f.changed, f.removed, f.unchanged, _end_of(f.file), _when(f)) for f in shown)
    lines = [table(("NEW", "CHANGED", "REMOVED", "SAME", "FILE", "APPLIES"), rows, "")]
    if len(files) > len(shown):
        lines.append(f"More files, which `--json` lists: {len(files) - len(shown):,}.")
    if (tokens := sum(file.tokens for file in files)) > brief_tokens // 2:
        lines.append(
            f"The rules that always apply have about {tokens:,} tokens, and the opening brief has {brief_tokens:,} "
            "(`briefTokens`). An agent is not handed those that it loads itself. Of the others, orders and bans go "
            "first, and what has no room is recalled when it is relevant."
        )
    return "\n".join(lines) + "\n"


class _Tally:
    def __init__(self, run: Run, excluded_projects: tuple[str, ...]) -> None:
        self._run, self._excluded_projects = run, excluded_projects
        self.projects = Counter[str]()
        self.total = self.excluded = 0

    def tell(self, told: Fault | Remark) -> None:
        if isinstance(told, Fault):
            self._run.complain(told)
        else:
            say(told.text, err=True)

    def sound(self, records: Iterable[Found]) -> Iterator[Any]:
        from pipeline.exchange.reading import Read, Remark, Stored

        for found in records:
            if isinstance(found, Fault | Remark):
                self.tell(found)
            elif not isinstance(found, Read):
                record = found.records[-1] if isinstance(found, Stored) else found
                if is_excluded(self._excluded_projects, record.project):
                    self.excluded += isinstance(record, Memory | LineChanged)
                    continue
                if isinstance(record, Memory | LineChanged):
                    self.projects[record.project] += 1
                    self.total += 1
                yield found


def jobs_for(
    records: Iterable[Any], run: str, source: Source, advance: Callable[[float | None], None]
) -> Iterator[Job]:
    for batch in batches(records, _size):
        memories, nodes = (tuple(found for found in batch if isinstance(found, kind)) for kind in (Memory, Node))
        lines = tuple(found for found in batch if isinstance(found, LineChanged | LineRemoved))
        stored = [found for found in batch if not isinstance(found, Memory | Node | LineChanged | LineRemoved)]
        if stored:
            apart = tuple(found.records[-1].id for found in stored if found.apart)
            yield Restore(run=run, records=tuple(record for found in stored for record in found.records), apart=apart)
        if memories or nodes or lines:
            yield Import(run=run, memories=memories, nodes=nodes, lines=lines, revises=source.revises)  # type: ignore[arg-type]
        advance(source.share_read() if source.share_read else None)


def _size(found: Any) -> int:
    if isinstance(found, Memory):
        return len(found.content.encode()) + len(found.summary) + len(found.extra) + RECORD_BYTES
    # A stored record is mostly ids and names of fields, which cost the worker far less than text does.
    return len(msgspec.json.encode(found)) // 4


def _remarks(path: Path, form: str, working_project: str | None) -> Iterator[str]:
    from pipeline.exchange.mnemosyne import FOLDER

    if form == "rules" and working_project and not path.resolve().is_relative_to(repository_root(Path.cwd().resolve())):
        yield f"The rules are for this folder's project, {working_project}. With `--scope global` they hold everywhere."
    if form == "mnemosyne" and working_project:
        folder = str(path.resolve()).partition(FOLDER)[0]
        if locate(folder).project != working_project:
            yield f"The memories are for this folder's project, {working_project}. `--project` names another."


def _show(done: Json, run: Run) -> str:
    rows = [(f"{count:,}", "(global)" if name == GLOBAL else name) for name, count in done["projects"].items()]
    lines = [table(("MEMORIES", "PROJECT"), rows, "No memories were found.")] if rows or not done["files"] else []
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
