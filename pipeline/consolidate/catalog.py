"""Each project's catalog: a tree of at most three levels, which memories name by their `path`."""

from msgspec.structs import replace

from pipeline.store.draft import Draft
from pipeline.store.records import Node, derived_id

MAX_LEVELS = 3


def node_id(project: str, path: tuple[str, ...]) -> str:
    return derived_id("node", project, path)


def missing_nodes(draft: Draft, project: str, path: tuple[str, ...], summary: str = "") -> list[Node]:
    """The nodes to write, in the same change as a memory, so that its path exists. The summary is for the last."""
    nodes = []
    for depth in range(1, len(path) + 1):
        old = draft.get(node_id(project, path[:depth]))
        node = (
            old
            if isinstance(old, Node)
            else Node(id=node_id(project, path[:depth]), project=project, path=path[:depth])
        )
        node = replace(node, active=True, summary=node.summary or (summary if depth == len(path) else ""))
        if node != old:
            nodes.append(node)
    return nodes
