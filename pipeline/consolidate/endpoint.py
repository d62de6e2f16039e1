"""Asks an OpenAI-compatible endpoint. `http.client` follows no redirect and no proxy, so a turn goes only there."""

import http.client
from contextlib import closing
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from pipeline.consolidate.lending import CALL_SECONDS, Answer, Prompt
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.log import log
from pipeline.settings import Settings
from pipeline.usage import Count, Tokens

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
    url = urlsplit(settings.endpoint_url)
    messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.text}]
    body = settings.endpoint_options | {"model": settings.endpoint_model, "messages": messages, "stream": False}
    body["max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"] = prompt.max_tokens
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    try:
        connection = kind(url.netloc, timeout=CALL_SECONDS)
        connection.connect()
    except (OSError, ValueError, http.client.HTTPException) as error:
        log("endpoint", fault=type(error).__name__)
        return Answer(end="unavailable")
    try:
        with closing(connection):
            path = url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
            connection.request("POST", path, msgspec.json.encode(body), headers)
            response = connection.getresponse()
            if response.status != HTTPStatus.OK:
                log("endpoint", status=response.status)
                return Answer(end="unavailable" if response.status in _NOT_SERVED else "error")
            reply = msgspec.json.decode(response.read(MAX_REPLY_BYTES), type=_Completion)
        choice = reply.choices[0]
    except (OSError, ValueError, IndexError, RecursionError, http.client.HTTPException, msgspec.DecodeError) as error:
        log("endpoint", fault=type(error).__name__)
        return Answer(end="error")
    return Answer(
        text=choice.message.content or "",
        end="cut" if choice.finish_reason == "length" else "done",
        tokens=reply.usage.tokens() if reply.usage else None,
    )
