"""The declarations in `pipeline/tasks.py`."""

import subprocess
import sys
from datetime import datetime, timedelta

from pipeline import tasks
from pipeline.domain.jobs import Distill, Job, Send, Undo
from pipeline.home import Home
from pipeline.tasks import huey, open_queue


def test_every_job_has_a_task():
    assert {declared.job for declared in huey.declared.values()} == set(Job.__subclasses__())


def test_enqueueing_loads_no_task_body():
    code = "import sys, pipeline.tasks; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"lancedb", "numpy", "pipeline.store", "pipeline.reconcile", "pipeline.erase"} & set(loaded)


def test_retries_back_off_and_end():
    delays = map(huey.task_for(Undo(id="")).retry_delay, range(1, 7))
    assert list(delays) == [0.25, 0.5, 1, 2, 4, None]


def test_every_periodic_task_is_due_within_a_day():
    minutes = (datetime(2026, 1, 1) + timedelta(minutes=minute) for minute in range(1440))
    assert {task for minute in minutes for task in huey.due(minute)} == set(huey.periodic)


def test_only_a_turn_that_has_long_waited_for_a_model_expires(tmp_path):
    queue = open_queue(Home(tmp_path))
    old, new = (Distill(project="shop", session="talk", turn=turn, provider="p", model="m") for turn in (1, 2))
    kept = [Undo(id="x"), Send(project="shop", id="x")]
    for job in (old, *kept):
        queue.enqueue(job)
    queue.storage.sql("update task set enqueued_at = enqueued_at - 31 * 86400", commit=True)
    queue.enqueue(new)
    tasks.drop_expired_jobs.call_local(queue, None)
    assert [job for _, job in queue.jobs()] == [*kept, new]
    assert (queue.status().pending, queue.status().waiting) == (1, 2)
