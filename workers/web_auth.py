"""Who may see the page: a one-time link is traded for a cookie, which lasts as long as this worker."""

import secrets
import time
from pathlib import Path
from typing import NamedTuple

from pipeline.caller import Caller

TICKET_SECONDS = 300
MOST_KEPT = 100


class Visitor(NamedTuple):
    caller: Caller
    folder: Path | None = None
    """Where the caller works in its project."""


class WebAuth:
    def __init__(self) -> None:
        self.prefix = f"/web/{secrets.token_hex(8)}"
        """Browsers send a cookie to every port of a host. Under a path that nobody can guess, no other gets it."""
        self._tickets: dict[str, tuple[float, Visitor]] = {}
        self._visitors: dict[str, Visitor] = {}

    def invite(self, caller: Caller, folder: Path | None = None) -> str:
        ticket = secrets.token_urlsafe(24)
        self._tickets[ticket] = time.monotonic() + TICKET_SECONDS, Visitor(caller, folder)
        for old in list(self._tickets)[:-MOST_KEPT]:
            self._tickets.pop(old, None)
        return f"{self.prefix}/enter?ticket={ticket}"

    def admit(self, ticket: str) -> str | None:
        """The cookie's value, unless the ticket is used, old or unknown."""
        until, visitor = self._tickets.pop(ticket, (0, None))
        if visitor is None or time.monotonic() > until:
            return None
        cookie = secrets.token_urlsafe(32)
        self._visitors[cookie] = visitor
        for old in list(self._visitors)[:-MOST_KEPT]:
            self._visitors.pop(old, None)
        return cookie

    def visitor(self, cookie: str) -> Visitor | None:
        return self._visitors.get(cookie)
