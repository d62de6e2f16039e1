"""A project's link to a team's server, and the calls over it. They follow no redirect and go through no proxy."""

import http.client
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from urllib.parse import urlsplit

import msgspec

from pipeline.caller import Caller
from pipeline.errors import Denied, Fault, Unavailable
from pipeline.home import Home, write_private
from pipeline.store.records import new_id
from pipeline.team.network import check_private
from workers.client import Json
from workers.team.offered import MODEL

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
        self.link, self._url = link, urlsplit(link.url)
        self._idle: list[http.client.HTTPConnection] = []

    def call(
        self,
        name: str,
        arguments: Mapping[str, object],
        *,
        call_id: str | None = None,
        by_model: bool = False,
        seconds: float = CALL_SECONDS,
    ) -> Json:
        caller = Caller(project=self.link.name, session=MODEL if by_model else None)
        body = msgspec.json.encode({"id": call_id or new_id(), "caller": caller, "arguments": arguments})
        try:
            status, answer = self._post(name, body, seconds)
            reply = msgspec.json.decode(answer, type=Json)
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(f"The team's server is not trusted: {error.verify_message}.") from error
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            raise Unavailable("The team's server cannot be reached.") from error
        if status == HTTPStatus.OK:
            return reply
        cause = f"The team's server says: {str(reply.get('error', status))[:500]}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise Denied(cause)
        raise (Fault if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE) else Unavailable)(cause)

    def _post(self, name: str, body: bytes, seconds: float) -> tuple[int, bytes]:
        # The server may have closed an idle connection. A call that is sent again takes effect once.
        with suppress(IndexError, ConnectionError, ssl.SSLError):
            return self._exchange(self._idle.pop(), name, body, seconds)
        host, port = self._url.hostname or "", self._url.port
        if self._url.scheme == "http":
            connection = http.client.HTTPConnection(host, port, timeout=CONNECT_SECONDS)
        else:
            connection = http.client.HTTPSConnection(host, port, timeout=CONNECT_SECONDS, context=self._tls)
        connection.connect()
        return self._exchange(connection, name, body, seconds)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cadata=self.link.authority)
        except (ssl.SSLError, TypeError, ValueError) as error:
            raise Fault("The file given as --authority holds no certificate in PEM form.") from error

    def _exchange(self, line: http.client.HTTPConnection, name: str, body: bytes, seconds: float) -> tuple[int, bytes]:
        try:
            line.sock.settimeout(seconds)
            headers = {"Authorization": f"Bearer {self.link.token}", "Content-Type": "application/json"}
            line.request("POST", f"{self._url.path.rstrip('/')}/api/{name}", body, headers)
            response = line.getresponse()
            answer = response.read(MOST_REPLY_BYTES)
        except BaseException:
            line.close()
            raise
        if response.isclosed() and not response.will_close:
            self._idle.append(line)
        else:
            line.close()
        return response.status, answer
