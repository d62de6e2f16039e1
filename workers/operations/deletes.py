"""Operations that erase memories for good, after a preview."""

from pipeline.errors import Fault
from pipeline.queue import jobs
from pipeline.store.checks import safe_project
from pipeline.store.erase import plan_erasure
from pipeline.store.records import Memory
from pipeline.store.views import Brief, brief
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation
from workers.operations.writes import Write, hold_for_user

PREVIEWED = 200


class Delete(Write, frozen=True):
    id: str
    confirm: bool = False


class Erased(Result, frozen=True):
    erased: bool
    count: int
    memories: list[Brief]
    """What goes, or has gone. A bulk erasure names only the first few."""
    derived: list[Brief]
    """Facts that came from those turns, and its rivals. They stay."""
    notes: tuple[str, ...] = ()
    """Sentences about what else the erasure reaches, or cannot reach. Every interface shows them."""


@operation("memory_delete", writes=True, destructive=True)
def delete(call: Call, arguments: Delete) -> Erased | Result:
    """Erase a memory, and the turns that hold it, for good. Only when the user asks. Without `confirm`, a preview."""
    if arguments.confirm and (waiting := hold_for_user(call, arguments)):
        return waiting
    if call.was_committed():
        # The worker died before it could answer. The memory is gone, but the disk may not be clear yet.
        return Erased(erased=True, count=len(call.submit(jobs.Erase(id=arguments.id))), memories=[], derived=[])
    return _erase(call, jobs.Erase(id=call.find(Memory, arguments.id).id, asked_in=call.turn), arguments.confirm)


class Forget(Arguments, frozen=True):
    session: str | None = None
    whole_project: bool = False
    confirm: bool = False


@operation("forget", writes=True, destructive=True)
def forget(call: Call, arguments: Forget) -> Erased:
    if bool(arguments.session) == arguments.whole_project:
        raise Fault("Name either the session or the project to forget.")
    job = jobs.Erase(session=arguments.session) if arguments.session else jobs.Erase(project=safe_project(call.project))
    return _erase(call, job, arguments.confirm)


def _erase(call: Call, job: jobs.Erase, confirm: bool) -> Erased:
    plan = plan_erasure(call.service.library, job)
    # A global memory may be repeated in any project. Those turns go too, but are not shown here.
    named, derived = (
        [memory for memory in memories if not job.id or memory.project in call.scope][: None if job.id else PREVIEWED]
        for memories in (plan.memories, plan.derived)
    )
    count = len(call.submit(job)) if confirm else len(plan.memories)
    return Erased(erased=confirm, count=count, memories=list(map(brief, named)), derived=list(map(brief, derived)))
