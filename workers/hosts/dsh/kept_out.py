"""A second record of what was kept out, as ids, in DSH's home beside the logs that it is about.

With it an opt-out outlasts a damaged activity file, and holds in a data folder that was restored from a backup.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from pipeline.activity.events import Activity
from workers.hosts.dsh.home import dsh_home


def record_turn(activity: Activity, session: str, turn: int) -> None:
    if turn not in activity.kept_out(session):
        _append("turns", session, turn)
        activity.keep_out(session, turn)


def record_incognito(session: str, hidden: bool) -> None:
    _append("incognito", session, int(hidden))


def restore_turns(activity: Activity) -> None:
    for session, turn in _read("turns"):
        activity.keep_out(session, turn)


def restore_incognito(activity: Activity) -> None:
    for session, hidden in dict(_read("incognito")).items():
        if activity.incognito(session) is None:
            activity.set_incognito(session, bool(hidden))


def _file(name: str) -> Path:
    return dsh_home() / "evolving-memory-kept-out" / f"{name}.jsonl"


def _append(name: str, session: str, value: int) -> None:
    with suppress(OSError):  # Without DSH's home there are no logs, and the activity file has it in any case.
        _file(name).parent.mkdir(mode=0o700, exist_ok=True)
        with _file(name).open("ab") as file:
            file.write(f"\n{json.dumps([session, value])}".encode())  # A line that was torn spoils no other.


def _read(name: str) -> Iterator[tuple[str, int]]:
    with suppress(OSError):
        for line in _file(name).read_bytes().splitlines():
            with suppress(ValueError, msgspec.DecodeError):
                yield msgspec.json.decode(line, type=tuple[str, int])
