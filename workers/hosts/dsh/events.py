"""Reads one turn out of DSH's raw events, live or from a log. DSH 0.1.5 and 0.2.1 differ only in tool results."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from pipeline.errors import Fault
from pipeline.language.shell import DENIAL
from pipeline.text import well_formed

_FAILED = re.compile(r"\[(?:exit code: -?[1-9]\d*|timed out after \d+ms|killed by signal: \w+)\]\s*\Z")


class Call(Struct, frozen=True):
    tool: str
    arguments: str = ""
    """JSON, as the model wrote it."""
    output: str = ""
    failed: bool = False

    def argument(self, name: str) -> str:
        try:
            value = json.loads(self.arguments)[name]
        except (ValueError, LookupError, TypeError, RecursionError):
            return ""
        return well_formed(value) if isinstance(value, str) else ""


class Turn(Struct, frozen=True, kw_only=True):
    """Nothing here is redacted yet."""

    request: str
    result: str
    calls: tuple[Call, ...] = ()
    completed: bool = True
    said_at: datetime | None = None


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


def parse_turn(events: Iterable[dict[str, Any]]) -> Turn:
    try:
        return _parse(events)
    except (msgspec.ValidationError, LookupError, TypeError, ValueError, OverflowError, OSError) as error:
        raise Fault(f"The turn's events are not in a form that DSH writes ({type(error).__name__}).") from error


def _parse(events: Iterable[dict[str, Any]]) -> Turn:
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
                calls[data["callId"]] = Call(str(data["name"]), str(data["arguments"]), failed=True)
            case "tool/result":
                message = msgspec.convert(event["data"]["message"], _Block)
                if not message.tool_call_id and isinstance(message.content, list):
                    message = message.content[0]
                if call := calls.pop(message.tool_call_id, None):
                    output = message.words()
                    failed = message.is_error or bool(_FAILED.search(output[-80:]))
                    # A call that a guard stopped never ran, so it is no failure and no evidence.
                    if not (message.is_error and output.startswith(f"Error: {DENIAL}")):
                        answered.append(Call(call.tool, call.arguments, output, failed))
            case "turn/end":
                completed = event["data"]["reason"]["kind"] == "completed"
    request = "\n".join(requests)
    return Turn(
        request=request, result=result, calls=(*answered, *calls.values()), completed=completed, said_at=said_at
    )
