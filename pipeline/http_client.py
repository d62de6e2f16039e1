"""Posts JSON to one configured server. No redirect is followed and no proxy used, so the text goes only there."""

import os
import ssl
import time
from contextlib import suppress
from typing import NamedTuple

import httpx2

from pipeline.certificates import EXTRA_BUNDLES


class Response(NamedTuple):
    status: int
    body: bytes
    headers: httpx2.Headers


def trusted_certificates(authority: str | None = None) -> ssl.SSLContext:
    """Trusts only `authority` (PEM) if given; otherwise the system's certificates and those in the environment."""
    context = ssl.create_default_context(cadata=authority)
    if not authority:
        for file in filter(None, map(os.environ.get, EXTRA_BUNDLES)):
            with suppress(OSError):  # It was set for another program, and this server may not need it.
                context.load_verify_locations(file)
    return context


def open_client(url: str, token: str, authority: str | None = None) -> httpx2.Client:
    """A client for the server at `url`. It keeps its connections open, and is safe across threads."""
    # A reply is not compressed, so that the limit on its size bounds the memory that it takes.
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    return httpx2.Client(
        headers=headers | ({"Authorization": f"Bearer {token.strip()}"} if token.strip() else {}),
        verify=trusted_certificates(authority) if url.startswith("https:") else True,
        trust_env=False,
        follow_redirects=False,
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=None),
    )


def post(
    client: httpx2.Client, url: str, body: bytes, *, seconds: float, connect_seconds: float, max_bytes: int
) -> tuple[int, bytes]:
    """As `send`, for a caller that needs only the status and the body."""
    return send(client, url, body, seconds=seconds, connect_seconds=connect_seconds, max_bytes=max_bytes)[:2]


def send(
    client: httpx2.Client, url: str, body: bytes, *, seconds: float, connect_seconds: float, max_bytes: int
) -> Response:
    """Posts the body. Raises an `httpx2.HTTPError` if the reply is too long or too slow."""
    give_up = time.monotonic() + seconds
    reply = bytearray()
    with client.stream("POST", url, content=body, timeout=httpx2.Timeout(seconds, connect=connect_seconds)) as response:
        for part in response.iter_raw():
            reply += part
            if len(reply) > max_bytes:
                raise httpx2.DecodingError(f"The reply is longer than {max_bytes:,} bytes.")
            # The client's timeout is for each read, which a reply that trickles never reaches.
            if time.monotonic() > give_up:
                raise httpx2.ReadTimeout(f"The reply took longer than {seconds:g} s.")
    return Response(response.status_code, bytes(reply), response.headers)
