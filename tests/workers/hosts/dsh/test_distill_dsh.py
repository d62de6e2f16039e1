"""Consolidation in real DSH, with a scripted model."""

import json
import threading
import time

import pytest

from tests.support.chat_model import TURNS, create
from tests.support.dsh import frames

pytestmark = pytest.mark.dsh

HANG = "The integration tests hang again"


@pytest.fixture
def dsh(dsh, product):
    product.cli("worker", "start")
    dsh.side_call = lambda request: json.dumps([create()])
    return dsh


def eventually(check):
    deadline = time.monotonic() + 60
    while not (found := check()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def totals(product):
    return {total["purpose"]: total for total in product.json("usage")["totals"]}


def side_calls(dsh):
    return [request for request in dsh.model.requests if not request.is_step]


def test_a_turn_becomes_a_lesson_that_a_new_conversation_is_given(dsh, product):
    with dsh.running() as say:
        say(*TURNS[0])
        (node,) = eventually(lambda: product.json("catalog")["nodes"])
        say(HANG, session="later")
        (frame,) = frames(dsh.steps[-1])
        (call,) = side_calls(dsh)
    assert node["nodes"][0]["path"] == ["Testing", "Integration"]
    assert "which starts Redis" in frame
    assert "They waited for Redis" not in frame
    assert call.body["max_tokens"] == 600
    assert call.body["thinking"] == {"type": "disabled"}
    eventually(lambda: totals(product)["main"]["calls"] == 2)
    assert all(totals(product)[purpose]["uncached"] for purpose in ("main", "consolidation"))
    logged = product.home.joinpath("debug/runtime.jsonl").read_text()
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

    dsh.side_call = lambda request: json.dumps([create()])
    dsh.headless("hello", lambda request: eventually(lambda: product.json("catalog")["nodes"]) and "Hi.")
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
