"""Reads one turn out of DSH's raw events, live or from a log. DSH 0.1.5 and 0.2.1 differ only in tool results."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.turn import NO_OUTPUT, Action, Call, RawTurn
from pipeline.errors import Fault
from pipeline.text import well_formed

DENIAL = "Stopped once by a guard that the user approved."

_TOOLS: dict[str, tuple[Action, str]] = {
    "bash": ("run", "command"),
    "pwsh": ("run", "command"),
    "read": ("read", "file_path"),
    "edit": ("edit", "file_path"),
    "write": ("edit", "file_path"),
    "str_replace_editor": ("edit", "path"),
}
"""What each of DSH's tools does, and the argument that names its target."""
_FAILED = re.compile(r"\[(?:exit code: -?[1-9]\d*|timed out after \d+ms|killed by signal: \w+)\]\s*\Z")
_MARKER = re.compile(r"^[ \t]*(?:\[(?:stderr|exit code: -?\d+)\]|\(no output\))[ \t]*$", re.M)


class _Block(Struct, rename="camel"):
    """A message, or a part of one. 0.1.5 wraps a tool's result in a part; 0.2.1 has it on the message."""

    type: str = ""
    text: str = ""
    content: "list[_Block] | str" = ""
    source: dict[str, Any] = {}
    tool_call_id: str = ""
    is_error: bool = False

    def words(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(block.text for block in self.content if block.type == "text")


def parse_turn(events: Iterable[dict[str, Any]]) -> RawTurn:
    try:
        return _parse(events)
    except (msgspec.ValidationError, LookupError, TypeError, ValueError, OverflowError, OSError) as error:
        raise Fault(f"The turn's events are not in a form that DSH writes ({type(error).__name__}).") from error


def _parse(events: Iterable[dict[str, Any]]) -> RawTurn:
    requests: list[str] = []
    calls: dict[str, Call] = {}
    answered: list[Call] = []
    result, completed, said_at = "", False, None
    for event in events:
        # Compaction writes earlier messages again, as replacements.
        if isinstance(event.get("surfaceOp"), dict):
            continue
        match event.get("type"):
            case "user/message":
                message = msgspec.convert(event["data"], _Block)
                if message.source.get("kind") == "user":
                    requests.append(message.words())
                    if said_at is None and "time" in event:
                        said_at = datetime.fromtimestamp(event["time"] / 1000, UTC)
            case "assistant/message":
                result = msgspec.convert(event["data"]["message"], _Block).words().strip() or result
            case "tool/call":
                data = event["data"]
                calls[data["callId"]] = _unanswered(str(data["name"]), str(data["arguments"]), data.get("cwd", ""))
            case "tool/result":
                message = msgspec.convert(event["data"]["message"], _Block)
                if not message.tool_call_id and isinstance(message.content, list):
                    message = message.content[0]
                if call := calls.pop(message.tool_call_id, None):
                    output = message.words()
                    failed = message.is_error or bool(_FAILED.search(output[-80:]))
                    # A call that a guard stopped never ran, so it is no failure and no evidence.
                    if not (message.is_error and output.startswith(f"Error: {DENIAL}")):
                        answered.append(replace(call, output=_printed(output, failed), failed=failed))
            case "turn/end":
                completed = event["data"]["reason"]["kind"] == "completed"
    request = "\n".join(requests)
    return RawTurn(
        request=request, result=result, calls=(*answered, *calls.values()), completed=completed, said_at=said_at
    )


def _unanswered(tool: str, arguments: str, folder: str) -> Call:
    """`arguments` is JSON, as the model wrote it. The plugin adds the `folder` if the model has moved to another."""
    if tool not in _TOOLS:
        # Under an MCP client our tools' names have a prefix.
        if tool.endswith("memory_delete"):
            return Call("erase", tool, failed=True)
        return Call("memory" if "memory_" in tool else "other", failed=True)
    action, name = _TOOLS[tool]
    try:
        given = json.loads(arguments)
        target = given[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        target = ""
    if not (target and isinstance(target, str)):
        return Call(action, failed=True)
    if action != "run":
        action = "read" if given.get("command") == "view" else action
        target = str(PurePath(folder, target))
    return Call(action, well_formed(target), failed=True)


def _printed(output: str, failed: bool) -> str:
    """Without the lines that DSH adds to a failure's output."""
    return (_MARKER.sub("", output).strip() or NO_OUTPUT) if failed else output
