"""Gives each of the hook's requests to the part that answers it."""

import os
from contextlib import suppress

from msgspec.structs import replace

from pipeline.errors import Fault
from workers.hook.capturing import Captures
from workers.hook.channel import offered_tools
from workers.hook.command import Conversation, run_command
from workers.hook.context import Context
from workers.hook.deletes import Deletes
from workers.hook.protocol import (
    Abilities,
    Borrow,
    Capture,
    Command,
    End,
    Json,
    Offered,
    Recall,
    Repay,
    Request,
    Spent,
    Tool,
)
from workers.hook.recalling import RECALL_SECONDS, STARTING_SECONDS, Recalls, with_notice
from workers.hook.tools import Tools, read_only_mode, require_on
from workers.hosts.dsh import kept_out


class Hook:
    def __init__(self, context: Context) -> None:
        self._context, deletes = context, Deletes()
        self._recalls = Recalls(self._context)
        self._captures = Captures(self._context, deletes)
        self._tools = Tools(self._context, deletes)

    def answer(self, request: Request) -> Json:
        reply = self._answer(request)
        with suppress(Fault, OSError):  # Then the reply tells of that fault already.
            if request.options and (warning := self._context.settings(request)[1]):
                return reply | {"warning": warning}
        return reply

    def wake_worker(self) -> None:
        # The capture is safe in the queue, and the next recall tells the user why no worker starts.
        with suppress(Fault, OSError):
            self._context.client.start()

    def abort_model_requests(self) -> None:
        if self._context.has_opened("model_requests"):
            self._context.model_requests.close()

    def leave(self) -> None:
        if self._context.has_opened("client"):
            self._context.client.settle()
        if self._captures.has_queued:
            self.wake_worker()

    def _answer(self, request: Request) -> Json:
        context = self._context
        match request:
            case Recall():
                return self._recalls.answer(request)
            case Capture():
                return {"queued": self._captures.capture(request)}
            case End():
                settings, caller, _ = context.place(request)
                return context.client.call("end", {}, caller) if settings.writes and settings.distills else {}
            case Abilities():
                settings, caller, _ = context.place(request)
                patience = {"timeout": RECALL_SECONDS, "start_timeout": STARTING_SECONDS}
                return context.client.call("installed", {}, caller, **patience) if settings.reads else {}
            case Offered():
                return {"tools": offered_tools()}
            case Borrow():
                settings = context.place(request).settings
                may_ask = settings.writes and settings.distills
                return context.model_requests.next_request(request.provider, request.model) if may_ask else {}
            case Repay():
                step = context.model_requests.submit_reply(request.loan, request.answer)
                return with_notice(step["result"], context.place(request).settings) if "result" in step else step
            case Spent():
                for call in request.calls if context.place(request).settings.reads else ():
                    context.activity.note_call("main", call.outcome, call.tokens, retry=call.retry)
                return {}
            case Tool():
                return self._tools.call(request)
            case Command():
                return {"text": self._command(request)}
        return self._warm(request)

    def _warm(self, request: Request) -> Json:
        context = self._context
        # Asked now, so that a fork of this fork inherits even if this one never has a turn.
        context.is_incognito(request)
        settings, caller, folder = context.place(request)
        if settings.reads:
            context.client.start()
            context.queue, context.distill_queue  # noqa: B018 (opened now, the first turn is as quick as the rest)
            name = os.fsencode(folder.absolute()).decode(errors="replace")
            context.client.call("warm", {"folder": name} if settings.writes else {}, caller)
        return {"ready": settings.reads}

    def _command(self, request: Command) -> str:
        context = self._context
        settings, caller, _ = context.place(request)
        require_on(settings)
        user = replace(caller, session=None, read_only=read_only_mode(settings))
        conversation = Conversation(request.session, caller.incognito, user, context.client, context.activity)
        text = run_command(request.input, conversation)
        if (hidden := context.is_incognito(request)) != conversation.incognito:
            kept_out.record_incognito(request.session, hidden)
        return text
