"""Operations that write memories out, and that tell an import or a backfill what is here already."""

from datetime import datetime
from pathlib import Path

from pipeline.domain.records import GLOBAL, SHORT_ID, new_id, now
from pipeline.exchange.export import Format, export
from pipeline.exchange.lines import Tracked
from pipeline.exchange.snapshot import Visible
from pipeline.exchange.tracking import imported_lines
from pipeline.exchange.written import edited_items
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import visible_to_model

INLINE_EXPORT_BYTES = 32 * 1024


class Export(Arguments, frozen=True):
    format: Format = "markdown"


class ExportTo(Export, frozen=True):
    all: bool = False


class Exported(Result, frozen=True, omit_defaults=True):
    text: str | None = None
    path: str | None = None


@operation("memory_export")
def export_memories(call: Call, arguments: Export) -> Exported:
    """Export this project's memories: the text, or the path of a file if it is long."""
    file = _write(call, arguments.format, call.scope, visible_to_model(call))
    if file.stat().st_size > INLINE_EXPORT_BYTES:
        return Exported(path=str(file))
    text = file.read_text(encoding="utf-8")
    file.unlink()
    return Exported(text=text)


@operation("export")
def export_to_file(call: Call, arguments: ExportTo) -> Exported:
    projects = None if arguments.all else call.scope
    return Exported(path=str(_write(call, arguments.format, projects, lambda project: True)))


def _write(call: Call, form: Format, projects: list[str] | None, is_visible: Visible) -> Path:
    folder = call.service.home.exports
    folder.mkdir(exist_ok=True)
    file = folder / f"{now():%Y%m%d-%H%M%S}-{new_id()[:8]}.{'json' if form == 'json' else 'md'}"
    try:
        export(call.service.store.table, projects, form, file, call.service.foreground.pause, is_visible)
    except BaseException:
        file.unlink(missing_ok=True)
        raise
    return file


class Ids(Arguments, frozen=True):
    ids: list[str]


class Known(Result, frozen=True):
    kept: list[str]
    deleted: list[str]


@operation("known")
def known(call: Call, arguments: Ids) -> Known:
    """Those of the ids that are a memory's, or were."""
    table = call.service.store.table
    kept, deleted = (sorted(table.ids(record=record, id=arguments.ids)) for record in ("memory", "tombstone"))
    return Known(kept=kept, deleted=deleted)


@operation("deleted")
def deleted(call: Call, arguments: Arguments) -> dict[str, list[str]]:
    """The ids of all that was deleted, as short as a transcript may show them."""
    return {"ids": sorted({each[:SHORT_ID] for each in call.service.store.table.ids(record="tombstone")})}


@operation("last_delete")
def last_delete(call: Call, arguments: Arguments) -> dict[str, datetime | None]:
    """When something was last deleted in this project, or among the global memories."""
    store = call.service.store
    dates = (entry.at for entry in store.table.deletes() if store.resolve(entry.project) in call.scope)
    return {"at": max(dates, default=None)}


class Place(Arguments, frozen=True):
    folder: str
    keys: tuple[str, ...] = ()
    everywhere: bool = False
    """It is for the global memories."""


@operation("imported_lines")
def lines_of_files(call: Call, arguments: Place) -> Tracked:
    """What the files in this folder said when they were last imported."""
    table = call.service.store.table
    with call.reading() as caches:
        memories = [m for c in caches if (c.project == GLOBAL) == arguments.everywhere for m in c.held.values()]
        written = edited_items(table, caches, arguments.keys)
    return Tracked(imported_lines(table, memories, arguments.folder), written)
