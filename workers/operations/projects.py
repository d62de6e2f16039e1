"""Operations on whole projects."""

import os
import shlex
import subprocess
from functools import lru_cache
from pathlib import PurePath

from pipeline.domain import jobs
from pipeline.domain.checks import safe_project
from pipeline.domain.records import GLOBAL
from pipeline.errors import Fault
from pipeline.exclusion import is_excluded
from pipeline.settings import load_settings
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation

MOST_HINTS = 3


class Project(Result, frozen=True):
    id: str
    memories: int


class Projects(Result, frozen=True):
    projects: list[Project]
    global_memories: int


@operation("projects")
def list_projects(call: Call, arguments: Arguments) -> Projects:
    counts = call.service.store.count_by_project()
    return Projects(
        global_memories=counts.pop(GLOBAL, 0),
        projects=[Project(id=project, memories=count) for project, count in sorted(counts.items())],
    )


class Merge(Arguments, frozen=True):
    former: str


class Merged(Result, frozen=True):
    project: str
    moved: int


@operation("merge", writes=True)
def merge(call: Call, arguments: Merge) -> Merged:
    if arguments.former not in call.service.store.count_by_project():
        raise Fault(f"No project has the id {arguments.former!r}. `evolving-memory projects` lists them.")
    job = jobs.Merge(former=arguments.former, project=safe_project(call.project))
    return Merged(project=call.project, moved=call.submit(job))


def find_hints(call: Call) -> list[str]:
    """Tells the user of memories that may be this project's but lie under another id, and how to reach them."""
    store, caller = call.service.store, call.caller
    # What lies under `former` is read here already, and moves by itself.
    others = dict.fromkeys(store.resolve(each) for each in caller.related if each != caller.former)
    found = [(other, count) for other in others if other != call.project and (count := _count(call, other))]
    hints = [
        f"{other} has memories ({count:,}) that may be this project's: a repository that is renamed or forked, or a "
        f"folder that is moved or made anew, gets a new id. If they are one project, join them with "
        f"`{_command('projects', 'merge', other, call.project)}`. "
        f"If not, run `{_command('projects', 'keep-apart')}` in this folder."
        for other, count in found[-MOST_HINTS:]
    ]
    if caller.within and not store.count(call.project) and _count(call, within := store.resolve(caller.within)):
        hints.append(
            f"This folder is a project of its own, since the repository around it tracks nothing here. To see that "
            f"repository's memories, run `{_command('list', '--project', within)}`."
        )
    return hints


def removed_folder_hints(call: Call) -> list[str]:
    """For a folder that went before it was ever recorded, as backfill finds them, the name is the only sign."""
    store, name = call.service.store, PurePath(call.project).name.casefold()
    told = {call.project, *call.caller.earlier, *call.caller.related}
    folders = (PurePath(project) for project in store.count_by_project() if project not in told)
    alike = (folder.as_posix() for folder in folders if folder.is_absolute() and folder.name.casefold() == name)
    return [
        f"{gone} no longer exists, but has memories ({count:,}). If it was this project, join them with "
        f"`{_command('projects', 'merge', gone, call.project)}`."
        for gone in sorted(alike)
        if not os.path.lexists(gone.encode()) and (count := _count(call, gone))
    ][:MOST_HINTS]


def new_hints(call: Call) -> list[str]:
    """The hints, the first time that a conversation asks."""
    caller = call.caller
    if not caller.session or call.project in (told := _told(caller.session)):
        return []
    told.add(call.project)
    return find_hints(call)


@lru_cache(maxsize=1024)
def _told(_session: str) -> set[str]:
    """The projects whose hints a conversation has had."""
    return set()


def _count(call: Call, project: str) -> int:
    """An excluded project counts as empty, so that nobody is led to merge its memories into one that is read."""
    count = call.service.store.count(project)
    return 0 if count and is_excluded(load_settings(call.service.home).exclude_projects, project) else count


def _command(*arguments: str) -> str:
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["evolving-memory", *arguments])
