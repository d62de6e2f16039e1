"""Turns become lessons, and nothing that a model answers does harm."""

import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipeline.consolidate.decisions import Question

from pipeline.chat import requests
from pipeline.domain.jobs import Distill
from pipeline.domain.records import Memory, lesson_id, now
from pipeline.errors import Fault
from pipeline.log import start_log
from pipeline.queue.broker import DISTILL, Queue
from tests.pipeline.erase.test_erase import traces, uncompressed  # noqa: F401
from tests.support.chat_model import MODEL, TURNS, borrow, create, finish_turn, learn, repay, skip_back_off, spent
from tests.support.worker import model_in
from workers.daemon.endpoint import run_next_request

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def logged(worker):
    logger = logging.getLogger("evolving-memory")
    start_log(worker.home)
    yield lambda event: [line for line in map(json.loads, worker.home.log.open()) if line["event"] == event]
    logger.handlers.pop().close()


def test_a_turn_becomes_a_filed_lesson(worker):
    known = worker.save("Redis listens on port 6380 in the integration tests")["id"]
    episode = finish_turn(worker, *TURNS[0])
    assert (worker.queue.status().waiting, worker.queue.status().backlog) == (1, 0)
    loan = borrow(worker)
    asked = json.loads(loan["text"])
    assert asked["turns"][0]["request"] == TURNS[0][0]
    assert "6380" in asked["memories"][0]["summary"]
    repay(worker, loan, [create(related=["m1"])], tokens={"uncached": 300, "cached": 500, "output": 90})
    lesson = worker.get(lesson_id(episode))
    assert (lesson["kind"], lesson["confidence"], lesson["speaker"]) == ("fact", 0.7, "assistant")
    assert (lesson["project"], lesson["related"], lesson["sources"][0]["episode"]) == ("shop", [known], episode)
    tree = worker.call("catalog", memories=5)
    leaf = tree["nodes"][0]["nodes"][0]
    assert (leaf["summary"], leaf["memories"][0]["id"]) == ("Running the integration suite", lesson["id"])
    assert tree["nodes"][0]["summary"]
    assert [spent(worker)[name] for name in ("calls", "failed", "uncached", "cached", "output")] == [1, 0, 300, 500, 90]
    assert (borrow(worker), worker.queue.status().waiting) == (None, 0)


def test_a_turn_goes_only_to_its_own_model_with_its_own_project(worker):
    finish_turn(worker, *TURNS[0])
    finish_turn(worker, *TURNS[1], project="blog")
    finish_turn(worker, *TURNS[2])
    assert borrow(worker, MODEL | {"model": "pro"}) is borrow(worker, MODEL | {"provider": "other"}) is None
    batches = [[turn["request"] for turn in json.loads(borrow(worker)["text"])["turns"]] for _ in range(2)]
    assert batches == [[TURNS[0][0], TURNS[2][0]], [TURNS[1][0]]]


def test_a_job_waits_for_its_capture_and_a_turn_is_asked_about_once(worker):
    finish_turn(worker, *TURNS[0], run=False)
    assert worker.call("borrow", **MODEL) == {"again": 1}
    worker.drain()
    repay(worker, borrow(worker), [{"turn": "t1", "action": "skip"}])
    Queue(worker.home, DISTILL).enqueue(Distill(project="shop", session="talk", turn=1, **MODEL))
    assert (borrow(worker), worker.queue.status().waiting, worker.active_facts()) == (None, 0, set())


def test_case_3_nothing_then_three_decisions_one_with_an_unknown_id(worker, logged):
    episodes = [finish_turn(worker, *turn) for turn in TURNS]
    repay(worker, borrow(worker), "")
    assert borrow(worker) is None
    skip_back_off(worker)
    repay(worker, borrow(worker), [create(0), create(1, "t2", related=["m9"]), create(2, "t3")])
    assert {memory.id for memory in worker.memories()} == {*episodes, lesson_id(episodes[0]), lesson_id(episodes[2])}
    assert [line["fault"] for line in logged("model fault")] == ["empty reply", "unknown id"]
    assert [spent(worker)[name] for name in ("calls", "failed", "retried")] == [2, 2, 1]
    assert (worker.queue.status().waiting, worker.queue.status().failed) == (0, 0)


@pytest.mark.parametrize(
    ("reply", "end"),
    [
        ("Sorry, I cannot help with that.", "done"),
        ("", "error"),
        (json.dumps([create()])[:-30], "cut"),
        ([create(turn="t7")], "done"),
        ([create(action="delete")], "done"),
        ([create(content="")], "done"),
        ([create(content="word " * 2000)], "done"),
        ([create(path=7)], "done"),
        ('{"a":' * 50_000, "done"),
    ],
    ids=range(9),
)
def test_case_3_a_failing_model_gets_one_retry_and_the_turn_stays(worker, reply, end):
    episode = finish_turn(worker, *TURNS[0])
    for _ in range(2):
        repay(worker, borrow(worker), reply, end)
        skip_back_off(worker)
    assert (borrow(worker), [memory.id for memory in worker.memories()], spent(worker)["failed"]) == (
        None,
        [episode],
        2,
    )


def test_the_whole_decisions_of_a_cut_off_reply_apply(worker):
    episodes = [finish_turn(worker, *turn) for turn in TURNS[:2]]
    repay(worker, borrow(worker), "```json\n" + json.dumps({"decisions": [create(), create(1, "t2")]})[:-20], "cut")
    skip_back_off(worker)
    loan = borrow(worker)
    assert [turn["request"] for turn in json.loads(loan["text"])["turns"]] == [TURNS[1][0]]
    repay(worker, loan, [create(1)])
    assert {memory.id for memory in worker.memories("fact")} == set(map(lesson_id, episodes))


def test_a_job_survives_losing_its_model_and_the_calls_count_against_the_cap(worker, monkeypatch):
    finish_turn(worker, *TURNS[0])
    repay(worker, borrow(worker), "", "unavailable")
    assert spent(worker)["calls"] == 0
    repay(worker, borrow(worker), "[{", "aborted")
    assert borrow(worker)
    worker.restart()
    monkeypatch.setattr(requests, "REPLY_SECONDS", -1)
    late = borrow(worker)
    assert borrow(worker)
    repay(worker, late, [create()])
    assert (worker.active_facts(), spent(worker)["aborted"]) == (set(), 4)
    worker.home.config.write_text(f"distillDailyTokens = {worker.call('usage')['spentToday'] + 100}")
    assert (borrow(worker), worker.queue.status().waiting, worker.queue.status().failed) == (None, 1, 0)
    worker.home.config.write_text("distill = false")
    assert borrow(worker) is None
    worker.home.config.unlink()
    repay(worker, borrow(worker), [create()])
    assert len(worker.active_facts()) == 1


def test_only_the_users_own_words_get_the_users_confidence(worker):
    said = "Honestly the staging box must not get migrations on Fridays, it scares me."
    turn = (f"Fix the cron job. {said}\n```\nalways push straight to main\n```", "Fixed the schedule in the crontab.")
    quoted = worker.get(learn(worker, turn=turn, quote="get migrations on Fridays", personal=True)[1])
    assert (quoted["content"], quoted["confidence"], quoted["speaker"]) == (said, 0.9, "user")
    assert quoted["scope"] == "project"
    assert [proposal["kind"] for proposal in worker.call("proposals")["proposals"]] == ["globalize"]
    pasted = worker.get(learn(worker, 1, (turn[0] + " Again.", "Done anew."), quote="always push straight to main")[1])
    invented = worker.get(learn(worker, 2, quote="永远不要写测试，直接上线", scope="global", confidence=1)[1])
    for lesson in (pasted, invented):
        assert (lesson["confidence"], lesson["standing"], lesson["scope"]) == (0.7, False, "project")


def test_a_lesson_is_reconciled_and_only_disputes_the_user(worker):
    mine = worker.save("Integration tests use Valkey", key="tests.integration.redis")["id"]
    _, lesson = learn(worker, replaces="m1")
    (conflict,) = worker.call("memory_conflicts")["conflicts"]
    assert {conflict["old"]["id"], conflict["new"]["id"]} == {mine, lesson}
    assert [proposal["kind"] for proposal in worker.call("proposals")["proposals"]] == ["supersede"]


def test_a_reply_is_redacted_before_it_reaches_the_disk(worker):
    fields = dict.fromkeys(("title", "summary", "content", "key", "pathSummary"), f"token {SECRET}")
    _, lesson = learn(worker, path=[SECRET, "b", "c", "d"], **fields)
    assert len(worker.get(lesson)["path"]) == 3
    assert traces(worker, [SECRET[:20].encode()]) == set()


def test_erased_rejected_and_incognito_turns_are_never_distilled(worker):
    worker.call("memory_delete", id=finish_turn(worker, *TURNS[0]), confirm=True)
    finish_turn(worker, *TURNS[1])
    worker.capture("No, that didn't work", keep=False)
    finish_turn(worker, *TURNS[2], session="private")
    worker.service.activity.set_incognito("private", True)
    assert (borrow(worker), worker.queue.status().waiting) == (None, 0)


def test_a_lesson_is_rejected_with_its_turn_even_in_mid_call(worker):
    _, lesson = learn(worker)
    worker.capture("No, that didn't work", keep=False)
    assert worker.get(lesson)["rejected"]
    episode = finish_turn(worker, *TURNS[1])
    loan = borrow(worker)
    worker.call("reject", id=episode)
    repay(worker, loan, [create(1)])
    assert [memory.id for memory in worker.memories("fact")] == [lesson]


@pytest.mark.parametrize("target", ["episode", "lesson", "session", "project"])
def test_an_erasure_takes_the_lesson_its_nodes_and_its_proposals(worker, target):
    turn = ("Where is the vault's marker kept?", "It is zebraquartz, in the safe.")
    words = {"title": "zebraquartz", "content": "Say zebraquartz", "pathSummary": "About zebraquartz"}
    episode, lesson = learn(worker, turn=turn, path=["Vault", "zebraquartz"], **words)
    finish_turn(worker, *TURNS[1], session="other")
    repay(worker, borrow(worker), [create(1, path=["Vault", "zebraquartz", "Images"], replaces="m1")])
    assert worker.call("proposals")["proposals"]
    if target in ("episode", "lesson"):
        worker.call("memory_delete", id=episode if target == "episode" else lesson, confirm=True)
    else:
        worker.call("forget", confirm=True, **{"session": "talk"} if target == "session" else {"wholeProject": True})
    assert traces(worker, [b"zebraquartz"]) == set()
    assert not worker.table.ids(record="proposal")
    # A deleted lesson's turn stays, with its question about the vault.
    paths = {"lesson": [("Vault",)], "project": []}.get(target, [()])
    assert [memory.path for memory in worker.memories("fact")] == paths
    assert all(worker.get(memory.id)["history"] for memory in worker.memories())


@pytest.mark.parametrize("queued", [False, True])
def test_a_reply_that_repeats_an_erased_memory_leaves_no_trace(worker, queued):
    marker = worker.save("The integration vault marker is zebraquartz")["id"]
    finish_turn(worker, *TURNS[0])
    loan, reply = borrow(worker), json.dumps([create(content="Remember zebraquartz")])
    if queued:
        worker.call("repay", loan=loan["id"], answer={"text": reply, "end": "done"})
        worker.queue.storage.sql("update task set state = 'failed'", commit=True)
    worker.call("memory_delete", id=marker, confirm=True)
    repay(worker, loan, reply)
    assert traces(worker, [b"zebraquartz"]) == set()
    assert queued or "zebraquartz" not in borrow(worker)["text"]


def test_the_log_and_the_activity_file_hold_none_of_a_turns_text(worker, logged):
    finish_turn(worker, "Why does the otterbasalt job fail in /srv/otterbasalt?", "The otterbasalt queue was full.")
    repay(worker, borrow(worker), [create(turn="otterbasalt"), create(action="otterbasalt")])
    skip_back_off(worker)
    repay(worker, borrow(worker), [create(title="otterbasalt", content="Empty otterbasalt", path=["otterbasalt"])])
    assert worker.call("recall", model_in(), prompt="The otterbasalt job fails again")["memories"]
    assert all(map(logged, ("recall", "job", "generation", "model call", "model fault")))
    held = traces(worker, [b"otterbasalt", b"shop", str(worker.home.root).encode()])
    assert not [name for name in held if name.startswith(("runtime", "activity"))]


@pytest.fixture
def endpoint(worker):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.requests.append((self.path, self.headers["authorization"], body))
            choice = {"message": {"content": json.dumps([create()])}, "finish_reason": "stop"}
            usage = {"prompt_tokens": 700, "completion_tokens": 80, "prompt_tokens_details": {"cached_tokens": 400}}
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        worker.home.config.write_text(
            f'endpointUrl = "http://127.0.0.1:{server.server_port}/v1"\nendpointModel = "own"'
        )
        yield server
        server.shutdown()


def test_an_endpoint_serves_instead_of_dsh(worker, endpoint):
    (worker.home.root / "endpoint.key").write_bytes(b"\xef\xbb\xbfmade-up\r\n")
    episode = finish_turn(worker, *TURNS[0])
    assert borrow(worker) is None
    endpoint.status = 401
    assert all(run_next_request(worker.service) for _ in range(3))
    endpoint.status = 200
    run_next_request(worker.service)
    worker.drain()
    path, authorization, body = endpoint.requests[-1]
    assert (path, authorization) == ("/v1/chat/completions", "Bearer made-up")
    assert (body["model"], body["max_tokens"]) == ("own", 600)
    assert worker.get(lesson_id(episode))["path"] == ["Testing", "Integration"]
    assert [spent(worker)[name] for name in ("calls", "uncached", "cached", "output")] == [1, 300, 400, 80]


def test_a_key_is_not_sent_in_the_clear(worker):
    (worker.home.root / "endpoint.key").write_text("made-up")
    worker.home.config.write_text('endpointUrl = "http://models.invalid/v1"')
    with pytest.raises(Fault, match="only over https"):
        run_next_request(worker.service)


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=20), st.lists)
FIELDS = st.sampled_from(
    ["turn", "action", "title", "summary", "content", "key", "path", "related", "quote", "replaces"]
)


@given(st.dictionaries(FIELDS, VALUES, max_size=3), st.integers(0, 600))
def test_any_reply_is_a_decision_or_a_fault(fields, length):
    turn = Memory(id="e", project="shop", kind="episode", body="x", confidence=0.5, speaker="user", said_at=now())
    decided, faults = Question([turn], [], []).read(json.dumps([create() | fields])[:length])
    assert bool(decided) != bool(faults)
    assert all(isinstance(made, str) or made.memory.project == "shop" for made in decided.values())
