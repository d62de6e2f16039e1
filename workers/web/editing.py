"""Writing and changing one memory."""

from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from pipeline.errors import Outdated
from workers.web.page import PageRequest, action, page

EDITED = ("content", "request", "result", "title", "summary", "key", "confidence", "scope", "expiresAt")
CUES = ("requests", "files", "commands")


@page("edit")
def edit(visit: PageRequest) -> Response:
    memory = visit.ask("memory_get", id=visit["id"]) if visit["id"] else None
    parts = visit.ask("parts", id=memory["id"]) if memory and "steps" in memory else None
    return visit.show("edit.html", "turns" if parts else "memories", memory=memory, parts=parts)


@action("save")
def save(visit: PageRequest) -> Response:
    # Only what was touched: a derived title stays derived, and what changed elsewhere meanwhile stays changed.
    fields: dict[str, Any] = {name: visit[name] for name in EDITED if _is_touched(visit, name)}
    if not visit["id"]:
        return _add(visit, fields)
    if any(_is_touched(visit, name) for name in (*CUES, "error")):
        fields["cues"] = {name: visit.lines(name) for name in CUES} | {"error": visit["error"]}
    try:
        entry = fields and visit.ask("edit", id=visit["id"], version=visit["version"] or None, **fields)["entry"]
    except Outdated:
        memory = visit.ask("memory_get", id=visit["id"])
        texts = {"content": memory["content"]} | visit.ask("parts", id=memory["id"])
        return visit.part(
            "outdated.html", "find [data-version]", status=HTTPStatus.CONFLICT, memory=memory, texts=texts
        )
    to = "" if visit["stay"] else visit.url("memory", id=visit["id"])
    return visit.changed(visit.t("Saved. The earlier version is kept."), entry or None, to)


def _is_touched(visit: PageRequest, name: str) -> bool:
    return name in visit.given and visit[name] != visit[f"was-{name}"]


def _add(visit: PageRequest, fields: dict[str, Any]) -> Response:
    saved = visit.ask("add", **{"content": ""} | fields, standing=bool(visit["rule"]) or None)
    notices = {
        "duplicate": visit.t("That was already remembered."),
        "replaced": visit.t("Saved. It replaces an older memory."),
        "conflict": visit.t("Saved. It contradicts another memory: see the inbox."),
    }
    # Undoing a duplicate would make a second memory of it, and its entry may be an earlier one.
    entry = None if saved["outcome"] == "duplicate" else saved["entry"]
    to = "" if visit["stay"] else visit.url("memory", id=saved["id"])
    return visit.done(notices.get(saved["outcome"], visit.t("Saved.")), entry, to)


@action("pin")
def pin(visit: PageRequest) -> Response:
    memory = visit.ask("edit", id=visit["id"], pinned=visit["pinned"])
    return visit.changed(visit.t("Pinned.") if memory["pinned"] else visit.t("Unpinned."), memory["entry"])
