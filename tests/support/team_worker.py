"""The worker on a team's back ends: jobs go through Redis, and reads follow the table in S3."""

from pipeline.domain.records import Memory, new_id, now
from pipeline.tasks import huey
from pipeline.team.follower import Follower
from pipeline.team.lease import Lease
from pipeline.team.queue import TeamQueue
from tests.support.worker import InProcessWorker
from workers.team_server.server import following_service, open_table
from workers.team_server.writing import team_writer


def copy(content, **fields):
    return {"kind": "fact", "content": content, "confidence": 0.9, "speaker": "user", "said_at": now()} | fields


def fact(content, project="shop"):
    return Memory(
        id=new_id(), project=project, kind="fact", body=content, confidence=0.9, speaker="user", said_at=now()
    )


def new_writer(team, models, backends=None):
    backends = backends or team.backends
    lease = Lease(backends, 600)
    assert lease.take()
    table = open_table(team.home, backends, models, lease)
    writer = team_writer(team.home, table, models, TeamQueue(huey, backends, lease))
    writer.lease, writer.table = lease, table
    return writer


def new_follower(team, models):
    return Follower(open_table(team.home, team.backends, models))


def expire_lease(team):
    team.backends.redis.delete(team.backends.key("writer", "alive"))


class InProcessTeamWorker(InProcessWorker):
    def __init__(self, team, models):
        self.team = team
        super().__init__(team.home.root, models)

    def restart(self):
        expire_lease(self.team)
        self.committer = new_writer(self.team, self.models)
        self.queue, self.table = self.committer.queue, self.committer.table
        self.queue.fail_running("restarted")
        self.follower = new_follower(self.team, self.models)
        self.service = following_service(self.home, self.team.backends, self.models, self.follower)
        self.store, self.writer = self.service.store, self.service.writer
        self.writer.step = self.committer.step
        wait = self.writer._await

        def run_then_wait(job_id):
            while self.queue.redis.answer(job_id) is None:
                self.committer.step()
            return wait(job_id)

        self.writer._await = run_then_wait

    def drain(self):
        super().drain()
        self.follower.catch_up()
