"""The first page: what the next conversation opens with, and the user's say over the rules."""

from starlette.responses import Response

from workers.web.page import PageRequest, action, page


@page("brief", menu=(5, "What the agent knows"))
def brief(visit: PageRequest) -> Response:
    return visit.show("brief.html", "brief", **visit.ask("rules", known=visit.instructions()))


@action("rule")
def set_rule(visit: PageRequest) -> Response:
    ids = list(visit.seen())
    entry = visit.ask("set_rule", ids=ids, rule=bool(visit["rule"]))["entry"]
    if visit["rule"] and len(ids) > 1:
        return visit.changed(visit.t("They now open every conversation."), entry)
    if visit["rule"]:
        return visit.changed(visit.t("It now opens every conversation."), entry)
    return visit.changed(visit.t("It no longer opens a conversation, and stays among the memories."), entry)


@action("reorder")
def reorder(visit: PageRequest) -> Response:
    moved = visit.ask("move_rule", id=visit["id"], before=visit["before"] or None)
    return visit.changed(visit.t("Moved."), moved["entry"])
