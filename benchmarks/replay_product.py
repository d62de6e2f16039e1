"""Takes a history through the installed hook, with the requests that DSH's plugin makes."""

import json
import time
from datetime import timedelta
from typing import NamedTuple

from benchmarks.history import Entry, Handed
from pipeline.domain.records import SHORT_ID, now
from pipeline.home import Home
from pipeline.settings import load_settings
from pipeline.tasks import open_queue

PROJECT = "history"
PREVIOUS_CHARS = 1000
LONGEST_SPAN = timedelta(170)
"""A longer history is squeezed into this, so that none of its turns has expired."""
RECALL_TRIES = 5
STALLED_SECONDS, POLL_SECONDS = 300, 0.02


class ReplayFailed(Exception):
    """The figures would not be those of a working product."""


class Replayed(NamedTuple):
    handed: list[Handed]
    memories: list[dict]
    """As they are exported at the end."""
    rules: list[frozenset[str]]
    """The source turns of each standing rule."""
    rejected: set[str]
    """The turns that are marked as rejected."""


def replay_product(product, history):
    """It distills if the product's settings name an endpoint."""
    product.cli("worker", "start")
    home, when, replies = Home(product.home), _clock(history), []
    queue, settings = open_queue(home), load_settings(home)
    for turns in history.conversations():
        replies += _converse(product, turns, when)
        _wait(queue, distills=bool(settings.distill and settings.endpoint_url))
    return _replayed(history, replies, product.memories())


def _clock(history):
    """Moves the history's times so that it ends a day ago."""
    times, end = [turn.time for turn in history.turns.values()], now() - timedelta(1)
    last = max(times)
    scale = LONGEST_SPAN / max(last - min(times), LONGEST_SPAN)
    return lambda turn: end - (last - turn.time) * scale


def _converse(product, turns, when):
    """Yields the turn, the occasion and the reply, for each recall that hands something over."""
    conversation, seen, previous = {"project": PROJECT, "session": turns[0].session}, [], ""
    for turn in turns:
        here = conversation | {"turn": turn.turn}
        for occasion, fields in _occasions(turn, previous):
            reply = _recall(product, {"prompt": "", "firstTurn": 1, "seen": seen} | here | fields)
            if reply["text"]:
                seen += [{key: memory[key] for key in ("id", "version")} for memory in reply["memories"]]
                yield turn.id, occasion, reply
        product.ask("capture", **here, events=_events(turn, when(turn)), provider="replay", model="replay")
        previous = "\n".join(text[-PREVIOUS_CHARS:] for text in (turn.request, turn.result))
    product.ask("end", **conversation)


def _occasions(turn, previous):
    # The plugin asks for the brief and the first prompt at once. Here they are apart, to be scored apart.
    if turn.turn == 1:
        yield "opening", {"standing": True}
    yield "prompt", {"prompt": turn.request, "previous": previous}
    for call in turn.calls:
        yield ("command", {"command": call.command}) if call.tool == "bash" else ("file", {"files": [call.path]})
        if call.failed:
            yield "failure", {"failure": call.output}


def _recall(product, fields):
    """On a busy machine a recall can miss its deadline, which says nothing about what it would have given."""
    for _ in range(RECALL_TRIES):
        if not (reply := product.ask("recall", **fields)).get("fault"):
            return reply
        time.sleep(0.5)
    raise ReplayFailed(f"Recall fails in turn {fields['turn']} of {fields['session']}: {reply['fault']}")


def _events(turn, at):
    """The turn as DSH logs it."""

    def message(text, **fields):
        return {"content": [{"type": "text", "text": text}], **fields}

    events = [("user/message", message(turn.request, source={"kind": "user"}))]
    for number, call in enumerate(turn.calls):
        arguments = json.dumps({"command": call.command} if call.tool == "bash" else {"file_path": call.path})
        output = f"{call.output}\n[exit code: 1]" if call.failed else "(no output)"
        events.append(("tool/call", {"callId": str(number), "name": call.tool, "arguments": arguments}))
        events.append(("tool/result", {"message": message(output, toolCallId=str(number))}))
    events.append(("assistant/message", {"message": message(turn.result)}))
    events.append(("turn/end", {"reason": {"kind": "completed" if turn.result else "aborted"}}))
    return [{"type": kind, "time": round(at.timestamp() * 1000), "data": data} for kind, data in events]


def _wait(queue, *, distills):
    """Reads the queue's file until the conversation's jobs are done."""
    last, changed = None, time.monotonic()
    while left := (status := queue.status()).backlog + status.waiting * distills:
        if left != last:
            last, changed = left, time.monotonic()
        elif time.monotonic() - changed > STALLED_SECONDS:
            raise ReplayFailed(
                f"No job has finished in {STALLED_SECONDS} s."
                " Check that the endpoint answers, and that `distillDailyTokens` is enough for the whole history."
            )
        time.sleep(POLL_SECONDS)
    if status.failed:
        raise ReplayFailed(f"{status.failed} jobs have failed.")


def _replayed(history, replies, memories):
    ids = {(turn.session, turn.turn): turn.id for turn in history.turns.values()}
    stored = {memory["id"]: memory for memory in memories}

    def sources(memory):
        places = ((source.get("session"), source.get("turn")) for source in memory.get("sources") or [memory])
        return frozenset(ids[place] for place in places if place in ids)

    def entries(reply):
        for memory_id, text in _split(reply):
            memory = stored.get(memory_id, {})
            yield Entry(text=text, sources=sources(memory), is_turn=memory.get("kind") == "episode")

    return Replayed(
        [Handed(turn=turn, occasion=why, text=r["text"], entries=tuple(entries(r))) for turn, why, r in replies],
        memories,
        [sources(memory) for memory in memories if memory.get("standing") and memory["state"] == "active"],
        {
            turn
            for memory in memories
            if memory["kind"] == "episode" and memory.get("rejected")
            for turn in sources(memory)
        },
    )


def _split(reply):
    """Each memory's id and entry, which runs from its short id to the next one."""
    text, end = reply["text"], None
    starts = {memory["id"]: text.find(memory["id"][:SHORT_ID]) for memory in reply["memories"]}
    parts = []
    for memory_id in sorted(starts, key=starts.get, reverse=True):
        parts.insert(0, (memory_id, text[starts[memory_id] : end]))
        end = starts[memory_id]
    return parts
