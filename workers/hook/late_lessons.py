"""Notices when the lessons of earlier conversations are made only after a conversation has had its brief."""

import time
from contextlib import suppress
from typing import NamedTuple

from pipeline.domain.jobs import SOON, Distill
from pipeline.errors import Fault
from pipeline.queue.broker import DISTILL
from workers.hook.context import Context

AWAITED_SECONDS = 600
MOST_CONVERSATIONS = 5
"""Of those that wait, the latest."""
JOBS_LOOKED_AT = 500
_UNCOMMITTED = -1
"""Stands for a model's reply that was in the main queue already. No job has this receipt."""


class Awaited(NamedTuple):
    receipts: frozenset[int]
    """Of each earlier conversation, its last job in the queue for distilling."""
    until: float
    prompt: str = ""
    """The latest, for which those lessons came too late."""


def awaited_lessons(context: Context, project: str, session: str) -> Awaited:
    queue, last = context.distill_queue, {}
    pending = [row for row, _ in queue.matching({"project": project}, JOBS_LOOKED_AT)]
    running = [row for row in queue.rows(JOBS_LOOKED_AT, "running") if row.queue == DISTILL]
    for row in sorted(pending + running, key=lambda row: row.id):
        with suppress(Fault):
            job = queue.decode(row)[1]
            if isinstance(job, Distill) and job.project == project and job.session != session:
                last[job.session] = row.id
    receipts = sorted(last.values())[-MOST_CONVERSATIONS:] + [_UNCOMMITTED] * _is_committing(context)
    return Awaited(frozenset(receipts), time.monotonic() + AWAITED_SECONDS)


def arrived(context: Context, awaited: Awaited) -> frozenset[int]:
    """The receipts whose lessons can be recalled now."""
    # In this order, since a reply enters the main queue before its jobs leave the other.
    read = frozenset(receipt for receipt in awaited.receipts if not context.distill_queue.get(receipt))
    return frozenset() if read and _is_committing(context) else read


def _is_committing(context: Context) -> bool:
    return bool(context.queue.count_unfinished(SOON))
