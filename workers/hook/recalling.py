"""The hook's `recall`: for a prompt, for the opening brief, and for what the agent is doing in mid-turn."""

import time
from functools import partial

from msgspec.structs import replace

from pipeline.capture.paths import from_root
from pipeline.log import log_beside
from pipeline.settings import Settings
from workers.hook.command import recall_notice
from workers.hook.context import Context, Place, explain
from workers.hook.late_lessons import Awaited, arrived, awaited_lessons
from workers.hook.protocol import Json, Recall
from workers.hosts.dsh.home import loaded_instructions

RECALL_SECONDS = 0.5
STARTING_SECONDS = 5
COMMAND_CHARS = 4000
"""Of a longer command only the start is matched. The rest is mostly a file that it writes."""
_NOTHING: Json = {"text": "", "memories": []}


class Recalls:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._awaited: dict[str, Awaited] = {}

    def answer(self, request: Recall) -> Json:
        try:
            return self._answer(request)
        except Exception as error:  # The turn goes on without memory, whatever the cause.
            if self._context.has_opened("client"):
                log_beside(self._context.client.home, "recall", ran=False, nothing=type(error).__name__)
            return _NOTHING | {"fault": explain(error)}

    def _answer(self, request: Recall) -> Json:
        settings, caller, folder = self._context.place(request)
        if not (settings.reads and settings.auto_recall):
            if settings.reads and (request.prompt or request.standing):
                log_beside(self._context.client.home, "recall", ran=False, nothing="autoRecall is off")
            return _NOTHING
        request, is_private = self._context.privacy.recall(request)
        place = Place(settings, replace(caller, incognito=caller.incognito or is_private, turn=request.turn), folder)
        if not request.session or request.subagent or request.files or request.all_commands():
            return self._ask(request, place, is_private)
        return self._ask_with_late_lessons(request, request.session, place, is_private)

    def _ask_with_late_lessons(self, request: Recall, session: str, place: Place, is_private: bool) -> Json:
        """The worker adds new lessons to any recall. While some are on their way, `awaiting` asks for one at each step.

        Such an empty request reaches the worker only once they have come.
        """
        awaited, receipts = self._awaited.get(session), frozenset[int]()
        if request.standing:
            awaited = awaited_lessons(self._context, place.caller.project, session)
        elif not awaited:
            return self._ask(request, place, is_private)
        elif receipts := arrived(self._context, awaited):
            awaited = awaited._replace(receipts=awaited.receipts - receipts)
            if not (request.prompt or request.failure):
                request = replace(request, prompt=awaited.prompt, can_lend=False)
        has_occasion = request.prompt or request.failure or request.standing or receipts
        reply = self._ask(request, place, is_private) if has_occasion else _NOTHING
        if not awaited.receipts or time.monotonic() > awaited.until:
            self._awaited.pop(session, None)
            return reply
        self._awaited[session] = awaited._replace(prompt="" if is_private else request.prompt or awaited.prompt)
        return reply | {"awaiting": True}

    def _ask(self, request: Recall, place: Place, is_private: bool) -> Json:
        settings, arguments = place.settings, self._arguments(request, place)
        left = STARTING_SECONDS - max(request.waited, 0)
        ask = partial(self._context.client.call, caller=place.caller, timeout=RECALL_SECONDS, start_timeout=left)
        if settings.recall_mode == "ranked" or is_private or not (request.can_lend and request.prompt):
            return with_notice(ask("recall", arguments), settings)
        seconds = {"seconds": settings.navigate_seconds}
        reply = self._context.model_requests.track(ask("navigate", arguments | seconds))
        return _NOTHING | reply | seconds if "loan" in reply else with_notice(reply["result"], settings)

    def _arguments(self, request: Recall, place: Place) -> Json:
        settings, secrets = place.settings, self._context.secrets.of(request.session)
        arguments = {
            "prompt": request.prompt,
            "previous": request.previous,
            "failure": request.failure,
            "files": [from_root(file, place.folder) for file in request.files if file],
            "commands": [secrets.redact(line[: 2 * COMMAND_CHARS])[:COMMAND_CHARS] for line in request.all_commands()],
            "seen": request.seen,
            "standing": request.standing,
            "subagent": request.subagent,
            "limit": settings.recall_limit,
            "tokens": settings.recall_tokens,
            "brief_tokens": settings.brief_tokens,
        }
        first_turn = request.first_turn
        if first_turn is None and request.turn is not None:
            # A brief is asked for when the context is new, and otherwise the earlier turns are taken to be in it.
            first_turn = request.turn if request.standing else 0
        if request.session and first_turn is not None:
            arguments |= {"session": request.session, "first_turn": first_turn}
        return arguments | {"known": loaded_instructions(place.folder) if request.known is None else request.known}


def with_notice(recalled: Json, settings: Settings) -> Json:
    """Adds all that the user is to read as `notice`. The worker's own lines, which no setting hides, are `news` too."""
    news = recalled.get("notice")
    told = recall_notice(recalled["memories"]) if recalled["memories"] and settings.recall_notice else None
    lines = {"notice": "\n".join(filter(None, [news, told])), "news": news}
    return recalled | {name: text for name, text in lines.items() if text}
