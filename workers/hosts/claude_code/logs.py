"""Reads Claude Code's transcripts."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from pipeline.chat.messages import ChatModel
from pipeline.exchange.reading import BadLine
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
    read_rows,
)

_TOOLS: Tools = {
    "Bash": ("run", "command"),
    "PowerShell": ("run", "command"),
    "Read": ("read", "file_path"),
    "Edit": ("edit", "file_path"),
    "MultiEdit": ("edit", "file_path"),
    "Write": ("edit", "file_path"),
    "NotebookEdit": ("edit", "notebook_path"),
}
_EXIT_CODE = re.compile(r"Exit code -?\d+\b")
# Claude Code writes much as the user that the user never said, and wraps it in a tag such as <ide_selection>.
_OWN_WORDS = re.compile(
    r"\s*<(?:system-reminder|task-notification|teammate-message|(?:local-command|bash)-\w+|ide_\w+)\b"
)
_COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.S)


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Json = {}
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _Message(Struct):
    content: list[_Block] | str
    model: str = ""
    stop_reason: str | None = None


class _Row(Struct, rename="camel"):
    type: str
    timestamp: str = ""
    cwd: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: Json | None = None
    is_sidechain: bool = False
    is_meta: bool | None = None
    is_compact_summary: bool = False
    is_api_error_message: bool = False
    prompt_id: str | None = None
    requested_model: str = ""
    origin: Any = None
    message: Raw = Raw(b"null")
    attachment: Raw = Raw(b"{}")

    def ran_in(self) -> str | None:
        """A fork's copy of an answer still names the conversation that it was given in."""
        return self.request_session_id or (self.forked_from or {}).get("sessionId") or self.session_id


def logs_folder(own: Path) -> Path:
    return own / "projects"


def find_logs(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*.jsonl"))


def memory_folder(log: Path) -> Path | None:
    return log.with_name("memory")


def read_header(file: Path) -> Header | None:
    """None if nothing has been said yet."""
    header, damage = None, None
    for _, row in read_rows(file, _Row, lambda row: [row]):
        if isinstance(row, BadLine):
            damage = damage or row
        elif row.type in ("user", "assistant"):
            header = header or Header(file.stem, row.cwd, row.timestamp, row.is_sidechain)
            if row.type == "assistant":
                if row.ran_in() in (None, file.stem):
                    break
                header = header._replace(parent=row.ran_in())
    if header is None and damage:
        raise damage
    return header


def entries(file: Path) -> Entries:
    calls: dict[str, _Block] = {}

    def read(row: _Row) -> Iterator[Entry]:
        if row.is_sidechain or row.is_compact_summary:
            return
        if row.type == "assistant":
            yield from _answered(row, calls)
            yield from [Mark.COPIED] * (row.ran_in() not in (None, file.stem))
        elif row.type == "user":
            yield from _said(row, calls)
        elif row.type == "attachment":
            yield from _attached(decode(bytes(row.attachment), Json))

    return read_rows(file, _Row, read)


def _blocks(row: _Row) -> tuple[_Message, list[_Block]]:
    message = decode(bytes(row.message), _Message)
    return message, [_Block("text", message.content)] if isinstance(message.content, str) else message.content


def _answered(row: _Row, calls: dict[str, _Block]) -> Iterator[Entry]:
    message, blocks = _blocks(row)
    if row.is_api_error_message or message.model == "<synthetic>":
        yield from [Mark.INTERRUPTED] * row.is_api_error_message
        return
    yield ChatModel("claude-code", row.requested_model or message.model)
    asked = {block.id: block for block in blocks if block.type == "tool_use"}
    calls |= asked
    text = "\n".join(block.text for block in blocks if block.type == "text")
    yield Answer(text, is_last=bool(text) and not asked and message.stop_reason != "tool_use")


def _said(row: _Row, calls: dict[str, _Block]) -> Iterator[Entry]:
    blocks = _blocks(row)[1]
    results = [block for block in blocks if block.type == "tool_result"]
    for result in results:
        if call := calls.pop(result.tool_use_id, None):
            yield from _result(call, _text(result.content), failed=bool(result.is_error))
    if results or row.is_meta or not _is_human(row.origin):
        return
    texts = [block.text for block in blocks if block.type == "text"]
    text = "\n".join(each for each in texts if not _OWN_WORDS.match(each))
    if texts and not text:
        return
    if text.startswith("[Request interrupted by user"):
        yield Mark.INTERRUPTED
        return
    if is_command := text.startswith(("<command-name>", "<command-message>")):
        text = " ".join(words for _, words in _COMMAND.findall(text)).strip()
    yield Prompt(text, datetime.fromisoformat(row.timestamp), row.prompt_id or "", needs_answer=is_command)


def _result(call: _Block, output: str, *, failed: bool) -> Iterator[Entry]:
    if failed and call.name in ("Bash", "PowerShell"):
        if not (code := _EXIT_CODE.match(output)):
            return  # It was refused or interrupted, which says nothing about the command.
        output = output[code.end() :]
    yield from call_entries(_TOOLS, call.name, call.input, output, failed=failed)


def _attached(attachment: Json) -> Iterator[Entry]:
    if attachment.get("type") == "hook_additional_context":
        yield Shown(_text(attachment.get("content")))
    elif attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
        text = _text(attachment.get("prompt"))
        if _is_human(attachment.get("origin")) and not (attachment.get("isMeta") or _OWN_WORDS.match(text)):
            yield Addition(text)


def _is_human(origin: Any) -> bool:
    return not isinstance(origin, dict) or origin.get("kind") == "human"


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(each if isinstance(each, str) else each.get("text", "") for each in content)
    return content if isinstance(content, str) else ""
