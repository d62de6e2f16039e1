"""Answers the neutral events of every agent but DSH, whose plugin does this part itself."""

import os
import re
import sqlite3
import threading
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec.structs import replace

from pipeline.activity.conversations import Conversations, Progress
from pipeline.capture.paths import repository_root
from pipeline.domain.records import derived_id
from pipeline.errors import Fault
from pipeline.language.shell import simple_commands
from pipeline.log import describe
from pipeline.plugin_options import shared_options
from workers.hook import guards
from workers.hook.context import Context, explain
from workers.hook.logged import Transcripts
from workers.hook.operations import Hook
from workers.hook.protocol import MAX_TARGETS, Command, Event, Json, Recall, Tool, Warm
from workers.hook.recalling import RECALL_SECONDS, STARTING_SECONDS
from workers.hook.talk import Heard, Talk
from workers.hosts.dsh import kept_out
from workers.hosts.host import load_host
from workers.hosts.instructions import read_instructions

FIXES_A_TURN = 2
INCOGNITO_NOW = "That was a command to evolving-memory, which now keeps nothing of this conversation. Only say so."
FAILURE_CHARS, PROMPT_CHARS = 4000, 200_000
MOST_CONVERSATIONS, MOST_SEEN, MOST_WORDS, MOST_FOLDERS = 256, 2000, 64, 4

# These agents keep slash commands to themselves, so ours are whole prompts. The bare word could be an answer.
_ID = "[0-9a-f]{4,32}"
_COMMAND = re.compile(
    rf"/?memory +(?:status|(off|on|(?:wrong|everywhere) +{_ID}"
    rf"|forget +(?:conversation|{_ID})(?: +(?:from +\d+|spare .+|confirm))?))[.。]?",
    re.I,
)
_SLASHED = re.compile(r"(?<![\w/.~])/memory(?:(?= (?:off|on|wrong|everywhere|forget)\b)|(?=[.,]?(?:\s|$))(?P<bare>))")


class Agents:
    def __init__(self, context: Context, hook: Hook) -> None:
        self._context, self._hook = context, hook
        self._heard = lru_cache(MOST_CONVERSATIONS)(lambda session: Heard())
        self._finding = threading.Lock()

    @cached_property
    def _conversations(self) -> Conversations:
        return Conversations(self._context.client.home)

    @cached_property
    def _transcripts(self) -> Transcripts:
        return Transcripts(self._context, self._hook, self._conversations)

    def answer(self, event: Event) -> Json:
        """Only a tool's call can fail. Whatever else goes wrong, the turn goes on."""
        if event.moment == "start":  # A fault that belongs to no one event stands until the next conversation.
            self.note_run(event.agent, "")
        try:
            return self._answer(event)
        except Exception as error:
            if not isinstance(error, Fault):
                self.note_run(event.agent, "", f"A hook failed: {describe(error)}.")
            cause = _as_typed(explain(error))
            if event.moment == "call":
                return {"error": cause}
            # Whoever asks for privacy must not be left to think that they have it.
            if event.moment == "prompt" and _COMMAND.fullmatch(event.prompt.strip()):
                return {"block": cause}
            return {"notice": f"Memory is out of order: {cause}"} if event.moment in ("prompt", "stop") else {}

    def note_run(self, agent: str, part: str, fault: str | None = None) -> None:
        with suppress(sqlite3.Error, OSError):  # Answering the event tells the user of that.
            self._conversations.note_run(agent, part, fault)

    def _answer(self, event: Event) -> Json:
        event = self._placed(event)
        with self._finding:
            heard = self._heard(event.session)
        with heard.lock:
            known = self._conversations.progress(event.session) or Progress()
            talk = Talk(event, load_host(event.agent), self._context.place(event), known, heard)
            # No step waits for a worker that is starting.
            if event.moment in ("before", "after") and not (talk.place.settings.reads and self._context.client.start()):
                return {}
            try:
                self._catch_up(talk)
                if event.moment != "call":
                    return self._follow(talk)
            finally:
                with suppress(sqlite3.OperationalError):  # On a full disk recall still works.
                    if talk.progress != known:
                        self._conversations.note_progress(event.session, talk.progress)
        return self._call(talk)

    def _placed(self, event: Event) -> Event:
        """With the caller's own variables in force, and a subagent as a conversation of its own."""
        mode, cwd = event.variables.get("EVOLVING_MEMORY_MODE"), Path(event.cwd or "")
        event = replace(
            event,
            options=shared_options(self._context.client.home) | ({"mode": mode} if mode else {}),
            project=event.project or event.variables.get("EVOLVING_MEMORY_PROJECT"),
            files=[*event.files, *(_files_in(event.command, cwd) if event.moment == "after" else ())][:MAX_TARGETS],
        )
        # The model's shell takes the conversation along only into another worktree of its repository.
        if event.began and event.began != event.cwd:
            first, now = (self._context.place(replace(event, cwd=each)) for each in (event.began, event.cwd))
            is_other_project = first.caller.project != now.caller.project
            if is_other_project or repository_root(first.folder) == repository_root(now.folder):
                event = replace(event, cwd=event.began)
        if event.subagent:
            return replace(event, session=f"{event.session}/{event.subagent}", parent=event.session, transcript="")
        return event

    def _catch_up(self, talk: Talk) -> None:
        heard, event, is_new = talk.heard, talk.event, not talk.progress.settled
        # A fork's transcript may come to be only in its first turn.
        is_unsure = (is_new and event.moment not in ("before", "after")) or (event.tool and heard.said is None)
        if heard.prompts == talk.progress.prompts and not is_unsure:
            return
        if is_new and not event.parent and (header := self._transcripts.header(talk)) and header.parent:
            talk.event = replace(event, parent=header.parent)
            talk.place = self._context.place(talk.event)
        if talk.place.settings.reads and heard.prompts is None and not event.subagent:
            self._hook.wake_worker()
            threading.Thread(target=self._warm, args=(talk.request(Warm),), daemon=True).start()
        self._transcripts.catch_up(talk)

    def _warm(self, request: Warm) -> None:
        with suppress(Exception):  # Whatever is wrong, the first recall says so.
            self._hook.answer(request)

    def _follow(self, talk: Talk) -> Json:
        event = talk.event
        if event.moment == "compacted" or event.summary not in ("", talk.progress.summary):
            talk.advance(briefed=False, seen=(), first_turn=talk.progress.settled + 1, summary=event.summary)
            self._end(talk)
        match event.moment:
            case "start" if not event.subagent:  # The last run may have been killed in mid-turn.
                return self._transcripts.settle(talk) if talk.progress.open else {}
            case "start" | "compacted":
                return self._recall(talk) if event.takes_context else {}
            case "before":
                return self._guard(talk)
            case "after":
                return self._remind(talk)
            case _ if event.subagent:  # Its prompt is the model's word, and its work is part of its parent's turn.
                return self._recall(talk) if event.moment == "prompt" else {}
            case "prompt":
                return self._prompt(talk)
            case "stop":
                return self._transcripts.settle(talk)
        reply = self._transcripts.settle(talk)
        self._end(talk)
        return reply

    def _prompt(self, talk: Talk) -> Json:
        prompt, heard = talk.event.prompt, talk.heard
        is_addition = bool(talk.progress.open and talk.event.key) and talk.event.key == heard.key
        if typed := _COMMAND.fullmatch(prompt.strip()):
            return self._command(talk, (typed[1] or "").lower(), in_mid_turn=is_addition)
        opens = bool(prompt.strip()) and not is_addition
        talk.advance(prompts=talk.progress.prompts + 1, open=talk.progress.open + opens, fixes=0, noticed=False)
        heard.said = f"{heard.said or ''}\n{prompt}" if is_addition else prompt
        heard.prompts, heard.key = talk.progress.prompts, talk.event.key
        if not talk.place.settings.captures:
            kept_out.record_turn(self._context.activity, talk.event.session, talk.progress.turn)
        return self._recall(talk, prompt=_ends(prompt, PROMPT_CHARS), previous=heard.previous, waited=0)

    def _command(self, talk: Talk, line: str, *, in_mid_turn: bool) -> Json:
        # A turn that broke off must not change sides when the conversation does. One that still runs is cut short
        # only by a command that decides what is kept.
        if not in_mid_turn or line.startswith(("off", "on", "forget")):
            self._transcripts.settle(talk)
            talk.advance(open=0)
        text, dialect = _as_typed(self._hook.answer(talk.request(Command, input=line))["text"]), talk.host.dialect
        # Otherwise a run that means to resume this conversation would get another, which is remembered.
        if line == "off" and dialect and not (dialect.resumes_blocked or talk.progress.settled):
            return {"context": INCOGNITO_NOW, "notice": text}
        return {"block": text}

    def _remind(self, talk: Talk) -> Json:
        event = talk.event
        if not event.takes_context:
            return {}
        failure = _ends(event.failure.strip(), FAILURE_CHARS) if talk.progress.fixes < FIXES_A_TURN else ""
        reply = self._recall(talk, failure=failure, command=event.command)
        talk.advance(fixes=talk.progress.fixes + bool(failure and "context" in reply))
        return reply

    def _recall(self, talk: Talk, **occasion: object) -> Json:
        """Only a prompt waits for a worker that is starting. The brief goes with the first recall that works."""
        event, progress, folder = talk.event, talk.progress, talk.place.folder
        # An agent loads a subfolder's instructions when it comes to work there.
        folders = dict.fromkeys([folder, *((folder / file).parent for file in event.files[:MOST_FOLDERS])])
        loaded = dict.fromkeys(file for each in folders for file in talk.host.instructions(event.variables, each))
        fields = {
            "files": event.files,
            "turn": progress.turn,
            "first_turn": progress.first_turn,
            "seen": [{"id": memory, "version": version} for memory, version in progress.seen],
            "standing": not progress.briefed,
            "subagent": bool(event.subagent),
            "known": read_instructions(loaded, follow_imports=talk.host.follows_imports),
            "waited": STARTING_SECONDS,
        }
        reply = self._hook.answer(talk.request(Recall, **fields | occasion))
        if fault := reply.get("fault"):
            if event.moment != "prompt" or (mark := derived_id(fault)) in progress.told:
                return {}
            talk.advance(told=(*progress.told, mark))
            return {"notice": f"Memory is out of order: {fault}"}
        seen = dict(progress.seen) | {memory["id"]: memory["version"] for memory in reply["memories"]}
        is_on = talk.place.settings.reads and talk.place.settings.auto_recall
        talk.advance(briefed=progress.briefed or is_on, seen=tuple(seen.items())[-MOST_SEEN:])
        talk.advance(noticed=progress.noticed or bool(reply["memories"]))
        told = {"context": reply["text"], "notice": _as_typed(reply.get("news" if progress.noticed else "notice", ""))}
        return {name: text for name, text in told.items() if text}

    def _guard(self, talk: Talk) -> Json:
        if not talk.event.command:
            return {}
        found = guards.matching(self._ask(talk, "installed")["abilities"], talk.event.command)
        if not (due := guards.note_firings(talk.heard.stopped, found, talk.progress.warned, talk.event.command)):
            return {}
        talk.advance(warned=(*talk.progress.warned, *(guard["id"] for guard in due)))
        return {"block": guards.denial(due)}

    def _end(self, talk: Talk) -> None:
        """Has the waiting turns distilled now. A worker that isn't there reads them after their pause."""
        if talk.place.settings.writes and talk.place.settings.distills and talk.progress.settled:
            with suppress(Fault):
                self._ask(talk, "end")

    def _call(self, talk: Talk) -> Json:
        event = talk.event
        fields = {
            "name": event.tool,
            "arguments": event.arguments,
            "can_ask": event.can_ask,
            "approved": event.approved,
        }
        return self._hook.answer(talk.request(Tool, **fields, turn=talk.progress.turn, said=talk.heard.said or ""))

    def _ask(self, talk: Talk, operation: str) -> Json:
        return self._context.client.call(operation, {}, talk.place.caller, timeout=RECALL_SECONDS, start_timeout=0)


def _files_in(command: str, folder: Path) -> list[str]:
    """Codex reads every file through its shell, and the others many."""
    words = [word.strip("\"'") for words in simple_commands(command) for word in words[1:]]
    return list(filter(os.path.isfile, (str(folder / word) for word in dict.fromkeys(words[:MOST_WORDS]))))


def _as_typed(text: str) -> str:
    """Names our commands as they are typed in these agents."""
    text = text.replace("See /memory.", "Send “memory status” for the list.")
    return _SLASHED.sub(lambda found: "memory" if found["bare"] is None else "memory status", text)


def _ends(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n{text[-most // 2 :]}"
