"""Commands on patterns, skills and guards."""

import sys
from pathlib import Path

import click

from pipeline.domain.views import marks
from pipeline.errors import Fault
from pipeline.times import local_day, local_time
from workers.cli.common import ask, json_option, project_option, report, say, short, table, yes_option
from workers.client import Json
from workers.hosts.dsh.home import dsh_home

id_argument = click.argument("ability", metavar="ID")


@click.command()
@click.option("--all", "everything", is_flag=True, help="Also those that are retired.")
@project_option
@json_option
def patterns(everything: bool, project: str | None, as_json: bool) -> None:
    """List what several conversations have taught, with the evidence."""
    report(ask("patterns", all=everything, project=project), as_json, _show_patterns)


def _show_patterns(found: Json) -> str:
    def show(pattern: Json) -> str:
        memory = pattern["memory"]
        lines = [f"{short(memory['id'])}  {memory['title']} ({memory['state']}, {memory['scope']})"]
        lines += [f"    {line}" for line in memory["content"].splitlines() if line.strip()]
        lines += [
            f"  - {short(m['id'])}  {local_day(m['saidAt'])}  {marks(m)}{m['title']}" for m in pattern["evidence"]
        ]
        return "\n".join(lines)

    none = "No patterns yet. A lesson or a command fix becomes one when it has come up in three conversations."
    return "\n\n".join(map(show, found["patterns"])) or none


@click.group()
def evolve() -> None:
    """Decide on the skills and guards that are proposed from patterns."""


@evolve.command("list")
@click.option("--all", "everything", is_flag=True, help="Also those that are rejected, rolled back or lapsed.")
@project_option
@json_option
def list_abilities(everything: bool, project: str | None, as_json: bool) -> None:
    """List the project's skills and guards."""

    def show(found: Json) -> str:
        rows = ((short(a["id"]), a["kind"], _state(a), a["name"], a["title"]) for a in found["abilities"])
        return table(("ID", "KIND", "STATE", "NAME", "PATTERN"), rows, "Nothing is proposed or installed.")

    report(ask("abilities", all=everything, project=project), as_json, show)


@evolve.command()
@id_argument
@project_option
@json_option
def show(ability: str, project: str | None, as_json: bool) -> None:
    """Show one in full. A guard is replayed over the commands in DSH's logs."""
    report(_story(ability, project), as_json, _show_story)


def _story(ability: str, project: str | None) -> Json:
    return ask("ability", id=ability, dsh_home=str(dsh_home()), project=project)


def _state(ability: Json) -> str:
    return f"{ability['state']}{' (resting)' if ability['resting'] else ''}"


def _show_story(story: Json) -> str:
    ability = story["ability"]
    lines = [
        f"{short(ability['id'])}  {ability['kind']} {ability['name']}: {_state(ability)}",
        f"Pattern: {short(ability['pattern'])}  {ability['title']}",
    ]
    if ability["kind"] == "guard":
        unless = f", unless it has {' or '.join(ability['unless'])}" if ability["unless"] else ""
        lines += [f"Stops, once: {' '.join(ability['command'])}{unless}", f"Reason: {ability['text']}"]
        replay = "Replay: it matches {matched:,} of {calls:,} logged commands, and {failed:,} of those had failed."
        lines.append(replay.format_map(ability["replay"]))
        for place in story["places"]:
            where = f"{local_day(place['at']) if place['at'] else ''}  {place['session']}, turn {place['turn']}"
            lines.append(f"  {where}  {'failed' if place['failed'] else 'worked'}  {place['command']}")
    else:
        lines += [f"When: {ability['when']}", *(f"    {line}" for line in ability["text"].splitlines())]
    lines.append("Firings: {heeded:,} heeded, {overridden:,} overridden, {failed:,} failed.".format_map(ability))
    lines += [f"  {short(s['entry'])}  {local_time(s['at'])}  {s['action']}: {s['cause']}" for s in story["history"]]
    return "\n".join(lines)


@evolve.command()
@id_argument
@yes_option
@project_option
@json_option
def approve(ability: str, yes: bool, project: str | None, as_json: bool) -> None:
    """Install one, on trial. It holds from the next turn on."""
    story = _story(ability, project)
    say(_show_story(story), err=as_json)
    if not yes and sys.stdin.isatty():
        click.confirm("Install it?", default=True, abort=True, err=True)
    _decide(story["ability"]["id"], "approved", project, as_json)


@evolve.command()
@id_argument
@project_option
@json_option
def reject(ability: str, project: str | None, as_json: bool) -> None:
    """Turn a proposal down. Its pattern stays, and makes no other."""
    _decide(ability, "rejected", project, as_json)


@evolve.command()
@id_argument
@project_option
@json_option
def rollback(ability: str, project: str | None, as_json: bool) -> None:
    """Turn off an installed one, in every agent."""
    _decide(ability, "rolled back", project, as_json)


def _decide(ability: str, step: str, project: str | None, as_json: bool) -> None:
    done = ask("ability_decide", id=ability, step=step, project=project)
    report(done, as_json, lambda _: f"{step.capitalize()}. `evolving-memory undo {short(done['entry'])}` reverses it.")


@evolve.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@project_option
@json_option
def export(folder: Path, project: str | None, as_json: bool) -> None:
    """Write the installed ones as a DSH plugin that needs nothing else."""
    files = ask("abilities_export", project=project)["files"]
    if folder.is_dir() and any(folder.iterdir()) and not (folder / "abilities.json").is_file():
        raise Fault(f"{folder} holds other files. Name a new folder, or that of an earlier export.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    hint = f"Written to {folder}. DSH loads it with `--patch {folder / 'cordis.patch.yml'}`."
    report({"folder": str(folder), "files": sorted(files)}, as_json, lambda _: hint)


COMMANDS = (patterns, evolve)
