"""The fence, following, erasure and upkeep, on real Redis and object storage."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from pipeline.domain import jobs
from pipeline.domain.records import Memory
from pipeline.errors import Unavailable
from pipeline.store import table, upkeep
from pipeline.team import follower
from pipeline.team import queue as team_queue
from pipeline.team import table as team_table
from pipeline.team.lease import Lease
from tests.support.product import eventually
from tests.support.queues import MAX_ATTEMPTS
from tests.support.team_worker import InProcessTeamWorker, expire_lease, fact, new_follower, new_writer
from workers.team_server.writing import prepare_next

pytestmark = pytest.mark.team


def save(content):
    return jobs.Save(memory=fact(content))


def contents(writer):
    return sorted(memory.content for memory in writer.table.records(Memory))


@contextmanager
def holding_relay(endpoint):
    """Passes bytes on to the storage. Once armed, it holds the upload of a manifest: the last step of a commit."""
    armed, holding, released = (threading.Event() for _ in range(3))

    def pump(source, target):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                if armed.is_set() and data.startswith(b"PUT ") and b".manifest " in data.partition(b"\r\n")[0]:
                    holding.set()
                    released.wait()
                target.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", urlsplit(endpoint).port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", armed, holding, released
        finally:
            released.set()


@pytest.mark.parametrize("then", ["nothing", "upkeep", "erasure"])
def test_a_writer_paused_in_mid_commit_cannot_land_it_after_its_successor(team, models, then):
    with ThreadPoolExecutor(1) as pool, holding_relay(team.servers.endpoint) as (relay, armed, holding, released):
        relayed = team.backends._replace(storage_options=team.backends.storage_options | {"endpoint": relay})
        paused = new_writer(team, models, relayed)
        team.queue.enqueue(save("The port is 8080"))
        armed.set()
        step = pool.submit(paused.step)
        assert holding.wait(30)
        expire_lease(team)
        successor = new_writer(team, models)
        team.queue.enqueue(save("Logs go to /var/log/shop"))
        while team.queue.status().backlog:
            successor.step()
        if then != "nothing":
            successor.table.bucket.pruned_at = float("-inf")
            upkeep.drop_old_versions(successor.table, erasing=then == "erasure")
        before = successor.table.lance.to_arrow().sort_by("id")
        released.set()
        with pytest.raises((Unavailable, RuntimeError)):
            step.result()
    assert successor.table.snapshot().lance.to_arrow().sort_by("id") == before
    team.queue.enqueue(save("CI uses Python 3.12"))
    successor.step()
    assert contents(successor) == ["CI uses Python 3.12", "Logs go to /var/log/shop", "The port is 8080"]


def test_a_replaced_writer_changes_neither_the_queue_nor_the_table(team, models, monkeypatch):
    old = new_writer(team, models)
    assert not Lease(team.backends, 600).take()
    expire_lease(team)
    new = new_writer(team, models)
    team.queue.enqueue(save("The port is 8080"))
    with pytest.raises(Unavailable, match="lost its lease"):
        old.step()
    assert team.queue.status().pending == 1
    # As if it had been paused just after it checked its lease.
    monkeypatch.setattr(old.lease, "renew", lambda: None)
    with pytest.raises(RuntimeError):
        old.table.commit([save("Stale").memory], {})
    new.step()
    assert contents(new) == ["The port is 8080"]


def test_the_writer_takes_a_workers_vectors_and_does_without_a_dead_worker(team, models, monkeypatch):
    writer, embedded, embed = new_writer(team, models), [], models.embed_document
    monkeypatch.setattr(models, "embed_document", lambda text: embedded.append(text) or embed(text))
    team.backends.redis.set(team.backends.key("workers"), 1)
    monkeypatch.setattr(team_queue, "PREPARE_SECONDS", 600)
    for content in ("The port is 8080", "Logs go to /var/log/shop"):
        team.queue.enqueue(save(content))
    assert not writer.step()
    prepare_next(team.queue, models)
    assert team.queue.redis.next_to_prepare()
    assert writer.step()
    assert contents(writer) == embedded == ["The port is 8080"]
    monkeypatch.setattr(team_queue, "PREPARE_SECONDS", 0)
    eventually(writer.step)
    assert len(contents(writer)) == len(embedded) == 2


def test_a_second_server_follows_through_upkeep_and_when_far_behind(team, models, monkeypatch):
    for module in (team_table, follower):
        monkeypatch.setattr(module, "RING", 4)
    monkeypatch.setattr(team_table, "KEEP_VERSIONS_SECONDS", 0)
    monkeypatch.setattr(upkeep, "COMMITS_BETWEEN_UPKEEP", 3)
    monkeypatch.setattr(upkeep, "INDEX_FROM_ROWS", 1)
    worker = InProcessTeamWorker(team, models)
    other = new_follower(team, models)
    for commits in (2, 5):
        other.store.cache("shop")
        for number in range(commits):
            worker.capture(f"Turn {number} of {commits}")
        other.catch_up()
        assert other.store.is_loaded(["shop"]) == (commits <= team_table.RING)
        assert set(other.store.cache("shop").memories.values()) == set(worker.memories())
    assert worker.table.lance.list_indices() and len(worker.table.lance.list_versions()) < 6
    assert len(worker.search("Turn")) == 7


def test_a_delete_leaves_no_trace_in_the_bucket_in_redis_or_on_another_server(team, models, monkeypatch):
    plain = pa.schema([field.with_metadata({"lance-encoding:compression": "none"}) for field in table.SCHEMA])
    for module in (table, team_table):
        monkeypatch.setattr(module, "SCHEMA", plain)
    worker = InProcessTeamWorker(team, models)
    other = new_follower(team, models)
    worker.save("The deploy script is tools/ship.sh")
    memory = worker.save("The vault marker is zebra-quartz-4417")["id"]
    worker.call("memory_revise", id=memory, content="The vault marker is otter-basalt-9082")
    worker.queue.enqueue(worker.turn("Read it out again", "The vault marker is zebra-quartz-4417"))
    for _ in range(MAX_ATTEMPTS):
        assert worker.queue.lease(1, 0)
        worker.queue.fail_running("it ended the writer")
    assert (worker.queue.status().failed, len(other.store.cache("shop").memories)) == (1, 2)

    def traces(files):
        return any(needle in data for data in files for needle in (b"zebra-quartz", b"otter-basalt"))

    def redis_log():
        with suppress(FileNotFoundError):
            return [file.read_bytes() for file in (team.servers.folder / "appendonlydir").iterdir()]
        return redis_log()

    assert traces(team.servers.objects(team.prefix).values()) and traces(redis_log())
    worker.call("memory_delete", id=memory, confirm=True)
    assert not traces(team.servers.objects(team.prefix).values())
    assert [worker.queue.decode(row)[1].result for row in worker.queue.all_rows()] == [""]
    eventually(lambda: not traces(redis_log()))
    other.catch_up()
    assert [memory.content for memory in other.store.cache("shop").memories.values()] == [
        "The deploy script is tools/ship.sh"
    ]
