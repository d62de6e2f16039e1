"""The worker's parts in the test's own process, with each job run by hand: quick, and on the real store."""

import threading
from concurrent.futures import Future
from datetime import timedelta

import msgspec

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.domain.jobs import Capture
from pipeline.domain.records import Memory, new_id, now, turn_id
from pipeline.home import Home
from pipeline.index.chunking import CHUNKING
from pipeline.language.statements import lasting_statements
from pipeline.store.store import Store
from pipeline.store.table import Table
from pipeline.tasks import open_queue
from workers.daemon.follow_ups import FollowUps
from workers.daemon.writer import Writer
from workers.foreground import Foreground
from workers.operations import OPERATIONS
from workers.operations.call import Call, Service

USER = Caller(project="shop")


def model_in(session="talk", turn=1, said=""):
    return Caller(project="shop", role="model", session=session, turn=turn, said=said)


class PromptWriter(Writer):
    def __init__(self, *parts):
        super().__init__(*parts)
        self.held = threading.RLock()
        """One thread writes at a time, as in the worker. A test that takes this keeps the others' jobs waiting."""

    def step(self):
        with self.held:
            return super().step()

    def submit(self, job, job_id) -> Future:
        future = super().submit(job, job_id)
        while not future.done():
            self.step()
        return future


class InProcessWorker:
    def __init__(self, folder, models):
        folder.mkdir(parents=True, exist_ok=True)
        self.home, self.models, self.turns = Home(folder), models, 0
        self.restart()

    def restart(self):
        self.table = Table(self.home.table, f"{self.models.embedder_id}/{CHUNKING}")
        self.store, foreground = Store(self.table), Foreground()
        self.queue = open_queue(self.home)
        self.writer = PromptWriter(self.home, self.store, self.models, foreground, self.queue, [FollowUps(self.queue)])
        self.queue.fail_running("restarted")
        self.service = Service(self.home, self.store, self.models, self.writer, Activity(self.home), foreground)

    def call(self, name, caller=USER, **arguments):
        operation = OPERATIONS[name]
        call = Call(self.service, caller, new_id())
        result = msgspec.json.decode(msgspec.json.encode(operation.run(call, operation.parse(arguments))))
        call.finish()
        return result

    def save(self, content, caller=USER, **arguments):
        return self.call("memory_save", caller, content=content, **arguments)

    def get(self, memory_id, caller=USER):
        return self.call("memory_get", caller, id=memory_id)

    def recall(self, prompt, caller=USER, **arguments):
        return self.call("recall", caller, prompt=prompt, **arguments)["text"]

    def search(self, query, caller=USER, **arguments):
        return self.call("memory_search", caller, query=query, **arguments)["results"]

    def turn(self, request, result="", **fields):
        self.turns += 1
        defaults = {"project": "shop", "session": "talk", "turn": self.turns, "said_at": now()}
        lifted = {"statements": lasting_statements(request)}
        return Capture(request=request, result=result, expires_at=now() + timedelta(180), **defaults | lifted | fields)

    def capture(self, request, result="", **fields):
        """Returns the id that the turn's episode has, if it has one."""
        job = self.turn(request, result, **fields)
        self.writer.submit(job, new_id()).result()
        return turn_id(job.session, job.turn)

    def drain(self):
        while self.writer.step() or self.queue.status().backlog:
            pass

    def memories(self, kind=None, state=None):
        """As the table has them."""
        return [m for m in self.table.records(Memory) if kind in (None, m.kind) and state in (None, m.state)]

    def active_facts(self):
        return {memory.content for memory in self.memories("fact", "active")}
