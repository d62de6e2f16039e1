"""The worker's side of importing a file again: what each file said last, and what a change to it does to a memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from pipeline.domain.jobs import LineChanged, LineRemoved, Revise
from pipeline.domain.records import Entry, Memory, Repeat
from pipeline.exchange.folder_walk import SUFFIXES
from pipeline.exchange.lines import FOLLOWED, Line, edited_fields, is_under
from pipeline.language.headed import split_headings
from pipeline.reconcile.edits import revise
from pipeline.store.catalog import missing_nodes
from pipeline.store.draft import Draft
from pipeline.store.history import versions_of
from pipeline.store.table import Table
from pipeline.text import plain


def imported_lines(table: Table, memories: Iterable[Memory], place: str) -> list[Line]:
    """Those of the folder with this name, and any that release 0.1.0 took from a Markdown file."""

    def is_wanted(said: Memory | Repeat) -> bool:
        source = said.source or ""
        return is_under(source, place) if said.in_file else said.origin == "imported" and source.endswith(SUFFIXES)

    hosts = [memory for memory in memories if any(map(is_wanted, memory.sayings()))]
    versions = versions_of(table, hosts)
    changes = {version.entry for each in versions.values() for version in each[1:]}
    entries = {entry.id: entry for entry in table.records(Entry, id=changes)} if changes else {}
    lines = (line for host in hosts for line in _lines(host, _as_imported(versions[host.id], entries)))
    return [line for line in lines if is_wanted(line.said)]


def _as_imported(versions: Sequence[Memory], entries: dict[str, Entry]) -> Memory:
    said, ours = versions[0], {versions[0].entry}
    for before, after in pairwise(versions):
        if (entry := entries.get(after.entry)) and (entry.actor == "import" or entry.undoes in ours):
            ours.add(entry.id)
            edited = edited_fields(before, after, FOLLOWED)
            said = replace(said, **{"body" if name == "content" else name: getattr(after, name) for name in edited})
    return replace(said, project=versions[-1].project, repeats=(), sources=(), differs=None)


def _lines(host: Memory, said: Memory) -> Iterator[Line]:
    is_active = host.state == "active"
    yield Line(said, host.id, bool(host.repeats), is_active)
    if is_active or said.state == "active":
        alike = said if said.in_file else replace(host, standing=host.standing or host.demoted, repeats=(), sources=())
        for repeat in (repeat for repeat in host.repeats if repeat.in_file):
            own = replace(alike, id=repeat.id, body=repeat.content, source=repeat.source, in_file=True, state="active")
            yield Line(own, host.id, True, is_active)


def follow(draft: Draft, change: LineChanged | LineRemoved, run: str) -> str:
    """Returns the outcome."""
    draft.pause()
    draft.store.cache(draft.store.resolve(change.project))
    if not isinstance(memory := draft.get(change.memory), Memory):
        return "deleted"
    if isinstance(change, LineRemoved):
        left = _without_line(memory, change.line)
        if left != memory:
            draft.change("archived" if left.state != memory.state else "revised", "imported", "import", left, run=run)
        return "archived" if left.state != memory.state else "released"
    if not change.fields:
        return "unchanged"
    fields: dict[str, Any] = change.fields | ({"standing": False} if memory.demoted else {})
    if _overturns(memory, fields):
        fields = {"state": "active", "superseded_by": None} | fields
    if nodes := missing_nodes(draft, memory.project, tuple(fields.get("path", memory.path))):
        draft.change("created", "imported", "import", *nodes, run=run)
    revise(draft, Revise(id=memory.id, fields=fields, actor="import", said_at=change.said_at), run)
    return "restored" if fields.get("state") == "active" else "revised"


def _overturns(memory: Memory, fields: dict[str, Any]) -> bool:
    """Whether a line that had been superseded now says something else. A decision record states its own status."""
    before, after = (plain(split_headings(text)[1]) for text in (memory.content, fields.get("content", memory.content)))
    return memory.state == "superseded" and not memory.title and before != after


def _without_line(memory: Memory, line: str) -> Memory:
    """What something else still says stays, and so does what the user has reworded or pinned."""
    if line != memory.id:
        return replace(memory, repeats=tuple(repeat for repeat in memory.repeats if repeat.id != line))
    if heir := next((repeat for repeat in memory.repeats if repeat.in_file), None):
        rest = tuple(repeat for repeat in memory.repeats if repeat != heir)
        return replace(memory, body=heir.content, source=heir.source, repeats=rest)
    if memory.speaker == "user" or memory.pinned:
        return replace(memory, source=None, in_file=False)
    return replace(memory, state="archived")
