"""Once a value is discarded, no turn that told it is handed over in place of what holds."""

import pytest

from tests.support.chat_model import teach
from tests.support.worker import model_in

ASKED = "Which port does the staging server listen on?"
OLD, NEW, MERGED = (f"The staging server listens on port {port}." for port in (8080, 9090, 7070))
ANSWER = "I looked at the nginx config: the staging server listens on port 9090."


def by_a_save(worker):
    worker.capture(ASKED, ANSWER, session="later", turn=1)
    worker.save(NEW, model_in("later", 1), key="staging.port")


def by_a_lesson(worker):
    teach(worker, (ASKED, ANSWER), kind="fact", text=NEW, replaces=OLD)


def apart_from_the_turn(worker):
    worker.capture(ASKED, ANSWER, session="later", turn=1)
    worker.save(NEW, key="staging.port")


@pytest.mark.parametrize(
    ("tell", "choice"),
    [
        *((tell, {"keep": "old"}) for tell in (by_a_save, by_a_lesson, apart_from_the_turn)),
        *((tell, {"content": MERGED}) for tell in (by_a_save, by_a_lesson)),
    ],
)
def test_a_settled_conflict_leaves_only_what_holds(worker, tell, choice):
    worker.save(OLD, key="staging.port")
    tell(worker)
    [conflict] = worker.call("memory_conflicts")["conflicts"]
    worker.call("memory_conflict_resolve", conflictId=conflict["id"], **choice)
    for prompt in (ASKED, "What did we find last time in the nginx config about the staging port?"):
        text = worker.recall(prompt)
        assert (choice.get("content", OLD) in text, "port 9090" in text) == (True, False), text
