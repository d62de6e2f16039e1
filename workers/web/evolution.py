"""Patterns, and the skills and guards that come of them."""

import io
from zipfile import ZipFile

from starlette.responses import Response

from workers.web.page import PageRequest, action, page

SHOWN = 20


@page("patterns", menu=(25, "Patterns"))
def patterns(visit: PageRequest) -> Response:
    found = visit.ask("patterns", all=bool(visit["all"]))["patterns"]
    abilities = visit.ask("abilities", all=bool(visit["all"]))["abilities"]
    limit = visit.number("limit", SHOWN)
    return visit.show("patterns.html", "patterns", patterns=found, abilities=abilities, limit=limit)


@page("ability")
def ability(visit: PageRequest) -> Response:
    return visit.show("ability.html", "patterns", **visit.ask("ability", id=visit["id"]))


@action("advance")
def advance(visit: PageRequest) -> Response:
    entry = visit.ask("ability_decide", id=visit["id"], step=visit["step"])["entry"]
    notices = {
        "approved": visit.t("Approved. It is on trial from the next turn."),
        "rejected": visit.t("Declined."),
        "rolled back": visit.t("Rolled back."),
    }
    return visit.done(notices[visit["step"]], entry)


@action("plugin")
def plugin(visit: PageRequest) -> Response:
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name, text in visit.ask("abilities_export")["files"].items():
            archive.writestr(name, text)
    download = {"Content-Disposition": 'attachment; filename="dsh-plugin.zip"'}
    return Response(packed.getvalue(), media_type="application/zip", headers=download)
