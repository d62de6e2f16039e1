"""What memory has handed over and cost this week, and what the user had to repeat even so."""

import sqlite3
import time
from contextlib import closing

import pytest

from pipeline.caller import Caller
from pipeline.domain.turn import Step
from pipeline.text import estimate_tokens
from tests.support.chat_model import label_of, spent, teach
from tests.support.worker import model_in

SAID = "why npm?? install packages with bun"
RULE = "Install packages with bun, not npm."
TRAP = "The client in src/api is generated from schema.yaml: edit the schema and run `make client`."
TASK = "Add a date picker to the order form", "I added it to the form."


@pytest.fixture
def rule(worker):
    [rule] = teach(worker, (SAID, "Switched to bun."), kind="rule", text=RULE, quote=SAID)
    return rule


def say_again(worker, session, text, *turns):
    """The last of the turns says the lesson again."""

    def reply(request):
        return {"again": [{"id": label_of(request, text), "turns": [len(turns)]}]}

    # A turn that equals an earlier one is not shown to the model.
    turns = [(request, f"{result} ({session})", *steps) for request, result, *steps in turns]
    teach(worker, *turns, session=session, reply=reply)


def repeated(worker):
    return [(each["title"], each["times"]) for each in worker.call("week")["repeated"]]


def test_the_week_counts_briefs_reminders_memories_and_tokens(worker, rule):
    teach(worker, ("Why did my edit to the client vanish?", TRAP), kind="trap", text=TRAP, files=["src/api/*.py"])
    brief = worker.call("recall", model_in("one"), standing=True)
    reminder = worker.recall("", model_in("two"), files=["src/api/orders.py"])
    assert not worker.recall("", model_in("three"), files=["README.md"])
    assert worker.recall("", standing=True), "the user's own look at the brief hands nothing to an agent"
    assert worker.call("week") == {
        "conversations": 2,
        "briefs": 1,
        "reminders": 1,
        "memories": len(brief["memories"]),
        "handedTokens": estimate_tokens(brief["text"]) + estimate_tokens(reminder),
        "distillingTokens": sum(spent(worker)[part] for part in ("uncached", "cached", "output")),
        "navigatingTokens": 0,
        "repeated": [],
    }
    other = Caller(project="blog")
    assert [worker.call("week", other, everywhere=everywhere)["briefs"] for everywhere in (False, True)] == [0, 1]
    with closing(sqlite3.connect(worker.home.activity)) as db:
        assert not any(word in line for line in db.iterdump() for word in ("bun", "schema.yaml", "shop"))
        db.execute("update handover set at = ? where brief", [time.time() - 7 * 86400])
        db.commit()
    assert (worker.call("week")["briefs"], worker.call("week")["reminders"]) == (0, 1)


def test_a_repeat_counts_only_once_the_agent_had_the_lesson(worker, rule):
    reproach = "npm again?? install the packages with bun", "Reinstalled with bun."
    say_again(worker, "never handed", RULE, TASK, reproach)
    for session, turn, asked in (("by those words", 2, {}), ("after compaction", 3, {"standing": True})):
        assert RULE in worker.recall(RULE, model_in(session, turn), **asked)
        say_again(worker, session, RULE, TASK, reproach)
    assert worker.get(rule.id)["version"] > rule.version and repeated(worker) == []
    for session in ("briefed", "briefed too"):
        worker.recall("", model_in(session), standing=True)
        say_again(worker, session, RULE, TASK, reproach)
    assert repeated(worker) == [(RULE, 2)]
    worker.call("memory_delete", id=rule.id, confirm=True)
    assert repeated(worker) == []


def test_a_failure_that_recurs_is_not_the_user_repeating(worker):
    failure = Step("run", "make client", failed=True, cause="protoc: command not found")
    trap = "`make client` fails with protoc: command not found, until `make tools` has run."
    turn = "Regenerate the client", trap, failure
    teach(worker, turn, kind="trap", text=trap, commands=["make client"])
    assert "protoc" in worker.recall("", model_in("later"), standing=True)
    say_again(worker, "later", "protoc", TASK, turn)
    assert repeated(worker) == []


def test_a_statement_made_again_counts_without_a_model(worker):
    worker.capture("Never force-push main.", "Understood.", session="first", turn=1)
    assert "force-push" in worker.recall("", model_in("second"), standing=True)
    worker.capture("Never force-push main.", "Sorry, I won't.", session="second", turn=2)
    assert repeated(worker) == [("Never force-push main.", 1)]
