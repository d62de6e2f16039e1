"""A delete reaches what a chat model wrote from the erased words, and leaves what it wrote from others."""

import pytest

from pipeline.domain import jobs
from pipeline.domain.records import handoff_id, new_id, turn_id
from pipeline.domain.turn import Step
from tests.support.chat_model import finish_turn, teach
from tests.support.traces import traces, uncompressed  # noqa: F401 (the fixture applies here too)
from tests.support.worker import model_in

CRON = ("Why did the nightly report not run?", "Its cron line had a typo, which I corrected.")


def erase(worker, operation="memory_delete", **target):
    """Checks that nothing changes but what the preview listed."""
    before = {memory.id: memory for memory in worker.memories()}
    preview = worker.call(operation, **target)
    worker.call(operation, confirm=True, **target)
    after = {memory.id: memory for memory in worker.memories()}
    assert before.keys() - after.keys() == {memory["id"] for memory in preview["memories"]}
    assert {one for one in after if after[one] != before[one]} <= {memory["id"] for memory in preview["trimmed"]}
    return after


def lesson(text, kind="fact", turn=1, **fields):
    return {"kind": kind, "text": text, "turns": [turn]} | fields


@pytest.mark.parametrize(
    ("fact", "about", "name"),
    [
        ("The relay host is kestrel.", "Mail stalls on kestrel", "kestrel"),
        ("灰度环境的网关叫青鸾。", "青鸾上的邮件卡住了", "青鸾"),
    ],
)
def test_a_handoff_note_loses_what_only_the_erased_sentence_told(worker, fact, about, name):
    target = worker.save(fact)["id"]
    mail = ("Why does mail stall? 邮件为什么卡住了？", f"A lock was stale. {fact} I cleared it.")
    teach(worker, mail, CRON, session="s", reply={"handoff": {"about": about, "done": "Corrected the cron typo."}})
    assert erase(worker, id=target)[handoff_id("s")].content == "Done: Corrected the cron typo."
    assert traces(worker, [name.encode()]) == set()


def test_a_lesson_loses_the_fact_in_its_own_words_with_its_cues_and_one_that_shares_a_name_stays(worker):
    target = worker.save("The relay host is kestrel")["id"]
    turn = ("Why does mail stall?", "A lock was stale. The relay host is kestrel. I cleared the lock.")
    cues = {"commands": ["ssh kestrel", "mailq"]}
    telling = lesson("Mail stalls on a stale lock. Mail leaves through kestrel, the relay.", **cues)
    teach(worker, turn, reply={"lessons": [telling]})
    [kept] = (memory for memory in erase(worker, id=target).values() if memory.is_lesson())
    assert (kept.content, kept.cues.commands) == ("Mail stalls on a stale lock.", ("mailq",))
    assert traces(worker, [b"kestrel"]) == set()
    target = worker.save("My desktop is x86_64-linux")["id"]
    turn = ("Why does the wheel not build?", "My desktop is x86_64-linux. The wheel needed gcc to build.")
    [naming] = teach(worker, turn, kind="trap", text="The x86_64-linux wheel needs gcc to build.")
    assert erase(worker, id=target)[naming.id] == naming


def test_a_lesson_that_rests_on_the_erased_sentence_goes(worker):
    said = "Never push to the kestrel remote."
    teach(worker, (said, "Understood."), kind="rule", quote=said, text="kestrel is off limits when you push branches.")
    [stated] = (memory for memory in worker.memories("fact") if memory.origin == "stated")
    erase(worker, id=stated.id)
    assert traces(worker, [b"kestrel"]) == set()


def test_deleting_one_of_two_lessons_from_a_sentence_leaves_the_other(worker):
    said = "btw use pnpm and write commit messages in plain English"
    texts = ("Use pnpm.", "Write commit messages in plain English.")
    made = teach(worker, (said, "Noted."), reply={"lessons": [lesson(text, "rule", quote=said) for text in texts]})
    erase(worker, id=next(memory.id for memory in made if "pnpm" in memory.content))
    assert (worker.active_facts(), traces(worker, [b"pnpm"])) == ({texts[1]}, set())


@pytest.mark.parametrize("whole", [False, True])
def test_a_rule_that_was_made_global_stays_but_loses_its_quote(worker, whole):
    said = "ugh keep commit subjects short like kestrel does"
    [rule] = teach(worker, (said, "Shortened."), session="s", kind="rule", quote=said, text="Keep subjects short.")
    worker.call("memory_revise", id=rule.id, scope="global")
    after = erase(worker, "forget", wholeProject=True) if whole else erase(worker, id=turn_id("s", 1))
    assert (after[rule.id].content, traces(worker, [b"kestrel"])) == (rule.content, set())


def test_a_fact_loses_the_erased_sentence_that_it_quotes(worker):
    kept = worker.save("Reports are sent at dawn", key="reports")["id"]
    target = worker.save("The relay host is kestrel")["id"]
    said = "the relay host is kestrel so the reports go out at dawn"
    worker.call("memory_revise", id=kept, content="Never send reports before dawn")
    again = jobs.Mention(id=kept, sources=(jobs.Source.of("s", 1, said),), said_at=worker.store.find(kept).said_at)
    worker.writer.submit(jobs.Learn(project="shop", again=(again,), shown=()), new_id())
    assert erase(worker, id=target)[kept].content == "Never send reports before dawn"
    assert traces(worker, [b"kestrel"]) == set()


def test_forgetting_a_conversation_takes_its_lesson_that_another_has_reworded(worker):
    teach(worker, ("stop, mail goes through kestrel", ""), session="s", kind="fact", text="Mail goes through kestrel.")
    worker.writer.submit(jobs.Erase(id=turn_id("s", 1), spare=tuple(m.id for m in worker.memories("fact"))), new_id())
    turn = ("Where does mail go?", "Mail goes through the relay.")
    teach(worker, turn, kind="fact", text="Mail goes through the relay.", refines="kestrel")
    erase(worker, "forget", session="s")
    assert traces(worker, [b"kestrel"]) == set()


def test_a_turn_that_lost_its_request_is_titled_by_its_result(worker):
    target = worker.save("The relay host is kestrel")["id"]
    turn = worker.capture("The relay host is kestrel", CRON[1], statements=())
    erase(worker, id=target)
    assert worker.get(turn)["title"] == CRON[1]


def test_a_step_loses_the_sentence(worker):
    target = worker.save("The relay host is kestrel")["id"]
    steps = Step("run", "echo 'The relay host is kestrel' >> notes"), Step("run", "make mail", True, "lock is stale")
    turn = worker.capture(*CRON, steps=steps)
    assert erase(worker, id=target)[turn].parts.steps == steps[1:]
    assert traces(worker, [b"kestrel"]) == set()


def test_a_waiting_slight_turn_goes_with_the_fact_that_was_saved_in_it(worker):
    target = worker.save("The relay host is kestrel", model_in("s", 1))["id"]
    finish_turn(worker, "stop, mail goes via kestrel", "", keep=False, session="s", turn=1)
    assert "wait for a chat model to read them (1)" in worker.call("memory_delete", id=target)["notes"][0]
    erase(worker, id=target)
    assert traces(worker, [b"kestrel"]) == set()


def test_forgetting_a_project_takes_the_turns_that_wait_under_its_former_id(worker):
    finish_turn(worker, "stop, mail goes via kestrel", "", keep=False, project="old-shop")
    worker.capture(*CRON, project="old-shop")
    worker.writer.submit(jobs.Merge(former="old-shop", project="shop"), new_id())
    erase(worker, "forget", wholeProject=True)
    assert traces(worker, [b"kestrel"]) == set()
