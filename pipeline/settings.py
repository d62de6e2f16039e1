"""Settings: the defaults, then `config.toml`, then the plugin's options, then the environment."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from pipeline.errors import Fault
from pipeline.home import Home

MAX_CONTENT_BYTES = 64 * 1024


class Settings(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """`config/config.toml` explains each one."""

    enabled: bool = True
    mode: Literal["on", "recall-only", "off"] = "on"
    auto_recall: bool = True
    recall_limit: Annotated[int, Meta(ge=1, le=20)] = 6
    recall_tokens: Annotated[int, Meta(ge=200, le=20_000)] = 760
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
    project_root: str | None = None
    exclude_projects: tuple[str, ...] = ()
    embedder: str = "ibm-granite/granite-embedding-107m-multilingual"
    judge: str = "cross-encoder/nli-deberta-v3-xsmall"
    reranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    worker_idle_seconds: Annotated[float, Meta(gt=0)] = 1800
    team_redis: Annotated[str, Meta(pattern=r"^(rediss?://[^\s@?#]+)?$")] = ""
    team_store: Annotated[str, Meta(pattern=r"^(s3://[^\s@?#]+)?$")] = ""
    team_store_endpoint: Annotated[str, Meta(pattern=r"^(https?://[^\s@?#]+)?$")] = ""
    team_store_region: str = "us-east-1"
    team_lease_seconds: Annotated[float, Meta(ge=1, le=600)] = 15

    @property
    def reads(self) -> bool:
        return self.enabled and self.mode != "off"

    @property
    def writes(self) -> bool:
        return self.enabled and self.mode == "on"


def load_settings(home: Home, options: Mapping[str, object] | None = None) -> Settings:
    try:
        written = tomllib.loads(home.config.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        written = {}
    except ValueError as error:
        raise Fault(f"{home.config.name} is not valid UTF-8 TOML: {error}") from error
    mode = os.environ.get("EVOLVING_MEMORY_MODE")
    settings = _overlay(Settings(), written, home.config.name)
    settings = _overlay(settings, options or {}, "the plugin's options")
    return _overlay(settings, {"mode": mode} if mode else {}, "EVOLVING_MEMORY_MODE")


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
