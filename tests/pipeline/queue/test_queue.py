"""No job is lost, and none takes effect twice."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from pipeline.domain.jobs import Undo
from pipeline.domain.records import Receipt
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.reconcile import admit, turns
from pipeline.store import upkeep
from pipeline.tasks import open_queue
from tests.support.queues import MAX_ATTEMPTS, retry_at_once
from workers.daemon import writer


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    retry_at_once(monkeypatch)


def test_the_queue_syncs_through_the_drives_cache(worker):
    assert worker.queue.storage.sql("pragma fullfsync", results=True) == [(1,)]


def test_a_failing_job_is_retried_then_set_aside_and_harms_no_other(worker, monkeypatch):
    tried, take_turn = [], turns.take_turn

    def fail_half_way(draft, job):
        take_turn(draft, job)
        if "poison" in job.request:
            tried.append(job)
            raise ValueError(job.request)

    for request in ("Before the bad one", "This is poison", "After the bad one"):
        worker.queue.enqueue(worker.turn(request))
    worker.queue.storage.enqueue(b"not a job", 0)
    with monkeypatch.context() as patch:
        patch.setattr(turns, "take_turn", fail_half_way)
        worker.drain()
    assert (len(tried), len(worker.memories()), worker.queue.status().failed) == (MAX_ATTEMPTS, 2, 2)
    assert not any("poison" in row.error for row in worker.queue.all_rows())
    worker.queue.retry(None)
    worker.drain()
    assert (len(worker.memories()), worker.queue.status().failed) == (3, 1)


def test_a_job_committed_but_not_acknowledged_takes_effect_once(worker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(worker.queue.storage, "ack", lambda *_: None)
        memory = worker.save("CI uses Python 3.12")["id"]
    worker.restart()
    assert worker.queue.status().pending == 1
    worker.drain()
    assert [(m.id, m.version) for m in worker.memories()] == [(memory, 1)]


def test_a_store_that_cannot_be_written_uses_up_no_attempts(worker, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    worker.queue.enqueue(worker.turn("Where do the logs go?", "To /var/log/shop."))
    with monkeypatch.context() as patch:
        patch.setattr(worker.table, "commit", full)
        for _ in range(MAX_ATTEMPTS + 1):
            with pytest.raises(OSError, match="No space"):
                worker.writer.step()
    worker.drain()
    assert len(worker.memories()) == 1


def test_upkeep_runs_by_itself(worker, monkeypatch):
    monkeypatch.setattr(writer, "RECEIPT_SECONDS", 0)
    for number in range(upkeep.COMMITS_BETWEEN_UPKEEP + 5):
        worker.capture(f"Turn number {number}")
    assert len(worker.table.lance.list_versions()) < 15
    assert len(worker.table.records(Receipt)) < 15
    worker.restart()
    assert len(worker.search("Turn", limit=100)) == upkeep.COMMITS_BETWEEN_UPKEEP + 5


def test_a_save_that_cannot_be_decided_is_reported_and_kept(worker, monkeypatch):
    monkeypatch.setattr(admit, "admit", lambda *_, **__: 1 / 0)
    with pytest.raises(Fault, match="will be tried again: ZeroDivisionError"):
        worker.save("CI uses Python 3.12")
    assert worker.queue.status().pending == 1


def test_many_writers_and_a_repeated_delivery_make_one_memory_each(product):
    with ThreadPoolExecutor(8) as pool:
        saved = list(pool.map(lambda _: product.json("save", "CI uses Python 3.12"), range(8)))
    assert sorted(save["outcome"] for save in saved) == ["created", *["duplicate"] * 7]
    for _ in range(2):
        product.capture("Why is the build slow?", "The Docker layer cache was off.", turn=1)
    assert sorted((m["kind"], len(m["repeats"])) for m in product.memories()) == [("episode", 0), ("fact", 7)]


def test_no_acknowledged_capture_is_lost_or_doubled_when_the_worker_is_killed(product):
    rng, turns = random.Random(7), 0
    for _ in range(5):
        worker = psutil.Process(product.json("worker", "start")["pid"])
        for _ in range(rng.randint(10, 25)):
            turns += 1
            assert product.capture(f"Fix ticket T{turns} in the parser", f"Patched branch b{turns}.", wait=False)
        time.sleep(rng.uniform(0, 0.12))
        worker.kill()
        with suppress(psutil.TimeoutExpired):
            worker.wait(0.3)
    assert product.json("queue", "wait")["failed"] == 0
    memories = product.memories()
    assert len({memory["content"] for memory in memories}) == len(memories) == turns
    assert {memory["version"] - memory.get("refiled", 0) for memory in memories} == {1}


def test_doctor_fails_and_gives_the_backlog_when_no_job_completes(product):
    product.cli("setup")
    product.cli("save", "The marker is zebra-quartz")
    healthy = product.cli("doctor")
    assert "zebra" not in healthy
    assert len(product.memories()) == 1
    data = product.home / "store" / "memories.lance" / "_transactions"
    moved = data.rename(data.with_name("moved"))
    data.touch()
    for number in range(5):
        product.capture(f"Fix ticket T{number} in the parser", f"Patched branch b{number}.", wait=False)
    doctor = product.run("doctor")
    assert doctor.returncode == 1
    assert "Backlog: " in doctor.stdout and " s old" in doctor.stdout
    data.unlink()
    moved.rename(data)
    product.cli("queue", "wait")
    assert len(product.memories()) == 6


def test_the_queue_commands_work_while_the_worker_is_down(product):
    product.home.mkdir()
    queue = open_queue(Home(product.home))
    queue.enqueue(Undo(id="nothing"))
    queue.storage.enqueue(b"not a job", 0)
    queue.storage.sql("update task set state = 'failed' where id = 1", commit=True)
    status = product.json("queue", "status")
    assert [status[count] for count in ("pending", "running", "waiting", "failed")] == [1, 0, 0, 1]
    assert [job["job"] for job in product.json("queue", "list")["jobs"]] == ["undo", "unreadable"]
    assert product.json("queue", "show", 1)["payload"] == {"id": "nothing"}
    product.cli("queue", "drop", 2)
    assert "no job 2" in product.run("queue", "drop", 2).stderr
    assert product.json("worker", "status")["pid"] is None
    assert product.json("queue", "retry") == {"retried": 1}
    assert product.json("queue", "wait")["failed"] == 0
