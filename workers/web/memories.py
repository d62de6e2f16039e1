"""Browsing, searching, reading and changing memories."""

import json
from pathlib import Path
from typing import Any

from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from pipeline.errors import Fault
from workers.paging import with_all_history
from workers.web.page import PageRequest, action, page

PAGE_SIZE, RESULTS = 30, 20
EDITED = ("content", "title", "summary", "key", "confidence", "scope", "expiresAt")


@page("memories", menu=(10, "Memories"))
def browse(visit: PageRequest) -> Response:
    path, query = _path(visit), visit["q"].strip()
    filters = {"kind": visit["kind"] or None, "state": visit["state"] or "active", "path": path}
    everywhere, offset = bool(visit["all"]), visit.number("from", 0)
    if query:
        widened = {"includeAllProjects": everywhere, "deep": bool(visit["deep"])}
        found = visit.ask("explain", query=query, limit=RESULTS, **filters, **widened)["results"]
        listed = {"memories": found, "total": len(found)}
    else:
        listed = visit.ask("list", limit=PAGE_SIZE, offset=offset, all=everywhere, **filters)
    values: dict[str, Any] = {"query": query, "path": path, "offset": 0 if query else offset, "size": PAGE_SIZE}
    if visit.wants("results"):
        return visit.render("results.html", **listed, **values)
    return visit.show("memories.html", "memories", catalog=visit.ask("catalog"), **listed, **values)


def _path(visit: PageRequest) -> Any:
    try:
        return json.loads(visit["path"] or "[]")
    except (ValueError, RecursionError) as error:
        raise Fault(visit.t("There is no such page.")) from error


@page("memory")
def read(visit: PageRequest) -> Response:
    memory = with_all_history(visit.ask, id=visit["id"])
    parts = visit.ask("parts", id=memory["id"]) if "steps" in memory else None
    return visit.show("memory.html", "memories", memory=memory, parts=parts, **visit.ask("related", id=memory["id"]))


@page("edit")
def edit(visit: PageRequest) -> Response:
    memory = visit.ask("memory_get", id=visit["id"]) if visit["id"] else None
    return visit.show("edit.html", "memories", memory=memory)


@action("save")
def save(visit: PageRequest) -> Response:
    # Only what was touched: a derived title stays derived, and what changed elsewhere meanwhile stays changed.
    fields = {name: visit[name] for name in EDITED if name in visit.given and visit[name] != visit[f"was-{name}"]}
    if not visit["id"]:
        saved = visit.ask("memory_save", **{"content": ""} | fields)
        return visit.done(saved["outcome"], to=visit.url("memory", id=saved["id"]))
    entry = visit.ask("memory_revise", id=visit["id"], **fields)["entry"] if fields else None
    return visit.done("revised" if fields else "", entry, visit.url("memory", id=visit["id"]))


@action("pin")
def pin(visit: PageRequest) -> Response:
    memory = visit.ask("memory_revise", id=visit["id"], pinned=visit["pinned"])
    return visit.done("pinned" if memory["pinned"] else "unpinned", memory["entry"])


@action("archive")
def archive(visit: PageRequest) -> Response:
    memory = visit.ask("memory_archive", id=visit["id"], restore=bool(visit["restore"]))
    return visit.done("restored" if visit["restore"] else "archived", memory["entry"])


@action("undo")
def undo(visit: PageRequest) -> Response:
    return visit.done("redone" if visit["redo"] else "undone", visit.ask("undo", id=visit["id"])["entry"])


@page("delete")
def confirm_delete(visit: PageRequest) -> Response:
    """The question shows at once. What would go follows, since finding that out reads every turn."""
    if visit.wants("preview"):
        return visit.render("delete_preview.html", **visit.ask("memory_delete", id=visit["id"]))
    return visit.show("delete.html", "memories", memory=visit.ask("memory_get", id=visit["id"]))


@action("delete")
def delete(visit: PageRequest) -> Response:
    # A browser sends nothing for a box that is not ticked, so each item has a hidden field too.
    items = [name.removeprefix("item-") for name in visit.given if name.startswith("item-")]
    spare = [item for item in items if not visit[f"erase-{item}"]]
    erased = visit.ask("memory_delete", id=visit["id"], confirm=True, spare=spare, preview=visit["preview"] or None)
    if erased["notes"]:
        return visit.show("delete_done.html", "memories", notes=erased["notes"])
    return visit.done("deleted", to=visit.url("memories"))


@action("export")
def export(visit: PageRequest) -> Response:
    file = Path(visit.ask("export", format=visit["format"], all=bool(visit["all"]))["path"])
    return FileResponse(file, filename=f"memories-{file.name}", background=BackgroundTask(file.unlink, missing_ok=True))
