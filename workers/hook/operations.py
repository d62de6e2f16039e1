"""What the hook does for each request."""

import os
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pipeline.activity.usage import Usage
from pipeline.caller import Caller
from pipeline.capture.candidate import distill_job, read_turn, worth_storing
from pipeline.domain.turn import RawTurn
from pipeline.errors import Fault
from pipeline.evolve.firings import queue_firings
from pipeline.exclusion import is_folder_excluded
from pipeline.home import Home, open_home
from pipeline.language.redact import SecretsBySession
from pipeline.log import log_beside
from pipeline.plugin_options import share_options
from pipeline.project import identify, stamp
from pipeline.queue.broker import Queue
from pipeline.salvage import database_fault
from pipeline.settings import Settings, load_settings, refusal
from workers.client import Client
from workers.hook.command import Conversation, recall_notice, run_command
from workers.hook.model_requests import OpenRequests
from workers.hook.privacy import Privacy
from workers.hook.protocol import Abilities, Borrow, Capture, Command, End, Json, Recall, Repay, Request, Spent, Tool
from workers.hook.tools import Tools, read_only_mode, require_on
from workers.hosts.dsh import kept_out
from workers.hosts.dsh.events import parse_turn
from workers.hosts.dsh.home import loaded_instructions

RECALL_SECONDS = 0.5
STARTING_SECONDS = 5
_NOTHING: Json = {"text": "", "memories": []}


def explain(error: Exception) -> str:
    if isinstance(error, Fault):
        return str(error)
    cause = error.strerror if isinstance(error, OSError) else getattr(error, "sqlite_errorname", None)
    return database_fault(error) or f"The hook failed ({cause or type(error).__name__}). Run `evolving-memory doctor`."


class Hook:
    """The files are opened on first use, so that a fault in one is told in a reply."""

    def __init__(self) -> None:
        self._captured = False
        self._secrets = SecretsBySession()
        self._privacy = Privacy()

    @cached_property
    def _client(self) -> Client:
        return Client(open_home())

    @cached_property
    def _queue(self) -> Queue:
        return Queue(self._client.home)

    @cached_property
    def _activity(self) -> Usage:
        activity = Usage(self._client.home)
        kept_out.restore_incognito(activity)
        return activity

    @cached_property
    def _tools(self) -> Tools:
        return Tools(self._client)

    @cached_property
    def _requests(self) -> OpenRequests:
        return OpenRequests(self._client)

    def answer(self, request: Request) -> Json:
        reply = self._answer(request)
        with suppress(Fault, OSError):  # Then the reply tells of that fault already.
            if request.options and (warning := self._settings(request)[1]):
                return reply | {"warning": warning}
        return reply

    def _answer(self, request: Request) -> Json:
        match request:
            case Recall():
                try:
                    return self._recall(request)
                except Exception as error:  # The turn goes on without memory, whatever the cause.
                    if "_client" in vars(self):
                        log_beside(self._client.home, "recall", ran=False, nothing=type(error).__name__)
                    return _NOTHING | {"fault": explain(error)}
            case Capture():
                return {"queued": self._capture(request)}
            case End():
                settings, caller = self._place(request)
                return self._client.call("end", {}, caller) if settings.writes and settings.distills else {}
            case Abilities():
                settings, caller = self._place(request)
                patience = {"timeout": RECALL_SECONDS, "start_timeout": STARTING_SECONDS}
                return self._client.call("installed", {}, caller, **patience) if settings.reads else {}
            case Borrow():
                settings, _ = self._place(request)
                may_ask = settings.writes and settings.distills
                return self._requests.next_request(request.provider, request.model) if may_ask else {}
            case Repay():
                step = self._requests.submit_reply(request.loan, request.answer)
                return _with_notice(step["result"], self._place(request)[0]) if "result" in step else step
            case Spent():
                for call in request.calls if self._place(request)[0].reads else ():
                    self._activity.note_call("main", call.outcome, call.tokens, retry=call.retry)
                return {}
            case Tool():
                return self._tool(request)
            case Command():
                return {"text": self._command(request)}
        return self._warm(request)

    def wake_worker(self) -> None:
        # The capture is safe in the queue, and the next recall tells the user why no worker starts.
        with suppress(Fault, OSError):
            self._client.start()

    def abort_model_requests(self) -> None:
        if "_requests" in vars(self):
            self._requests.close()

    def leave(self) -> None:
        if "_client" in vars(self):
            self._client.settle()
        if self._captured:
            self.wake_worker()

    def _settings(self, request: Request) -> tuple[Settings, str | None]:
        home = self._client.home
        return _settings(home, stamp(str(home.config)), msgspec.json.encode(request.options))

    def _place(self, request: Request) -> tuple[Settings, Caller]:
        settings, warning = self._settings(request)
        with suppress(OSError):  # On a full disk recall still works, and a capture says what is wrong.
            share_options(self._client.home, request.options | ({"distill": False} if warning else {}))
        if not (folder := request.cwd or settings.project_root):
            raise Fault("This conversation has no folder. Set `projectRoot` to say which project it belongs to.")
        caller = identify(_path(folder), request.project)
        if is_folder_excluded(settings.exclude_projects, _path(folder), caller):
            settings = replace(settings, enabled=False)
        return settings, replace(caller, session=request.session, incognito=self._is_incognito(request))

    def _is_incognito(self, request: Request) -> bool:
        return request.session is not None and self._activity.inherit_incognito(request.session, request.parent)

    def _warm(self, request: Request) -> Json:
        # Asked now, so that a fork of this fork inherits even if this one never has a turn.
        self._is_incognito(request)
        settings, caller = self._place(request)
        if settings.reads:
            self._client.start()
            self._queue  # noqa: B018 (opened now, the first capture is as quick as the rest)
            folder = str(Path(request.cwd or settings.project_root or "").expanduser().absolute())
            self._client.call("warm", {"folder": folder} if settings.writes else {}, caller)
        return {"ready": settings.reads}

    def _recall(self, request: Recall) -> Json:
        settings, caller = self._place(request)
        if not (settings.reads and settings.auto_recall):
            if settings.reads:
                log_beside(self._client.home, "recall", ran=False, nothing="autoRecall is off")
            return _NOTHING
        request, is_private = self._privacy.recall(request)
        caller = replace(caller, incognito=caller.incognito or is_private)
        arguments = {
            "prompt": request.prompt,
            "previous": request.previous,
            "failure": request.failure,
            "seen": request.seen,
            "standing": request.standing,
            "limit": settings.recall_limit,
            "tokens": settings.recall_tokens,
        }
        if request.session and request.first_turn is not None:
            arguments |= {"session": request.session, "first_turn": request.first_turn}
        if request.standing:
            arguments["known"] = loaded_instructions(_path(request.cwd or settings.project_root or ""))
        left = STARTING_SECONDS - max(request.waited, 0)
        ask = partial(self._client.call, caller=caller, timeout=RECALL_SECONDS, start_timeout=left)
        if settings.recall_mode == "ranked" or is_private or not (request.can_lend and request.prompt):
            return _with_notice(ask("recall", arguments), settings)
        reply = self._requests.track(ask("navigate", arguments | {"seconds": settings.navigate_seconds}))
        if "loan" in reply:
            return _NOTHING | reply | {"seconds": settings.navigate_seconds}
        return _with_notice(reply["result"], settings)

    def _tool(self, request: Tool) -> Json:
        settings, caller = self._place(request)
        hidden = self._secrets.of(request.session).hide_in_arguments(request.arguments, request.said)
        request, is_private = self._privacy.tool(replace(request, arguments=hidden))
        # The calls that store no text, such as a delete, still go through.
        stays_here = is_private and request.name == "memory_search"
        return self._tools.call(request, settings, replace(caller, incognito=caller.incognito or stays_here))

    def _capture(self, request: Capture) -> bool:
        if request.events is not None:
            turn = parse_turn(request.events)
        elif request.request is not None:
            turn = RawTurn(request=request.request, result=request.result)
        else:
            raise Fault("A capture needs either `events`, or `request` and `result`.")
        settings, caller = self._place(request)
        if (request.stopped or request.loaded) and settings.writes and not self._is_incognito(request):
            queue_firings(self._queue, (request.session, request.turn), turn, request.stopped, request.loaded)
        secrets = self._secrets.of(request.session)
        secrets.learn(turn.request)  # Even from what is not kept, since a later turn may repeat it.
        public = self._privacy.turn(request, turn)
        # A tool that the model calls from a script leaves no `tool/call` event.
        if not settings.captures or (request.session, request.turn) in self._tools.deleting_turns:
            kept_out.record_turn(self._activity, request.session, request.turn)
            return False
        if public is None or caller.incognito:
            return False
        if not (read := read_turn(public, replace(caller, turn=request.turn), settings, secrets)):
            return False
        job = worth_storing(read)
        if job and not settings.distills:
            self._activity.keep_from_models(request.session)
        distill = distill_job(read, request.provider, request.model) if settings.distills else None
        if job or distill:
            self._queue.enqueue_turn(job, distill)
            self._captured = True
        return job is not None

    def _command(self, request: Command) -> str:
        settings, caller = self._place(request)
        require_on(settings)
        user = replace(caller, session=None, read_only=read_only_mode(settings))
        conversation = Conversation(request.session, self._is_incognito(request), user, self._client, self._activity)
        text = run_command(request.input, conversation)
        if (hidden := self._is_incognito(request)) != conversation.incognito:
            kept_out.record_incognito(request.session, hidden)
        return text


@lru_cache(maxsize=16)
def _settings(home: Home, _config_stamp: object, options: bytes) -> tuple[Settings, str | None]:
    """With what to tell the user about any options that are refused."""
    given = msgspec.json.decode(options)
    return load_settings(home, given), refusal(home, given)


@lru_cache(maxsize=256)
def _path(folder: str) -> Path:
    if "\0" in folder:
        raise Fault("`cwd` is not a path.")
    # DSH sends the name as UTF-8, which the locale may not be.
    return Path(os.fsdecode(folder.encode())).expanduser()


def _with_notice(recalled: Json, settings: Settings) -> Json:
    """The worker's own notice, if it has one, is shown whatever `recallNotice` says."""
    noticed = recalled["memories"] and settings.recall_notice
    notices = [recalled.get("notice"), recall_notice(recalled["memories"]) if noticed else None]
    return recalled | {"notice": "\n".join(filter(None, notices))} if any(notices) else recalled
