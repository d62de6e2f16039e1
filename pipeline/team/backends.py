"""Where a team's server keeps things: the settings name the places, and the environment holds their secrets."""

import os
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.domain.records import derived_id
from pipeline.errors import Fault, Unavailable
from pipeline.settings import Settings
from pipeline.team.network import check_private

NEEDS_EXTRA = "A team's server needs the `team` extra: pip install '.[team]'"
INIT = "Run `evolving-memory team init`."

try:
    import redis
except ModuleNotFoundError as error:
    raise Fault(NEEDS_EXTRA) from error

REDIS_SECONDS = 5
SECRETS = ("EVOLVING_MEMORY_REDIS_PASSWORD", "EVOLVING_MEMORY_STORE_KEY_ID", "EVOLVING_MEMORY_STORE_SECRET")


class Redis(redis.Redis):
    """Its faults are the store's, and so use up no job's attempts."""

    def execute_command(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*args, **options)  # type: ignore[no-untyped-call]
        except redis.exceptions.NoScriptError:
            raise  # The client loads the script and tries again.
        except redis.RedisError as error:
            raise Unavailable(_describe_failure(error)) from error


def _describe_failure(error: redis.RedisError) -> str:
    """Redis's own message may quote a job's text."""
    if isinstance(error, redis.AuthenticationError):
        return "Redis refuses EVOLVING_MEMORY_REDIS_PASSWORD, or has no password set."
    if isinstance(error.__context__, ssl.SSLError):
        return "TLS to `teamRedis` fails. For a private authority, set SSL_CERT_FILE."
    if isinstance(error, redis.ConnectionError | redis.TimeoutError):
        return "Redis does not answer at `teamRedis`."
    return f"Redis refuses a command ({type(error).__name__})."


class Backends(NamedTuple):
    redis: Any
    name: str
    """Part of each key, so that several stores can use one Redis."""
    store: str
    storage_options: dict[str, str]

    def key(self, *parts: object) -> str:
        return ".".join(map(str, ("memory", self.name, *parts)))


def open_backends(settings: Settings, environment: Mapping[str, str] = os.environ) -> Backends:
    places = {
        "teamRedis": settings.team_redis,
        "teamStore": settings.team_store,
        "teamStoreEndpoint": settings.team_store_endpoint,
    }
    keys = ", ".join(f"`{key}`" for key, place in places.items() if not place)
    variables = ", ".join(variable for variable in SECRETS if not environment.get(variable))
    needs = [keys and f"{keys} in the data folder's config.toml", variables and f"{variables} in its environment"]
    if any(needs):
        raise Fault(f"A team's server needs {', and '.join(filter(None, needs))}.")
    password, key_id, secret = (environment[variable] for variable in SECRETS)
    check_private(settings.team_redis, "`teamRedis`")
    check_private(settings.team_store_endpoint, "`teamStoreEndpoint`")
    pool = redis.ConnectionPool.from_url(
        settings.team_redis,
        username=environment.get("EVOLVING_MEMORY_REDIS_USER"),
        password=password,
        socket_timeout=REDIS_SECONDS,
        socket_connect_timeout=REDIS_SECONDS,
        max_connections=1024,
        protocol=2,
    )
    # With all of these given, the client looks for no other credentials and asks no metadata service.
    options = {
        "endpoint": settings.team_store_endpoint,
        "region": settings.team_store_region,
        "aws_access_key_id": key_id,
        "aws_secret_access_key": secret,
        "allow_http": str(settings.team_store_endpoint.startswith("http:")).lower(),
    }
    store = settings.team_store.rstrip("/")
    return Backends(Redis(connection_pool=pool), derived_id(store)[:12], store, options)
