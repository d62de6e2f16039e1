"""What every queue promises, on SQLite and on Redis."""

import msgspec
import pytest

from pipeline.domain import jobs
from pipeline.domain.jobs import Probe, Undo
from pipeline.home import Home
from pipeline.tasks import huey, open_queue
from tests.support.queues import MAX_ATTEMPTS


@pytest.fixture(params=["local", pytest.param("team", marks=pytest.mark.team)])
def queue(request, tmp_path):
    if request.param == "local":
        return open_queue(Home(tmp_path))
    backends = request.getfixturevalue("team").backends
    from pipeline.team.lease import Lease
    from pipeline.team.queue import TeamQueue

    lease = Lease(backends, 600)
    assert lease.take()
    return TeamQueue(huey, backends, lease)


def lease(queue):
    return [queue.decode(row)[1] for row in queue.lease(9, 9999)]


def add(queue, *names):
    for name in names:
        queue.enqueue(Undo(id=name), name)
    return [row.id for row in queue.all_rows()]


def test_a_job_that_is_waited_for_goes_first(queue):
    queue.enqueue(Probe())
    first, _ = reversed(add(queue, "x"))
    assert lease(queue) == [Undo(id="x")]
    queue.ack(first)
    assert lease(queue) == [Probe()]


def test_a_job_stays_until_it_is_acknowledged(queue):
    rows = add(queue, "a", "b")
    assert len(lease(queue)) == queue.status().running == 2
    assert queue.job_ids() == {"a", "b"}
    queue.ack(*rows)
    assert (queue.status().backlog, queue.status().done_last_minute, queue.job_ids()) == (0, 2, set())


def test_a_job_that_kills_the_worker_ends_as_a_dead_letter_and_can_be_retried(queue):
    [row] = add(queue, "a")
    for _ in range(MAX_ATTEMPTS):
        assert lease(queue)
        queue.fail_running("the worker ended in mid-job")
    assert not lease(queue)
    assert [(dead.id, dead.error) for dead in queue.rows(9, "failed")] == [(row, "the worker ended in mid-job")]
    assert queue.retry(row) == 1
    assert lease(queue) == [Undo(id="a")]


def test_no_later_job_overtakes_one_that_a_kill_cut_short(queue):
    add(queue, "first")
    lease(queue)
    add(queue, "second")
    queue.fail_running("the worker ended in mid-job")
    assert lease(queue) == [Undo(id="first")]


def test_a_failed_job_waits_as_its_task_says_and_holds_up_no_other(queue, monkeypatch):
    monkeypatch.setattr(huey.task_for(Undo(id="")).task.task_class, "default_retry_delay", 50)
    [row] = add(queue, "bad")
    lease(queue)
    queue.fail(row, "no luck")
    add(queue, "good")
    assert lease(queue) == [Undo(id="good")]
    assert queue.get(row).state == "pending"


def test_a_released_job_has_used_no_attempt(queue):
    [row] = add(queue, "a")
    lease(queue)
    queue.release_all()
    assert (queue.get(row).state, queue.get(row).attempts) == ("pending", 0)


def test_a_running_job_is_dropped_only_on_demand(queue):
    [row] = add(queue, "a")
    lease(queue)
    assert not queue.drop(row)
    assert queue.drop(row, running=True)
    assert queue.get(row) is None


def test_a_rewritten_job_keeps_its_id_and_its_place(queue):
    first, _ = add(queue, "a", "b")
    queue.rewrite(queue.get(first), Undo(id="c"))
    assert [queue.decode(row) for row in queue.lease(9, 9999)] == [("a", Undo(id="c")), ("b", Undo(id="b"))]


def test_a_job_that_the_first_release_left_is_read(queue):
    message = {"id": "old", "name": "fired", "args": [], "kwargs": {"outcomes": {"guard": "heeded"}}}
    queue.storage.enqueue(msgspec.json.encode({"__huey__": "message", "value": message}), 0)
    assert lease(queue) == [jobs.RecordOutcomes(outcomes={"guard": "heeded"})]


def test_a_stored_job_is_a_huey_task(queue):
    add(queue, "a")
    task = huey.deserialize_task(queue.rows(1)[0].data)
    assert (task.id, task.kwargs, task.priority, task.retries) == ("a", {"id": "a"}, jobs.AWAITED, MAX_ATTEMPTS - 1)
