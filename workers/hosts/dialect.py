"""Claude Code, Codex and Gemini CLI have hooks of one design. A dialect holds what differs, and translates."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pipeline.errors import Fault

Json = dict[str, Any]
Moment = Literal["start", "compacted", "prompt", "before", "after", "stop", "end", "call"]

SERVER = "evolving-memory"
"""The name of our MCP server in the agent's settings."""
EVENT_TOOL = "hook_event"
"""The tool through which hooks reach that server."""
TAIL_BYTES = 2 << 20


@dataclass(frozen=True, kw_only=True)
class Dialect:
    moments: Mapping[str, Moment]
    """By the names of the events that we hook."""
    shells: tuple[str, ...]
    """The tools that run their argument `command`."""
    files: Mapping[str, Callable[[Json], list[str]]]
    """For each tool that reads or edits, the paths in its arguments."""
    own_tool: str
    """A pattern for what it puts in front of the names of our tools."""
    failure: Callable[[Json], str]
    """From the event that follows a call: what it printed if it failed, or else nothing."""
    deny: Callable[[str], Json]
    """The output that stops a call, for this reason."""
    takes_context: Callable[[Json], bool] = lambda event: True
    """Whether what we add at this event reaches the model."""
    own_words: Callable[[str], str] = lambda prompt: prompt
    """The prompt without what the agent put into it."""
    subagent: Callable[[Json], str | None] = lambda event: None
    """For an event without `agent_id`: the subagent that it is from, if any."""
    added_arguments: tuple[str, ...] = ()
    """Those that it adds to every tool for itself, and passes on all the same."""
    resumes_blocked: bool = False
    """Whether it can resume a conversation whose only prompt was blocked."""
    answers_again: bool = False
    """Whether it may answer after a turn has stopped, with no new prompt, as when a background task ends."""
    summary_tag: bytes = b""
    """If no event tells of compaction: what the summary opens with in the transcript."""
    folder_variable: str = ""
    """Names the folder that the conversation began in, if `cwd` follows the model's shell."""

    def matcher(self, moment: Moment) -> str | None:
        """For the tools whose calls matter at this moment."""
        tools = {"before": [*self.shells, f"{self.own_tool}memory_.*"], "after": [*self.shells, *self.files]}
        return f"^({'|'.join(tools[moment])})$" if moment in tools else None

    def read(self, event: Json) -> Json:
        """The fields of the neutral event."""
        try:
            return self._read(event)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise Fault(f"It is not in a form that this version knows ({type(error).__name__}).") from error

    def write(self, event: Json, reply: Json) -> Json:
        """What the hook prints for a neutral reply."""
        name, output = event.get("hook_event_name", ""), {}
        if reason := reply.get("block"):
            return self.deny(reason) if self.moments[name] == "before" else {"decision": "block", "reason": reason}
        if context := reply.get("context"):
            output = {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}
        return output | ({"systemMessage": reply["notice"]} if reply.get("notice") else {})

    def own_arguments(self, given: Json) -> Json:
        """Of a call of our tools, the same whether a hook or our server is told of it."""
        return {name: value for name, value in given.items() if value is not None and name not in self.added_arguments}

    def _read(self, event: Json) -> Json:
        moment = self.moments[event["hook_event_name"]]
        fields: Json = {
            "moment": "compacted" if event.get("source") == "compact" else moment,
            "session": event["session_id"],
            "cwd": event["cwd"],
            "transcript": event.get("transcript_path") or None,
            "subagent": event.get("agent_id") or self.subagent(event),
            "key": event.get("turn_id") or event.get("prompt_id"),
            "takesContext": self.takes_context(event),
        }
        match moment:
            case "prompt":
                return fields | {"prompt": self.own_words(event["prompt"]), "summary": self._summary(event)}
            case "before":
                return fields | self._call(event)
            case "after":
                return fields | self._call(event) | {"failure": self.failure(event), "summary": self._summary(event)}
        return fields | {"answer": event.get("last_assistant_message") or event.get("prompt_response")}

    def _summary(self, event: Json) -> str:
        """The id of the message that holds the latest summary."""
        with suppress(OSError, ValueError):
            written = tail(event.get("transcript_path") or "") if self.summary_tag else b""
            if written and (at := written.rfind(self.summary_tag)) >= 0:
                return written[:at].rpartition(b'"id":"')[2].partition(b'"')[0][:64].decode()
        return ""

    def _call(self, event: Json) -> Json:
        tool, given = event["tool_name"], event["tool_input"]
        # Through an MCP server, Claude Code sends an object as its text.
        arguments = json.loads(given) if isinstance(given, str) else given
        if own := re.match(self.own_tool, tool):
            return {"tool": tool[own.end() :], "arguments": self.own_arguments(arguments)}
        if tool in self.shells:
            return {"command": arguments["command"]}
        return {"files": self.files[tool](arguments) if tool in self.files else []}


def argument(name: str) -> Callable[[Json], list[str]]:
    return lambda arguments: [arguments[name]]


def tail(transcript: str) -> bytes:
    with Path(transcript).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        return file.read()


def deny_permission(reason: str) -> Json:
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": decision}
