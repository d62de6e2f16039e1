"""One memory: its text, where it came from, and the undoing of its changes."""

from starlette.responses import Response

from workers.paging import with_all_history
from workers.web.page import PageRequest, action, page

EFFECTS_SHOWN = 50


@page("memory")
def read(visit: PageRequest) -> Response:
    memory = with_all_history(visit.ask, id=visit["id"])
    parts = visit.ask("parts", id=memory["id"]) if "steps" in memory else None
    links = visit.ask("related", id=memory["id"]) | {"thread": visit.ask("thread", id=memory["id"])}
    section = "turns" if memory["kind"] == "episode" else "memories"
    return visit.show("memory.html", section, memory=memory, parts=parts, **links)


@action("undo")
def undo(visit: PageRequest) -> Response:
    """It asks first if it would do more than the user expects. In a memory's history, that is one step of that one."""
    if not visit["sure"]:
        effects, only = visit.ask("undo_preview", id=visit["id"])["effects"], visit["memory"]
        reaches_others = only and any(effect["memory"]["id"] != only for effect in effects)
        withdraws = only and any(effect["changes"].get("state", [""])[-1] == "archived" for effect in effects)
        if reaches_others or withdraws or any(effect["hasChanged"] for effect in effects):
            return visit.part("undo_preview.html", "#dialog", effects=effects, shown=EFFECTS_SHOWN)
    entry = visit.ask("undo", id=visit["id"])["entry"]
    return visit.done(visit.t("Redone.") if visit["redo"] else visit.t("Undone."), entry, is_undo=not visit["redo"])
