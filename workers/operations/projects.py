"""Operations on whole projects."""

from pipeline.errors import Fault
from pipeline.queue import jobs
from pipeline.store.checks import safe_project
from pipeline.store.records import GLOBAL
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation


class Project(Result, frozen=True):
    id: str
    memories: int


class Projects(Result, frozen=True):
    projects: list[Project]
    global_memories: int


@operation("projects")
def list_projects(call: Call, arguments: Arguments) -> Projects:
    counts = call.service.library.count_by_project()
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
    if arguments.former not in call.service.library.table.projects():
        raise Fault(f"No project has the id {arguments.former!r}. `evolving-memory projects` lists them.")
    job = jobs.Merge(former=arguments.former, project=safe_project(call.project))
    return Merged(project=call.project, moved=call.submit(job))
