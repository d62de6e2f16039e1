"""When waiting turns are distilled, and what that costs."""

import time

import pytest

from pipeline.consolidate import pacing
from pipeline.consolidate.distiller import TURNS_AT_ONCE
from pipeline.domain.jobs import Distill
from tests.support.chat_model import MODEL, TURNS, finish_turn, repay, shown, spent
from tests.support.worker import model_in


@pytest.fixture
def wait(monkeypatch):
    """Moves on the clock that the pacing reads."""

    class Clock:
        ahead = 0

        def time(self):
            return time.time() + self.ahead

    monkeypatch.setattr(pacing, "time", clock := Clock())
    return lambda seconds: setattr(clock, "ahead", seconds)


def offered(worker):
    return worker.call("borrow", **MODEL).get("loan")


def test_turns_wait_for_a_pause_of_less_than_a_minute(worker, wait):
    for turn in TURNS:
        finish_turn(worker, *turn)
    assert not offered(worker)
    wait(45)
    assert len(shown(offered(worker))["new"]) == 3


def test_they_wait_for_the_end_of_a_turn_that_has_begun(worker, wait):
    finish_turn(worker, *TURNS[0])
    wait(1)
    worker.recall("Now the docker image", model_in())
    wait(120)
    assert not offered(worker)


@pytest.mark.parametrize("event", ["end", "another conversation", "many turns"])
def test_they_are_read_at_once_after(worker, wait, event):
    for number in range(TURNS_AT_ONCE if event == "many turns" else 1):
        finish_turn(worker, f"Rename the module number {number}", f"Renamed it to part{number}.")
    wait(1)
    if event == "end":
        worker.call("end", model_in())
    elif event == "another conversation":
        worker.recall("", model_in("next"), standing=True)
    assert offered(worker)


def test_old_conversations_wait_for_no_pause_and_hold_up_no_new_one(worker, wait):
    for session in ("january", "february"):
        worker.capture(f"Tidy the {session} report", f"The {session} report is tidy.", session=session, turn=1)
        worker.queue.enqueue_backlog(Distill(project="shop", session=session, turn=1, **MODEL))
    finish_turn(worker, *TURNS[0])
    asked = []
    for seconds in (0, 45, 45):
        wait(seconds)
        asked.append(shown(request := offered(worker))["new"][0]["user"])
        repay(worker, request, {"lessons": []})
    assert asked == ["Tidy the january report", TURNS[0][0], "Tidy the february report"]


def test_a_long_conversation_at_a_persons_pace_costs_at_most_1500_tokens_a_turn(worker, wait):
    wait(60)
    turns = 30
    for number in range(1, turns + 1):
        finish_turn(
            worker, f"Now move the service{number} handler. " * 20, f"I moved service{number} to its folder. " * 60
        )
        if request := offered(worker):
            lesson = {"kind": "fact", "text": f"The service{number} handler is in its own folder.", "turns": [number]}
            repay(worker, request, {"lessons": [lesson], "handoff": {"about": "Moving the handlers. " * 10}})
    used = spent(worker)
    assert turns / 3 < used["calls"] <= turns
    assert used["uncached"] + used["output"] <= 1500 * turns
