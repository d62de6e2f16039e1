"""What consolidation adds to recall: lessons for turns, navigation, and the record of each recall."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.chat_model import learn, repay, spent, teach
from tests.support.worker import model_in

HANG = "The integration tests hang again"
LATER = model_in("later")


def given(worker, prompt=HANG, **fields):
    return worker.call("recall", LATER, prompt=prompt, **fields)["memories"]


def test_a_lesson_stands_in_for_its_turn_even_when_it_is_marked_wrong(worker):
    episode, lesson = learn(worker)
    assert [memory["id"] for memory in given(worker)] == [lesson]
    worker.call("reject", id=lesson)
    assert given(worker) == []
    assert episode in [found["id"] for found in worker.search(HANG)]


def test_being_said_again_does_not_bring_a_lesson_into_the_context_again(worker):
    _, lesson = learn(worker)
    seen = given(worker)
    teach(
        worker,
        ("The integration tests are stuck again", "Redis was down."),
        reply={"again": [{"id": "m1", "turns": [1]}]},
    )
    assert (worker.get(lesson)["version"], given(worker, seen=seen)) == (2, [])


def test_each_recall_is_kept_with_its_scores_or_why_it_gave_nothing(worker):
    given(worker)
    _, lesson = learn(worker)
    given(worker, seen=given(worker))
    given(worker, "Write a haiku about autumn")
    with closing(sqlite3.connect(worker.home.activity)) as db:
        rows = db.execute("select memories, scores, why_none from recall order by rowid").fetchall()
    assert [row[2] for row in rows] == ["no memories", None, "already in the context", "weak match"]
    assert (rows[1][0], float(rows[1][1]) > 0) == (lesson, True)


def pick(loan, *words):
    choices = json.loads(loan["text"])["choices"]
    return {"pick": [label for label, text in choices.items() if any(word in text for word in words)]}


def test_the_model_alone_judges_in_three_narrowing_calls(worker):
    for subject in ("Postgres backups", "Postgres migrations", "CSS colours", "CSS fonts"):
        worker.save(f"{subject} are looked after by the Oslo team.", key=f"{subject} owner")
        worker.save(f"The wiki has a page on {subject}.", key=f"{subject} page")
    reply, shown = worker.call("navigate", LATER, prompt="Write a haiku about autumn", seconds=60), []
    while "loan" in reply:
        shown.append(sum(label[0] == "m" for label in json.loads(reply["loan"]["text"])["choices"]))
        reply = repay(worker, reply["loan"], pick(reply["loan"], "Postgres", "CSS"))
    assert (shown, len(reply["result"]["memories"]), spent(worker, "recall")["calls"]) == ([8, 5, 3], 3, 3)


def test_picking_a_node_opens_it_and_picking_nothing_gives_nothing(worker):
    learn(worker, 0)
    learn(worker, 1)
    loan = worker.call("navigate", LATER, prompt=HANG)["loan"]
    node = next(label for label, text in json.loads(loan["text"])["choices"].items() if text == "Docker")
    loan = repay(worker, loan, {"pick": [node]})["loan"]
    assert ["node_modules" in text for text in json.loads(loan["text"])["choices"].values()] == [True]
    assert repay(worker, loan, {"pick": []})["result"]["text"] == ""


@pytest.mark.parametrize(
    ("reply", "end", "seconds"),
    [
        ("", "done", 8),
        ({"pick": ["m99"]}, "done", 8),
        ("", "aborted", 8),
        ("", "error", 8),
        ({"pick": ["m1"]}, "done", 1e-9),
    ],
)
def test_navigation_falls_back_on_ranked_recall(worker, reply, end, seconds):
    learn(worker)
    loan = worker.call("navigate", LATER, prompt=HANG, seconds=seconds)["loan"]
    assert repay(worker, loan, reply, end)["result"]["memories"] == given(worker) != []
