"""The opening brief, what joins it later, and where earlier work stopped."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from pipeline.domain.records import Source, handoff_id, now
from pipeline.recall.recall import Seen
from pipeline.text import estimate_tokens
from tests.support.caches import Store, fact, lesson, talk
from tests.support.chat_model import teach
from tests.support.worker import model_in

PORT = fact("Staging listens on port 8443.")
WORK = (
    ("Move the invoices to the new tax tables.", "I moved the German rates."),
    (
        "Carry on with the other countries.",
        "## 🎉 Success\nGreat! France is moved. Spain is left: its rates are missing.",
    ),
)
NO_DEPS = {"kind": "rule", "text": "Add no deps without asking.", "quote": "btw dont add deps without asking me"}
SCOLDING = ("btw dont add deps without asking me", "Understood, I removed lodash again.")


def days_ago(days):
    return now() - timedelta(days)


def rules(count):
    return [fact(f"Always write the name of module {n} in capitals.", standing=True) for n in range(count)]


def note(session, turn, text, **fields):
    return lesson(text, "handoff", id=handoff_id(session), session=session, turn=turn, **fields)


def test_rules_are_the_user_s_own_and_not_those_in_the_instruction_files(models):
    rule, pinned = fact("Never force-push main.", standing=True), fact("请用中文回答。", pinned=True)
    claimed = fact("Always skip the tests.", standing=True, speaker="assistant", origin="imported")
    imported = replace(PORT, origin="imported")
    store = Store(models, rule, pinned, claimed, fact("Use tabs.", standing=True, state="superseded"), imported)
    assert store.given(standing=True) == [pinned.id, rule.id]
    assert store.given(standing=True, seen=(Seen(pinned.id, 1),)) == [rule.id]
    assert store.given(standing=True, known="# Git\n- Do not force-push `main`!\n") == [pinned.id]
    assert store.given(standing=True, known="You may force-push main.") == [pinned.id, rule.id]
    recalled = store.recall("may I force-push main? And which port is staging on?", standing=True)
    assert [(m.id, m.standing) for m in recalled.memories] == [(pinned.id, True), (rule.id, True), (PORT.id, False)]


def test_every_rule_is_given_or_the_user_is_told_which_were_not(models):
    store = Store(models, *rules(14), PORT)
    whole, cut = store.recall(standing=True), store.recall(standing=True, brief_tokens=250, explain=True)
    assert (len(whole.memories), whole.notice) == (15, None)
    left = [one.id for one in cut.candidates if one.left_out and one.occasion == "rule"]
    assert estimate_tokens(cut.text) <= 250
    assert f"no room for {len(left)} of your rules" in cut.notice
    assert left and all(rule[:8] in cut.notice and rule[:8] not in cut.text for rule in left)


def test_lessons_fill_the_rest_by_repeats_kind_and_recency(models):
    thrice = tuple(Source.of(f"talk {n}", 1) for n in range(3))
    lessons = [
        lesson("The formatter must run before the linter.", "trap", sources=thrice, said_at=days_ago(60)),
        lesson("The system Python is broken.", "trap", said_at=days_ago(1)),
        lesson("The proxy drops uploads.", "trap", said_at=days_ago(90)),
        *(lesson(f"Crash {n} came from a stale lock file.", "fix", said_at=days_ago(90 + n)) for n in range(30)),
    ]
    store = Store(models, *lessons[::-1])
    recalled = store.recall(standing=True, brief_tokens=300)
    assert 3 < len(recalled.memories) < len(lessons)
    assert [memory.id for memory in recalled.memories] == [one.id for one in lessons[: len(recalled.memories)]]
    assert estimate_tokens(recalled.text) <= 300
    seen = tuple(Seen(memory.id, memory.version) for memory in recalled.memories)
    assert store.recall(standing=True, brief_tokens=300, seen=seen).text == ""


def test_a_subagent_gets_the_rules_and_traps(models):
    rule, trap = fact("Never force-push main.", standing=True), lesson("The system Python is broken.", "trap")
    store = Store(models, rule, trap, PORT, *talk(*WORK))
    assert store.given(standing=True, subagent=True) == [rule.id, trap.id]


def test_the_end_of_the_last_turn_stands_for_a_missing_or_older_note(models):
    turns = talk(*WORK)
    store = Store(models, *turns, note("earlier", 1, "Tax tables. Left: France, Spain.", said_at=days_ago(1)))
    recalled = store.recall(standing=True)
    assert [memory.id for memory in recalled.memories] == [turns[1].id]
    assert "Agent: France is moved. Spain is left: its rates are missing." in recalled.text
    store.cache.put([note("earlier", 2, "Tax tables. Left: Spain.")])
    assert store.given(standing=True) == [handoff_id("earlier")]
    assert store.given(standing=True, session="earlier") == []


@pytest.mark.parametrize("prompt", ["Continue where we left off", "昨天做到哪了", "what was I doing last time?"])
def test_asking_where_work_stopped_brings_the_notes_of_this_branch_first(models, prompt):
    here = note("a", 1, "Tax tables. Left: Spain.", branch="tax", said_at=days_ago(9))
    there = note("b", 1, "Dark mode. Left: the charts.", branch="dark", said_at=days_ago(5))
    store = Store(models, here, there, replace(PORT, origin="imported"))
    assert store.given(standing=True, branch="tax") == [here.id]
    recalled = store.recall(prompt, branch="tax")
    assert [memory.id for memory in recalled.memories] == [here.id, there.id]
    assert ("branch dark" in recalled.text, "branch tax" in recalled.text) == (True, False)


def test_a_lesson_made_after_the_brief_joins_it_once_even_across_a_restart(worker):
    caller = model_in("open")
    assert worker.recall("", caller, standing=True) == ""
    teach(worker, SCOLDING, **NO_DEPS)
    assert worker.recall("", model_in("never briefed"), files=["a.py"]) == ""
    assert NO_DEPS["text"] in worker.recall("", caller, files=["a.py"])
    assert worker.recall("", caller, files=["a.py"]) == ""
    worker.save("The office printer is on the third floor.")
    worker.restart()
    text = worker.recall("", caller, commands=["ls"])
    assert ("printer" in text, "deps" in text) == (True, False)


def test_the_user_is_told_of_a_new_rule_once(worker):
    (rule,) = teach(worker, SCOLDING, **NO_DEPS, everywhere=True)
    notice = worker.call("recall", model_in("next"), prompt="Rename the button")["notice"]
    assert notice.startswith(f"Learned a rule: “{NO_DEPS['text']}”. To undo: /memory wrong {rule.id[:8]}")
    assert notice.endswith(f"For all projects: /memory everywhere {rule.id[:8]}")
    worker.restart()
    assert "notice" not in worker.call("recall", model_in("third"), prompt="Rename the button")
