"""Erasing one memory or many: one preview, and then exactly what it listed."""

from starlette.responses import Response

from workers.web.page import PageRequest, action, page


@page("delete")
def confirm_delete(visit: PageRequest) -> Response:
    """The question shows at once. What would go follows, since finding that out reads every turn."""
    ids = [visit.ask("memory_get", id=visit["id"])["id"]]
    if visit.wants("preview"):
        return visit.render("delete_preview.html", ids=ids, **visit.ask("delete_all", ids=ids))
    return visit.show("delete.html", "memories")


@action("preview")
def preview_ticked(visit: PageRequest) -> Response:
    ids = list(visit.seen())
    return visit.part("delete_ticked.html", "#dialog", ids=ids, **visit.ask("delete_all", ids=ids))


@action("delete")
def delete(visit: PageRequest) -> Response:
    # A browser sends nothing for a box that is not ticked, so the form lists the items too.
    spare = sorted(set(visit.lines("items")) - set(visit.every("erase")))
    erased = visit.ask("delete_all", ids=visit["ids"].split(), spare=spare, preview=visit["preview"] or "none")
    count = erased["count"]
    notice = visit.t("Erased for good.") if count == 1 else visit.t("Erased for good: {count}.", count=count)
    return visit.done(notice, to=visit["to"], notes=list(map(visit.reword, erased["notes"])))
