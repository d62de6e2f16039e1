"""Operations that write memories out."""

from pipeline.exchange.export import Format, export
from pipeline.store.records import new_id, now
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation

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
    exported = export_to_file(call, ExportTo(format=arguments.format))
    file = call.service.home.exports / str(exported.path)
    if file.stat().st_size > INLINE_EXPORT_BYTES:
        return exported
    text = file.read_text(encoding="utf-8")
    file.unlink()
    return Exported(text=text)


@operation("export")
def export_to_file(call: Call, arguments: ExportTo) -> Exported:
    folder = call.service.home.exports
    folder.mkdir(exist_ok=True)
    file = folder / f"{now():%Y%m%d-%H%M%S}-{new_id()[:8]}.{'json' if arguments.format == 'json' else 'md'}"
    with file.open("wb") as out:
        out.writelines(export(call.service.library, call.projects(arguments.all), arguments.format))
    return Exported(path=str(file))
