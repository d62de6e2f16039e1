"""What makes a pattern, how it is worded and recalled, and what ends it."""

import json
from itertools import count

import msgspec
import pytest

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.records import AnyRecord, new_id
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
from tests.support.worker import Desk, model_in
from workers.hosts.dsh.events import Call

pytestmark = pytest.mark.evolution

WORDED = {"same": True, "title": "Use pnpm", "when": "Installing", "do": "Run pnpm install", "why": "It's a workspace"}
EDIT = Call("edit", '{"file_path": "app.py"}')


def teach(desk, texts=LESSONS[:3], sessions="abcd"):
    keys = (f"k{number}" for number in count(len(desk.memories())))
    ids = [desk.save(text, model_in(sessions[n], n), key=next(keys))["id"] for n, text in enumerate(texts)]
    desk.drain()
    return ids


def everything(desk):
    return msgspec.json.encode(desk.table.records(*AnyRecord.__args__)).decode()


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
def test_three_lessons_make_one_pattern_in_the_words_of_one(desk, texts):
    ids = teach(desk, texts)
    (pattern,) = patterns(desk)
    assert (pattern["members"], pattern["scope"], pattern["content"] in texts) == (ids, "project", True)
    assert abilities(desk) == []


def test_turns_that_tell_one_fix_make_a_pattern(desk):
    for part in ("checkout", "cart", "login"):
        result = f"test_{part}.py hung because Redis was down. I started it with `make services`, and it passes."
        desk.capture(f"The {part} test hangs", result, session=part)
    (pattern,) = patterns(desk)
    assert pattern["content"].endswith("`make services`, and it passes.")


def test_unrelated_memories_and_lookalikes_make_no_pattern(desk):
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
        teach(desk, texts)
    for session, request in zip(
        "abc", ("Run the tests", "Please run the test suite", "Run all tests now"), strict=True
    ):
        desk.capture(request, f"I ran the test suite ({session}), and all tests pass.", session=session)
    assert patterns(desk) == []


def test_it_takes_three_occasions_and_two_conversations(desk):
    teach(desk, sessions="aaa")
    slip_up(desk, numbers=range(2))
    assert patterns(desk) == []
    teach(desk, LESSONS[3:], "b")
    slip_up(desk, numbers=[0], session="again, word for word")
    assert sorted(len(pattern["members"]) for pattern in patterns(desk)) == [2, 4]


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
def test_without_a_model_only_what_was_seen_to_work_is_proposed(desk, commands, expected):
    slip_up(desk, commands)
    assert [(a["kind"], a["command"], a["unless"]) for a in abilities(desk)] == [expected] * bool(expected)
    assert (len(patterns(desk)), installed(desk)) == (bool(expected), [])


def test_two_slips_in_the_same_tasks_make_two_patterns(desk):
    slip_up(desk)
    slip_up(desk, SERVICES)
    assert [ability["name"] for ability in abilities(desk)] == ["stop-npm-install", "before-pytest"]


def test_recall_gives_the_pattern_in_place_of_its_members(desk):
    turns = slip_up(desk, numbers=range(4))
    (pattern,) = patterns(desk)
    assert pattern["members"] == turns
    for asked in ({"prompt": TASKS[0][0]}, {"failure": NPM_ERROR}):
        assert [given["id"] for given in desk.call("recall", **asked)["memories"]] == [pattern["id"]]
    desk.call("memory_archive", id=pattern["id"])
    assert desk.call("recall", prompt=TASKS[0][0])["memories"][0]["id"] == turns[0]


def test_a_fact_is_recalled_beside_its_pattern_only_for_a_detail_of_its_own(desk):
    ids = teach(desk)
    (pattern,) = patterns(desk)
    for prompt, beside in (("integration tests and Redis", []), ("integration tests hang without Redis", ids[1:2])):
        assert [given["id"] for given in desk.call("recall", prompt=prompt)["memories"]] == [pattern["id"], *beside]


def test_a_pattern_follows_its_evidence(desk):
    ids = teach(desk, LESSONS)
    desk.call("memory_revise", id=ids[0], content="The staging database is restored every night.")
    assert patterns(desk)[0]["members"] == ids[1:]
    key = desk.get(ids[1])["key"]
    disputed = desk.save("The integration tests need nothing else.", model_in("e"), key=key)
    assert (patterns(desk), len(patterns(desk, all=True))) == ([], 1)
    desk.call("memory_conflict_resolve", conflictId=disputed["conflictId"], keep="old")
    assert [pattern["members"] for pattern in patterns(desk, all=True)] == [ids[1:]]
    assert patterns(desk)
    assert desk.save("The integration tests use an in-memory store.", key=key, confidence=1)["outcome"] == "replaced"
    assert patterns(desk) == []


def test_retiring_freezes_its_guard_and_one_set_aside_stays_away(desk):
    turns = slip_up(desk)
    approve(desk)
    desk.call("memory_archive", id=turns[0])
    assert ([a["state"] for a in abilities(desk)], installed(desk)) == (["frozen"], [])
    desk.call("memory_archive", id=turns[0], restore=True)
    (pattern,) = patterns(desk)
    approve(desk)
    desk.call("memory_archive", id=pattern["id"])
    slip_up(desk, numbers=[3])
    assert (patterns(desk), installed(desk)) == ([], [])


def test_one_that_recurs_across_projects_is_only_proposed_as_global(desk):
    turns = slip_up(desk)
    slip_up(desk, project="blog")
    blog = Caller(project="blog")
    (proposal,) = desk.call("proposals", blog)["proposals"]
    assert {memory.project for memory in desk.memories("pattern")} == {"shop", "blog"}
    desk.call("proposal_decide", blog, id=proposal["id"], accept=True)
    assert sorted(pattern["scope"] for pattern in patterns(desk)) == ["global", "project"]
    assert [len(found["evidence"]) for found in desk.call("patterns", Caller(project="new"))["patterns"]] == [0]
    desk.writer.submit(jobs.Erase(project="blog"), new_id())
    assert [pattern["members"] for pattern in patterns(desk, all=True)] == [turns]
    assert "blog" not in everything(desk)


def lend(desk, count=3):
    """Returns the turns, and the loan that words their pattern."""
    turns = [finish_turn(desk, *TASKS[n], fixes=NPM, session=f"s{n}") for n in range(count)]
    repay(desk, borrow(desk), [{"turn": f"t{n + 1}", "action": "skip"} for n in range(count)])
    assert borrow(desk, MODEL | {"model": "another"}) is None
    return turns, borrow(desk)


def test_the_model_words_it_in_one_call(desk):
    _, loan = lend(desk)
    assert (len(json.loads(loan["text"])["memories"]), borrow(desk)) == (3, None)
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "a1B2c3"
    repay(desk, loan, WORDED | {"guard": {"command": "npm install", "reason": f"Use pnpm, with {secret}"}})
    assert patterns(desk)[0]["content"] == "**When** Installing\n\n**Do** Run pnpm install\n\n**Why** It's a workspace"
    (guard,) = abilities(desk)
    assert (guard["text"][:14], guard["state"], borrow(desk)) == ("Use pnpm, with", "proposed", None)
    assert secret not in everything(desk)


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
def test_an_unsound_reply_leaves_the_plain_proposal(desk, reply):
    _, loan = lend(desk)
    before = abilities(desk)
    repay(desk, loan, reply)
    assert ([a["id"] for a in abilities(desk)], borrow(desk)) == ([before[0]["id"]], None)


def test_the_model_can_say_that_there_is_no_pattern(desk):
    repay(desk, lend(desk)[1], {"same": False})
    assert (patterns(desk), abilities(desk)) == ([], [])


def test_erasing_evidence_leaves_no_trace_in_what_was_worded_from_it(desk, tmp_path):
    turns, loan = lend(desk, 4)
    repay(desk, loan, WORDED | {"why": "zebra", "skill": {"name": "zebra", "when": "zebra", "steps": "zebra"}})
    approve(desk)
    (old,) = patterns(desk)
    backup = export(desk, tmp_path / "backup.json")
    desk.call("memory_archive", id=turns[0])
    assert (patterns(desk)[0]["members"], "zebra" in everything(desk)) == (turns[1:], True)
    assert old["id"] in [memory["id"] for memory in desk.call("memory_delete", id=turns[0])["memories"]]
    desk.call("memory_delete", id=turns[0], confirm=True)
    bring(desk, backup)
    (new,) = patterns(desk, all=True)
    assert (new["members"], new["id"] != old["id"], installed(desk)) == (turns[1:], True, [])
    assert "zebra" not in everything(desk)


def test_an_answer_about_erased_evidence_is_dropped(desk):
    turns, loan = lend(desk)
    desk.call("memory_delete", id=turns[0], confirm=True)
    repay(desk, loan, WORDED | {"why": "zebra"})
    assert (patterns(desk, all=True), abilities(desk, all=True), "zebra" in everything(desk)) == ([], [], False)


def test_deleting_a_pattern_takes_its_turns_and_its_guard(desk):
    slip_up(desk)
    approve(desk)
    desk.call("memory_delete", id=patterns(desk)[0]["id"], confirm=True)
    assert (patterns(desk, all=True), "npm" in everything(desk)) == ([], False)


def test_a_backup_brings_everything_back_but_the_approval(desk, tmp_path, models):
    slip_up(desk)
    guard, entry = approve(desk)
    backup = export(desk, tmp_path / "backup.json")
    other = Desk(tmp_path / "other", models)
    bring(other, backup)
    assert (patterns(other), installed(other)) == (patterns(desk), [])
    assert abilities(other) == [abilities(desk)[0] | {"state": "proposed"}]
    undone = other.call("undo", id=entry)["entry"]
    other.call("undo", id=undone)
    assert installed(other) == []

    saved = json.loads(backup.read_bytes())
    (record,) = (record for record in saved["records"] if record["id"] == guard)
    record["versions"].append({name: value for name, value in record.items() if name != "versions"})
    record |= {"version": record["version"] + 1, "text": "Edited in the file"}
    backup.write_text(json.dumps(saved))
    bring(desk, backup)
    assert (installed(desk), "Edited" in everything(desk)) == ([guard], False)
