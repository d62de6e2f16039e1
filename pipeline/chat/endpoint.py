"""Asks an OpenAI-compatible endpoint."""

from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from pipeline.activity.usage import Count, Tokens
from pipeline.chat.requests import CALL_SECONDS, Answer, Prompt
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.log import log
from pipeline.settings import Settings

KEY_FILE = "endpoint.key"
"""In the data folder. The worker has no credentials in its environment, and settings get pasted into bug reports."""
MAX_REPLY_BYTES = 1 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# These say nothing about the turn, and cost nothing, so its job goes on waiting.
_NOT_SERVED = (401, 402, 403, 404, 429, 502, 503)


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message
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


def ask_endpoint(settings: Settings, key: str, prompt: Prompt) -> Answer:
    # Most workers have no endpoint, and start sooner without the client.
    import httpx2

    from pipeline.http_client import open_client, post

    url = settings.endpoint_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.text}]
    body = settings.endpoint_options | {"model": settings.endpoint_model, "messages": messages, "stream": False}
    body["max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"] = prompt.max_tokens
    try:
        with open_client(url, key) as client:
            status, answer = post(
                client,
                url,
                msgspec.json.encode(body),
                seconds=CALL_SECONDS,
                connect_seconds=CALL_SECONDS,
                max_bytes=MAX_REPLY_BYTES,
            )
    except (
        httpx2.ConnectError,
        httpx2.ConnectTimeout,
        httpx2.UnsupportedProtocol,
        httpx2.InvalidURL,
        ValueError,
    ) as error:
        log("endpoint", fault=type(error).__name__)
        return Answer(end="unavailable")
    except httpx2.HTTPError as error:
        log("endpoint", fault=type(error).__name__)
        return Answer(end="error")
    if status != HTTPStatus.OK:
        log("endpoint", status=status)
        return Answer(end="unavailable" if status in _NOT_SERVED else "error")
    return _read_completion(answer)


def _read_completion(answer: bytes) -> Answer:
    try:
        reply = msgspec.json.decode(answer, type=_Completion)
        choice = reply.choices[0]
    except (ValueError, IndexError, RecursionError, msgspec.DecodeError) as error:
        log("endpoint", fault=type(error).__name__)
        return Answer(end="error")
    return Answer(
        text=choice.message.content or "",
        end="cut" if choice.finish_reason == "length" else "done",
        tokens=reply.usage.tokens() if reply.usage else None,
    )
