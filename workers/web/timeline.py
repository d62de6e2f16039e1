"""What each conversation was handed, and what it left."""

from starlette.responses import Response

from workers.web.page import PageRequest, action, page

CONVERSATIONS, MOMENTS = 20, 40


@page("timeline", menu=(30, "Timeline"))
def timeline(visit: PageRequest) -> Response:
    listed, shown = visit.number("listed", CONVERSATIONS), visit.number("shown", MOMENTS)
    talks = visit.ask("conversations", limit=listed)
    session = visit["session"] or next((talk["session"] for talk in talks["conversations"]), None)
    story = visit.ask("timeline", session=session, limit=shown) if session else None
    return visit.show(
        "timeline.html", "timeline", talks=talks, session=session, story=story, listed=listed, shown=shown
    )


@action("feedback")
def feedback(visit: PageRequest) -> Response:
    marked = visit.ask("feedback", id=visit["id"], useful=bool(visit["useful"]))
    return visit.done("useful" if visit["useful"] else "unhelpful", marked["entry"])
