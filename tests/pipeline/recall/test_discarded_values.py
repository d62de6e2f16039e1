"""Once a value is discarded, no turn that told it is handed over in place of what holds."""

import pytest

from tests.support.chat_model import label_of, teach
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


def in_a_handoff_note(worker):
    def reply(request):
        lesson = {"kind": "fact", "text": NEW, "turns": [1], "replaces": label_of(request, OLD)}
        return {"lessons": [lesson], "handoff": {"about": "Networking", "done": NEW, "left": "Document staging"}}

    teach(worker, (ASKED, ANSWER), reply=reply)


def saved_a_turn_later(worker):
    worker.capture(ASKED, "In the nginx config, staging is bound to port 9090 behind the proxy.", session="s", turn=1)
    worker.save(NEW, model_in("s", 2), key="staging.port")


def while_in_dispute(worker):
    worker.save(NEW, key="staging.port")
    worker.capture(ASKED, f"The nginx config was moved to the proxy's folder in May. {NEW}", session="later", turn=1)


@pytest.mark.parametrize("choice", [{"keep": "old"}, {"content": MERGED}])
@pytest.mark.parametrize(
    "tell", [by_a_save, by_a_lesson, apart_from_the_turn, in_a_handoff_note, saved_a_turn_later, while_in_dispute]
)
def test_a_settled_conflict_leaves_only_what_holds(worker, tell, choice):
    worker.save(OLD, key="staging.port")
    tell(worker)
    [conflict] = worker.call("memory_conflicts")["conflicts"]
    worker.call("memory_conflict_resolve", conflictId=conflict["id"], **choice)
    past = "What did we find last time in the nginx config about the staging port?"
    opening = worker.recall(ASKED, standing=True)
    assert ("Left: Document staging" in opening) == (tell is in_a_handoff_note)
    for text in (worker.recall(ASKED), worker.recall(past), opening):
        assert (choice.get("content", OLD) in text, "port 9090" in text) == (True, False), text


@pytest.mark.parametrize("kind", ["fact", "episode"])
def test_the_wording_that_a_merge_replaced_is_erased_with_the_merged_text_or_its_turn(worker, kind):
    worker.save(OLD, key="staging.port")
    by_a_lesson(worker)
    [conflict] = worker.call("memory_conflicts")["conflicts"]
    worker.call("memory_conflict_resolve", conflictId=conflict["id"], content=MERGED)
    assert {memory.content for memory in worker.memories("fact", "superseded")} == {OLD, NEW}
    [doomed] = (memory for memory in worker.memories(kind, "active") if memory.category != "handoff")
    worker.call("memory_delete", id=doomed.id, confirm=True)
    assert [memory.content for memory in worker.memories("fact") if "9090" in memory.content] == []
