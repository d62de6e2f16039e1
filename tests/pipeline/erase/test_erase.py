"""A confirmed delete leaves no trace. Lance compresses text, so these tests turn that off, and look for vectors too."""

import threading
from datetime import timedelta

import numpy as np
import pytest

from pipeline.caller import Caller
from pipeline.domain.records import Tombstone, new_id, now
from pipeline.erase import erase_job
from pipeline.errors import Fault
from pipeline.queue.storage import LeasedStorage
from pipeline.store import upkeep
from tests.support.queues import MAX_ATTEMPTS
from tests.support.traces import imported, traces, uncompressed  # noqa: F401 (a fixture)
from tests.support.worker import model_in

FIRST, SECOND = "The vault marker is zebra-quartz-4417", "The vault marker is otter-basalt-9082"


def plant(worker):
    """Spreads a marker everywhere that it can get to. Returns its memory's id and the bytes to look for."""
    # Enough other rows that Lance would not bother to rewrite their fragment for a few deleted ones.
    worker.writer.submit(imported(*(f"Filler number {n}" for n in range(149)), f"{FIRST}, I am told"), new_id())
    memory = worker.save(FIRST, key="vault")["id"]
    worker.save(FIRST + ".", key="vault")
    worker.capture("Look up the marker and check it against the vault", f"I checked it today. {FIRST}, and it matches.")
    worker.call("memory_revise", id=memory, content=SECOND)
    vectors = worker.table.lance.search().where(f"memory_id = '{memory}' and record = 'chunk'").to_arrow()["vector"]
    worker.save("The vault marker is unknown", key="vault")
    upkeep.tidy(worker.table)
    worker.call("export", format="json")
    worker.queue.enqueue(worker.turn("Read it out again", FIRST))
    worker.queue.storage.sql(f"update task set state = 'failed', attempts = {MAX_ATTEMPTS}", commit=True)
    worker.queue.enqueue(imported(SECOND, "An innocent bystander"))
    worker.queue.storage.sql("update task set state = 'failed'", commit=True)
    return memory, [b"zebra-quartz", b"otter-basalt", np.array(vectors[0].as_py(), np.float32).tobytes()[:64]]


def test_a_delete_leaves_no_trace(worker):
    memory, needles = plant(worker)
    assert all(traces(worker, [needle]) for needle in needles)
    preview = worker.call("memory_delete", id=memory)
    assert (preview["erased"], [m["kind"] for m in preview["memories"]]) == (False, ["fact", "episode"])
    assert [turn["loses"] for turn in preview["trimmed"]] == [f"{FIRST}, and it matches."]
    assert worker.get(memory)["content"] == SECOND
    assert worker.call("memory_delete", id=memory, confirm=True)["count"] == 2
    assert traces(worker, needles) == set()
    worker.queue.retry(None)
    worker.drain()
    for _ in range(2):
        found = worker.search("vault marker bystander", includeArchived=True, includeExpired=True)
        rest = {"The vault marker is unknown", "An innocent bystander", "I checked it today."}
        assert {hit["summary"] for hit in found[:3]} == rest
        assert worker.call("memory_conflicts") == {"conflicts": []}
        worker.restart()
    assert len(worker.memories()) == 153


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (upkeep, "rewrite_fragments"),
        (upkeep, "drop_old_versions"),
        (erase_job, "remove_files"),
        (erase_job, "purge_queue"),
        (LeasedStorage, "scrub"),
    ],
)
def test_every_step_of_the_erasure_is_needed(worker, monkeypatch, owner, step):
    memory, needles = plant(worker)
    monkeypatch.setattr(owner, step, lambda *_: None)
    worker.call("memory_delete", id=memory, confirm=True)
    assert traces(worker, needles)


def test_the_queue_overwrites_what_it_deletes_whatever_sqlites_default(worker):
    assert worker.queue.storage.sql("pragma secure_delete", results=True) == [(1,)]


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("owner", "step"), [(erase_job, "erase"), (upkeep, "rewrite_fragments"), (erase_job, "remove_files")]
)
def test_a_crash_half_way_is_made_good(worker, monkeypatch, owner, step):
    def die(*_):
        raise Killed

    memory, needles = plant(worker)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, step, die)
        worker.call("memory_delete", id=memory, confirm=True)
    worker.restart()
    worker.drain()
    assert traces(worker, needles) == set()


def test_a_delete_does_not_break_a_concurrent_read(worker):
    doomed = [worker.save(f"Service {n} listens on port {8000 + n}", key=str(n))["id"] for n in range(6)]
    kept = worker.save("The deploy script is tools/ship.sh")["id"]
    seen, done = [], threading.Event()

    def read():
        while not done.is_set():
            try:
                seen.append(
                    "ship.sh" in worker.recall("Where is the deploy script?") and worker.get(kept)["id"] == kept
                )
            except Exception as error:
                seen.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    for memory in doomed:
        worker.call("memory_delete", id=memory, confirm=True)
    done.set()
    reader.join()
    assert set(seen) == {True}


def test_a_facts_turn_loses_only_its_sentence_and_no_replay_brings_that_back(worker):
    turn = worker.turn("We use pnpm in this repository. Never force-push main.", "Noted.")
    worker.writer.submit(turn, new_id())
    [pnpm] = [memory for memory in worker.memories("fact") if "pnpm" in memory.content]
    erased = worker.call("memory_delete", Caller(project="shop", session="talk", turn=7), id=pnpm.id, confirm=True)
    assert [turn["loses"] for turn in erased["trimmed"]] == ["We use pnpm in this repository."]
    worker.writer.submit(turn, new_id())
    worker.capture("forget the pnpm thing", "I erased the note that we use pnpm.", turn=7)
    left = {"Never force-push main.", "Request: Never force-push main.\n\nResult: Noted."}
    assert {memory.content for memory in worker.memories()} == left
    assert traces(worker, [b"We use pnpm"]) <= {"queue.db-wal"}  # The replay has only just passed through the queue.
    assert {(stone.session, stone.turn) for stone in worker.table.records(Tombstone)} == {("talk", 1), ("talk", 7)}


def test_a_delete_cannot_be_undone(worker):
    worker.call("memory_delete", id=worker.save(FIRST)["id"], confirm=True)
    [entry] = worker.table.ids(record="entry")
    with pytest.raises(Fault, match="cannot be undone"):
        worker.call("undo", id=entry)


def test_forgetting_a_conversation_takes_its_repeats_out_of_other_memories(worker):
    kept = worker.save("We deploy with Ansible on Fridays")["id"]
    worker.capture("We deploy with Ansible on Fridays!", "The playbook is zebra.yml.", session="private")
    worker.capture("Where do the logs go?", "They go to /var/log/shop.", session="public")
    assert worker.get(kept)["repeats"]
    assert worker.call("forget", session="private", confirm=True)["count"] == 1
    assert traces(worker, [b"Fridays!", b"zebra.yml"]) == set()
    assert {memory.session for memory in worker.memories()} == {None, "public"}
    worker.capture("An earlier turn, found in the logs", "Old.", session="private", said_at=now() - timedelta(1))
    worker.capture("A turn after the forgetting", "New.", session="private")
    assert [m.content[-4:] for m in worker.memories() if m.session == "private"] == ["New."]


def test_forgetting_a_project_leaves_the_others_and_the_global_memories(worker):
    worker.call("memory_revise", id=worker.save(FIRST)["id"], content=SECOND)
    worker.save("I like short answers", scope="global")
    worker.save("The blog runs on Hugo", Caller(project="blog"))
    assert worker.call("forget", wholeProject=True, confirm=True)["count"] == 1
    assert worker.active_facts() == {"I like short answers", "The blog runs on Hugo"}
    assert traces(worker, [b"zebra-quartz", b"otter-basalt"]) == set()


def test_an_archived_copy_goes_too_and_a_rival_is_named(worker):
    worker.call("memory_archive", id=worker.save(FIRST)["id"])
    memory = worker.save(FIRST)["id"]
    worker.call("memory_revise", model_in(), id=memory, content=SECOND)
    erased = worker.call("memory_delete", id=memory, confirm=True)
    assert (erased["count"], [rival["title"] for rival in erased["derived"]]) == (2, [SECOND])


def test_forgetting_a_conversation_erases_what_it_wrote_by_a_revision(worker):
    memory = worker.save(FIRST)["id"]
    worker.call(
        "memory_revise", model_in(said="change the marker"), id=memory, content=SECOND, quote="change the marker"
    )
    worker.call("forget", session="talk", confirm=True)
    assert traces(worker, [b"otter-basalt"]) == set()
