"""Helpers for tests of failing jobs."""

from pipeline.tasks import RETRY, huey

MAX_ATTEMPTS = RETRY["retries"] + 1


def retry_at_once(monkeypatch):
    for declared in huey.declared.values():
        monkeypatch.setattr(declared.task.task_class, "default_retry_delay", 0)
