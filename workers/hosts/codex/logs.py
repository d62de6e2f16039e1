"""Reads Codex's transcripts. Only its completed items are the conversation: other rows mix in what Codex added."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from msgspec import Raw, Struct

from pipeline.chat.messages import ChatModel
from pipeline.domain.turn import Call
from workers.hosts.transcripts import (
    Addition,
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
    first_header,
    read_rows,
)

_TOOLS: Tools = {"shell": ("run", "command")}


class _Row(Struct):
    type: str
    timestamp: datetime
    payload: Raw


class _Meta(Struct):
    id: str
    cwd: str
    source: Any = None
    model_provider: str | None = None
    forked_from_id: str | None = None


class _Message(Struct):
    type: str
    role: str = ""


def logs_folder(own: Path) -> Path:
    return own


def find_logs(folder: Path) -> list[Path]:
    return sorted([*folder.glob("sessions/*/*/*/rollout-*.jsonl*"), *folder.glob("archived_sessions/rollout-*.jsonl*")])


def memory_folder(log: Path) -> Path | None:
    """None: Codex keeps one folder of memories for all projects, and nothing says which each is about."""
    return None


def read_header(file: Path) -> Header | None:
    def read(row: _Row) -> Iterator[Header]:
        meta = decode(bytes(row.payload), _Meta)
        is_subagent = isinstance(meta.source, dict) and "custom" not in meta.source
        yield Header(meta.id, meta.cwd, row.timestamp.isoformat(), is_subagent, meta.forked_from_id)

    return first_header(read_rows(file, _Row, read))


def entries(file: Path) -> Entries:
    return read_rows(file, _Row, _Reader().read)


class _Reader:
    def __init__(self) -> None:
        self._session = self._turn = self._provider = self._model = ""

    def read(self, row: _Row) -> Iterator[Entry]:
        payload = bytes(row.payload)
        if row.type == "session_meta" and not self._session:
            meta = decode(payload, _Meta)
            self._session, self._provider = meta.id, meta.model_provider or "openai"
        elif row.type == "turn_context":
            self._model = str(decode(payload, Json)["model"])
        elif row.type == "event_msg":
            yield from self._event(decode(payload, Json), row.timestamp)
        elif row.type == "response_item" and (role := decode(payload, _Message).role) in ("developer", "assistant"):
            if role == "developer":
                yield Shown(_text(decode(payload, Json)["content"]))
            elif not self._turn:  # An answer without a completed item before it, as older versions wrote.
                yield Answer("")

    def _event(self, event: Json, at: datetime) -> Iterator[Entry]:
        if event["type"] == "thread_settings_applied":
            self._provider = event["thread_settings"].get("model_provider_id", self._provider)
        elif event["type"] == "turn_aborted":
            yield Mark.INTERRUPTED
        elif event["type"] == "item_completed" and event["item"]["type"] != "UserMessage":
            yield from _work(event["item"])
        elif event["type"] == "item_completed":
            earlier, self._turn = self._turn, str(event["turn_id"])
            text = _text(event["item"]["content"])
            yield Addition(text) if earlier == self._turn else Prompt(text, at, self._turn)
            yield ChatModel(f"codex:{self._provider}", self._model)
            yield from [Mark.COPIED] * (event.get("thread_id", self._session) != self._session)


def _work(item: Json) -> Iterator[Entry]:
    failed = item.get("status") != "completed"
    match item["type"]:
        case "AgentMessage":
            yield Answer(_text(item["content"]), is_last=item.get("phase") != "commentary")
        case "CommandExecution" if item["status"] != "declined" and item.get("source") != "user_shell":
            yield from _command(item, failed=failed or bool(item.get("exit_code")))
        case "FileChange":
            yield from (
                Call("edit", change.get("move_path") or file, failed=failed) for file, change in item["changes"].items()
            )
        case "McpToolCall":
            output = _text((item.get("result") or {}).get("content", []))
            yield from call_entries({}, f"{item['server']}__{item['tool']}", {}, output, failed=failed)


def _command(item: Json, *, failed: bool) -> Iterator[Entry]:
    """Codex reads files through the shell, and says which."""
    words, output = item["command"], item.get("aggregated_output") or ""
    is_script = len(words) > 2 and words[-2].lower() in ("-c", "-lc", "-command", "/c")
    yield from call_entries(
        _TOOLS, "shell", {"command": words[-1] if is_script else " ".join(words)}, output, failed=failed
    )
    folder = item.get("cwd", "")
    folder = url2pathname(urlsplit(folder).path) if folder.startswith("file:") else folder
    for part in item.get("parsed_cmd", ()) if not failed else ():
        if part["type"] == "read":
            yield Call("read", str(PurePath(folder, part["path"])))


def _text(content: list[Json]) -> str:
    return "\n".join(part["text"] for part in content if "text" in part)
