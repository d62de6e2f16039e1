"""Recall for a prompt, ranked or navigated, and the record of how it went."""

import time
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from pipeline.activity.events import Trace
from pipeline.log import log
from pipeline.recall.navigate import MOST_TITLES, Navigation, top_nodes
from pipeline.recall.query import understand
from pipeline.recall.recall import Recalled, RecallRequest, Shared, is_usable, traced_recall
from pipeline.recall.render import MOST_SUMMARIES
from pipeline.recall.search import Hit, refreshed, search
from pipeline.store.catalog import Path, is_within
from workers.operations.call import Call
from workers.operations.chat import NextStep
from workers.operations.declare import operation
from workers.operations.projects import new_hints


@operation("recall")
def recall_for_prompt(call: Call, arguments: RecallRequest) -> Recalled:
    started = time.perf_counter()
    _note_prompt(call, arguments)
    with call.service.foreground():
        recalled, trace = traced_recall(arguments, call.service.models, call.reading, shared=_ask_team(call, arguments))
    seconds = time.perf_counter() - started
    call.afterwards.append(lambda: _note(call, "ranked", seconds, trace))
    return _with_hints(call, arguments, recalled)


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
        recalled, trace = traced_recall(arguments, service.models, call.reading, picked, _ask_team(call, arguments))
        _note(call, "fallback" if picked is None else "navigated", time.monotonic() - started, trace)
        return _with_hints(call, arguments, recalled)

    with service.foreground():
        query = understand(arguments.prompt, service.models, previous=arguments.previous)
        with call.reading() as caches:
            hits, nodes = search(caches, query, limit=MOST_TITLES), top_nodes(caches)
    if not (hits := [hit for hit in hits if is_usable(hit, arguments)]):
        return NextStep(result=finish(None))
    navigation = Navigation(arguments.prompt, arguments.previous, started + arguments.seconds, under, finish)
    return NextStep(loan=service.lending.open_request(navigation.ask(hits, nodes)))


def _with_hints(call: Call, request: RecallRequest, recalled: Recalled) -> Recalled:
    hints = [] if request.failure else new_hints(call)
    return replace(recalled, notice="\n".join(hints)) if hints else recalled


def _note_prompt(call: Call, request: RecallRequest) -> None:
    if call.caller.session and (request.prompt or request.standing):
        call.service.pacing.note_prompt(call.project, call.caller.session)


def _ask_team(call: Call, request: RecallRequest) -> Shared | None:
    return call.service.team.recall(call, request) if call.service.team else None


def _note(call: Call, mode: str, seconds: float, trace: Trace) -> None:
    milliseconds = round(seconds * 1000, 2)
    depths = dict(zip(("titles", "summaries", "contents"), trace.depths, strict=True))
    log("recall", ran=True, mode=mode, milliseconds=milliseconds, found=trace.found, **depths, nothing=trace.nothing)
    if trace.scores:
        call.service.usage.note_used(trace.scores)
    if call.caller.session:
        call.service.activity.note_recall(call.project, call.caller.session, milliseconds, mode, trace)
