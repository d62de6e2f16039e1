"""Reads opencode's conversations. They share one database, so each is named by its id alone.

The database also holds the user's accounts. Only its sessions, messages and parts are ever read.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from pipeline.chat.messages import ChatModel
from pipeline.domain.turn import Call
from pipeline.errors import Fault
from pipeline.exchange.reading import BadLine
from workers.hosts.transcripts import (
    UNKNOWN_FORM,
    WRONG_SHAPE,
    Answer,
    Entries,
    Entry,
    Header,
    Json,
    Mark,
    Prompt,
    Shown,
    Tools,
    call_entries,
    decode,
    split_context,
)

_TOOLS: Tools = {
    "bash": ("run", "command"),
    "read": ("read", "filePath"),
    "edit": ("edit", "filePath"),
    "multiedit": ("edit", "filePath"),
    "write": ("edit", "filePath"),
}
_CONTEXT = "<recalled-memories>", "</recalled-memories>"
_PARTS = """
select message.id, message.data, part.data from message join part on part.message_id = message.id
where message.session_id = ? order by message.time_created, message.id, part.id"""
# A fork names no parent, but its copies keep their times.
_PARENT = """
select other.id from session own, session other
where own.id = ? and other.time_created < own.time_created and exists (
    select 1 from message where session_id = other.id and time_created = (
        select max(time_created) from message where session_id = own.id and time_created < own.time_created))
order by other.time_created limit 1"""


def database() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser()
    return data / "opencode" / (os.environ.get("OPENCODE_DB") or "opencode.db")


def logs_folder(own: Path) -> Path:
    return database().parent


def find_logs(folder: Path) -> list[Path]:
    return [Path(session) for (session,) in _rows("select id from session order by id")]


def memory_folder(log: Path) -> Path | None:
    return None


def read_header(file: Path) -> Header | None:
    query = "select directory, time_created, parent_id from session where id = ?"
    for folder, created, above in _rows(query, file.name):
        parent = next((parent for (parent,) in _rows(_PARENT, file.name)), None)
        return Header(file.name, folder, _time(created).isoformat(), above is not None, parent)
    return None


def entries(file: Path) -> Entries:
    """A message's place stands for the line."""
    for (created,) in _rows("select time_created from session where id = ?", file.name):
        messages = groupby(_rows(_PARTS, file.name), key=lambda row: row[:2])
        commands: set[str] = set()
        for place, ((key, data), rows) in enumerate(messages, start=1):
            try:
                message, parts = decode(data, Json), [decode(row[2], Json) for row in rows]
                if message["role"] == "user" and _is_command(parts):
                    commands.add(key)
                elif message["role"] == "user":
                    yield from ((place, entry) for entry in _said(key, message, parts, created))
                elif message["parentID"] not in commands:
                    yield from ((place, entry) for entry in _answered(message, parts))
            except WRONG_SHAPE:
                yield place, BadLine(place, UNKNOWN_FORM)


def _is_command(parts: list[Json]) -> bool:
    """A plugin has carried it out, and kept it from the model."""
    typed = [part for part in parts if part["type"] == "text" and not part.get("synthetic")]
    return bool(typed) and all(part.get("ignored") for part in typed)


def _said(key: str, message: Json, parts: list[Json], session_created: int) -> Iterator[Entry]:
    texts = [part for part in parts if part["type"] == "text"]
    own = [part for part in texts if not part.get("synthetic")]
    if own:
        text, created = "\n".join(part["text"] for part in own), message["time"]["created"]
        # Undoing removes messages, and the next turn must not take the number of one that is stored.
        least = (created - session_created) // 1000 if "memoryAfterUndo" in (own[0].get("metadata") or ()) else 1
        yield Prompt(_unquoted(text), _time(created), key, least)
        yield ChatModel(f"opencode:{message['model']['providerID']}", message["model"]["modelID"])
        yield from [Mark.COPIED] * (created < session_created)
    yield from (Shown(part["text"]) for part in texts if part.get("synthetic"))


def _answered(message: Json, parts: list[Json]) -> Iterator[Entry]:
    if message.get("summary"):
        return
    for part in parts:
        if part["type"] == "tool":
            yield from _result(part["tool"], part["state"])
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    yield Answer(text, is_last=message.get("finish") not in (None, "tool-calls") and not message.get("error"))


def _result(tool: str, state: Json) -> Iterator[Entry]:
    # A command that ends in an error was refused or interrupted. One that fails is `completed`.
    if state["status"] != "completed" and (state["status"] != "error" or tool == "bash"):
        return
    details = state.get("metadata") or {}
    output, shown = split_context(state.get("output") or state.get("error") or "", *_CONTEXT)
    yield shown
    if tool == "apply_patch":
        yield from (Call("edit", file.get("movePath") or file["filePath"]) for file in details.get("files", ()))
    else:
        failed = state["status"] == "error" or details.get("exit", 0) != 0
        yield from call_entries(_TOOLS, tool, state["input"], output.removeprefix("(no output)"), failed=failed)


def _unquoted(text: str) -> str:
    """`opencode run` puts quotes around an argument that has a space."""
    inner = text[1:-1]
    is_quoted = text[:1] == text[-1:] == '"' and " " in inner and inner.count('"') == inner.count('\\"')
    return inner.replace('\\"', '"') if is_quoted else text


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _rows(query: str, *values: str) -> Iterator[Any]:
    if not (file := database()).is_file():
        return
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as db:
            yield from db.execute(query, values)
    except sqlite3.Error as error:
        raise Fault(f"opencode's database cannot be read by this version ({error}).") from error
