"""Serves the pages, behind the guards: this address only, this origin only, and the cookie."""

from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl

import anyio
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response

from pipeline.errors import Fault
from pipeline.log import describe, log
from workers.operations.call import Service
from workers.web import activity, brief, deleting, editing, evolution, inbox, lists, memory, timeline
from workers.web.page import ROUTES, SECTIONS, PageRequest, View

__all__ = ["Manager", "activity", "brief", "deleting", "editing", "evolution", "inbox", "lists", "memory", "timeline"]

COOKIE = "evolving-memory"
MAX_FORM_BYTES = 1 << 20
FOREIGN = "Other sites and host names are refused. Paste the link from `evolving-memory web` into the address bar."
STATIC = {
    f"static/{name}": (Path(__file__).with_name("static") / name, media_type)
    for name, media_type in (
        ("manager.css", "text/css"),
        *((f"{script}.js", "text/javascript") for script in ("manager", "drafts", "keys", "ticks", "htmx.min")),
        ("icon.svg", "image/svg+xml"),
    )
}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class Manager:
    def __init__(self, service: Service) -> None:
        self._service = service
        # Its own threads, so that open pages never use up those of recall.
        self._threads = anyio.CapacityLimiter(8)

    async def serve(self, request: Request) -> Response:
        response = await self._respond(request)
        response.headers.update(HEADERS)
        return response

    async def _respond(self, request: Request) -> Response:
        door, name = self._service.door, request.path_params["page"]
        if not _is_local(request):
            return PlainTextResponse(FOREIGN, HTTPStatus.FORBIDDEN)
        if name in STATIC:
            return FileResponse(STATIC[name][0], media_type=STATIC[name][1])
        if name == "enter" and (cookie := door.admit(request.query_params.get("ticket", ""))):
            response = RedirectResponse(f"{door.prefix}/{SECTIONS[0].page}", HTTPStatus.SEE_OTHER)
            response.set_cookie(COOKIE, cookie, path=door.prefix, httponly=True, samesite="strict")
            return response
        visitor = door.visitor(request.cookies.get(COOKIE, ""))
        if visitor is None:
            return PageRequest(self._service, request).render("closed.html", status=HTTPStatus.UNAUTHORIZED)
        if name in ("", "enter"):
            return RedirectResponse(SECTIONS[0].page, HTTPStatus.SEE_OTHER)
        if name == "pulse":
            return Response(status_code=HTTPStatus.NO_CONTENT)
        visit = PageRequest(self._service, request, visitor)
        view = ROUTES.get((request.method, name), _missing)
        if request.method == "POST":
            if int(request.headers.get("content-length", MAX_FORM_BYTES + 1)) > MAX_FORM_BYTES:
                view = _too_large
            else:
                visit.add_fields(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))
        return await anyio.to_thread.run_sync(_run, view, visit, limiter=self._threads, abandon_on_cancel=True)


def _is_local(request: Request) -> bool:
    """A name that resolves to this machine is no proof, and another port of it is another origin."""
    host = "{}:{}".format(*request.scope["server"])
    origin = request.headers.get("origin", f"http://{host}" if request.method == "GET" else None)
    site = request.headers.get("sec-fetch-site", "none")
    return request.headers.get("host") == host and origin == f"http://{host}" and site in ("none", "same-origin")


def _missing(visit: PageRequest) -> Response:
    return visit.fail(visit.t("There is no such page."), HTTPStatus.NOT_FOUND)


def _too_large(visit: PageRequest) -> Response:
    message = visit.t("That is too much text. A memory holds up to 64 KiB.")
    return visit.fail(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def _run(view: View, visit: PageRequest) -> Response:
    try:
        if seen := visit.seen():
            visit.ask("check_seen", versions=seen)
        return view(visit)
    except Fault as error:
        return visit.fail(visit.reword(str(error)), HTTPStatus.BAD_REQUEST)
    except Exception as error:
        log("page failed", page=view.__name__, cause=describe(error))
        message = visit.t("The worker failed. Run `evolving-memory doctor` to find out why.")
        return visit.fail(message, HTTPStatus.INTERNAL_SERVER_ERROR)
