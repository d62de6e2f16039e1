"""Asks an OpenAI-compatible endpoint."""

import re
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from pipeline.activity.usage import Count, Tokens
from pipeline.chat.messages import Answer, Cause, ModelRequest
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.log import log
from pipeline.settings import Settings

KEY_FILE = "endpoint.key"
"""In the data folder. The worker has no credentials in its environment, and settings get pasted into bug reports."""
MAX_REPLY_BYTES = 1 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
CONNECT_SECONDS = 20
_OUTAGES: dict[int, Cause] = {401: "key", 402: "balance", 403: "key", 407: "key", 408: "timeout", 429: "rate"}
_REFUSALS = (400, 413, 422, 451)
_TOO_LONG = re.compile(rb"context.?(length|size|window)|too long|too many tokens", re.IGNORECASE)
# OpenRouter and DeepSeek say so with status 200.
_BROKE_OFF = ("error", "insufficient_system_resource")


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message = field(default_factory=_Message)
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: Count | None = None


class _Usage(Struct):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    prompt_cache_hit_tokens: Count = 0
    prompt_tokens_details: _Details | None = None

    def tokens(self) -> Tokens:
        cached = self.prompt_cache_hit_tokens or (self.prompt_tokens_details or _Details()).cached_tokens or 0
        return Tokens(uncached=max(0, self.prompt_tokens - cached), cached=cached, output=self.completion_tokens)


class _Completion(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


def read_key(home: Home, settings: Settings) -> str:
    try:
        key = (home.root / KEY_FILE).read_text(encoding="utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        return ""
    if not (key.isascii() and key.isprintable()):
        raise Fault(f"{KEY_FILE} must hold the key alone, on one line.")
    url = urlsplit(settings.endpoint_url)
    if key and url.scheme != "https" and url.hostname not in _LOOPBACK:
        raise Fault(f"The key in {KEY_FILE} is sent only over https, or to this machine. Change `endpointUrl`.")
    return key


def ask_endpoint(settings: Settings, key: str, request: ModelRequest) -> Answer:
    # Most workers have no endpoint, and start sooner without the client.
    import httpx2

    from pipeline.http_client import open_client, send

    url = settings.endpoint_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    messages = [{"role": "system", "content": request.system}, {"role": "user", "content": request.text}]
    body = settings.endpoint_options | {"model": settings.endpoint_model, "messages": messages, "stream": False}
    body["max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"] = request.max_tokens
    try:
        with open_client(url, key) as client:
            response = send(
                client,
                url,
                msgspec.json.encode(body),
                seconds=request.seconds,
                connect_seconds=CONNECT_SECONDS,
                max_bytes=MAX_REPLY_BYTES,
            )
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        log("endpoint", fault=type(error).__name__)
        if isinstance(error, httpx2.DecodingError):
            return Answer(end="unavailable", cause="server")
        return Answer(end="unavailable", cause="timeout" if isinstance(error, httpx2.ReadTimeout) else "connection")
    if response.status == HTTPStatus.OK:
        return _read_completion(response.body)
    log("endpoint", status=response.status)
    return read_failure(response.status, response.body, response.headers.get("retry-after", ""))


def read_failure(status: int, body: bytes, retry_after: str = "") -> Answer:
    if status in _REFUSALS:
        is_too_long = status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or _TOO_LONG.search(body)
        return Answer(end="error", cause="context" if is_too_long else "refused")
    cause = _OUTAGES.get(status, "server" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "model")
    return Answer(end="unavailable", cause=cause, retry_after=seconds_to_wait(retry_after))


def seconds_to_wait(retry_after: str) -> float:
    """Reads a `Retry-After` header, which holds seconds or a date. Anything else is 0."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        return max(mktime_tz(date) - time.time(), 0) if (date := parsedate_tz(retry_after)) else 0
    except (ValueError, OverflowError, IndexError):
        return 0


def _read_completion(answer: bytes) -> Answer:
    try:
        reply = msgspec.json.decode(answer, type=_Completion)
        choice = reply.choices[0]
    except (ValueError, IndexError, RecursionError, msgspec.DecodeError) as error:
        log("endpoint", fault=type(error).__name__)
        return Answer(end="unavailable", cause="server")
    if choice.finish_reason in _BROKE_OFF:
        return Answer(end="unavailable", cause="server")
    return Answer(
        text=choice.message.content or "",
        end="cut" if choice.finish_reason == "length" else "done",
        tokens=reply.usage.tokens() if reply.usage else None,
    )
