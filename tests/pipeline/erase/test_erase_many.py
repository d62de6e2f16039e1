"""Memories that are erased together reach as far as they would one by one, and no further."""

import pytest

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.errors import Fault
from tests.support.chat_model import teach

HOST, WIKI = "The relay host is heron-42.internal.", "The old wiki is at wiki-7.internal."
OTHER = Caller(project="other")


def erase(worker, ids, **arguments):
    return worker.call("delete_all", ids=ids, preview=worker.call("delete_all", ids=ids)["preview"], **arguments)


def reach(preview):
    return {m["id"] for m in preview["memories"]}, {m["id"] for m in preview["trimmed"]}


def test_one_preview_lists_what_the_single_ones_would(worker):
    worker.capture(f"Mail hung this morning. {HOST} {WIKI}", "It was restarted.", statements=())
    turn = worker.capture("Why is the docker image so large?", "The build copied node_modules. All the tests pass now.")
    worker.capture("Rename the invoice module", "It is billing now. All the tests pass now.")
    [lesson] = teach(
        worker, ("Why do the tests hang?", "They wait for Redis."), kind="trap", text="The tests wait for Redis."
    )
    worker.save(HOST, OTHER)
    ids = [worker.save(HOST)["id"], worker.save(WIKI, scope="global")["id"], turn, lesson.id]
    whole, trimmed = zip(*(reach(worker.call("memory_delete", id=each)) for each in ids), strict=True)
    gone = set().union(*whole)
    assert reach(worker.call("delete_all", ids=ids)) == (gone, set().union(*trimmed) - gone)

    worker.queue.enqueue(jobs.Backfill(run="late", turns=(worker.turn(f"Cron hung again today. {HOST} {WIKI}"),)))
    erase(worker, ids)
    worker.drain()
    assert [(m.project, m.content) for m in worker.memories() if ".internal" in m.content] == [("other", HOST)]
    assert sum("hung" in memory.content for memory in worker.memories()) == 2


def test_a_note_loses_no_word_for_a_fact_that_its_conversation_never_told(worker):
    def learn(request, result, text, left):
        reply = {"lessons": [{"kind": "fact", "text": text, "turns": [1]}], "handoff": {"about": request, "left": left}}
        return teach(worker, (request, result), reply=reply)[0].id

    ids = [
        learn("Why does the mail relay hang?", HOST, HOST, "Check the mail relay against the wiki"),
        learn("Where are the old pages?", WIKI, WIKI, "Copy the old pages"),
    ]
    singles = {m["id"]: m["loses"] for each in ids for m in worker.call("memory_delete", id=each)["trimmed"]}
    assert {m["id"]: m["loses"] for m in worker.call("delete_all", ids=ids)["trimmed"]} == singles
    erase(worker, ids)
    assert any("against the wiki" in memory.content for memory in worker.memories())


def test_a_turn_that_says_nothing_but_two_erased_facts_goes_whole(worker):
    turn = worker.capture(f"{HOST} {WIKI}", statements=())
    ids = [worker.save(HOST)["id"], worker.save(WIKI, scope="global")["id"]]
    assert reach(erase(worker, ids)) == ({*ids, turn}, set())
    assert worker.memories() == []


def test_nothing_goes_that_the_preview_did_not_list_as_it_is(worker):
    ids = [worker.save(text)["id"] for text in (HOST, WIKI)]
    preview = worker.call("delete_all", ids=ids)["preview"]
    late = worker.capture(f"Mail hung this morning. {HOST}", "It was restarted.", statements=())
    worker.call("memory_revise", id=ids[1], content="The wiki has moved.")
    for arguments, cause in [
        ({"ids": ids}, "reworded"),
        ({"ids": ids[:1]}, "unknown"),
        ({"ids": ids, "spare": ids}, "spared"),
    ]:
        with pytest.raises(Fault, match=cause):
            worker.call("delete_all", preview=preview, **arguments)
    assert worker.call("delete_all", ids=ids, preview=preview, spare=ids[1:])["count"] == 1
    assert HOST in worker.get(late)["content"]
