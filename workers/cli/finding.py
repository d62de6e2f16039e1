"""Commands that find and show memories."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pipeline.capture.paths import from_root
from pipeline.domain.views import marks
from pipeline.home import open_home
from pipeline.settings import load_settings
from pipeline.times import local_day, local_time
from workers.cli.common import ask, headline, json_option, memory_table, project_option, report, short, shown, table
from workers.client import Json
from workers.hosts.dsh.home import loaded_instructions
from workers.hosts.host import load_host
from workers.hosts.instructions import read_instructions
from workers.paging import all_pages, with_all_history

SHOWN_FIELDS = ["kind", "state", "scope", "key", "confidence", "speaker", "saidAt", "expiresAt", "supersededBy"]
SHOWN_FIELDS += ["pinned", "standing", "rejected", "stale", "origin", "agent", "session", "turn", "branch"]
SHOWN_FIELDS += ["source", "author"]
FILTERS = ("kind", "lesson", "rule", "since", "until", "file", "agent", "source")

explain_option = click.option("--explain", is_flag=True, help="Show each signal's part in the score.")


def filter_options(command: Any) -> Any:
    for option in (
        click.option("--source", help="Only what came from a file with this in its name, or was `saved`, `stated`, …"),
        click.option("--agent", help="Only what came from this agent, such as dsh or claude-code."),
        click.option("--file", callback=_from_root, help="Only what concerns this file, folder or glob."),
        click.option("--until", help="Only what was said up to this date, or at least this long ago."),
        click.option("--since", help="Only what was said from this date on, or within 12h, 7d, 2w and so on."),
        click.option("--rule", "--rules", is_flag=True, help="Only rules."),
        click.option("--lesson", "--lessons", is_flag=True, help="Only lessons."),
        click.option("--kind", type=click.Choice(["fact", "episode", "pattern"]), help="Only this kind."),
    ):
        command = option(command)
    return command


def _from_root(context: click.Context, option: click.Parameter, file: str | None) -> str | None:
    """Memories name files from the repository's top. A name that is no path from here may match anywhere."""
    return from_root(file, Path.cwd()) if file and (os.path.isabs(file) or os.path.lexists(file)) else file  # noqa: PTH117


@click.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", "-n", type=int, help="How many results. Default: 10.")
@click.option("--deep", is_flag=True, help="Rerank the best candidates: slower and more exact.")
@click.option("--all", "--include-all-projects", "include_all_projects", is_flag=True, help="Search every project.")
@click.option("--expired", "--include-expired", "include_expired", is_flag=True, help="Include expired memories.")
@click.option("--archived", "--include-archived", "include_archived", is_flag=True, help="And archived or superseded.")
@filter_options
@explain_option
@project_option
@json_option
def search(query: tuple[str, ...], explain: bool, as_json: bool, **options: Any) -> None:
    """Search memories, best first."""

    def row(hit: Json) -> tuple[str, ...]:
        return (
            short(hit["id"]),
            f"{hit['score']:.2f}",
            local_day(hit["saidAt"]),
            *[_parts(hit)] * explain,
            headline(hit),
        )

    headings = ("ID", "SCORE", "DATE", *["PARTS"] * explain, "MEMORY")
    filters = {name: value for name in FILTERS if (value := options.pop(name))}
    operation = "explain" if explain or filters else "memory_search"
    found = all_pages(ask, operation, "results", query=" ".join(query), **options, **filters)
    empty = "No memory passes these filters." if filters else "No memories yet in this project."
    report(found, as_json, lambda r: _with_note(r, table(headings, map(row, r["results"]), empty)))


def _with_note(found: Json, text: str) -> str:
    """The note says why a team's memories are missing."""
    return "\n".join(filter(None, [text, found.get("note")]))


@click.command()
@click.argument("prompt", nargs=-1)
@click.option("--standing", "--brief", "standing", is_flag=True, help="Add the brief that opens a conversation.")
@click.option("--subagent", is_flag=True, help="Give the brief of a subagent.")
@click.option("--file", "files", multiple=True, help="A path that the agent reads or edits. May be repeated.")
@click.option("--command", "commands", multiple=True, help="A command that the agent runs. May be repeated.")
@click.option("--failure", help="The output of a command that failed.")
@click.option("--previous", help="The text of the turn before.")
@click.option("--agent", help="Leave out what this agent's instruction files say, such as dsh or claude-code.")
@explain_option
@project_option
@json_option
def recall(prompt: tuple[str, ...], agent: str | None, as_json: bool, **options: Any) -> None:
    """Show what would be handed to the model for a prompt, a file, a command or a failure. With none, the brief."""
    is_asked = prompt or options["files"] or options["commands"] or options["failure"]
    options["standing"] = options["standing"] or options["subagent"] or not is_asked
    options["known"] = agent and instructions_of(agent, options["project"])

    def show(recalled: Json) -> str:
        text = "\n\n".join(filter(None, (recalled["text"] or "Nothing would be recalled.", recalled.get("notice"))))
        if not options["explain"]:
            return str(text)
        rows = (
            (short(c["id"]), c["occasion"], f"{c['score']:.2f}", _parts(c), c["left_out"] or "given", c["title"])
            for c in recalled.get("candidates", ())
        )
        return f"{text}\n\n" + table(
            ("ID", "FOR", "SCORE", "PARTS", "VERDICT", "TITLE"), rows, "There are no candidates."
        )

    settings = load_settings(open_home())
    limits = {"limit": settings.recall_limit, "tokens": settings.recall_tokens, "brief_tokens": settings.brief_tokens}
    report(ask("recall", prompt=" ".join(prompt), **limits, **options), as_json, show)


def instructions_of(agent: str, project: str | None) -> str:
    """What the agent loads by itself in the project's folder, and so is not told again."""
    host = None if agent == "dsh" else load_host(agent)
    if not (folder := folder_of(project)):
        return ""
    if not host:
        return loaded_instructions(folder)
    return read_instructions(host.instructions(os.environ, folder), follow_imports=host.follows_imports)


def folder_of(project: str | None) -> Path | None:
    """None for a project that is named by its id."""
    folder = Path(project) if project else Path.cwd()
    return folder if folder.is_absolute() and os.path.isdir(folder) else None  # noqa: PTH112 (never raises)


def _parts(hit: Json) -> str:
    return " ".join(f"{name}={value:.2f}" for name, value in hit.get("parts", {}).items() if value)


@click.command("list")
@filter_options
@click.option("--turns", is_flag=True, help="List captured turns and handoff notes too.")
@click.option(
    "--state", type=click.Choice(["active", "superseded", "archived", "expired", "any"]), help="Default: active."
)
@click.option("--all", is_flag=True, help="Every project.")
@click.option("--limit", "-n", type=int, help="How many. Default: 30.")
@project_option
@json_option
def list_memories(as_json: bool, **options: Any) -> None:
    """List rules, lessons and facts, newest first."""
    options["turns"] = options["turns"] or options["rule"] or options["kind"] == "episode"

    def show(listed: Json) -> str:
        lines = [memory_table(listed["memories"], "No such memories.")]
        if more := listed["total"] - len(listed["memories"]):
            lines.append(f"… and {more:,} more.")
        if listed["turns"]:
            lines.append(f"--turns adds the captured turns and handoff notes: {listed['turns']:,}.")
        return "\n".join(lines)

    report(ask("list", **options), as_json, show)


@click.command()
@click.argument("id")
@project_option
@json_option
def get(as_json: bool, **options: Any) -> None:
    """Show one memory in full. The start of its id is enough."""
    report(with_all_history(ask, **options), as_json, show_memory)


def show_memory(memory: Json) -> str:
    fields = [(name, shown(name, memory[name])) for name in SHOWN_FIELDS if memory.get(name)]
    cues = (memory.get("cues") or {}).items()
    fields += [
        (f"cue ({kind})", given if isinstance(given, str) else ", ".join(given)) for kind, given in cues if given
    ]
    fields += [("conflict", short(conflict)) for conflict in memory.get("conflicts", ())]
    fields += [("repeated as", repeat["content"]) for repeat in memory["repeats"]]
    return f"{table(('id', memory['id']), fields, '')}\n\n{memory['content']}"


@click.command()
@click.argument("id")
@project_option
@json_option
def history(as_json: bool, **options: Any) -> None:
    """Show each version of a memory, with what changed and why. `undo` takes the entries' ids."""
    memory = with_all_history(ask, **options)
    report({"id": memory["id"], "history": memory["history"]}, as_json, _show_history)


def _show_history(memory: Json) -> str:
    lines, content = [], ""
    for step in memory["history"]:
        when = local_time(step["at"], "%Y-%m-%d %H:%M:%S")
        lines.append(f"v{step['version']}  entry {short(step['entry'])}  {when}  {step['action']}")
        lines.append(f"    cause: {step['cause']} ({step['actor']})" + (f", by {step['by']}" if "by" in step else ""))
        if step["content"] is not None:
            differences = difflib.unified_diff(content.splitlines(), step["content"].splitlines(), n=1, lineterm="")
            lines += [f"    {line[0]} {line[1:]}" for line in list(differences)[2:] if not line.startswith("@@")]
            content = step["content"]
        for name, (old, new) in step["changes"].items():
            lines.append(f"    {name}: {shown(name, old)} → {shown(name, new)}")
        lines += [f"    replaces {short(old['id'])}: {old['content']}" for old in step["replaced"]]
    return "\n".join(lines)


@click.command()
@project_option
@json_option
def conflicts(as_json: bool, **options: Any) -> None:
    """List the memories that contradict each other. `resolve` settles one."""

    def rows(conflict: Json) -> Iterator[tuple[str, ...]]:
        others = conflict.get("others", [])
        for side, m in (("old", conflict["old"]), ("new", conflict["new"]), *(("also", other) for other in others)):
            by = m.get("author") or m.get("speaker", "")
            yield (
                short(conflict["id"]) * (side == "old"),
                side,
                short(m["id"]),
                local_day(m["saidAt"]),
                by,
                marks(m) + m["summary"],
            )
        if more := conflict.get("otherCount", 0) - len(others):
            yield "", "also", "", "", "", f"… and {more:,} more, which `search` finds."

    def show(found: Json) -> str:
        lines = (row for conflict in found["conflicts"] for row in rows(conflict))
        return _with_note(found, table(("CONFLICT", "SIDE", "ID", "DATE", "BY", "MEMORY"), lines, "No open conflicts."))

    report(all_pages(ask, "memory_conflicts", "conflicts", **options), as_json, show)


COMMANDS = (search, recall, list_memories, get, history, conflicts)
