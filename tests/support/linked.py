"""Helpers for tests of machines that are linked to a team's server."""

from pipeline.domain.records import Memory
from tests.support.product import eventually

DEPLOY = "The deploy script is tools/ship.sh"


def shared(team, project):
    return {memory.content: memory for memory in team.table.records(Memory, project=project)}


def send(product):
    product.cli("queue", "wait")
    product.cli("team", "status", "--wait", 60)


def recalled(product, prompt, text, **fields):
    """A busy machine may miss the deadline for shared memories."""
    found = []
    eventually(lambda: found.append(product.recall(prompt, **fields)) or text in found[-1]["text"])
    return found[-1]
