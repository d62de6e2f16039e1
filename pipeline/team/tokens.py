"""Who may read and write which projects. Redis holds a hash of each token, never the token."""

import hashlib
import secrets
from collections.abc import Collection

import msgspec

from pipeline.domain.checks import safe_project
from pipeline.domain.records import PROBE, Person
from pipeline.errors import Denied, Fault
from pipeline.team.backends import Backends

ID_LENGTH = 12

# A bucket of a minute's requests, which refills steadily. The key holds the time at which it is full again.
_ADMIT = """
if redis.set_repl then redis.set_repl(redis.REPL_NONE) end -- Or each recall would wait for a sync of Redis's log.
local clock = redis.call('time')
local now = clock[1] + clock[2] / 1e6
local full = math.max(tonumber(redis.call('get', KEYS[1]) or 0), now)
local early = full - now + 60 / ARGV[1] - 60
if early > 0 then return math.ceil(early) end
redis.call('set', KEYS[1], string.format('%.6f', full + 60 / ARGV[1]), 'ex', 60)
return 0"""


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    person: Person
    read: tuple[str, ...]
    write: tuple[str, ...]


def _digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


class Tokens:
    def __init__(self, backends: Backends) -> None:
        self._backends, self._redis = backends, backends.redis
        self._key, self._revoked = backends.key("tokens"), backends.key("tokens", "revoked")
        self._admit = self._redis.register_script(_ADMIT)

    def add(self, person: str, read: Collection[str], write: Collection[str]) -> tuple[str, Grant]:
        """Whoever may write a project may read it too."""
        try:
            msgspec.convert(person, Person)
        except msgspec.ValidationError as error:
            raise Fault("A person's name has 1 to 64 letters, digits and `. @ _ -`.") from error
        reads, writes = (tuple(sorted(set(map(safe_project, projects)))) for projects in ([*read, *write], write))
        if not reads or PROBE in reads:
            raise Fault("Name the projects that the token is for, with --read or --write.")
        token = f"emt_{secrets.token_urlsafe(32)}"
        grant = Grant(id=_digest(token)[:ID_LENGTH], person=person, read=reads, write=writes)
        self._redis.hset(self._key, _digest(token), msgspec.json.encode(grant))
        return token, grant

    def check(self, token: str) -> Grant:
        if stored := self._redis.hget(self._key, _digest(token)):
            return msgspec.json.decode(stored, type=Grant)
        was_revoked = self._redis.sismember(self._revoked, _digest(token))
        raise Denied("The token has been revoked." if was_revoked else "The token is not one of this server's.")

    def count_request(self, grant: Grant, per_minute: int, *, writes: bool) -> int:
        """Returns 0 if it may go ahead, or else the seconds to wait. All API servers share the count.

        Reads and changes are counted apart, so that sending a backlog keeps no recall out.
        """
        key = self._backends.key("rate", grant.id, "writes" if writes else "reads")
        return int(self._admit([key], [per_minute])) if per_minute else 0

    def grants(self) -> dict[bytes, Grant]:
        return {key: msgspec.json.decode(grant, type=Grant) for key, grant in self._redis.hgetall(self._key).items()}

    def revoke(self, named: str) -> int:
        """One token by its id, or all of a person's."""
        if not (digests := [key for key, grant in self.grants().items() if named in (grant.id, grant.person)]):
            raise Fault(f"No token has the id or the person {named[:64]!r}.")
        self._redis.sadd(self._revoked, *digests)
        return int(self._redis.hdel(self._key, *digests))
