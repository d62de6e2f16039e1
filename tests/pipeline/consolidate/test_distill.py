"""Turns become lessons, and nothing that a model answers does harm."""

import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.chat import requests
from pipeline.consolidate.prompt import Said, Thread
from pipeline.consolidate.reading import read_reply
from pipeline.domain.jobs import Distill, Erase
from pipeline.domain.records import now
from pipeline.domain.turn import Step, Turn
from pipeline.log import start_log
from tests.support.chat_model import (
    LESSONS,
    MODEL,
    TURNS,
    borrow,
    finish_turn,
    learn,
    repay,
    shown,
    skip_back_off,
    spent,
    teach,
)
from tests.support.traces import traces, uncompressed  # noqa: F401
from tests.support.worker import model_in

ATTEMPTS = 3
SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def lesson(number=0, turn=1, **fields):
    return LESSONS[number] | {"turns": [turn]} | fields


def reply(*lessons):
    return {"lessons": list(lessons)}


@pytest.fixture
def logged(worker):
    logger = logging.getLogger("evolving-memory")
    start_log(worker.home)
    yield lambda event: [line for line in map(json.loads, worker.home.log.open()) if line["event"] == event]
    logger.handlers.pop().close()


def test_a_turn_becomes_a_filed_lesson(worker):
    worker.save("Redis listens on port 6380 in the integration tests")
    steps = Step("run", "pytest", True, "TimeoutError"), Step("edit", "Makefile"), Step("run", "make services")
    episode = finish_turn(worker, *TURNS[0], steps=steps)
    assert (worker.queue.status().waiting, worker.queue.status().backlog) == (1, 0)
    request = borrow(worker)
    assert shown(request) == {
        "known": ["m1 fact: Redis listens on port 6380 in the integration tests"],
        "new": [
            {"turn": 1, "user": TURNS[0][0], "agent": TURNS[0][1]}
            | {"edited": ["Makefile"], "ran": ["pytest FAILED: TimeoutError", "make services"]}
        ],
    }
    repay(worker, request, reply(lesson()), tokens={"uncached": 300, "cached": 500, "output": 90})
    (filed,) = worker.call("catalog", memories=5)["nodes"][0]["memories"]
    made = worker.get(filed["id"])
    assert (made["kind"], made["confidence"], made["speaker"], made["path"]) == ("fact", 0.7, "assistant", ["Testing"])
    assert (made["project"], made["origin"], made["sources"][0]["episode"]) == ("shop", "distilled", episode)
    assert [spent(worker)[name] for name in ("calls", "failed", "uncached", "cached", "output")] == [1, 0, 300, 500, 90]
    assert (borrow(worker), worker.queue.status().waiting) == (None, 0)


def test_a_turn_goes_only_to_its_own_model_with_its_own_conversation(worker):
    finish_turn(worker, *TURNS[0])
    finish_turn(worker, *TURNS[1], project="blog", session="other")
    finish_turn(worker, *TURNS[2])
    assert borrow(worker, MODEL | {"model": "pro"}) is borrow(worker, MODEL | {"provider": "other"}) is None
    batches = [[turn["user"] for turn in shown(borrow(worker))["new"]] for _ in range(2)]
    assert batches == [[TURNS[0][0], TURNS[2][0]], [TURNS[1][0]]]


def test_the_turns_before_are_not_shown_to_a_model_that_they_never_ran_on(worker):
    finish_turn(worker, *TURNS[0])
    repay(worker, borrow(worker), {"handoff": {"about": "The integration tests hang"}})
    other = MODEL | {"provider": "other"}
    finish_turn(worker, *TURNS[1], model=other)
    assert "integration" not in borrow(worker, other)["text"]


def test_a_job_waits_for_its_capture_and_a_turn_is_asked_about_once(worker):
    finish_turn(worker, *TURNS[0], run=False)
    assert (borrow(worker), worker.queue.status().waiting) == (None, 1)
    worker.drain()
    repay(worker, borrow(worker), reply())
    worker.queue.enqueue(Distill(project="shop", session="talk", turn=1, **MODEL))
    assert (borrow(worker), worker.queue.status().waiting, worker.active_facts()) == (None, 0, set())


def test_an_empty_reply_is_retried_and_an_unknown_id_spoils_no_other_lesson(worker, logged):
    for turn in (*TURNS, *TURNS):
        finish_turn(worker, f"{turn[0]} ({worker.turns})", turn[1])
    repay(worker, borrow(worker), "")
    assert borrow(worker) is None
    skip_back_off(worker)
    repay(worker, borrow(worker), reply(lesson(0), lesson(1, 2, replaces="m9"), lesson(2, 3)))
    assert worker.active_facts() == {LESSONS[0]["text"], LESSONS[2]["text"]}
    assert [line["fault"] for line in logged("model fault")] == ["empty reply", "unknown id"]
    assert [spent(worker)[name] for name in ("calls", "failed", "retried")] == [2, 2, 1]
    assert [turn["turn"] for turn in shown(borrow(worker))["new"]] == [4]


@pytest.mark.parametrize(
    ("text", "end"),
    [
        ("Sorry, I cannot help with that.", "done"),
        ("", "error"),
        (json.dumps(reply(lesson()))[:-30], "cut"),
        ('{"a":' * 50_000, "done"),
    ],
    ids=range(4),
)
def test_a_turn_that_gets_no_answer_stays_unread(worker, text, end):
    finish_turn(worker, *TURNS[0])
    for _ in range(ATTEMPTS):
        repay(worker, borrow(worker), text, end)
        skip_back_off(worker)
    assert (borrow(worker), [memory.distilled for memory in worker.memories()]) == (None, [False])
    assert spent(worker)["failed"] == ATTEMPTS


def test_a_job_survives_losing_its_model_and_the_calls_count_against_the_cap(worker, monkeypatch):
    finish_turn(worker, *TURNS[0])
    repay(worker, borrow(worker), "[{", "aborted")
    assert borrow(worker)
    worker.restart()
    monkeypatch.setattr(requests, "GRACE_SECONDS", -1000)
    late = borrow(worker)
    assert borrow(worker)
    repay(worker, late, reply(lesson()))
    assert (worker.active_facts(), spent(worker)["aborted"]) == (set(), 4)
    worker.home.config.write_text(f"distillDailyTokens = {worker.call('usage')['spentToday'] + 100}")
    assert (borrow(worker), worker.queue.status().waiting, worker.queue.status().failed) == (None, 1, 0)
    worker.home.config.write_text("distill = false")
    assert borrow(worker) is None
    worker.home.config.unlink()
    repay(worker, borrow(worker), reply(lesson()))
    assert len(worker.active_facts()) == 1


def test_a_reply_is_redacted_before_it_reaches_the_disk(worker):
    leak = f"The integration tests hang for Redis, token {SECRET}"
    fields = dict.fromkeys(("text", "topic", "error", "only"), leak) | {
        name: [leak] for name in ("requests", "files", "commands")
    }
    assert teach(worker, TURNS[0], reply=reply(lesson(**fields)) | {"handoff": {"about": leak}})
    assert traces(worker, [SECRET[:20].encode()]) == set()


def test_erased_and_incognito_turns_are_never_distilled(worker):
    worker.call("memory_delete", id=finish_turn(worker, *TURNS[0]), confirm=True)
    finish_turn(worker, *TURNS[2], session="private")
    worker.service.activity.set_incognito("private", True)
    assert (borrow(worker), worker.queue.status().waiting) == (None, 0)


def test_a_lesson_is_rejected_with_its_turn_even_in_mid_call(worker):
    episode, made = learn(worker)
    worker.call("reject", id=episode)
    assert worker.get(made)["rejected"]
    episode = finish_turn(worker, *TURNS[1])
    request = borrow(worker)
    worker.call("reject", id=episode)
    repay(worker, request, reply(lesson(1, 2)))
    assert [memory.id for memory in worker.memories("fact")] == [made]


@pytest.mark.parametrize("target", ["episode", "lesson", "session", "project"])
def test_an_erasure_takes_the_lesson_its_cues_its_node_and_the_handoff(worker, target):
    episode = finish_turn(worker, "Where is the vault's marker kept?", "The vault's marker is zebraquartz.")
    words = {"text": "The vault's marker is zebraquartz.", "topic": "zebraquartz", "commands": ["open zebraquartz"]}
    repay(
        worker, borrow(worker), reply(lesson(**words)) | {"handoff": {"about": "Found the vault's marker, zebraquartz"}}
    )
    (made,) = (memory.id for memory in worker.memories("fact") if memory.category == "fix")
    if target in ("episode", "lesson"):
        worker.call("memory_delete", id=episode if target == "episode" else made, confirm=True)
    else:
        worker.call("forget", confirm=True, **{"session": "talk"} if target == "session" else {"wholeProject": True})
    assert traces(worker, [b"zebraquartz"]) == set()
    assert all(worker.get(memory.id)["history"] for memory in worker.memories())


@pytest.mark.parametrize("queued", [False, True])
def test_a_reply_that_repeats_an_erased_memory_leaves_no_trace(worker, queued):
    marker = worker.save("The integration vault marker is zebraquartz")["id"]
    finish_turn(worker, *TURNS[0])
    request, text = borrow(worker), json.dumps(reply(lesson(text="The integration tests hang without zebraquartz")))
    if queued:
        worker.call("repay", loan=request["id"], answer={"text": text, "end": "done"})
        worker.queue.storage.sql("update task set state = 'failed'", commit=True)
    worker.call("memory_delete", id=marker, confirm=True)
    repay(worker, request, text)
    assert traces(worker, [b"zebraquartz"]) == set()
    assert queued or "zebraquartz" not in borrow(worker)["text"]


def test_turns_are_read_again_if_an_erasure_under_way_drops_their_lessons(worker):
    doomed = learn(worker)[1]
    finish_turn(worker, *TURNS[1])
    request = borrow(worker)
    worker.queue.enqueue(Erase(id=doomed))
    [leased] = worker.queue.lease(1, 0)
    worker.call("repay", loan=request["id"], answer={"text": json.dumps(reply(lesson(1, 2))), "end": "done"})
    worker.writer._run(*worker.writer._batches([leased]))
    assert worker.active_facts() == set()
    repay(worker, borrow(worker), reply(lesson(1, 2)))
    assert worker.active_facts() == {LESSONS[1]["text"]}


def test_a_turn_that_made_no_episode_is_read_once_though_its_job_comes_again(worker):
    said = "stop, start Redis with make services before the integration tests"
    finish_turn(worker, said, "", keep=False, turn=1)
    repay(worker, borrow(worker), reply(lesson()))
    finish_turn(worker, said, "", keep=False, turn=1)
    assert (borrow(worker), worker.queue.status().waiting) == (None, 0)


def test_a_forgotten_turn_that_made_no_episode_leaves_no_trace_in_mid_call(worker):
    finish_turn(worker, "stop, the vault marker is zebraquartz", "", keep=False)
    request = borrow(worker)
    worker.call("forget", session="talk", confirm=True)
    repay(worker, request, reply(lesson(text="The vault marker is zebraquartz")))
    assert traces(worker, [b"zebraquartz"]) == set()


def test_the_log_and_the_activity_file_hold_none_of_a_turns_text(worker, logged):
    finish_turn(worker, "Why does the otterbasalt job fail in /srv/otterbasalt?", "The otterbasalt queue was full.")
    text = "The otterbasalt job fails when its queue is full."
    repay(worker, borrow(worker), reply(lesson(kind="otterbasalt"), lesson(text=text, topic="otterbasalt")))
    assert worker.call("recall", model_in("later"), prompt="The otterbasalt job fails again")["memories"]
    assert all(map(logged, ("recall", "job", "generation", "model call", "model fault")))
    held = traces(worker, [b"otterbasalt", b"shop", str(worker.home.root).encode()])
    assert not [name for name in held if name.startswith(("runtime", "activity"))]


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=20), st.lists)
FIELDS = st.sampled_from(["kind", "text", "turns", "topic", "quote", "requests", "files", "only", "replaces"])
PARTS = st.sampled_from(["again", "withdrawn", "rejected", "handoff"])


@given(st.dictionaries(FIELDS, VALUES, max_size=3), st.dictionaries(PARTS, VALUES), st.none() | st.integers(0, 400))
def test_any_reply_gives_a_sound_lesson_or_a_fault(fields, parts, length):
    thread = Thread(
        project="shop", session="talk", turns=[Said(1, Turn(request=TURNS[0][0], result=TURNS[0][1]), now())]
    )
    job, faults = read_reply(thread, json.dumps(reply(lesson(**fields)) | parts)[:length])
    assert faults or (job and job.lessons)
    assert all(made.memory.content and not made.memory.standing for made in (job.lessons if job else ()))
