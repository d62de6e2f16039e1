"""Settings: the defaults, then `config.toml`, then the plugin's options, then the environment."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.plugin_options import shared_options

MAX_CONTENT_BYTES = 64 * 1024

READ_AT_START = ("embedder", "judge", "reranker", "workerIdleSeconds", "cachedMemories")
FILE_ONLY = (
    *("endpointUrl", "endpointModel", "endpointOptions", "staleDays", *READ_AT_START),
    *("teamRedis", "teamStore", "teamStoreEndpoint", "teamStoreRegion", "teamLeaseSeconds", "teamRequestsPerMinute"),
)
"""One worker serves every agent and every command, so no plugin's options can set these."""


class Settings(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """`config/config.toml` explains each one."""

    enabled: bool = True
    mode: Literal["on", "recall-only", "off"] = "on"
    auto_recall: bool = True
    recall_limit: Annotated[int, Meta(ge=1, le=20)] = 6
    recall_tokens: Annotated[int, Meta(ge=200, le=20_000)] = 760
    brief_tokens: Annotated[int, Meta(ge=200, le=20_000)] = 1500
    recall_notice: bool = True
    recall_mode: Literal["ranked", "navigated"] = "ranked"
    navigate_seconds: Annotated[float, Meta(gt=0, le=60)] = 8
    auto_capture: bool = True
    capture_min_chars: Annotated[int, Meta(ge=0, le=10_000)] = 12
    capture_max_chars: Annotated[int, Meta(ge=200, le=MAX_CONTENT_BYTES // 4)] = 4000
    capture_expires_days: Annotated[int, Meta(ge=1, le=36_500)] = 180
    distill: bool = True
    distill_daily_tokens: Annotated[int, Meta(ge=0)] = 200_000
    endpoint_url: Annotated[str, Meta(pattern=r"^(https?://[^\s@?#]+)?$")] = ""
    endpoint_model: str = ""
    endpoint_options: dict[str, Any] = {}
    stale_days: Annotated[int, Meta(ge=1, le=36_500)] = 180
    tools: bool = True
    read_other_projects: bool = False
    project_root: str | None = None
    exclude_projects: tuple[str, ...] = ()
    embedder: str = "ibm-granite/granite-embedding-107m-multilingual"
    judge: str = "cross-encoder/nli-deberta-v3-xsmall"
    reranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    worker_idle_seconds: Annotated[float, Meta(gt=0)] = 1800
    cached_memories: Annotated[int, Meta(ge=0)] = 50_000
    team_redis: Annotated[str, Meta(pattern=r"^(rediss?://[^\s@?#]+)?$")] = ""
    team_store: Annotated[str, Meta(pattern=r"^(s3://[^\s@?#]+)?$")] = ""
    team_store_endpoint: Annotated[str, Meta(pattern=r"^(https?://[^\s@?#]+)?$")] = ""
    team_store_region: str = "us-east-1"
    team_lease_seconds: Annotated[float, Meta(ge=1, le=600)] = 15
    team_requests_per_minute: Annotated[int, Meta(ge=0, le=1_000_000)] = 1200

    @property
    def reads(self) -> bool:
        return self.enabled and self.mode != "off"

    @property
    def writes(self) -> bool:
        return self.enabled and self.mode == "on"

    @property
    def captures(self) -> bool:
        return self.writes and self.auto_capture

    @property
    def distills(self) -> bool:
        return self.distill and self.distill_daily_tokens > 0


def load_settings(home: Home, options: Mapping[str, object] | None = None) -> Settings:
    """Without `options`, those that the plugin last shared count. A refused option turns distilling off."""
    written = _from_file(home)
    options = shared_options(home) if options is None else options
    refused = _refused(written, options)
    taken = {key: value for key, value in options.items() if key not in FILE_ONLY}
    settings = _overlay(written, taken, "the plugin's options")
    settings = replace(
        settings,
        distill=settings.distill and not refused,
        exclude_projects=tuple(dict.fromkeys(written.exclude_projects + settings.exclude_projects)),
    )
    mode = os.environ.get("EVOLVING_MEMORY_MODE")
    return _overlay(settings, {"mode": mode}, "EVOLVING_MEMORY_MODE") if mode else settings


def refusal(home: Home, options: Mapping[str, object]) -> str | None:
    """What to tell the user if some of the plugin's options cannot be honoured."""
    if not (refused := _refused(_from_file(home), options)):
        return None
    return (
        f"{', '.join(f'`{key}`' for key in refused)} cannot be set in the plugin's options, only in {home.config.name}"
        " in the data folder. Until that is mended, turns are still remembered, but none is distilled."
    )


def start_settings(home: Home) -> list[object]:
    """The values that a worker reads only once. When they change, it has to make way for a new one."""
    values = msgspec.to_builtins(_from_file(home))
    return [values[key] for key in READ_AT_START]


def _refused(written: Settings, options: Mapping[str, object]) -> list[str]:
    in_effect = msgspec.to_builtins(written)
    return [key for key in FILE_ONLY if key in options and options[key] != in_effect[key]]


def _from_file(home: Home) -> Settings:
    try:
        written = tomllib.loads(home.config.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        written = {}
    except ValueError as error:
        raise Fault(f"{home.config.name} is not valid UTF-8 TOML: {error}") from error
    return _overlay(Settings(), written, home.config.name)


def _overlay(settings: Settings, values: Mapping[str, object], origin: str) -> Settings:
    known = msgspec.to_builtins(settings)
    for key in values:
        if key not in known:
            hint = "".join(f" Did you mean `{near}`?" for near in difflib.get_close_matches(key, known, n=1))
            raise Fault(f"Unknown setting `{key}` in {origin}.{hint}")
    try:
        return msgspec.convert(known | dict(values), Settings)
    except msgspec.ValidationError as error:
        raise Fault(f"Wrong setting in {origin}: {error}") from error
