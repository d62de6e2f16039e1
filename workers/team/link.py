"""A project's link to a team's server, and the calls over it. They follow no redirect and go through no proxy."""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import httpx2
import msgspec

from pipeline.caller import Caller
from pipeline.domain.records import new_id
from pipeline.errors import Denied, Fault, Unavailable
from pipeline.home import Home, write_private
from pipeline.http_client import open_client, post
from pipeline.team.network import check_private
from workers.client import Json

CONNECT_SECONDS, CALL_SECONDS = 2, 12
MOST_REPLY_BYTES = 16 << 20


class Link(msgspec.Struct, frozen=True, kw_only=True):
    url: str
    token: str
    name: str
    """The project's id on the server."""
    person: str = ""
    writes: bool = False
    turns: bool = False
    authority: str | None = None
    """Certificates to trust instead of the system's, as PEM."""


def read_links(home: Home) -> dict[str, Link]:
    """By local project id."""
    try:
        return msgspec.json.decode(home.links.read_bytes(), type=dict[str, Link])
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError as error:
        raise Fault(f"{home.links.name} in the data folder is damaged. Remove it, and `connect` again.") from error


def write_links(home: Home, links: Mapping[str, Link]) -> None:
    if links:
        write_private(home.links, msgspec.json.encode(links))
    else:
        home.links.unlink(missing_ok=True)


class Remote:
    """Safe across threads."""

    def __init__(self, link: Link) -> None:
        if not link.url.startswith(("https://", "http://")):
            raise Fault("The server's address must start with https://.")
        check_private(link.url, "The server's address")
        if not (link.token.isascii() and link.token.isprintable()):
            raise Fault("That is not a token. `evolving-memory team token add` makes one on the server.")
        self.link = link
        self.refusal: str | None = None
        """Why the server last refused the token itself, until it takes it again."""
        try:
            self._client = open_client(link.url, link.token, link.authority)
        except (ssl.SSLError, TypeError, ValueError) as error:
            raise Fault("The file given as --authority holds no certificate in PEM form.") from error

    def call(
        self,
        name: str,
        arguments: Mapping[str, object],
        *,
        call_id: str | None = None,
        by_model: bool = False,
        seconds: float = CALL_SECONDS,
    ) -> Json:
        # A server of release 0.1.0 takes any caller without a session for the user.
        caller = Caller(project=self.link.name, role="model" if by_model else "user", session="" if by_model else None)
        body = msgspec.json.encode({"id": call_id or new_id(), "caller": caller, "arguments": arguments})
        try:
            status, answer = self._post(name, body, seconds)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise Unavailable(_describe_failure(error)) from error
        try:
            reply = msgspec.json.decode(answer, type=Json)
        except (ValueError, msgspec.DecodeError) as error:
            raise Unavailable(f"What answers at {self.link.url} is not a team's server (HTTP {status}).") from error
        if status == HTTPStatus.OK:
            self.refusal = None
            return reply
        cause = f"The team's server says: {str(reply.get('error', status))[:500]}"
        if status == HTTPStatus.UNAUTHORIZED:
            again = f"evolving-memory connect {self.link.url}{' --turns' * self.link.turns}"
            self.refusal = f"{cause} Ask your admin for a new one, and run `{again}`."
            raise Denied(self.refusal)
        if status == HTTPStatus.FORBIDDEN:
            raise Denied(cause)
        raise (Fault if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE) else Unavailable)(cause)

    def _post(self, name: str, body: bytes, seconds: float) -> tuple[int, bytes]:
        url = f"{self.link.url.rstrip('/')}/api/{name}"
        send = partial(
            post, self._client, url, body, seconds=seconds, connect_seconds=CONNECT_SECONDS, max_bytes=MOST_REPLY_BYTES
        )
        # The server may have just closed an idle connection. A call that is sent again takes effect once.
        with suppress(httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
            return send()
        return send()


def _describe_failure(error: BaseException | None) -> str:
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"The team's server is not trusted: {error.verify_message}."
        if isinstance(error, ssl.SSLError):
            return "TLS to the team's server fails. Check that it serves https:// at that port."
        error = error.__cause__ or error.__context__
    return "The team's server cannot be reached."
