"""Commands on the rules: what opens each conversation, and what of it goes into the repository."""

import difflib
import os
import re
import shutil
import tempfile
from operator import attrgetter
from pathlib import Path
from typing import Any

import click

from pipeline.capture.paths import repository_root
from pipeline.errors import Fault
from pipeline.times import local_day
from workers.cli.changing import given_text, show_saved
from workers.cli.common import (
    ask,
    headline,
    json_option,
    kind_of,
    project_option,
    report,
    say,
    short,
    table,
    yes_option,
)
from workers.cli.finding import folder_of, instructions_of
from workers.client import Json

MAX_FILE_BYTES = 4 << 20
_ID = re.compile(r"[0-9a-f]{4,32}")
_OWNERSHIP = attrgetter("st_uid", "st_gid", "st_nlink")

agent_option = click.option("--agent", help="As this agent gets them, such as claude-code. Default: dsh.")


@click.group(invoke_without_command=True)
@agent_option
@project_option
@json_option
@click.pass_context
def rules(context: click.Context, /, **options: Any) -> None:
    """List what opens each conversation, in order, or change it."""
    if context.invoked_subcommand is None:
        context.invoke(list_rules, **options)
    else:
        context.default_map = {context.invoked_subcommand: options}


@rules.command("list")
@agent_option
@project_option
@json_option
def list_rules(agent: str | None, as_json: bool, project: str | None) -> None:
    """List what opens each conversation, in order, with its size and where it came from."""
    report(_opening(project, agent), as_json, _show_opening)


def _opening(project: str | None, agent: str | None = None) -> Json:
    return ask("rules", project=project, known=instructions_of(agent or "dsh", project))


def _show_opening(opening: Json) -> str:
    def row(number: object, item: Json) -> tuple[object, ...]:
        left_out = "no room" if item["noRoom"] else item["leftOut"]
        notes = f"[{left_out}] " * bool(left_out) + "[pinned] " * item.get("pinned", False)
        text = notes + "[shortened] " * item["shortened"] + headline(item)
        return number, short(item["id"]), item["tokens"], local_day(item["saidAt"]), _origin(item), text

    rows = [row(number, rule) for number, rule in enumerate(opening["rules"], start=1)]
    rows += [row(kind_of(other), other) for other in opening["others"]]
    lines = [table(("#", "ID", "TOKENS", "DATE", "FROM", "TEXT"), rows, "")] if rows else []
    if not opening["rules"]:
        lines.append('There are no rules yet. `evolving-memory rules add "…"` makes one.')
    if rows:
        lines.append(f"The opening brief takes about {opening['tokens']:,} of its {opening['budget']:,} tokens.")
    return "\n".join(filter(None, [*lines, _lack_of_room(opening)]))


def _lack_of_room(opening: Json) -> str:
    left = sum(rule["noRoom"] for rule in opening["rules"])
    advice = "Raise `briefTokens`, or see `evolving-memory rules` and move or remove some."
    return f"The opening brief has no room for {left:,} of the rules. {advice}" if left else ""


def _origin(item: Json) -> str:
    """The file or the agent that it came from, or else how it came."""
    came = item["source"] or item["origin"] + (f" in {item['agent']}" if item["agent"] else "")
    return ("…" + came[-39:] if len(came) > 40 else str(came)) + (", global" if item["project"] is None else "")


@rules.command()
@click.argument("words", metavar="TEXT|ID...", nargs=-1, required=True)
@click.option("--scope", type=click.Choice(["project", "global"]), help="Global rules hold in every project.")
@project_option
@json_option
def add(words: tuple[str, ...], scope: str | None, as_json: bool, project: str | None) -> None:
    """Add a rule, whatever its wording, or make rules of memories. With `-`, read it from standard input."""
    if not all(map(_ID.fullmatch, words)):
        done = ask("add", content=given_text(words), standing=True, scope=scope, project=project)
        report(done, as_json, show_saved)
    elif scope:
        raise click.UsageError("--scope is for a new rule. To move a memory, use `revise ID --scope`.")
    else:
        done = ask("set_rule", ids=words, rule=True, project=project)
        report(done, as_json, lambda done: _told(done, "Now among the rules: {}."))
    if warning := _lack_of_room(_opening(project)):
        say(warning, err=True)


@rules.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@project_option
@json_option
def remove(as_json: bool, **options: Any) -> None:
    """Keep these from opening conversations. They stay as memories, and come when a prompt needs them."""
    told = "No longer opening conversations: {}. `archive` would take a memory out of recall altogether."
    report(ask("set_rule", rule=False, **options), as_json, lambda done: _told(done, told))


@rules.command()
@click.argument("id")
@click.argument("position", type=click.IntRange(1))
@project_option
@json_option
def move(id: str, position: int, as_json: bool, project: str | None) -> None:
    """Put a rule at this position, counted from 1. The first get their room in the brief first."""
    others = [rule["id"] for rule in ask("rules", project=project)["rules"] if not rule["id"].startswith(id)]
    done = ask("move_rule", id=id, before=next(iter(others[position - 1 :]), None), project=project)
    report(done, as_json, lambda done: _told(done, f"{{}} is now rule {min(position, len(others) + 1)}."))


def _told(done: Json, outcome: str) -> str:
    if not done["entry"]:
        return "That is so already. Nothing has changed."
    ids = ", ".join(map(short, done["ids"]))
    return f"{outcome.format(ids)}\n`evolving-memory undo {short(done['entry'])}` reverses it."


@rules.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--rules", is_flag=True, help="Add this project's own rules. The default for a new section.")
@click.option("--lessons", is_flag=True, help="Add all of this project's lessons.")
@click.option("--remove", metavar="ID", multiple=True, help="Take this one out of the file. May be repeated.")
@click.option(
    "--file", type=click.Path(dir_okay=False, path_type=Path), help="Default: AGENTS.md at the repository's top."
)
@click.option("--dry-run", is_flag=True, help="Only show the difference.")
@yes_option
@project_option
@json_option
def write(file: Path | None, dry_run: bool, yes: bool, as_json: bool, **options: Any) -> None:
    """Keep chosen rules and lessons in a marked section of AGENTS.md.

    Those that are there already are brought up to date. It shows the difference and asks first.
    `import` takes back what is edited there.
    """
    target = Path(os.path.realpath(file)) if file else _agents_file(options["project"])
    old = _read(target)
    proposed = ask("section", text=old, **options)
    new = proposed["text"]
    name = os.path.relpath(target) if target.is_relative_to(Path.cwd().resolve()) else str(target)
    difference = "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm=""))
    if not as_json and (shown := "\n".join(filter(None, [difference, *proposed["notes"]]))):
        say(shown)
    is_wanted = new != old and not dry_run and (yes or (not as_json and _agrees(f"Write this to {name}?")))
    if is_wanted:
        _replace(target, old, new)
    if new == old:
        told = f"There is nothing to change in {name}. To add memories, give their ids, --rules or --lessons."
    else:
        told = f"Wrote {name}." if is_wanted else "Nothing was written."
    result = {"file": str(target), "written": is_wanted, "diff": difference, "notes": proposed["notes"]}
    report(result, as_json, lambda _: told)


def _agrees(question: str) -> bool:
    try:
        return click.confirm(question)
    except click.Abort:
        raise Fault("Nothing was written. Where nobody can answer, give --yes.") from None


def _agents_file(project: str | None) -> Path:
    if not (folder := folder_of(project)):
        raise Fault("That project's folder is not known. Name the file with --file.")
    root = repository_root(folder).resolve()
    if not (file := Path(os.path.realpath(root / "AGENTS.md"))).is_relative_to(root):
        raise Fault(f"AGENTS.md is a link to {file}, outside the repository. To write there, name it with --file.")
    return file


def _read(file: Path) -> str:
    """Its byte order mark and its line ends stay in the text, so that they are written again."""
    if not file.parent.is_dir():
        raise Fault(f"There is no folder {file.parent}.")
    if not file.exists():
        return ""
    if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
        raise Fault(f"{file} is not an ordinary file of at most {MAX_FILE_BYTES >> 20} MiB.")
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError as error:
        raise Fault(f"{file} is not UTF-8 text. Save it as UTF-8, and try again.") from error


def _replace(file: Path, old: str, new: str) -> None:
    """In one step, so that a full disk cannot cut the user's file short."""
    if _read(file) != old:
        raise Fault(f"{file} has changed meanwhile, so nothing was written. Run the command again.")
    if not file.exists():
        file.write_bytes(new.encode())
        return
    if not os.access(file, os.W_OK):
        raise Fault(f"{file} is read-only.")
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(shutil.copy2(file, folder))
        draft.write_bytes(new.encode())
        if _OWNERSHIP(draft.stat()) == _OWNERSHIP(file.stat()):
            draft.replace(file)
        else:  # Replacing it would change its owner, or part it from its other names.
            file.write_bytes(new.encode())


COMMANDS = (rules,)
