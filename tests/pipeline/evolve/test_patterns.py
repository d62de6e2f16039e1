"""What makes a pattern, how it is recalled, and what ends it."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.capture.steps import steps_of
from pipeline.domain import jobs
from pipeline.domain.records import Ability, AnyRecord, Memory, new_id, now
from pipeline.domain.turn import Call, Step, Turn
from pipeline.evolve.command_fixes import fixes_of
from pipeline.evolve.templates import describe_fix
from pipeline.language.redact import KnownSecrets
from pipeline.language.shell import matches
from pipeline.store.draft import Draft
from tests.support.chat_model import borrow, label_of, teach
from tests.support.evolving import (
    NPM,
    NPM_ERROR,
    SERVICES,
    TASKS,
    abilities,
    approve,
    installed,
    patterns,
    repeat_fix,
    steps,
)
from tests.support.exchanging import bring, export
from tests.support.worker import InProcessWorker, model_in

pytestmark = pytest.mark.evolution

EDIT = Step("edit", "app.py")
MISSING = "KeyError: 'LEDGER_URL'"
RULE = "Never run `git push --force`; open a pull request."
SCOLDING = "Why did you git push --force? Open a pull request."


def everything(worker):
    return msgspec.json.encode(worker.table.records(*AnyRecord.__args__)).decode()


def given_for(worker, **asked):
    return [memory["id"] for memory in worker.call("recall", **asked)["memories"]]


def say_again(worker, text, *turn, session=None):
    teach(
        worker, turn, session=session, reply=lambda request: {"again": [{"id": label_of(request, text), "turns": [1]}]}
    )


def repeated_rule(worker, times=3, **fields):
    fields = {"kind": "rule", "text": RULE, "quote": SCOLDING, "commands": ["git push --force"]} | fields
    (lesson,) = teach(worker, (SCOLDING, "I restored the branch."), **fields)
    for number in range(1, times):
        say_again(worker, RULE, f"You did a git push --force to branch {number}", f"Pull request {number} is open.")
    return lesson


def turn_with(commands):
    body = Turn(request="Go on", steps=commands)
    return Memory(id="turn", kind="episode", body=body, confidence=0.55, speaker="user", said_at=now())


@pytest.mark.parametrize(
    ("failed", "then", "title", "proposed"),
    [
        ("npm install", ["pnpm install"], "Use `pnpm install`, not `npm install`", "guard"),
        ("npm install zod", ["pnpm add zod"], "Use `pnpm add`, not `npm install`", "guard"),
        ("cd web && pytest -q 2>&1 | tail", ["uv run pytest -q"], "Use `uv run pytest`, not `pytest`", "guard"),
        ("pytest", ["python -m pytest"], "Use `python -m pytest`, not `pytest`", "guard"),
        ("python a.py", ["python3 a.py"], "Use `python3`, not `python`", "guard"),
        ("pip install x", ["pip install --user x"], "Run `pip install` with `--user`", "guard"),
        ("vite", [("vite -d", "Busy"), "vite --port 81 > log"], "Run `vite` with `--port 81`", "guard"),
        ("make all", ["make all CC=clang"], "Run `make all` with `CC=clang`", "guard"),
        ("tsc --odd", ["tsc"], "Run `tsc` without `--odd`", "skill"),
        ("python -m unittest", ["A=1 python -m unittest"], "Set `A=1` for `python -m unittest`", "skill"),
        ("go test", ['export A="b > c" && go test'], 'Set `A="b > c"` for `go test`', "skill"),
        ("B=2 node a.js", ["env A=1 B=2 node a.js"], "Set `A=1` for `node a.js`", "skill"),
        ("npm run e2e", ["npm run build", "npm run e2e"], "Run `npm run build` before `npm run e2e`", "skill"),
        ("pytest", ["pip install pytest", "pytest"], "Run `pip install pytest` before `pytest`", "skill"),
        ("cargo build", ["cd core && cargo build"], "Run `cd core` before `cargo build`", "skill"),
        ("pytest", [EDIT, "pytest -v"], None, None),
        ("pytest", ["pytest"], None, None),
        ("pytest", ["pytest --version"], None, None),
        ("pytest", ["pip show pytest"], None, None),
        ("python mian.py", ["python -u main.py"], None, None),
        ("mypy src", ["pytest src", EDIT, "mypy src"], None, None),
    ],
)
def test_a_command_fix_is_what_was_different_when_it_worked(failed, then, title, proposed):
    fixes = fixes_of(turn_with(steps((failed, "Unknown: --odd"), *then)))
    described = describe_fix(fixes[:1], "Go on") if fixes else None
    assert (described and described.title, described and described.ability.kind) == (title, proposed)


WORDS = ["npm", "pnpm", "install", "run", "-m", "-g", "A=1", "export", "cd", "&&", "|", ">", "'", "{x}", "a.py"]
LINES = st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join)


@given(st.lists(st.builds(Step, st.just("run"), LINES, st.booleans()), max_size=5))
def test_a_proposed_guard_never_stops_what_worked(commands):
    for fix in fixes_of(turn_with(tuple(commands))):
        ability = describe_fix([fix], "").ability
        assert not matches(ability.command, ability.unless, fix.worked)


def test_a_command_that_needs_a_variable_makes_a_pattern_in_the_third_conversation(worker):
    def run(number, before, after="", error=MISSING, **fields):
        output = f"ERROR: test_total\nTraceback (most recent call last):\n  File 'a.py'\n{error}\n\nFAILED (errors=1)"
        calls = [Call("run", "python -m unittest 2>&1", output, True), Call("run", "cat a.py", "import os")]
        commands = steps_of([*calls, Call("run", f"{before} python -m unittest{after}", "OK")], KnownSecrets(), 2000)
        return repeat_fix(worker, commands, [number], **fields)

    turns = run(0, "LEDGER_URL=a", " -v") + run(1, "export LEDGER_URL=b;") + run(2, "LEDGER_URL=c", session="s1")
    run(2, "TZ=UTC", error="AssertionError: 13 != 14", session="another error")
    assert patterns(worker) == []
    turns += run(3, "LEDGER_URL=sqlite://", " -b")
    (pattern,) = worker.memories("pattern")
    assert (list(pattern.members), pattern.title) == (turns, "Set `LEDGER_URL=sqlite://` for `python -m unittest`")
    assert (pattern.cues.commands, pattern.cues.error) == (("python -m unittest",), MISSING)
    assert (MISSING in pattern.content, [ability["kind"] for ability in abilities(worker)]) == (True, ["skill"])
    assert given_for(worker, failure=MISSING) == [pattern.id]


def test_a_turn_that_happens_again_word_for_word_counts_again(worker):
    for session in "abc":
        repeat_fix(worker, numbers=[0], session=session)
    assert [len(pattern["members"]) for pattern in patterns(worker)] == [1]


def test_prose_makes_no_pattern(worker):
    for number, part in enumerate(("checkout", "cart", "login")):
        result = f"Progress: I fixed the {part} test, which failed because of a timeout. All the tests pass now."
        worker.capture(f"Carry on with the {part} test", result, session=part)
        worker.save("The tests pass now, after the timeout was fixed", model_in(part, 9), key=f"status.{number}")
    assert patterns(worker, all=True) == []


def test_two_fixes_in_the_same_turns_make_two_patterns(worker):
    repeat_fix(worker, (*NPM, EDIT, *SERVICES), range(4))
    assert [ability["name"] for ability in abilities(worker)] == ["stop-npm-install", "before-pytest"]
    assert ([len(pattern["members"]) for pattern in patterns(worker)], installed(worker)) == ([4, 4], [])


def test_recall_gives_the_pattern_in_place_of_its_turns(worker):
    turns = repeat_fix(worker, numbers=range(4))
    (pattern,) = patterns(worker)
    assert pattern["members"] == turns
    for asked in ({"prompt": TASKS[0][0]}, {"failure": NPM_ERROR}):
        assert given_for(worker, **asked) == [pattern["id"]]
    worker.call("memory_archive", id=pattern["id"])
    assert given_for(worker, prompt=TASKS[0][0])[0] == turns[0]


def test_a_lesson_said_in_three_conversations_proposes_its_guard_without_a_call(worker):
    lesson = repeated_rule(worker, 2)
    assert patterns(worker) == []
    say_again(worker, RULE, "Again a git push --force!", "I restored the release branch.")
    (pattern,), (guard,) = patterns(worker), abilities(worker)
    assert (pattern["members"], pattern["content"], borrow(worker)) == ([lesson.id], RULE, None)
    assert (guard["command"], guard["text"], installed(worker)) == (["git", "push", "--force"], RULE, [])


def test_recall_gives_a_repeated_lesson_and_not_its_pattern(worker):
    lesson = repeated_rule(worker)
    assert patterns(worker)
    prompt = "Can I git push --force or open a pull request?"
    assert given_for(worker, prompt=prompt) == [lesson.id]
    # The brief also has the last turn, in place of a handoff note.
    opening = [worker.store.find(memory) for memory in given_for(worker, prompt=prompt, standing=True)]
    assert [memory.id for memory in opening if memory.kind != "episode"] == [lesson.id]


def test_a_pattern_follows_its_lesson_until_that_is_revised(worker):
    lesson = repeated_rule(worker)
    guard, _ = approve(worker)
    better = "Never run `git push --force` on any branch; open a pull request."
    teach(worker, (SCOLDING, "It is undone on that branch."), kind="rule", text=better, quote=SCOLDING, refines=RULE)
    assert ([pattern["content"] for pattern in patterns(worker)], installed(worker)) == ([better], [guard])
    worker.call("memory_revise", id=lesson.id, content="Force pushes are fine on your own branch.")
    assert (patterns(worker), [ability["state"] for ability in abilities(worker)]) == ([], ["frozen"])
    worker.call("memory_delete", id=lesson.id, confirm=True)
    assert (patterns(worker, all=True), abilities(worker, all=True)) == ([], [])


@pytest.mark.parametrize(("fields", "proposed"), [({"kind": "fix"}, ["skill"]), ({"only": "packages/web"}, [])])
def test_a_fix_proposes_a_skill_and_a_local_lesson_nothing(worker, fields, proposed):
    repeated_rule(worker, **fields)
    assert (len(patterns(worker)), [ability["kind"] for ability in abilities(worker)]) == (1, proposed)


def test_a_lesson_that_tells_a_command_fix_shares_its_pattern(worker):
    text = "Install dependencies with `pnpm install`: npm fails on the workspace."
    (lesson,) = teach(worker, (*TASKS[0], *NPM), kind="trap", text=text, commands=["npm install"])
    for request, result in TASKS[1:]:
        say_again(worker, text, f"{request}, and install its dependencies", result, *NPM)
    (pattern,) = patterns(worker)
    assert (len(pattern["members"]), lesson.id in pattern["members"], len(abilities(worker))) == (5, True, 1)


def test_a_stored_pattern_of_look_alike_facts_keeps_its_guard_until_they_go(worker):
    texts = ("Redis must be up for the tests.", "Start `make services` first.", "The suite hangs on a cold machine.")
    ids = [worker.save(text, model_in("aab"[n], n), key=f"k{n}")["id"] for n, text in enumerate(texts)]
    pattern = replace(worker.store.find(ids[0]), id="p", version=0, key=None, kind="pattern", sources=(), said_at=now())
    guard = Ability(id="g", project="shop", kind="guard", pattern="p", name="g", text="No", state="trial")
    draft = Draft(worker.store, worker.models, {}, lambda: None)
    draft.change("created", "", "evolution", replace(pattern, members=tuple(ids)), guard)
    draft.commit()
    worker.save(texts[1], model_in("c"), key="k1")
    worker.writer.submit(jobs.Examine(project="shop", ids=tuple(ids)), new_id())
    assert (len(patterns(worker)), installed(worker)) == (1, ["g"])
    worker.call("memory_revise", id=ids[0], content="The staging database is restored every night.")
    assert (patterns(worker), installed(worker)) == ([], [])


def test_retiring_freezes_its_guard_and_one_set_aside_stays_away(worker):
    turns = repeat_fix(worker)
    approve(worker)
    worker.call("memory_archive", id=turns[0])
    assert ([a["state"] for a in abilities(worker)], installed(worker)) == (["frozen"], [])
    worker.call("memory_archive", id=turns[0], restore=True)
    (pattern,) = patterns(worker)
    approve(worker)
    worker.call("memory_archive", id=pattern["id"])
    repeat_fix(worker, numbers=[3])
    assert (patterns(worker), installed(worker)) == ([], [])


def test_one_that_recurs_across_projects_is_only_proposed_as_global(worker):
    turns = repeat_fix(worker)
    repeat_fix(worker, project="blog")
    blog = Caller(project="blog")
    (proposal,) = worker.call("proposals", blog)["proposals"]
    assert {memory.project for memory in worker.memories("pattern")} == {"shop", "blog"}
    worker.call("proposal_decide", blog, id=proposal["id"], accept=True)
    assert sorted(pattern["scope"] for pattern in patterns(worker)) == ["global", "project"]
    assert [len(found["evidence"]) for found in worker.call("patterns", Caller(project="new"))["patterns"]] == [0]
    worker.writer.submit(jobs.Erase(project="blog"), new_id())
    assert [pattern["members"] for pattern in patterns(worker, all=True)] == [turns]
    assert "blog" not in everything(worker)


def test_erasing_evidence_leaves_no_trace_in_what_was_made_from_it(worker, tmp_path):
    turns = repeat_fix(worker, numbers=range(2))
    (odd,) = repeat_fix(worker, steps(("npm install", f"{NPM_ERROR} zebra"), "pnpm install"), [2])
    turns += repeat_fix(worker, numbers=[3])
    approve(worker)
    (old,) = patterns(worker)
    backup = export(worker, tmp_path / "backup.json")
    assert "zebra" in old["content"]
    worker.call("memory_archive", id=odd)
    assert [(pattern["members"], "zebra" in pattern["content"]) for pattern in patterns(worker)] == [(turns, False)]
    assert old["id"] in [memory["id"] for memory in worker.call("memory_delete", id=odd)["memories"]]
    worker.call("memory_delete", id=odd, confirm=True)
    bring(worker, backup)
    (new,) = patterns(worker, all=True)
    assert (new["members"], new["id"] != old["id"], installed(worker)) == (turns, True, [])
    assert "zebra" not in everything(worker)


def test_deleting_a_pattern_takes_its_turns_and_its_guard(worker):
    repeat_fix(worker)
    approve(worker)
    worker.call("memory_delete", id=patterns(worker)[0]["id"], confirm=True)
    assert (patterns(worker, all=True), "npm" in everything(worker)) == ([], False)


def test_a_backup_brings_everything_back_but_the_approval(worker, tmp_path, models):
    repeat_fix(worker)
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
