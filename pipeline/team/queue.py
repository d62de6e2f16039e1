"""Huey's Redis storage, with the guarantees of the local queue.

Huey's own leases count no attempts, lose a job's place in the order and cannot be searched by an erasure. So a job
is a hash that stays until the writer acknowledges it, and Huey's queue hands out job numbers to the workers that
embed. Losing one of those loses nothing: the writer embeds whatever nobody else has.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from huey.storage import PriorityRedisStorage

from pipeline.domain.records import new_id
from pipeline.errors import Unavailable
from pipeline.queue.broker import BaseQueue
from pipeline.queue.contract import THROUGHPUT_SECONDS, JobState, Row, first_batch
from pipeline.queue.registry import MAIN, JobHuey
from pipeline.team.backends import Backends, Redis
from pipeline.team.lease import Command, Lease

PREPARE_SECONDS = 2
"""How long the writer waits for a worker to embed the next job, and how long a silent worker counts as there."""
ANSWER_SECONDS = 60
_FIELDS = ("data", "state", "attempts", "enqueued_at", "error", "priority", "retry_at", "prepared", "id")
_LEVEL = 2**40

# A job that is sent again while it is still queued is queued once.
_ENQUEUE = """
local prefix, id = KEYS[1], ARGV[1]
if redis.call('hexists', prefix .. 'ids', id) == 1 then return end
local row = redis.call('incr', prefix .. 'last')
redis.call('hset', prefix .. 'ids', id, row)
redis.call('hset', prefix .. 'job.' .. row, 'id', id, 'data', ARGV[2], 'priority', ARGV[3], 'state', 'pending',
  'attempts', 0, 'retry_at', 0, 'enqueued_at', redis.call('time')[1])
redis.call('zadd', prefix .. 'rows', row, row)
redis.call('zadd', prefix .. 'order', row - ARGV[3] * ARGV[4], row)
redis.call('del', prefix .. 'answer.' .. id)
return row"""
_READ = """
local found = {}
for _, row in ipairs(redis.call('zrangebyscore', KEYS[1] .. ARGV[1], ARGV[2], '+inf', 'limit', 0, ARGV[3])) do
  found[#found + 1] = {row, redis.call('hmget', KEYS[1] .. 'job.' .. row, unpack(ARGV, 4))}
end
return found"""
# The job may have been finished, or erased, while it was being embedded.
_PREPARED = """
if redis.call('hget', KEYS[1], 'data') == ARGV[1] then
  redis.call('hset', KEYS[1], 'prepared', ARGV[2], 'vectors', ARGV[3])
end"""
_AT_ONCE = "for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end"

Vectors = dict[str, np.typing.NDArray[np.float32]]


class Held(msgspec.Struct, frozen=True):
    row: Row
    priority: int
    retry_at: float
    prepared: bool
    id: str


class _RowNumbers(PriorityRedisStorage):  # type: ignore[misc]
    """Huey's queue of the jobs that are still to be embedded."""

    redis_client = Redis


class TeamStorage:
    """Implements `Storage`. Anyone may add a job or retry a dead letter; every other change needs the lease."""

    def __init__(self, name: str, backends: Backends, lease: Lease | None) -> None:
        self._to_prepare = _RowNumbers(f"{name}_{backends.name}", connection_pool=backends.redis.connection_pool)
        self.name, self.conn, self._key, self._writer = name, backends.redis, backends.key, lease
        self._enqueue, self._read, self._prepared, self._at_once = map(
            self.conn.register_script, (_ENQUEUE, _READ, _PREPARED, _AT_ONCE)
        )
        self._leased: dict[int, Held] = {}
        self._awaited = (0, 0.0)

    def enqueue(self, data: bytes, priority: int | None = None) -> None:
        try:
            job_id = msgspec.json.decode(data)["value"]["id"]
        except msgspec.DecodeError:  # It becomes a dead letter, as it would locally.
            job_id = new_id()
        row = self._enqueue([self._key("")], [job_id, data, priority or 0, _LEVEL])
        if row and self._has_workers():
            self._to_prepare.enqueue(str(row).encode(), priority)

    def queue_size(self) -> int:
        return int(self.conn.zcard(self._key("order")))

    def next_to_prepare(self) -> Row | None:
        """Waits for a moment if there is none."""
        self.conn.set(self._key("workers"), 1, ex=PREPARE_SECONDS)
        held = self._get(int(number)) if (number := self._to_prepare.dequeue()) else None
        return held.row if held and held.row.state == "pending" else None

    def put_vectors(self, row: Row, embedder: str, vectors: Vectors) -> None:
        packed = msgspec.msgpack.encode({text: vector.astype("<f4").tobytes() for text, vector in vectors.items()})
        self._prepared([self._key("job", row.id)], [row.data, embedder, packed])

    def leased_vectors(self, embedder: str) -> Vectors:
        """A worker with another model is of no help, and does no harm."""
        ready = (held for held in self._leased.values() if held.prepared)
        found = (self.conn.hmget(self._key("job", held.row.id), "prepared", "vectors") for held in ready)
        return {
            text: np.frombuffer(vector, "<f4")
            for maker, packed in found
            if maker == embedder.encode()
            for text, vector in msgspec.msgpack.decode(packed).items()
        }

    def lease(self, most: int, most_bytes: int) -> list[Row]:
        """There is one writer, so a job that is still marked as running is one whose reply it missed."""
        at = time.time()
        due = [held for held in self._held("order", "-inf", 2 * most) if not at < held.retry_at < at + 60][:most]
        rows = first_batch(((held.row, held.priority) for held in self._ready(due)), most_bytes)
        self._leased = {held.row.id: held for held in due[: len(rows)]}
        self._change(*(self._set(row.id, state="running", attempts=row.attempts + 1) for row in rows))
        return rows

    def _ready(self, due: list[Held]) -> list[Held]:
        """Jobs keep their order, so those behind one that is being embedded wait with it."""
        ready = next((place for place, held in enumerate(due) if not held.prepared), len(due))
        if ready == len(due) or not self._has_workers():
            return due
        if not ready and self._awaited[0] != due[0].row.id:
            self._awaited = due[0].row.id, time.monotonic()
        is_late = not ready and time.monotonic() - self._awaited[1] > PREPARE_SECONDS
        return due if is_late else due[:ready]

    def _has_workers(self) -> bool:
        return bool(self.conn.exists(self._key("workers")))

    def ack(self, *receipts: int) -> None:
        done = self._key("done", int(time.time()))
        self._change(
            *(command for receipt in receipts for command in self._removal(self._leased[receipt])),
            ("incrby", done, len(receipts)),
            ("expire", done, THROUGHPUT_SECONDS),
        )

    def fail(self, row: int, error: str, retry_in: float | None) -> None:
        if retry_in is None:
            self._change(self._set(row, error=error, state="failed"), ("zrem", self._key("order"), row))
        else:
            self._change(self._set(row, error=error, state="pending", retry_at=retry_in and time.time() + retry_in))

    def running(self) -> list[Row]:
        return [held.row for held in self._all() if held.row.state == "running"]

    def release(self, *ids: int) -> None:
        rows = (held.row for held in map(self._get, ids) if held and held.row.state == "running")
        self._change(*(self._set(row.id, state="pending", attempts=row.attempts - 1) for row in rows))

    def dlq_requeue(self, count: int | None = None, receipt: int | None = None) -> int:
        dead = [held for held in self._all() if held.row.state == "failed" and receipt in (None, held.row.id)][:count]
        for held in dead:
            place = ("zadd", self._key("order"), held.row.id - held.priority * _LEVEL, held.row.id)
            commands = self._set(held.row.id, state="pending", attempts=0, retry_at=0), place
            self._at_once([], [msgspec.json.encode([list(map(str, command)) for command in commands])])
        return len(dead)

    def drop(self, row: int, *, running: bool = False) -> bool:
        if not (held := self._get(row)) or (held.row.state == "running" and not running):
            return False
        self._change(*self._removal(held))
        return True

    def rewrite(self, row: int, data: bytes) -> None:
        self._change(self._set(row, data=data), ("hdel", self._key("job", row), "vectors", "prepared"))

    def rows(self, *, after: int = 0, limit: int = 100, state: JobState | None = None) -> list[Row]:
        if state is None:
            return [held.row for held in self._held("rows", f"({after}", limit)]
        return [held.row for held in self._all() if held.row.id > after and held.row.state == state][:limit]

    def job_ids(self) -> set[str]:
        return {job_id.decode() for job_id in self.conn.hkeys(self._key("ids"))}

    def counts(self) -> dict[tuple[str, JobState], int]:
        return Counter((self.name, held.row.state) for held in self._all())

    def oldest_seconds(self) -> float | None:
        unfinished = (held.row for held in self._all() if held.row.state != "failed")
        return next((max(0.0, time.time() - row.enqueued_at) for row in unfinished), None)

    def done_lately(self) -> int:
        seconds = (int(time.time()) - ago for ago in range(THROUGHPUT_SECONDS))
        return sum(int(jobs or 0) for jobs in self.conn.mget([self._key("done", second) for second in seconds]))

    def shrink(self) -> None:
        """Redis gives memory back by itself."""

    def scrub(self) -> None:
        """Payloads stay in Redis's log until that is rewritten, which a hosted Redis may not let us ask for."""
        with suppress(Unavailable):
            self.conn.bgrewriteaof()

    def put_answers(self, answers: dict[str, bytes]) -> None:
        self._change(*(("set", self._key("answer", i), answer, "ex", ANSWER_SECONDS) for i, answer in answers.items()))

    def answer(self, job_id: str) -> bytes | None:
        return self.conn.get(self._key("answer", job_id))  # type: ignore[no-any-return]

    def _change(self, *commands: Command) -> None:
        assert self._writer
        if commands:
            self._writer.run(*commands)

    def _set(self, receipt: int, **fields: str | bytes | float) -> Command:
        return "hset", self._key("job", receipt), *(part for field in fields.items() for part in field)

    def _removal(self, held: Held) -> list[Command]:
        number = held.row.id
        sets: list[Command] = [("zrem", self._key(name), number) for name in ("order", "rows")]
        return [*sets, ("del", self._key("job", number)), ("hdel", self._key("ids"), held.id)]

    def _get(self, receipt: int) -> Held | None:
        return next((held for held in self._held("rows", str(receipt), 1) if held.row.id == receipt), None)

    def _all(self) -> Iterator[Held]:
        after = 0
        while found := self._held("rows", f"({after}", 256):
            yield from found
            after = found[-1].row.id

    def _held(self, ordered_by: str, start: str, most: int) -> list[Held]:
        found = self._read([self._key("")], [ordered_by, start, most, *_FIELDS])
        return [self._parse(int(number), *fields) for number, fields in found]

    def _parse(self, number: int, data: bytes, *fields: Any) -> Held:
        state, attempts, at, error, priority, retry_at, prepared, job_id = (f and f.decode() for f in fields)
        row = Row(number, self.name, data, state, int(attempts), float(at), error)
        return Held(row, int(priority), float(retry_at), bool(prepared), job_id)


class TeamQueue(BaseQueue):
    """A team's queue. It also carries vectors from the workers to the writer, and answers back to the API servers."""

    def __init__(self, huey: JobHuey, backends: Backends, lease: Lease | None = None) -> None:
        self.redis = TeamStorage(MAIN, backends, lease)
        super().__init__(huey, self.redis)
