"""The conflicts and proposals that wait for the user's word."""

from http import HTTPStatus

from starlette.responses import RedirectResponse, Response

from workers.web.page import PageRequest, action, page

SHOWN = 10


@page("inbox", menu=(20, "Inbox"))
def inbox(visit: PageRequest) -> Response:
    limit = visit.number("limit", SHOWN)
    return visit.show("inbox.html", "inbox", limit=limit, **visit.ask("inbox", limit=limit))


@action("resolve")
def resolve(visit: PageRequest) -> Response:
    choice = {"keep": visit["keep"]} if visit["keep"] else {"content": visit["content"]}
    entry = visit.ask("memory_conflict_resolve", conflictId=visit["id"], **choice)["entry"]
    return visit.done(visit.t("Conflict settled."), entry)


@action("decide")
def decide(visit: PageRequest) -> Response:
    waiting = visit.ask("proposals")["proposals"] if visit["accept"] else []
    if erasure := next((each for each in waiting if each["id"] == visit["id"] and each["kind"] == "erase"), None):
        # The page for deleting shows all that would go, and asks once more.
        return RedirectResponse(visit.url("delete", id=erasure["memories"][0]["id"]), HTTPStatus.SEE_OTHER)
    decided = visit.ask("proposal_decide", id=visit["id"], accept=bool(visit["accept"]))
    return visit.done(visit.t("Accepted.") if visit["accept"] else visit.t("Declined."), decided["entry"])
