"""Answers what `entry.py` forwards: an event in its agent's own words, or a model's call of one of our tools."""

import json
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from pipeline.domain.records import derived_id
from pipeline.errors import Fault
from pipeline.home import write_private
from workers.hook.agents import Agents
from workers.hook.context import Context
from workers.hook.operations import Hook
from workers.hook.protocol import Event, Json, decode_line, to_request
from workers.hosts.dialect import Dialect
from workers.hosts.host import load_host

EXPECTED_SECONDS = 24 * 3600
"""How long the user may take to allow a call."""
_CONVERSATION = ("session", "subagent", "transcript", "cwd", "began")


class Native:
    def __init__(self, context: Context) -> None:
        self._context, self._agents = context, Agents(context, Hook(context))

    def answer(self, message: bytes) -> Json:
        """The first line says who sends it. The rest is the event, unless that line has a `call`."""
        first, _, event = message.partition(b"\n")
        sender = decode_line(first)
        if (dialect := load_host(sender["agent"]).dialect) is None:
            raise Fault("That agent has no hooks of this kind.")
        return self._call(sender, dialect) if "call" in sender else self._event(sender, dialect, event)

    def _event(self, sender: Json, dialect: Dialect, written: bytes) -> Json:
        name = ""
        try:
            native = decode_line(written)
            name = next((known for known in dialect.moments if known == native.get("hook_event_name")), "")
            event = _event(sender, dialect.read(native) | {"began": sender["variables"].get(dialect.folder_variable)})
        except Fault as fault:
            self._agents.note_run(sender["agent"], name, f"{name or 'An event'} was not understood. {fault}")
            return {}
        # That server is within the model's reach, and so must never be believed about what the user said.
        if sender.get("onlyCalls") and event.moment not in ("before", "after"):
            return {}
        self._agents.note_run(event.agent, name)
        if event.tool:
            noted = {field: getattr(event, field) or None for field in _CONVERSATION}
            write_private(self._expected(sender, event.tool, event.arguments), msgspec.json.encode(noted))
            return {}
        if event.moment in ("stop", "end"):
            self._expect_no_more(event.session)
        reply = self._agents.answer(event)
        return {"output": dialect.write(native, reply), "distil": reply.get("distil"), "cwd": event.began or event.cwd}

    def _call(self, sender: Json, dialect: Dialect) -> Json:
        """No agent tells a server which conversation calls it, but each tells the hook that runs just before.

        A call that no hook has announced is the model's all the same, with no words of the user's to quote.
        """
        call, conversation = sender["call"], {"session": sender["process"], "cwd": sender["folder"]}
        call["arguments"] = dialect.own_arguments(call["arguments"])
        with suppress(OSError, ValueError):
            conversation = json.loads(self._expected(sender, call["tool"], call["arguments"]).read_bytes())
        return self._agents.answer(_event(sender, call | conversation | {"moment": "call"}))

    def _expected(self, sender: Json, tool: str, arguments: Json) -> Path:
        given = json.dumps(arguments, sort_keys=True)
        return self._context.client.home.agents / "calls" / derived_id(sender["agent"], sender["folder"], tool, given)

    def _expect_no_more(self, session: str) -> None:
        for file in (self._context.client.home.agents / "calls").glob("[0-9a-f]*"):
            with suppress(OSError, ValueError):
                is_old = file.stat().st_mtime < time.time() - EXPECTED_SECONDS
                if is_old or json.loads(file.read_bytes())["session"] == session:
                    file.unlink()


def _event(sender: Json, fields: Json) -> Event:
    event = to_request(fields | {"op": "event"} | {name: sender.get(name) for name in ("agent", "variables", "route")})
    assert isinstance(event, Event)
    return event
