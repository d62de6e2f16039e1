"""What the hook asks the worker in mid-turn, and when it asks for the brief again."""

import json

import pytest

from tests.support.chat_model import borrow, finish_turn, repay, teach
from tests.support.hook import InProcessHook

TRAP = "The client in src/api is generated from schema.yaml: edit the schema and run `make client`."
TURN = "Why did my edit to the client vanish?", TRAP
SAID = "why npm?? install packages with bun"
RULE = {"kind": "rule", "text": "Install packages with bun, not npm.", "quote": SAID, "turns": [1]}


@pytest.fixture
def hook(worker, tmp_path):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    (tmp_path / "shop" / "src").mkdir()
    return InProcessHook(worker, tmp_path / "shop" / "src")


def test_a_file_or_a_command_brings_its_lesson_once_from_any_folder(hook, worker):
    teach(worker, TURN, kind="trap", text=TRAP, files=["src/api/*.py"], commands=["npm run codegen"])
    for occasion in ({"files": ["api/a.py"]}, {"files": [f"{hook.cwd}/api/a.py"]}, {"command": "npm run codegen"}):
        reply = hook.ask("recall", turn=1, **occasion)
        assert "make client" in reply["text"]
        assert hook.ask("recall", turn=1, seen=reply["memories"], **occasion)["text"] == ""
    assert hook.ask("recall", turn=1, files=["../README.md"], commands=["npm test"])["text"] == ""


def test_captured_files_are_named_from_the_repositorys_root(hook, worker):
    calls = [("edit", {"file_path": path}, "Done") for path in ("api/a.py", str(hook.cwd.parent / "schema.yaml"))]
    hook.capture(1, *TURN, *calls, ("str_replace_editor", {"command": "view", "path": "../README.md"}, "# Shop"))
    [episode] = worker.memories("episode")
    assert episode.parts.targets("edit") == ["src/api/a.py", "schema.yaml"]
    assert episode.parts.targets("read") == ["README.md"]


def test_no_secret_or_private_word_of_a_command_reaches_the_worker(hook):
    key = "sk-" + "a1B2c3D4" * 4
    hook.ask("recall", turn=1, prompt="Draft the memo. <private>it is about the walrus takeover deal</private>")
    hook.ask("recall", turn=1, files=["walrus.md", "memo.md"], commands=["grep takeover .", f"curl -H 'Key: {key}' x"])
    hook.ask("recall", session="child", parent="talk", subagent=True, turn=1, command="cat walrus.txt")
    sent = json.dumps([arguments for _, arguments, _ in hook.sent])
    assert "src/memo.md" in sent and "curl" in sent
    assert not any(word in sent for word in ("walrus", "takeover", key))


def test_the_whole_of_an_off_the_record_turn_stays_on_this_machine(hook):
    hook.ask("recall", turn=1, prompt="Don't remember this, but we are buying Globex.")
    hook.ask("recall", turn=1, failure="Error: no such company")
    hook.ask("recall", turn=2, prompt="Now fix the build")
    hook.ask("recall", turn=2, command="make")
    assert [caller.incognito for _, _, caller in hook.sent] == [True, True, False, False]


def test_lessons_that_are_made_after_the_brief_join_the_conversation_once(hook, worker):
    finish_turn(worker, SAID, "Understood, I will.", session="earlier", turn=1)
    opening = hook.ask("recall", turn=1, prompt="Add a footer", standing=True)
    assert opening["awaiting"] and RULE["text"] not in opening["text"]
    request = borrow(worker)
    assert hook.ask("recall", turn=1) == {"text": "", "memories": [], "awaiting": True} and len(hook.sent) == 1
    repay(worker, request, {"lessons": [RULE]})
    late = hook.ask("recall", turn=1, seen=opening["memories"])
    assert RULE["text"] in late["text"] and "awaiting" not in late
    assert hook.ask("recall", turn=1)["text"] == ""


def test_the_brief_has_its_own_budget(hook):
    hook.ask("recall", standing=True)
    hook.ask("recall", standing=True, options={"briefTokens": 300})
    assert [arguments["brief_tokens"] for _, arguments, _ in hook.sent] == [1500, 300]
