"""What each conversation was handed, and what it left; and what one would be handed."""

from starlette.responses import Response

from pipeline.capture.paths import from_root, repository_root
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
    notice = visit.t("Its rank is as before.") if visit["useful"] else visit.t("It will rank lower from now on.")
    return visit.done(notice, marked["entry"])


@page("try", menu=(28, "Try a prompt"))
def trial(visit: PageRequest) -> Response:
    return visit.show("try.html", "try")


@action("try")
def run_trial(visit: PageRequest) -> Response:
    """It is posted, so that no prompt stays in the browser's history."""
    files = [file.replace("\\", "/").removeprefix("./") for file in visit.lines("file")]
    if visit.folder:
        files = [from_root(file, repository_root(visit.folder)) for file in files]
    asked = {"prompt": visit["prompt"].strip(), "failure": visit["failure"].strip()}
    asked_for = asked | {"files": files, "commands": visit.lines("command")}
    tried = visit.ask("try_recall", **asked_for, known=visit.instructions()) if any(asked_for.values()) else None
    return visit.part("tried.html", "#tried", tried=tried)
