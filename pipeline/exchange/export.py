"""Writes memories out, a few at a time, so that a store of any size streams."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Literal

import msgspec

from pipeline.store.depths import title_of
from pipeline.store.history import versions_of
from pipeline.store.records import GLOBAL, Memory
from pipeline.store.views import state_of, whole

if TYPE_CHECKING:
    from pipeline.store.library import Library

Format = Literal["markdown", "json"]
AT_ONCE = 1000


def export(library: "Library", projects: Collection[str], form: Format) -> Iterator[bytes]:
    with library.reading(projects) as shelves:
        memories = [memory for shelf in shelves for memory in shelf.memories.values()]
    memories.sort(key=lambda memory: (memory.project, memory.said_at, memory.order))
    return _json(library, iter(memories)) if form == "json" else (text.encode() for text in _markdown(memories))


def _json(library: "Library", memories: Iterator[Memory]) -> Iterator[bytes]:
    yield b'{"memories": ['
    separator = b"\n"
    while batch := list(islice(memories, AT_ONCE)):
        for *earlier, memory in versions_of(library.table, batch).values():
            yield separator + msgspec.json.encode(whole(memory) | {"versions": list(map(whole, earlier))})
            separator = b",\n"
    yield b"\n]}\n"


def _markdown(memories: list[Memory]) -> Iterator[str]:
    project = None
    for memory in memories:
        if memory.project != project:
            project = memory.project
            yield f"# {'Global' if project == GLOBAL else ' '.join(project.split())}\n\n"
        facts = f"`{memory.id[:8]}` · {memory.kind} · {state_of(memory)} · {memory.said_at:%Y-%m-%d}"
        # Quoted, so that a memory's own headings and open code fences stay inside it.
        quoted = "\n".join(f"> {line}".rstrip() for line in memory.content.splitlines())
        yield f"## {' '.join(title_of(memory).split())}\n\n{facts}\n\n{quoted}\n\n"
