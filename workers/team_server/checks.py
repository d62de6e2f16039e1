"""Checks what a team's server needs, and makes what is missing. Each returns what it found or did."""

from contextlib import suppress

from pipeline.domain import jobs
from pipeline.domain.records import PROBE, new_id
from pipeline.errors import Fault, NotFound
from pipeline.home import Home
from pipeline.models.cache import model_id
from pipeline.settings import load_settings
from pipeline.tasks import huey
from pipeline.team import storage
from pipeline.team.backends import Backends, open_backends
from pipeline.team.lease import Lease, writers_embedder
from pipeline.team.queue import TeamQueue
from pipeline.team.table import TeamTable
from pipeline.team.tokens import Tokens
from workers.team_server.writing import await_answer


def _backends(home: Home) -> Backends:
    return open_backends(load_settings(home))


def check_settings(home: Home) -> str:
    return f"uses {_backends(home).store}"


def check_redis(home: Home) -> str:
    backends = _backends(home)
    backends.redis.eval("return redis.call('set', KEYS[1], 1, 'px', 1)", 1, backends.key("check"))
    facts = backends.redis.info()
    if facts.get("maxmemory") and str(facts.get("maxmemory_policy")).startswith("allkeys"):
        raise Fault("Redis may evict tokens and jobs. Set its `maxmemory-policy` to `noeviction`.")
    log = "" if facts.get("aof_enabled") else ", but without `appendonly yes` a crash loses the newest tokens"
    return f"takes writes and scripts{log}"


def check_storage(home: Home) -> str:
    storage.check_storage(_backends(home))
    return "the bucket takes writes and deletes, and honours If-None-Match"


def make_bucket(home: Home) -> str:
    try:
        return check_storage(home)
    except NotFound:
        storage.make_bucket(_backends(home))
    return "made the bucket"


def _table(backends: Backends, lease: Lease | None = None) -> TeamTable:
    try:
        storage.check_access(backends)
    except Fault as error:
        raise Fault("Not checked until the storage works.") from error
    return TeamTable(backends, "", lease)


def check_table(home: Home) -> str:
    return f"can be read; commits so far: {_table(_backends(home)).head():,}"


def make_table(home: Home) -> str:
    backends = _backends(home)
    with suppress(NotFound):
        return check_table(home)
    lease = Lease(backends, load_settings(home).team_lease_seconds)
    if not lease.take():
        raise Fault("A writer is starting, and makes the table. Try again in a moment.")
    try:
        _table(backends, lease)
    finally:
        lease.give_up()
    return "made the table"


def check_writer(home: Home) -> str:
    backends, embedder = _backends(home), model_id(load_settings(home).embedder)
    if (theirs := writers_embedder(backends)) is None:
        raise Fault("No writer runs, so changes wait. Start `evolving-memory team writer`.")
    if theirs not in ("", embedder):
        raise Fault(f"The writer's embedder is {theirs}, and this machine's is {embedder}. All must have the same.")
    queue, table = TeamQueue(huey, backends), _table(backends)

    def run(job: jobs.Probe) -> None:
        queue.enqueue(job, job_id := new_id())
        if error := await_answer(queue, job_id).error:
            raise Fault(error)

    try:
        run(jobs.Probe(content="The doctor's probe checks the queue, the writer and the table."))
    except Fault:
        queue.enqueue(jobs.Probe())
        raise
    has_arrived = table.ids(id=PROBE)
    run(jobs.Probe())
    if not has_arrived:
        raise Fault("The writer commits to another table. Check `teamStoreEndpoint` on both machines.")
    return "a test memory passed through Redis, the writer and the table"


def check_jobs(home: Home) -> str:
    status = TeamQueue(huey, _backends(home)).status()
    if status.failed:
        raise Fault(f"Failed jobs: {status.failed}. `evolving-memory team queue --retry` queues them again.")
    return f"backlog: {status.backlog}; no failed jobs"


def check_tokens(home: Home) -> str:
    if not (count := len(Tokens(_backends(home)).grants())):
        raise Fault("Nobody could sign in. Make a token with `evolving-memory team token add`.")
    return f"in force: {count:,}"
