"""What makes a pattern, how it is worded and recalled, and what ends it."""

import json
from itertools import count

import msgspec
import pytest

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.records import AnyRecord, new_id
from pipeline.domain.turn import Call
from tests.support.chat_model import MODEL, borrow, finish_turn, repay
from tests.support.evolving import (
    LESSONS,
    NPM,
    NPM_ERROR,
    SERVICES,
    TASKS,
    abilities,
    approve,
    fixes,
    installed,
    patterns,
    slip_up,
)
from tests.support.exchanging import bring, export
from tests.support.worker import InProcessWorker, model_in

pytestmark = pytest.mark.evolution

WORDED = {"same": True, "title": "Use pnpm", "when": "Installing", "do": "Run pnpm install", "why": "It's a workspace"}
EDIT = Call("edit", '{"file_path": "app.py"}')


def teach(worker, texts=LESSONS[:3], sessions="abcd"):
    keys = (f"k{number}" for number in count(len(worker.memories())))
    ids = [worker.save(text, model_in(sessions[n], n), key=next(keys))["id"] for n, text in enumerate(texts)]
    worker.drain()
    return ids


def everything(worker):
    return msgspec.json.encode(worker.table.records(*AnyRecord.__args__)).decode()


@pytest.mark.parametrize(
    "texts",
    [
        LESSONS[:3],
        (
            "修改数据库模型之后要先运行迁移，否则测试会失败。",
            "测试失败是因为改了数据库模型却没有运行迁移。",
            "改完数据库模型记得运行迁移，不然测试跑不过。",
        ),
        (
            "**When** integration tests hang\n\n**Do** run `make services`, which starts Redis",
            "**When** the checkout test times out\n\n**Do** start Redis with `make services`",
            "**When** running the integration suite\n\n**Do** run `make services` first to start Redis",
        ),
    ],
)
def test_three_lessons_make_one_pattern_in_the_words_of_one(worker, texts):
    ids = teach(worker, texts)
    (pattern,) = patterns(worker)
    assert (pattern["members"], pattern["scope"], pattern["content"] in texts) == (ids, "project", True)
    assert abilities(worker) == []


def test_turns_that_tell_one_fix_make_a_pattern(worker):
    for part in ("checkout", "cart", "login"):
        result = f"test_{part}.py hung because Redis was down. I started it with `make services`, and it passes."
        worker.capture(f"The {part} test hangs", result, session=part)
    (pattern,) = patterns(worker)
    assert pattern["content"].endswith("`make services`, and it passes.")


def test_unrelated_memories_and_lookalikes_make_no_pattern(worker):
    for texts in (
        [
            f"The {a} service is owned by the {b} team."
            for a, b in (("billing", "payments"), ("search", "data"), ("mail", "growth"))
        ],
        [
            "Staging listens on port 8080 behind nginx.",
            "Production listens on port 443 behind nginx.",
            "Behind nginx, the admin app listens on port 9000.",
        ],
        [
            "Write unit tests with pytest.",
            "Put unit tests in the tests folder.",
            "Unit tests must not touch the network.",
        ],
        ["前端项目使用 React 开发。", "前端项目的样式用 Tailwind。", "前端项目部署在 Vercel 上。"],
    ):
        teach(worker, texts)
    for session, request in zip(
        "abc", ("Run the tests", "Please run the test suite", "Run all tests now"), strict=True
    ):
        worker.capture(request, f"I ran the test suite ({session}), and all tests pass.", session=session)
    assert patterns(worker) == []


def test_it_takes_three_occasions_and_two_conversations(worker):
    teach(worker, sessions="aaa")
    slip_up(worker, numbers=range(2))
    assert patterns(worker) == []
    teach(worker, LESSONS[3:], "b")
    slip_up(worker, numbers=[0], session="again, word for word")
    assert sorted(len(pattern["members"]) for pattern in patterns(worker)) == [2, 4]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (NPM, ("guard", ["npm", "install"], [])),
        (
            fixes(("cd web && pytest -q 2>&1 | tail", "No module named app"), "uv run pytest -q"),
            ("guard", ["pytest"], []),
        ),
        (
            fixes(("pip install x", "Permission denied"), "pip install --user x"),
            ("guard", ["pip", "install"], ["--user"]),
        ),
        (SERVICES, ("skill", [], [])),
        (fixes(("pytest", "1 failed"), EDIT, "pytest"), None),
        (fixes(("pytest", "1 failed"), "pytest"), None),
        (fixes(("python mian.py", "No such file"), "python main.py"), None),
    ],
)
def test_without_a_model_only_what_was_seen_to_work_is_proposed(worker, commands, expected):
    slip_up(worker, commands)
    assert [(a["kind"], a["command"], a["unless"]) for a in abilities(worker)] == [expected] * bool(expected)
    assert (len(patterns(worker)), installed(worker)) == (bool(expected), [])


def test_two_slips_in_the_same_tasks_make_two_patterns(worker):
    slip_up(worker)
    slip_up(worker, SERVICES)
    assert [ability["name"] for ability in abilities(worker)] == ["stop-npm-install", "before-pytest"]


def test_recall_gives_the_pattern_in_place_of_its_members(worker):
    turns = slip_up(worker, numbers=range(4))
    (pattern,) = patterns(worker)
    assert pattern["members"] == turns
    for asked in ({"prompt": TASKS[0][0]}, {"failure": NPM_ERROR}):
        assert [given["id"] for given in worker.call("recall", **asked)["memories"]] == [pattern["id"]]
    worker.call("memory_archive", id=pattern["id"])
    assert worker.call("recall", prompt=TASKS[0][0])["memories"][0]["id"] == turns[0]


def test_a_fact_is_recalled_beside_its_pattern_only_for_a_detail_of_its_own(worker):
    ids = teach(worker)
    (pattern,) = patterns(worker)
    for prompt, beside in (("integration tests and Redis", []), ("integration tests hang without Redis", ids[1:2])):
        assert [given["id"] for given in worker.call("recall", prompt=prompt)["memories"]] == [pattern["id"], *beside]


def test_a_pattern_follows_its_evidence(worker):
    ids = teach(worker, LESSONS)
    worker.call("memory_revise", id=ids[0], content="The staging database is restored every night.")
    assert patterns(worker)[0]["members"] == ids[1:]
    key = worker.get(ids[1])["key"]
    disputed = worker.save("The integration tests need nothing else.", model_in("e"), key=key)
    assert (patterns(worker), len(patterns(worker, all=True))) == ([], 1)
    worker.call("memory_conflict_resolve", conflictId=disputed["conflictId"], keep="old")
    assert [pattern["members"] for pattern in patterns(worker, all=True)] == [ids[1:]]
    assert patterns(worker)
    assert worker.save("The integration tests use an in-memory store.", key=key, confidence=1)["outcome"] == "replaced"
    assert patterns(worker) == []


def test_retiring_freezes_its_guard_and_one_set_aside_stays_away(worker):
    turns = slip_up(worker)
    approve(worker)
    worker.call("memory_archive", id=turns[0])
    assert ([a["state"] for a in abilities(worker)], installed(worker)) == (["frozen"], [])
    worker.call("memory_archive", id=turns[0], restore=True)
    (pattern,) = patterns(worker)
    approve(worker)
    worker.call("memory_archive", id=pattern["id"])
    slip_up(worker, numbers=[3])
    assert (patterns(worker), installed(worker)) == ([], [])


def test_one_that_recurs_across_projects_is_only_proposed_as_global(worker):
    turns = slip_up(worker)
    slip_up(worker, project="blog")
    blog = Caller(project="blog")
    (proposal,) = worker.call("proposals", blog)["proposals"]
    assert {memory.project for memory in worker.memories("pattern")} == {"shop", "blog"}
    worker.call("proposal_decide", blog, id=proposal["id"], accept=True)
    assert sorted(pattern["scope"] for pattern in patterns(worker)) == ["global", "project"]
    assert [len(found["evidence"]) for found in worker.call("patterns", Caller(project="new"))["patterns"]] == [0]
    worker.writer.submit(jobs.Erase(project="blog"), new_id())
    assert [pattern["members"] for pattern in patterns(worker, all=True)] == [turns]
    assert "blog" not in everything(worker)


def lend(worker, count=3):
    """Returns the turns, and the loan that words their pattern."""
    turns = [finish_turn(worker, *TASKS[n], fixes=NPM, session=f"s{n}") for n in range(count)]
    repay(worker, borrow(worker), [{"turn": f"t{n + 1}", "action": "skip"} for n in range(count)])
    assert borrow(worker, MODEL | {"model": "another"}) is None
    return turns, borrow(worker)


def test_the_model_words_it_in_one_call(worker):
    _, loan = lend(worker)
    assert (len(json.loads(loan["text"])["memories"]), borrow(worker)) == (3, None)
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "a1B2c3"
    repay(worker, loan, WORDED | {"guard": {"command": "npm install", "reason": f"Use pnpm, with {secret}"}})
    assert (
        patterns(worker)[0]["content"] == "**When** Installing\n\n**Do** Run pnpm install\n\n**Why** It's a workspace"
    )
    (guard,) = abilities(worker)
    assert (guard["text"][:14], guard["state"], borrow(worker)) == ("Use pnpm, with", "proposed", None)
    assert secret not in everything(worker)


@pytest.mark.parametrize(
    "reply",
    [
        "I think so",
        {"same": True, "title": "Only a title"},
        *(
            WORDED | {"guard": {"command": words, "reason": "No"}}
            for words in ("git push", "pnpm install", "", "npm.*")
        ),
        WORDED | {"skill": {"name": "安装", "when": "Always", "steps": "1. pnpm"}},
    ],
)
def test_an_unsound_reply_leaves_the_plain_proposal(worker, reply):
    _, loan = lend(worker)
    before = abilities(worker)
    repay(worker, loan, reply)
    assert ([a["id"] for a in abilities(worker)], borrow(worker)) == ([before[0]["id"]], None)


def test_the_model_can_say_that_there_is_no_pattern(worker):
    repay(worker, lend(worker)[1], {"same": False})
    assert (patterns(worker), abilities(worker)) == ([], [])


def test_erasing_evidence_leaves_no_trace_in_what_was_worded_from_it(worker, tmp_path):
    turns, loan = lend(worker, 4)
    repay(worker, loan, WORDED | {"why": "zebra", "skill": {"name": "zebra", "when": "zebra", "steps": "zebra"}})
    approve(worker)
    (old,) = patterns(worker)
    backup = export(worker, tmp_path / "backup.json")
    worker.call("memory_archive", id=turns[0])
    assert (patterns(worker)[0]["members"], "zebra" in everything(worker)) == (turns[1:], True)
    assert old["id"] in [memory["id"] for memory in worker.call("memory_delete", id=turns[0])["memories"]]
    worker.call("memory_delete", id=turns[0], confirm=True)
    bring(worker, backup)
    (new,) = patterns(worker, all=True)
    assert (new["members"], new["id"] != old["id"], installed(worker)) == (turns[1:], True, [])
    assert "zebra" not in everything(worker)


def test_an_answer_about_erased_evidence_is_dropped(worker):
    turns, loan = lend(worker)
    worker.call("memory_delete", id=turns[0], confirm=True)
    repay(worker, loan, WORDED | {"why": "zebra"})
    assert (patterns(worker, all=True), abilities(worker, all=True), "zebra" in everything(worker)) == ([], [], False)


def test_deleting_a_pattern_takes_its_turns_and_its_guard(worker):
    slip_up(worker)
    approve(worker)
    worker.call("memory_delete", id=patterns(worker)[0]["id"], confirm=True)
    assert (patterns(worker, all=True), "npm" in everything(worker)) == ([], False)


def test_a_backup_brings_everything_back_but_the_approval(worker, tmp_path, models):
    slip_up(worker)
    guard, entry = approve(worker)
    backup = export(worker, tmp_path / "backup.json")
    other = InProcessWorker(tmp_path / "other", models)
    bring(other, backup)
    assert (patterns(other), installed(other)) == (patterns(worker), [])
    assert abilities(other) == [abilities(worker)[0] | {"state": "proposed"}]
    undone = other.call("undo", id=entry)["entry"]
    other.call("undo", id=undone)
    assert installed(other) == []

    saved = json.loads(backup.read_bytes())
    (record,) = (record for record in saved["records"] if record["id"] == guard)
    record["versions"].append({name: value for name, value in record.items() if name != "versions"})
    record |= {"version": record["version"] + 1, "text": "Edited in the file"}
    backup.write_text(json.dumps(saved))
    bring(worker, backup)
    assert (installed(worker), "Edited" in everything(worker)) == ([guard], False)
