"""Helpers for tests of machines that are linked to a team's server."""

from contextlib import closing

from pipeline.domain.jobs import IDLE
from pipeline.domain.records import Memory
from pipeline.home import Home
from pipeline.queue.broker import OUTBOX
from pipeline.tasks import open_queue
from tests.support.product import eventually

DEPLOY = "The deploy script is tools/ship.sh"


def shared(team, project):
    return {memory.content: memory for memory in team.table.records(Memory, project=project)}


def send(product):
    """Waits until the running worker has committed and sent everything."""
    with closing(open_queue(Home(product.home), OUTBOX)) as outbox:
        eventually(lambda: not (outbox.status().backlog or outbox.count_unfinished(IDLE)))


def recalled(product, prompt, text, **fields):
    """A busy machine may miss the deadline for shared memories."""
    found = []
    eventually(lambda: found.append(product.recall(prompt, **fields)) or text in found[-1]["text"])
    return found[-1]
