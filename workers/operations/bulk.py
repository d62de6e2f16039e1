"""The user's operations on several memories at once. They take full ids, of any project."""

from typing import Annotated, Literal

from msgspec import Meta

from pipeline.domain import jobs
from pipeline.domain.checks import safe_project
from pipeline.domain.records import GLOBAL, Memory
from pipeline.errors import Fault, NotFound, Outdated, Refused
from pipeline.store.history import as_they_were
from workers.operations.call import Call
from workers.operations.catalog import Path, safe_path
from workers.operations.declare import Arguments, Result, operation
from workers.operations.rules import MOST_AT_ONCE

Ids = Annotated[tuple[str, ...], Meta(min_length=1, max_length=MOST_AT_ONCE)]


class Bulk(Arguments, frozen=True):
    ids: Ids
    step: Literal["archive", "restore", "move"]
    to: str | None = None
    """The project that they move to, or `*`."""
    path: Path = ()


class Counted(Result, frozen=True):
    entry: str | None
    """For `undo`. None if it was all so already."""
    count: int


@operation("bulk", writes=True)
def change_all(call: Call, arguments: Bulk) -> Counted:
    call.check_is_user()
    path, to = safe_path(arguments.path), arguments.to
    if arguments.step == "move" and not (all(path) and (path or to)):
        raise Fault("Name the topic or the project to move them to.")
    if to and to != GLOBAL and call.is_excluded(to := call.service.store.resolve(safe_project(to))):
        raise Refused("This project is excluded from memory by `excludeProjects` in the settings.")
    job = jobs.Bulk(ids=tuple(dict.fromkeys(arguments.ids)), step=arguments.step, project=to, path=path)
    entry, count = call.submit(job)
    return Counted(entry=entry, count=count)


class Seen(Arguments, frozen=True):
    versions: Annotated[dict[str, int], Meta(max_length=MOST_AT_ONCE)]


@operation("check_seen")
def check_seen(call: Call, arguments: Seen) -> Result:
    """Refuses if one of these memories no longer says what it said in the version that the user was shown."""
    call.check_is_user()
    store, seen = call.service.store, []
    for memory_id, version in arguments.versions.items():
        if not isinstance(memory := store.find(memory_id), Memory):
            raise NotFound(f"There is no memory with the id {memory_id[:64]}.")
        seen.append((memory, version))
    were = as_they_were(store.table, seen)
    if any(were[memory.id, version].content != memory.content for memory, version in seen):
        raise Outdated("A memory has been reworded since this page was shown, so nothing was done. Look at it again.")
    return Result()
