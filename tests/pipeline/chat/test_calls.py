"""Calls to a chat model that fails, thinks or reads only part of the prompt."""

import json
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.chat import stops
from pipeline.chat.endpoint import seconds_to_wait
from pipeline.chat.messages import ENDPOINT
from pipeline.errors import Fault
from tests.support.chat_model import LESSONS, MODEL, TURNS, finish_turn, skip_back_off, spent
from tests.support.endpoint import completion, failure, running_endpoint, turns_in
from tests.support.worker import model_in
from workers.cli.doctor import check_lessons
from workers.daemon.endpoint import run_next_request


def teach(body, **usage):
    turns = turns_in(body)
    return completion({"lessons": [LESSONS[0] | {"turns": [turns[-1]["turn"]]}]} if turns else "OK", **usage)


@pytest.fixture
def endpoint(worker):
    with running_endpoint(teach) as server:
        worker.home.config.write_text(server.settings)
        yield server


@pytest.fixture
def ask(worker, monkeypatch):
    """Lets `after` seconds pass, and then runs one step of the endpoint's loop."""
    clock = [time.time()]
    monkeypatch.setattr(stops, "time", SimpleNamespace(time=lambda: clock[0]))

    def ask(after=0):
        clock[0] += after
        skip_back_off(worker)
        worker.call("end", model_in())
        wait = run_next_request(worker.service)
        worker.drain()
        return wait

    return ask


def is_learned(worker):
    return LESSONS[0]["text"] in worker.active_facts()


def notice(worker, session="next"):
    return worker.call("recall", model_in(session), prompt="Write a haiku").get("notice") or ""


def test_an_endpoint_serves_instead_of_the_agent(worker, endpoint, ask):
    (worker.home.root / "endpoint.key").write_bytes(b"\xef\xbb\xbfmade-up\r\n")
    usage = {"prompt_tokens": 700, "completion_tokens": 80, "prompt_tokens_details": {"cached_tokens": 400}}
    endpoint.script = lambda body: teach(body, **usage)
    finish_turn(worker, *TURNS[0])
    assert "made by the endpoint" in check_lessons(worker.home)
    worker.call("end", model_in())
    assert worker.service.dispatcher.wake.is_set() and worker.call("borrow", **MODEL) == {}
    ask()
    assert endpoint.last == ("/v1/chat/completions", "Bearer made-up")
    assert endpoint.bodies[0]["model"] == "own" and is_learned(worker)
    assert [spent(worker)[name] for name in ("calls", "uncached", "cached", "output")] == [1, 300, 400, 80]


def test_a_key_is_not_sent_in_the_clear(worker):
    (worker.home.root / "endpoint.key").write_text("made-up")
    worker.home.config.write_text('endpointUrl = "http://models.invalid/v1"')
    for step in (lambda: run_next_request(worker.service), lambda: check_lessons(worker.home)):
        with pytest.raises(Fault, match="only over https"):
            step()


def test_outages_only_delay_and_are_explained(worker, endpoint, ask):
    finish_turn(worker, *TURNS[0])
    waits = [0]
    outages = [(failure(status), str(status)) for status in (401, 402, 404, 429, 400)]
    for reply, why in [(failure(500), "5xx"), ((200, {}, "<html>"), "no reply"), *outages, (failure(503), "5xx")]:
        endpoint.script = lambda body, reply=reply: reply
        ask(after=waits[-1] + 0.001)
        sent = len(endpoint.bodies)
        waits.append(ask())
        assert len(endpoint.bodies) == sent
        with pytest.raises(Fault, match=why):
            check_lessons(worker.home)
        assert (why in notice(worker)) == (len(waits) > 3) and not notice(worker)
    assert waits[1:] == [5, 10, 20, 40, 80, 160, 300, 300]
    assert worker.call("usage")["spentToday"] == 0
    assert [row.attempts for row in worker.queue.all_rows()] == [0]
    endpoint.script = teach
    ask(after=301)
    assert is_learned(worker) and not notice(worker, "later") and "made by" in check_lessons(worker.home)


def test_retry_after_holds_even_for_the_next_worker(worker, endpoint, ask):
    finish_turn(worker, *TURNS[0])
    endpoint.script = lambda body: failure(429, retry_after="900")
    ask()
    worker.restart()
    assert (ask(after=800), len(endpoint.bodies)) == (pytest.approx(100), 1)
    assert seconds_to_wait(formatdate(time.time() + 900, usegmt=True)) == pytest.approx(900, abs=60)


@given(st.text() | st.from_regex(r"\w{3}, \d{1,3} Jan \d{1,12} \d{1,3}:\d\d:\d\d GMT", fullmatch=True))
def test_any_retry_after_is_a_wait(header):
    assert seconds_to_wait(header) >= 0


def test_a_slow_or_absent_server_only_delays(worker, endpoint, ask):
    finish_turn(worker, *TURNS[0])
    over = threading.Event()
    endpoint.script = lambda body: over.wait(60) and teach(body)
    limits = worker.service.dispatcher._limits[ENDPOINT]
    limits.seconds = 0.05
    ask()
    over.set()
    assert (worker.service.dispatcher.stops.of(ENDPOINT).reason, limits.seconds) == ("timeout", 0.1)
    endpoint.shutdown()
    endpoint.server_close()
    ask(after=6)
    with pytest.raises(Fault, match="cannot be reached"):
        check_lessons(worker.home)
    assert (spent(worker)["calls"], [row.attempts for row in worker.queue.all_rows()]) == (0, [0])


@pytest.mark.parametrize("status", [400, 500])
def test_a_prompt_that_alone_is_refused_is_given_up(worker, endpoint, ask, status):
    finish_turn(worker, *TURNS[0])
    endpoint.script = lambda body: failure(status) if turns_in(body) else teach(body)
    for _ in range(3 if status == 400 else 21):
        assert worker.queue.status().waiting == 1
        ask(after=301)
    assert worker.queue.status().waiting == 0
    assert worker.call("usage")["spentToday"] < 100, "only the connection tests cost anything"


@pytest.mark.parametrize("thought", ["", '<think>Let me see. {"lessons": []}', '{"lessons": [{"te'])
def test_a_thinking_model_gets_to_answer(worker, endpoint, ask, thought):
    def think(body):
        most = body["max_tokens"]
        return teach(body) if most > 6000 else completion(thought, "length", prompt_tokens=700, completion_tokens=most)

    endpoint.script = think
    finish_turn(worker, *TURNS[0])
    ask()
    ask()
    assert [row.attempts for row in worker.queue.all_rows()] == [0]
    ask()
    assert is_learned(worker) and spent(worker)["output"] > 5000


def long_turns(worker, count):
    for number in range(count):
        finish_turn(worker, f"Why does job {number} fail? " + "It prints a long trace. " * 50, "It is fixed. " * 80)


def tokens_in(body):
    return len(json.dumps(body["messages"])) // 4


@pytest.mark.parametrize("silently", [True, False])
def test_a_prompt_past_the_context_is_not_used_and_later_ones_fit(worker, endpoint, ask, silently):
    def small_context(body):
        if tokens_in(body) <= 4096:
            read.extend(turn["turn"] for turn in turns_in(body))
            return completion({"lessons": []}, prompt_tokens=tokens_in(body))
        return teach(body, prompt_tokens=4096) if silently else failure(400, "It exceeds the context size.")

    read, endpoint.script = [], small_context
    long_turns(worker, 8)
    for _ in range(9):
        ask()
    assert [tokens_in(body) > 4096 for body in endpoint.bodies] == [True] + [False] * (len(endpoint.bodies) - 1)
    assert read == list(range(1, 9)) and not is_learned(worker)


def test_a_context_too_small_for_one_turn_is_told(worker, endpoint, ask):
    endpoint.script = lambda body: failure(413)
    long_turns(worker, 1)
    for _ in range(3):
        ask(after=301)
    assert "too small a context" in notice(worker)


def test_the_daily_cap_is_told_and_is_no_fault(worker, endpoint, ask):
    worker.home.config.write_text(endpoint.settings + "distillDailyTokens = 500")
    finish_turn(worker, *TURNS[0])
    ask()
    assert "daily cap of 500" in notice(worker) and not notice(worker)
    assert "daily cap of 500" in check_lessons(worker.home) and not endpoint.bodies
    worker.home.config.write_text(endpoint.settings)
    ask()
    assert is_learned(worker) and not notice(worker, "later")


def test_a_model_that_keeps_writing_junk_is_told(worker, endpoint, ask):
    endpoint.script = lambda body: completion("Sure! Here is a summary.")
    for turn in TURNS[:2]:
        assert not notice(worker)
        finish_turn(worker, *turn)
        for _ in range(3):
            ask()
    assert "replies that cannot be used" in notice(worker)
