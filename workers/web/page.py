"""What a view works with. To add one: write a function under `@page` or `@action`, and import its module in app.py."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from pipeline.caller import Caller
from pipeline.domain.records import GLOBAL, new_id
from pipeline.errors import Fault
from pipeline.settings import load_settings
from workers.hosts.dsh.home import loaded_instructions
from workers.operations import OPERATIONS
from workers.operations.call import Call, Service
from workers.user import permitted
from workers.web.language import choose_language, reword, translate
from workers.web.templating import TEMPLATES
from workers.web_auth import Visitor

View = Callable[["PageRequest"], Response]

_SEEN = re.compile(r"(.+)@([0-9]{1,9})")


class Section(NamedTuple):
    place: int
    page: str
    title: str


class Notice(NamedTuple):
    text: str
    entry: str | None
    """The ledger entry or run that it is about, and that its button undoes."""
    is_undo: bool
    notes: Sequence[str]


ROUTES: dict[tuple[str, str], View] = {}
SECTIONS: list[Section] = []


def page(name: str, *, menu: tuple[int, str] | None = None) -> Callable[[View], View]:
    """With `menu`, its place and title in the navigation. Its icon is the one of its name in icons.html."""
    if menu:
        SECTIONS[:] = sorted([*SECTIONS, Section(menu[0], name, menu[1])])
    return lambda view: ROUTES.setdefault(("GET", name), view)


def action(name: str) -> Callable[[View], View]:
    return lambda view: ROUTES.setdefault(("POST", name), view)


class PageRequest:
    def __init__(self, service: Service, request: Request, visitor: Visitor | None = None) -> None:
        self.given: dict[str, str] = {}
        """The query's fields, and the form's."""
        self.page: str = request.path_params["page"]
        self.language = choose_language(request.cookies.get("memory-language"), request.headers.get("accept-language"))
        self.theme = request.cookies.get("memory-theme", "")
        self.notice: Notice | None = None
        self._service, self._request, self._visitor = service, request, visitor or Visitor(Caller(project=GLOBAL))
        self._fields: list[tuple[str, str]] = []
        self.add_fields(request.query_params.multi_items())

    def add_fields(self, fields: Iterable[tuple[str, str]]) -> None:
        self._fields += fields
        self.given = dict(self._fields)

    def __getitem__(self, name: str) -> str:
        return self.given.get(name, "")

    def every(self, name: str) -> list[str]:
        return [value for field, value in self._fields if field == name]

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self[name].splitlines() if line.strip()]

    def seen(self) -> dict[str, int]:
        """The memories that a form is about, each with the version that the page showed."""
        found = (_SEEN.fullmatch(item) for field in self.every("seen") for item in field.split())
        return {item[1]: int(item[2]) for item in found if item}

    def number(self, name: str, default: int) -> int:
        return int(self[name]) if re.fullmatch(r"[1-9][0-9]{0,8}", self[name]) else default

    def t(self, text: str, **values: object) -> str:
        return translate(self.language, text, **values)

    def reword(self, message: str) -> str:
        return reword(self.language, message)

    @cached_property
    def project(self) -> str:
        return self._service.store.resolve(self["project"] or self._visitor.caller.project)

    @property
    def _is_home(self) -> bool:
        return self.project == self._service.store.resolve(self._visitor.caller.project)

    @property
    def folder(self) -> Path | None:
        """It is known only of the project that the link was made for."""
        return self._visitor.folder if self._is_home else None

    def instructions(self) -> str:
        """What the agent loads by itself, so that memory need not hand it over."""
        return loaded_instructions(self.folder) if self.folder else ""

    @cached_property
    def _caller(self) -> Caller:
        caller = self._visitor.caller
        caller = caller if self._is_home else replace(caller, project=self.project, former=None, branch=None)
        return permitted(caller, load_settings(self._service.home))

    def ask(self, name: str, /, **arguments: object) -> Any:
        """Run an operation as the user, and return what the API would."""
        operation, call = OPERATIONS[name], Call(self._service, self._caller, new_id())
        result = operation.run(call, operation.parse(arguments))
        call.finish()
        return msgspec.to_builtins(result)

    def url(self, page: str, /, **fields: object) -> str:
        """Every page lies in one folder, so links are relative. Each names its project, so tabs don't interfere."""
        named = fields | {"project": fields.get("project") or self.project}
        return f"{page}?{urlencode({name: value for name, value in named.items() if value})}"

    def here(self, /, **changes: object) -> str:
        return self.url(self.page, **self.given | changes)

    def wants(self, part: str) -> bool:
        """Whether only the element with this id is being refreshed."""
        return self._request.headers.get("hx-target") == part

    def render(self, template: str, *, status: int = HTTPStatus.OK, **values: object) -> Response:
        html = TEMPLATES.get_template(template).render(visit=self, t=self.t, url=self.url, sections=SECTIONS, **values)
        return HTMLResponse(html, status)

    def show(self, template: str, section: str, **values: Any) -> Response:
        """A whole page, with the navigation."""
        frame = {"projects": self.ask("projects"), "waiting": self.ask("inbox", limit=0)["total"]}
        return self.render(template, section=section, **frame, **values)

    def part(self, template: str, target: str, *, status: int = HTTPStatus.OK, **values: object) -> Response:
        """Fills one element, and leaves the rest of the page as it is, with whatever has been typed into it."""
        response = self.render(template, status=status, **values)
        response.headers.update({"HX-Retarget": target, "HX-Reswap": "innerHTML show:none", "HX-Push-Url": "false"})
        return response

    def done(
        self, text: str, entry: str | None = None, to: str = "", *, is_undo: bool = False, notes: Sequence[str] = ()
    ) -> Response:
        """After an action: the page that it came from, or another, with a notice.

        The notice is in no address, so neither Back nor a reload brings it again.
        """
        origin = self._request.headers.get("hx-current-url", "").partition("#")[0].partition("/web/")[2]
        origin, home = origin.partition("/")[2], self.url(SECTIONS[0].page)
        target = next(url for url in (to, origin, home) if ("GET", url.partition("?")[0]) in ROUTES)
        if "hx-request" not in self._request.headers:
            return RedirectResponse(target, HTTPStatus.SEE_OTHER)
        notice = Notice(text, entry, is_undo, notes)
        try:
            response = self._open(target, notice)
        except Fault:  # The action has taken away what that page showed.
            response = self._open(target := self.url("memories"), notice)
        scroll = "none" if target == origin else "window:top"
        address = quote(target, safe="?=&%+*")
        response.headers.update({"HX-Replace-Url": address, "HX-Reswap": f"innerHTML show:{scroll}"})
        return response

    def changed(self, text: str, entry: str | None, to: str = "") -> Response:
        """As `done`, for an action that has no entry if it was all so already."""
        return self.done(text if entry else self.t("Nothing had to change."), entry, to)

    def _open(self, address: str, notice: Notice) -> Response:
        visit = PageRequest(self._service, self._request, self._visitor)
        visit.page, _, query = address.partition("?")
        visit.notice, visit._fields = notice, []
        visit.add_fields(parse_qsl(query))
        return ROUTES["GET", visit.page](visit)

    def fail(self, message: str, status: int) -> Response:
        headers = self._request.headers
        if "hx-request" in headers and "hx-history-restore-request" not in headers:
            return self.part("error_toast.html", "#toast", status=status, message=message)
        try:
            frame = {"projects": self.ask("projects"), "waiting": 0, "section": ""}
        except Fault:
            frame = {}
        return self.render("error.html", status=status, message=message, **frame)
