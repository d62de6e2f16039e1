"""Nothing is lost or doubled when a worker, the writer or Redis is killed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.domain.records import Memory
from tests.support.product import eventually
from tests.support.servers import end, insist
from tests.support.team_worker import copy
from workers.team_server.server import open_table

pytestmark = pytest.mark.team


def test_each_memory_arrives_once_whatever_is_killed(team, models):
    writer, worker = team.start("team", "writer"), team.launch("team", "worker")
    team.tokens.add("root", ["shop"], [])
    alice = team.remote(team.serve().url, "alice", "shop")
    assert worker.stdout.readline()
    assert "has a writer already" in team.machine.run("team", "writer").stderr
    table, sent = open_table(team.home, team.backends, models), []

    def share(number):
        arguments = {"id": str(number), "copy": copy(f"Patched branch b{number} for ticket T{number}", kind="episode")}
        return insist(alice, "share", arguments, seconds=2)

    def burst():
        """Returns while the jobs are under way."""
        batch = [pool.submit(share, len(sent) + number) for number in range(24)]
        sent.extend(batch)
        batch[0].result(60)

    with ThreadPoolExecutor(8) as pool:
        burst()
        end(worker)
        burst()
        end(writer)
        eventually(lambda: team.queue.status().backlog)
        assert alice.call("relevant", {"prompt": "Which branch was patched for ticket T0?"})["hits"]
        writer = team.start("team", "writer", "--standby")
        burst()
        end(team.servers.redis)
        team.servers.start_redis()
        assert [done.result(60) for done in sent] == [{}] * 72
    eventually(lambda: not team.queue.status().backlog)
    memories = table.records(Memory)
    assert len({memory.content for memory in memories}) == len(memories) == 72
    assert {(memory.version - memory.refiled, memory.repeats) for memory in memories} == {(1, ())}
    assert team.machine.json("team", "queue")["failed"] == 0
    writer.terminate()
    assert writer.wait(30) == 0
