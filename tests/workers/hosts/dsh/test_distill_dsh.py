"""Consolidation in real DSH, with a scripted model."""

import json
import threading

import pytest

from tests.support.chat_model import LESSONS, TURNS
from tests.support.dsh import frames, needs_new_dsh
from tests.support.product import eventually
from workers.hosts.dsh.mock_model import Failure

pytestmark = pytest.mark.dsh

HANG = "The integration tests hang again"
REPLY = json.dumps({"lessons": [LESSONS[0] | {"turns": [1]}], "handoff": {"about": "The integration tests hang"}})


@pytest.fixture
def dsh(dsh, product):
    product.cli("worker", "start")
    dsh.side_call = lambda request: REPLY
    return dsh


def totals(product):
    return {total["purpose"]: total for total in product.json("usage")["totals"]}


def side_calls(dsh):
    return [request for request in dsh.model.requests if not request.is_step]


def lessons(product):
    return [memory for memory in product.memories() if memory["content"] == LESSONS[0]["text"]]


def use_a_custom_provider(dsh):
    """One that is declared by hand, with OpenAI's wire format."""
    route = {"apiKeyEnv": "DEEPSEEK_API_KEY", "api": "openai-completions", "baseURL": dsh.model.url}
    dsh.patches.append({"id": "llm-pi-ai", "config": {"providers": {"own": route | {"models": [{"id": "local"}]}}}})
    return {"provider": "own", "model": "local"}


@pytest.mark.parametrize("is_custom", [False, pytest.param(True, marks=needs_new_dsh)], ids=["deepseek", "custom"])
def test_a_turn_becomes_a_lesson_for_a_new_conversation_despite_an_outage(dsh, product, is_custom):
    faults = [Failure(400), Failure(402)] if is_custom else [Failure(429, retry_after=7)]
    dsh.side_call = lambda request: faults.pop(0) if faults else REPLY
    with dsh.running(**use_a_custom_provider(dsh) if is_custom else {}) as say:
        say(*TURNS[0])
        product.ask("end", session="talk")
        eventually(lambda: lessons(product))
        say(HANG, session="later")
        (frame,) = frames(dsh.steps[-1])
        call = side_calls(dsh)[-1]
    assert "they wait for Redis" in frame
    assert "They waited for Redis" not in frame
    assert call.body.get("thinking") == (None if is_custom else {"type": "disabled"})
    eventually(lambda: totals(product)["main"]["calls"] == 2)
    assert all(totals(product)[purpose]["uncached"] for purpose in ("main", "consolidation"))
    assert totals(product)["consolidation"]["retried"] == 0
    logged = product.home.joinpath("debug/runtime.jsonl").read_text()
    (stop,) = [line for line in map(json.loads, logged.splitlines()) if "wait" in line]
    assert (stop["reason"], stop["wait"]) == (("balance", 5) if is_custom else ("rate", 7))
    assert not [word for word in ("Redis", "integration", str(product.root)) if word in logged]


def test_one_shot_runs_get_lessons_and_exit_without_waiting(dsh, product):
    dsh.headless(*TURNS[0])
    product.cli("queue", "wait")
    assert (product.json("queue", "status")["waiting"], side_calls(dsh)) == (1, [])

    asked, released = threading.Event(), threading.Event()
    dsh.side_call = lambda request: asked.set() or (released.wait(200) and "")
    try:
        dsh.headless("hello", lambda request: asked.wait(60) and "Hi.")
    finally:
        released.set()
    eventually(lambda: product.json("queue", "list")["jobs"][0]["state"] == "waiting")
    assert totals(product)["consolidation"]["aborted"] == 1

    dsh.side_call = lambda request: REPLY
    dsh.headless("hello", lambda request: eventually(lambda: lessons(product)) and "Hi.")
    assert product.json("queue", "status")["waiting"] == 0


def test_navigated_recall_asks_the_model_and_falls_back_when_it_hangs(dsh, product):
    product.configure('recallMode = "navigated"\ndistill = false')
    product.cli("save", "Staging listens on port 8080")
    released = threading.Event()
    with dsh.running() as say:
        dsh.side_call = lambda request: '{"pick": ["m1"]}'
        say("Write a haiku about autumn")
        assert ("8080" in frames(dsh.steps[-1])[0], len(side_calls(dsh))) == (True, 3)
        product.configure('recallMode = "navigated"\nnavigateSeconds = 0.5\ndistill = false')
        dsh.side_call = lambda request: released.wait(200) and ""
        try:
            say("Which port does staging listen on?", session="later")
        finally:
            released.set()
    assert "8080" in frames(dsh.steps[-1])[0]
    assert (totals(product)["recall"]["calls"], totals(product)["recall"]["aborted"]) == (4, 1)
