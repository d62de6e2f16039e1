"""Where a team's server keeps things: the settings name the places, and the environment holds their secrets."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.domain.records import derived_id
from pipeline.errors import Fault, Unavailable
from pipeline.settings import Settings
from pipeline.team.network import check_private

try:
    import redis
except ModuleNotFoundError as error:
    raise Fault("A team's server needs the `team` extra: pip install '.[team]'") from error

REDIS_SECONDS = 5


class Redis(redis.Redis):
    """Its faults are the store's, and so use up no job's attempts."""

    def execute_command(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*args, **options)  # type: ignore[no-untyped-call]
        except redis.exceptions.NoScriptError:
            raise  # The client loads the script and tries again.
        except redis.RedisError as error:
            raise Unavailable(f"Redis cannot be used ({type(error).__name__}).") from error


class Backends(NamedTuple):
    redis: Any
    name: str
    """Part of each key, so that several stores can use one Redis."""
    store: str
    storage_options: dict[str, str]

    def key(self, *parts: object) -> str:
        return ".".join(map(str, ("memory", self.name, *parts)))


def open_backends(settings: Settings, environment: Mapping[str, str] = os.environ) -> Backends:
    if not (settings.team_redis and settings.team_store and settings.team_store_endpoint):
        raise Fault("A team's server needs `teamRedis`, `teamStore` and `teamStoreEndpoint` in config.toml.")
    check_private(settings.team_redis, "`teamRedis`")
    check_private(settings.team_store_endpoint, "`teamStoreEndpoint`")
    pool = redis.ConnectionPool.from_url(
        settings.team_redis,
        username=environment.get("EVOLVING_MEMORY_REDIS_USER"),
        password=_secret(environment, "EVOLVING_MEMORY_REDIS_PASSWORD"),
        socket_timeout=REDIS_SECONDS,
        socket_connect_timeout=REDIS_SECONDS,
        max_connections=1024,
        protocol=2,
    )
    # With all of these given, the client looks for no other credentials and asks no metadata service.
    options = {
        "endpoint": settings.team_store_endpoint,
        "region": settings.team_store_region,
        "aws_access_key_id": _secret(environment, "EVOLVING_MEMORY_STORE_KEY_ID"),
        "aws_secret_access_key": _secret(environment, "EVOLVING_MEMORY_STORE_SECRET"),
        "allow_http": str(settings.team_store_endpoint.startswith("http:")).lower(),
    }
    store = settings.team_store.rstrip("/")
    return Backends(Redis(connection_pool=pool), derived_id(store)[:12], store, options)


def _secret(environment: Mapping[str, str], variable: str) -> str:
    if not (value := environment.get(variable)):
        raise Fault(f"A team's server needs {variable} in its environment.")
    return value
