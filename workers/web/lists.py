"""Browsing and searching memories, and what is done to many at once."""

import json
from pathlib import Path
from typing import Any

from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from pipeline.errors import Fault
from workers.operations.rules import MOST_AT_ONCE
from workers.web.page import PageRequest, action, page

PAGE_SIZE, MOST_FOUND, MOST_WEAK = 30, 100, 10
TYPED_FILTERS = ("since", "until", "file", "agent", "source")
KINDS: dict[str, dict[str, Any]] = {
    "": {"turns": False},
    "rule": {"rule": True},
    "lesson": {"lesson": True},
    "fact": {"kind": "fact", "turns": False},
    "pattern": {"kind": "pattern"},
    "handoff": {"handoff": True},
    "episode": {"kind": "episode"},
    "any": {},
}


@page("memories", menu=(10, "Memories"))
def memories(visit: PageRequest) -> Response:
    return _browse(visit, KINDS.get(visit["kind"], {"kind": visit["kind"]}))


@page("turns", menu=(15, "Turns"))
def turns(visit: PageRequest) -> Response:
    return _browse(visit, KINDS["episode"])


def _browse(visit: PageRequest, kind: dict[str, Any]) -> Response:
    path, query = _path(visit), visit["q"].strip()
    filters = kind | {"state": visit["state"] or "active", "path": path} | {name: visit[name] for name in TYPED_FILTERS}
    # The whole result is shown to be ticked, so that nothing is acted on that the page has not listed.
    is_ticked = bool(visit["ticked"]) and visit.wants("results")
    values = _search(visit, query, filters) if query else _list(visit, filters, is_ticked)
    values |= {"query": query, "path": path, "size": PAGE_SIZE, "most": MOST_AT_ONCE, "is_ticked": is_ticked}
    values["is_filtered"] = any(visit[name] for name in ("kind", *TYPED_FILTERS)) or filters["state"] != "active"
    if visit.wants("results"):
        return visit.render("results.html", **values)
    return visit.show("memories.html", visit.page, catalog=visit.ask("catalog"), **values)


def _search(visit: PageRequest, query: str, filters: dict[str, Any]) -> dict[str, Any]:
    widened = {"includeAllProjects": bool(visit["all"]), "deep": bool(visit["deep"])}
    found = visit.ask("sift", query=query, limit=MOST_FOUND, **filters, **widened)
    matches, weak = found["matches"], found["rest"][:MOST_WEAK]
    return {"memories": matches, "weak": weak, "total": len(matches), "offset": 0, "is_cut": len(matches) == MOST_FOUND}


def _list(visit: PageRequest, filters: dict[str, Any], is_whole: bool) -> dict[str, Any]:
    def listed(offset: int, limit: int = PAGE_SIZE) -> Any:
        return visit.ask("list", limit=limit, offset=offset, all=bool(visit["all"]), **filters) | {"offset": offset}

    found: dict[str, Any] = listed(0, MOST_AT_ONCE) if is_whole else listed(visit.number("from", 0))
    if visit.notice and found["total"] and not found["memories"]:  # The action has emptied the last page.
        found = listed((found["total"] - 1) // PAGE_SIZE * PAGE_SIZE)
    return found


def _path(visit: PageRequest, name: str = "path") -> Any:
    try:
        return json.loads(visit[name] or "[]")
    except (ValueError, RecursionError) as error:
        raise Fault("There is no such page.") from error


@action("bulk")
def change_all(visit: PageRequest) -> Response:
    ids, step = list(visit.seen()), visit["step"]
    topic = [*_path(visit, "under"), *filter(None, [visit["topic"].strip()])]
    changed = visit.ask("bulk", ids=ids, step=step, to=visit["to"] or None, path=topic)
    count = changed["count"]
    notices = {
        "archive": visit.t("Archived.") if len(ids) == 1 else visit.t("Archived: {count}.", count=count),
        "restore": visit.t("Restored.") if len(ids) == 1 else visit.t("Restored: {count}.", count=count),
        "move": visit.t("Moved: {count} of {total}.", count=count, total=len(ids)),
    }
    if step == "move" and topic and count < len(ids):
        notes = [visit.t("Turns, handoff notes, patterns and global memories have no topic.")]
        return visit.done(notices[step], changed["entry"], notes=notes)
    return visit.changed(notices[step], changed["entry"])


@action("refile")
def move_node(visit: PageRequest) -> Response:
    former, path = _path(visit, "former"), [*_path(visit, "under"), " ".join(visit["title"].split())]
    if path == former:
        return visit.changed("", None)
    moved = visit.ask("catalog_move", former=former, path=path)
    return visit.done(visit.t("The topic has moved."), moved["entry"], visit.url("memories", path=json.dumps(path)))


@action("export")
def export(visit: PageRequest) -> Response:
    file = Path(visit.ask("export", format=visit["format"], all=bool(visit["all"]))["path"])
    return FileResponse(file, filename=f"memories-{file.name}", background=BackgroundTask(file.unlink, missing_ok=True))
