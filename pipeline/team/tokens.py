"""Who may read and write which projects. Redis holds a hash of each token, never the token."""

import hashlib
import secrets
from collections.abc import Collection

import msgspec

from pipeline.domain.checks import safe_project
from pipeline.domain.records import PROBE, Person
from pipeline.errors import Fault
from pipeline.team.backends import Backends

ID_LENGTH = 12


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
        self._redis, self._key = backends.redis, backends.key("tokens")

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

    def check(self, token: str) -> Grant | None:
        stored = self._redis.hget(self._key, _digest(token))
        return msgspec.json.decode(stored, type=Grant) if stored else None

    def grants(self) -> dict[bytes, Grant]:
        return {key: msgspec.json.decode(grant, type=Grant) for key, grant in self._redis.hgetall(self._key).items()}

    def revoke(self, named: str) -> int:
        """One token by its id, or all of a person's."""
        if not (digests := [key for key, grant in self.grants().items() if named in (grant.id, grant.person)]):
            raise Fault(f"No token has the id or the person {named[:64]!r}.")
        return int(self._redis.hdel(self._key, *digests))
