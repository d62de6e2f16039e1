"""What a view works with. To add one: write a function under `@page` or `@action`, and import its module in app.py."""

import re
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from pipeline.caller import Caller
from pipeline.domain.records import GLOBAL, new_id
from pipeline.errors import Fault
from pipeline.settings import load_settings
from workers.operations import OPERATIONS
from workers.operations.call import Call, Service
from workers.user import permitted
from workers.web.language import choose_language, translate
from workers.web.templating import TEMPLATES

View = Callable[["PageRequest"], Response]

_OWN_PAGE = re.compile(r"[a-z]+(\?.*)?")
_NOTICE = ("done", "entry")


class Section(NamedTuple):
    place: int
    page: str
    title: str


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
    def __init__(self, service: Service, request: Request, visitor: Caller | None = None) -> None:
        self.given = dict(request.query_params)
        """The query's fields, and the form's."""
        self.page: str = request.path_params["page"]
        self.language = choose_language(request.cookies.get("memory-language"), request.headers.get("accept-language"))
        self.theme = request.cookies.get("memory-theme", "")
        self._service, self._request, self._visitor = service, request, visitor or Caller(project=GLOBAL)

    def __getitem__(self, name: str) -> str:
        return self.given.get(name, "")

    def number(self, name: str, default: int) -> int:
        return int(self[name]) if re.fullmatch(r"[1-9][0-9]{0,8}", self[name]) else default

    def t(self, text: str, **values: object) -> str:
        return translate(self.language, text, **values)

    @cached_property
    def project(self) -> str:
        return self._service.store.resolve(self["project"] or self._visitor.project)

    @cached_property
    def _caller(self) -> Caller:
        here = self.project == self._service.store.resolve(self._visitor.project)
        caller = self._visitor if here else replace(self._visitor, project=self.project, former=None, branch=None)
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
        return self.url(self.page, **{k: v for k, v in self.given.items() if k not in _NOTICE} | changes)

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

    def done(self, notice: str, entry: str | None = None, to: str | None = None) -> Response:
        """After an action: on to a page, which says what was done and offers to undo the ledger entry."""
        target = to or self["back"]
        name, _, query = (target if _OWN_PAGE.fullmatch(target) else SECTIONS[0].page).partition("?")
        fields = dict(parse_qsl(query)) | {"done": notice, "entry": entry or ""}
        return RedirectResponse(f"{name}?{urlencode({k: v for k, v in fields.items() if v})}", HTTPStatus.SEE_OTHER)

    def fail(self, message: str, status: int) -> Response:
        """A script's request leaves the page as it is, with whatever has been typed into it."""
        if "hx-request" not in self._request.headers:
            try:
                frame = {"projects": self.ask("projects"), "waiting": 0, "section": ""}
            except Fault:
                frame = {}
            return self.render("error.html", status=status, message=message, **frame)
        response = self.render("error_toast.html", status=status, message=message)
        response.headers.update({"HX-Retarget": "#toast", "HX-Reswap": "innerHTML", "HX-Push-Url": "false"})
        return response
