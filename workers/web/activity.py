"""The queue, and the plots of recall time, backlog and token use."""

from datetime import date, timedelta
from typing import Any

from starlette.responses import Response

from workers.web.page import PageRequest, action, page

DAYS = 30


@page("activity", menu=(90, "Activity"))
def activity(visit: PageRequest) -> Response:
    if visit.wants("queue"):
        return visit.render("queue.html", **_queue(visit))
    usage = visit.ask("usage", days=DAYS)
    plots = {"trends": visit.ask("trends"), "usage": usage, "tokens": _tokens_by_day(usage)}
    if visit.wants("plots"):
        return visit.render("plots.html", **plots)
    return visit.show("activity.html", "activity", **_queue(visit), **plots)


def _queue(visit: PageRequest) -> dict[str, Any]:
    return {"queue": visit.ask("queue"), "work": visit.ask("progress")["work"]}


def _tokens_by_day(usage: Any) -> dict[str, list[int]]:
    spent = {(row["day"], row["purpose"]): row["uncached"] + row["cached"] + row["output"] for row in usage["days"]}
    days = (str(date.today() - timedelta(back)) for back in reversed(range(DAYS)))
    return {day: [spent.get((day, total["purpose"]), 0) for total in usage["totals"]] for day in days}


@action("retry")
def retry(visit: PageRequest) -> Response:
    visit.ask("queue_retry", id=visit["id"] or None)
    return visit.done(visit.t("Queued again."))
