"""Stops a command once for each approved guard that it matches. DSH's plugin does the same by itself."""

import json
from collections.abc import Collection, Sequence

from pipeline.language.shell import matches
from workers.hook.protocol import Json
from workers.hosts.dsh.events import DENIAL


def matching(abilities: Sequence[Json], command: str) -> list[Json]:
    return [each for each in abilities if each["kind"] == "guard" and matches(each["command"], each["unless"], command)]


def note_firings(stopped: dict[str, str], guards: Sequence[Json], warned: Collection[str], command: str) -> list[Json]:
    """Returns the guards that stop this command. `stopped` gains them, or else the command as their repeat."""
    due = [guard for guard in guards if guard["id"] not in warned]
    repeated = [] if due else [guard for guard in guards if stopped.get(guard["id"]) == ""]
    stopped |= {guard["id"]: "" for guard in due} | {guard["id"]: command for guard in repeated}
    return due


def denial(guards: Sequence[Json]) -> str:
    notes = " ".join(json.dumps(guard["text"], ensure_ascii=False) for guard in guards)
    return f"{DENIAL} Its note: {notes} If the command is right after all, repeat it and it will run."
