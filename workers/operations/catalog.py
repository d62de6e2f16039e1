"""Operations on a project's catalog."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from pipeline.domain import jobs
from pipeline.domain.checks import safe_text
from pipeline.domain.depths import SUMMARY_LENGTH, title_of
from pipeline.domain.records import Memory, now
from pipeline.errors import Fault
from pipeline.store.catalog import MAX_LEVELS
from pipeline.text import shorten
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import Row, marked

if TYPE_CHECKING:
    from pipeline.store.cache import ProjectCache

TITLES_IN_A_SUMMARY = 3

Path = Annotated[tuple[str, ...], Meta(max_length=MAX_LEVELS)]


class Browse(Arguments, frozen=True):
    path: Path = ()
    memories: Annotated[int, Meta(ge=0, le=1000)] = 0
    """How many to list under each node."""
    depth: Annotated[int, Meta(ge=0, le=MAX_LEVELS)] = MAX_LEVELS


class Branch(Result, frozen=True):
    title: str
    summary: str
    path: tuple[str, ...]
    count: int
    """The active memories here and below, expired or not."""
    memories: list[Row]
    nodes: list[Branch]


class Catalog(Result, frozen=True):
    project: str
    generation: int
    nodes: list[Branch]
    unfiled: int
    """The facts that have no path. Turns and patterns are not filed."""
    memories: list[Row]
    """Those directly under the path; at the top, the unfiled."""


@operation("catalog")
def read_catalog(call: Call, arguments: Browse) -> Catalog:
    with call.service.store.reading([call.project]) as (cache,):
        path = arguments.path
        if path and not any(node.path == path for node in cache.nodes(path[:-1])):
            raise Fault("The catalog has no such node. `evolving-memory catalog` prints the tree.")
        return Catalog(
            project=call.project,
            generation=cache.generation,
            nodes=_branches(cache, path, arguments.depth, arguments.memories),
            unfiled=len(_unfiled(cache)),
            memories=_listed(cache, path, arguments.memories),
        )


def _branches(cache: ProjectCache, path: tuple[str, ...], depth: int, listed: int) -> list[Branch]:
    return [
        Branch(
            title=node.path[-1],
            summary=node.summary or _summary(cache, node.path),
            path=node.path,
            count=count,
            memories=_listed(cache, node.path, listed),
            nodes=_branches(cache, node.path, depth - 1, listed),
        )
        for node in sorted(cache.nodes(path) if depth else [], key=lambda node: node.path[-1].casefold())
        if (count := _count(cache, node.path))
    ]


def _summary(cache: ProjectCache, path: tuple[str, ...]) -> str:
    """The titles of its parts, or of its latest memories. It is never stored, so it cannot go out of date."""
    parts = [node.path[-1] for node in cache.nodes(path) if _count(cache, node.path)]
    return shorten("; ".join(parts or map(title_of, cache.filed(path, TITLES_IN_A_SUMMARY))), SUMMARY_LENGTH)


def _unfiled(cache: ProjectCache) -> list[Memory]:
    """The latest first."""
    memories = (cache.memories[memory_id] for label in (("filed", ()), "unfiled") for memory_id in cache.links[label])
    return [memory for memory in memories if memory.kind == "fact"][::-1]


def _count(cache: ProjectCache, path: tuple[str, ...]) -> int:
    return cache.count_filed(path) + sum(_count(cache, node.path) for node in cache.nodes(path))


def _listed(cache: ProjectCache, path: tuple[str, ...], most: int) -> list[Row]:
    memories = cache.filed(path, most) if path else _unfiled(cache)[:most]
    return [marked(cache, memory) for memory in memories if memory.is_current(now())]


class Move(Arguments, frozen=True):
    former: Path
    path: Path


class Changed(Result, frozen=True):
    entry: str
    """What to undo."""


def safe_path(path: Path) -> Path:
    return tuple(" ".join(safe_text("path", title).split()) for title in path)


@operation("catalog_move", writes=True)
def move_node(call: Call, arguments: Move) -> Changed:
    path = safe_path(arguments.path)
    if not (arguments.former and path and all(path)):
        raise Fault("Name the node and its new place, each by one to three titles.")
    return Changed(entry=call.submit(jobs.Refile(project=call.project, former=arguments.former, path=path)))
