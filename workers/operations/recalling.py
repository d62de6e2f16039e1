"""Recall for a prompt, ranked or navigated, and the record of how it went."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from pipeline.activity.events import Trace
from pipeline.log import log
from pipeline.recall.navigate import MOST_TITLES, Navigation, top_nodes
from pipeline.recall.query import understand
from pipeline.recall.recall import Conversation, Recalled, RecallRequest, Shared, is_usable, traced_recall
from pipeline.recall.render import MOST_SUMMARIES
from pipeline.recall.search import Hit, refreshed, search
from pipeline.store.catalog import Path, is_within
from workers.operations.call import Call
from workers.operations.chat import NextStep, stop_notices
from workers.operations.declare import operation
from workers.operations.news import is_untold, new_rules, news_for
from workers.operations.projects import new_hints
from workers.operations.week import note_handover


@operation("recall")
def recall_for_prompt(call: Call, arguments: RecallRequest) -> Recalled:
    started = time.monotonic()
    _note_prompt(call, arguments)
    with call.service.foreground():
        return _recall(call, arguments, "ranked", started)


class Navigate(RecallRequest, frozen=True, kw_only=True):
    seconds: Annotated[float, Meta(gt=0, le=60)] = 8


@operation("navigate")
def navigate(call: Call, arguments: Navigate) -> NextStep:
    """The first model request, or the result at once if there is nothing to pick from."""
    started, service = time.monotonic(), call.service
    _note_prompt(call, arguments)

    def under(path: Path) -> list[Hit]:
        with call.reading() as caches:
            paths = [node.path for node in caches[0].nodes() if is_within(node.path, path)][:MOST_SUMMARIES]
            filed = [Hit(memory, 0, {}) for at in paths for memory in caches[0].filed(at, MOST_SUMMARIES)]
            hits = refreshed(caches, filed)
        return [hit for hit in hits if is_usable(hit, arguments)]

    def finish(picked: list[Hit] | None) -> Recalled:
        return _recall(call, arguments, "fallback" if picked is None else "navigated", started, picked, later=False)

    with service.foreground():
        query = understand(arguments.prompt, service.models, previous=arguments.previous)
        with call.reading() as caches:
            hits, nodes = search(caches, query, limit=MOST_TITLES), top_nodes(caches)
    if not (hits := [hit for hit in hits if is_usable(hit, arguments)]):
        return NextStep(result=finish(None))
    navigation = Navigation(arguments.prompt, arguments.previous, started + arguments.seconds, under, finish)
    return NextStep(loan=service.dispatcher.open_request(navigation.ask(hits, nodes)))


def _recall(
    call: Call,
    request: RecallRequest,
    mode: str,
    started: float,
    picked: Sequence[Hit] | None = None,
    later: bool = True,
) -> Recalled:
    """`later` leaves the bookkeeping until the reply has gone."""
    session, shared = call.caller.session, _ask_team(call, request)
    with call.reading() as caches:
        at, is_news = time.time(), None if request.standing else news_for(call, caches)
    conversation = Conversation(session or request.session, call.caller.branch, is_news, partial(is_untold, call))
    recalled, trace = traced_recall(request, call.service.models, call.reading, conversation, picked, shared)
    notices = [recalled.notice]
    is_opening = bool(request.standing or request.prompt)
    if session and (is_opening or is_news):
        with suppress(sqlite3.OperationalError):  # On a full disk recall still works.
            if request.standing or is_news:
                call.service.activity.note_brief(session, at)
            with call.reading() as caches:
                notices += [] if request.subagent else new_rules(call, caches)
        notices += [*new_hints(call), *stop_notices(call)] if is_opening else []
    notices += call.service.team.notices(call) if call.service.team and is_opening and not request.subagent else []
    # Most tool calls concern no lesson, and leave no record.
    if is_opening or request.failure or recalled.memories or not (request.files or request.commands):
        notes = (
            partial(_note, call, mode, time.monotonic() - started, trace),
            partial(note_handover, call, request, recalled),
        )
        for note in notes:
            if later:
                call.afterwards.append(note)
            else:
                note()
    return replace(recalled, notice="\n".join(filter(None, notices)) or None)


def _note_prompt(call: Call, request: RecallRequest) -> None:
    if call.caller.session and (request.prompt or request.standing) and not request.subagent:
        call.service.pacing.note_prompt(call.project, call.caller.session)


def _ask_team(call: Call, request: RecallRequest) -> Shared | None:
    return call.service.team.recall(call, request) if call.service.team else None


def _note(call: Call, mode: str, seconds: float, trace: Trace) -> None:
    milliseconds = round(seconds * 1000, 2)
    counts = {"found": trace.found, "given": len(trace.scores)}
    log("recall", ran=True, mode=mode, milliseconds=milliseconds, **counts, nothing=trace.nothing)
    if trace.scores:
        call.service.usage.note_used(trace.scores)
    if session := call.caller.session:
        turn, agent = call.caller.turn, call.caller.agent
        call.service.activity.note_recall(call.project, session, milliseconds, mode, trace, turn=turn, agent=agent)
