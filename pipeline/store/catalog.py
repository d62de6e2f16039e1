"""Each project's catalog: a tree of at most three levels, which memories name by their `path`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pipeline.domain.records import GLOBAL, Head, Memory, Node, derived_id
from pipeline.errors import Refused

if TYPE_CHECKING:
    from pipeline.domain.jobs import Refile
    from pipeline.store.draft import Draft

MAX_LEVELS = 3
GOVERNANCE = "governance"
"""The actor of the changes that nobody asked for."""

Path = tuple[str, ...]


def node_id(project: str, path: Path) -> str:
    return derived_id("node", project, path)


def is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


def missing_nodes(draft: Draft, project: str, path: Path, summary: str = "") -> list[Node]:
    """The nodes to write, in the same change as a memory, so that its path exists. The summary is for the last."""
    nodes = []
    for depth in range(1, len(path) + 1):
        old = draft.get(node_id(project, path[:depth]))
        node = old if isinstance(old, Node) else Node(id=node_id(project, path[:depth]), path=path[:depth])
        given = summary if depth == len(path) else ""
        node = replace(node, project=project, active=True, summary=node.summary or given)
        if node != old:
            nodes.append(node)
    return nodes


def spelled_as_known(draft: Draft, project: str, path: Path) -> Path:
    """The path as existing nodes spell it, so that "testing" doesn't open a second node beside "Testing"."""
    known: Path = ()
    for title in path:
        siblings = (node.path[-1] for node in draft.linked(Node, project, ("under", known)))
        known = (*known, next((other for other in siblings if other.casefold() == title.casefold()), title))
    return known


def refile(draft: Draft, job: Refile) -> str:
    """Moves a node with all that is under it, and returns the ledger entry."""
    cache = draft.store.cache(job.project)
    nodes = [node for node in cache.nodes() if is_within(node.path, job.former)]
    if not nodes:
        raise Refused("The catalog has no such node. `evolving-memory catalog` prints the tree.")
    if is_within(job.path, job.former):
        raise Refused("A node cannot move into itself.")

    def moved(path: Path) -> Path:
        return (*job.path, *path[len(job.former) :])[:MAX_LEVELS]

    memories = [replace(m, path=moved(m.path)) for m in cache.under(job.former)]
    made: dict[str, Node] = {}
    for node in sorted(nodes, key=lambda node: -len(node.path)):
        made |= {new.id: new for new in missing_nodes(draft, job.project, moved(node.path), node.summary)}
    needed = {moved(node.path) for node in nodes}
    left = [node.withdrawn() for node in nodes if node.path not in needed]
    return draft.change("refiled", "asked for", "user", *memories, *left, *made.values())


def retire_empty_nodes(draft: Draft, project: str, run: str) -> None:
    for node in sorted(draft.linked(Node, project, "node"), key=lambda node: -len(node.path)):
        if not _is_in_use(draft, project, node.path):
            draft.change("refiled", "a node is empty", GOVERNANCE, node.withdrawn(), run=run)


def _is_in_use(draft: Draft, project: str, path: Path) -> bool:
    has_memories = draft.linked(Memory, project, ("filed", path)) or draft.store.cache(project).count_sealed(path)
    return bool(has_memories or draft.linked(Node, project, ("under", path)))


def moved_nodes(draft: Draft, nodes: Iterable[Node], project: str) -> list[Node]:
    """A node's id names its project, so in another project it is made afresh."""
    nodes = sorted(nodes, key=lambda node: -len(node.path))
    made = [new for node in nodes if node.active for new in missing_nodes(draft, project, node.path, node.summary)]
    return [*(replace(node, project=project, active=False) for node in nodes), *made]


def mend_catalog(draft: Draft, changed: Iterable[Head], run: str | None) -> None:
    """After an undo, every node that something is still filed under stays."""
    places = {(record.project, record.path) for record in changed if isinstance(record, Memory | Node) and record.path}
    for project, path in sorted(places, key=lambda place: -len(place[1])):
        if project != GLOBAL and _is_in_use(draft, project, path) and (nodes := missing_nodes(draft, project, path)):
            draft.change("filed", "a node is still in use", GOVERNANCE, *nodes, run=run)
