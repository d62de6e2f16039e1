"""Reads Gemini CLI's transcripts, as they were first written: later patches only trim what its model is sent."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

from pipeline.chat.messages import ChatModel
from workers.hosts.transcripts import (
    Answer,
    Entries,
    Entry,
    Header,
    Json,
    Mark,
    Prompt,
    Tools,
    call_entries,
    first_header,
    read_rows,
    split_context,
)

_TOOLS: Tools = {
    "run_shell_command": ("run", "command"),
    "read_file": ("read", "file_path"),
    "replace": ("edit", "file_path"),
    "write_file": ("edit", "file_path"),
}
_CONTEXT = "<hook_context>", "</hook_context>"
_ADDED = re.compile(r"<session_context>|<state_snapshot>|System: |Please continue\.\Z")
_FILES = "--- Content from referenced files ---"
_WRAPPER = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\s*\Z")
_STATUS = re.compile(r"(?:\n(?:Exit Code|Signal|Background PIDs|Process Group PGID): [^\n]{0,200}){1,4}\Z")
_FAILED = re.compile(r"\n(?:Exit Code: -?[1-9]|Signal: [^(])")


class _Start(Struct, rename="camel"):
    session_id: str
    start_time: str
    kind: str | None = None


class _Call(Struct):
    id: str
    name: str
    status: str
    args: Json = {}
    result: Any = None


class _Row(Struct, rename="camel"):
    id: str = ""
    type: str = ""
    timestamp: datetime | None = None
    content: list[Json] | str = ""
    display_content: list[Json] | str | None = None
    model: str | None = None
    tool_calls: list[_Call] = []


def logs_folder(own: Path) -> Path:
    return own / "tmp"


def find_logs(folder: Path) -> list[Path]:
    """A conversation of the older format is among them, to be reported, unless it has been converted."""
    files = folder.glob("*/chats/session-*.json*")
    return sorted(
        f for f in files if f.suffix == ".jsonl" or (f.suffix == ".json" and not f.with_suffix(".jsonl").exists())
    )


def memory_folder(log: Path) -> Path | None:
    return log.parent.with_name("memory")


def read_header(file: Path) -> Header | None:
    def read(start: _Start) -> Iterator[Header]:
        named = file.parent.with_name(".project_root")
        cwd = named.read_text(encoding="utf-8").strip() if named.is_file() else None
        yield Header(start.session_id, cwd, start.start_time, start.kind == "subagent")

    return first_header(read_rows(file, _Start, read))


def entries(file: Path) -> Entries:
    return read_rows(file, _Row, _Reader().read)


class _Reader:
    """After compressing, Gemini writes the kept messages again under new ids. Only a real answer names its model."""

    def __init__(self) -> None:
        self._asked: list[Entry] = []
        self._seen: set[str] = set()

    def read(self, row: _Row) -> Iterator[Entry]:
        if row.type == "user":
            self._asked = list(_prompt(row)) or self._asked
        elif row.type == "gemini":
            asked, self._asked = self._asked, []
            if row.model:
                yield from asked
                yield ChatModel("gemini", row.model)
                yield Answer("".join(_texts(row.content)), is_last=not row.tool_calls)
                yield from self._calls(row)
        elif row.type == "error":
            # A prompt that no model has answered is no turn, and its error is not about the turn before it.
            yield from [Mark.INTERRUPTED] * (not self._asked)
        elif row.id and row.type not in ("info", "warning"):
            raise ValueError(row.type)

    def _calls(self, row: _Row) -> Iterator[Entry]:
        """A row is written again whenever one of its calls gets further."""
        for call in row.tool_calls:
            if call.status in ("success", "error") and call.id not in self._seen:
                self._seen.add(call.id)
                yield from _result(call)


def _prompt(row: _Row) -> Iterator[Entry]:
    if not isinstance(row.content, str) and any("functionResponse" in part for part in row.content):
        return
    text, shown = split_context("\n".join(_texts(row.content)), *_CONTEXT)
    if row.display_content:  # What was typed, without the files that it names.
        text = "".join(_texts(row.display_content))
    if text.startswith(_CONTEXT[0]):  # A hook's context at a headless start.
        text = text.partition(_CONTEXT[1])[2]
    if not _ADDED.match(text):
        yield from (Prompt(text.partition(_FILES)[0].strip(), row.timestamp, row.id), shown)


def _result(call: _Call) -> Iterator[Entry]:
    parts = call.result if isinstance(call.result, list) else []
    response: Json = next((part["functionResponse"]["response"] for part in parts if "functionResponse" in part), {})
    output, shown = split_context(str(response.get("error") or response.get("output") or ""), *_CONTEXT)
    yield shown
    output, failed = _WRAPPER.sub("", output), call.status == "error"
    if call.name == "run_shell_command":
        if failed:
            return  # It was refused, and never ran.
        status = _STATUS.search(output, max(len(output) - 1000, 0))
        failed = bool(status and _FAILED.search(status[0]))
        output = output[: status.start() if status else None].removeprefix("Output: ").removeprefix("(empty)")
    yield from call_entries(_TOOLS, call.name, call.args, output, failed=failed)


def _texts(content: list[Json] | str) -> list[str]:
    return (
        [content] if isinstance(content, str) else [p["text"] for p in content if "text" in p and not p.get("thought")]
    )
