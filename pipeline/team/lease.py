"""The right to be the one writer. It passes on only once its holder has been silent for a while, by Redis's clock."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from pipeline.domain.records import new_id
from pipeline.errors import Unavailable
from pipeline.team.backends import Backends

Command = Sequence[str | bytes | float]

_TAKE = """
if redis.call('exists', KEYS[2]) == 1 and redis.call('get', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('set', KEYS[1], ARGV[1])
redis.call('set', KEYS[2], ARGV[3], 'px', ARGV[2])
return 1"""
# After the holder's name come commands, each preceded by its length.
_AS_HOLDER = """
if redis.call('get', KEYS[1]) ~= ARGV[1] then return 0 end
local at = 2
while at <= #ARGV do
  redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
  at = at + ARGV[at] + 1
end
return 1"""


def writers_embedder(backends: Backends) -> str | None:
    """The id of the embedder that the lease's holder named. None if nobody has renewed the lease lately."""
    named = backends.redis.get(backends.key("writer", "alive"))
    return None if named is None else str(named.decode())


class Lease:
    def __init__(self, backends: Backends, seconds: float, embedder: str = "") -> None:
        self.ended = threading.Event()
        self._name, self._seconds, self._embedder = new_id(), seconds, embedder
        # The holder's name never expires, so a writer outlasts an outage of Redis unless another has taken over.
        self._holder, self._alive = backends.key("writer"), backends.key("writer", "alive")
        self._take, self._as_holder = map(backends.redis.register_script, (_TAKE, _AS_HOLDER))

    def take(self) -> bool:
        return bool(self._take([self._holder, self._alive], [self._name, int(self._seconds * 1000), self._embedder]))

    def run(self, *commands: Command) -> None:
        """All of them at once if this is still the holder; otherwise none."""
        arguments = [part for command in commands for part in (len(command), *command)]
        if not self._as_holder([self._holder], [self._name, *arguments]):
            self.ended.set()
            raise Unavailable("This writer has lost its lease.")

    def renew(self) -> None:
        self.run(("set", self._alive, self._embedder, "px", int(self._seconds * 1000)))

    def keep(self) -> None:
        """Returns once the lease has ended."""
        while not self.ended.wait(self._seconds / 4):
            with suppress(Unavailable):
                self.renew()

    def give_up(self) -> None:
        self.ended.set()
        with suppress(Unavailable):
            self.run(("del", self._holder, self._alive))
