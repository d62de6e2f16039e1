"""Operations that erase memories for good, after a preview."""

import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, replace

from pipeline.domain import jobs
from pipeline.domain.checks import safe_project
from pipeline.domain.records import Ability, Memory
from pipeline.domain.views import Brief, brief
from pipeline.erase import previews
from pipeline.erase.commit import plan_catalogs
from pipeline.erase.files import own_files
from pipeline.erase.plan import Erasure, plan_erasure
from pipeline.erase.previews import Listed
from pipeline.erase.purge import jobs_to_purge
from pipeline.errors import Fault
from pipeline.text import shorten
from workers.operations.bulk import Ids
from workers.operations.call import Call, starting_with
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import rival_ids
from workers.operations.writes import Write, hold_for_user

LISTED_FOR_USER, LISTED_FOR_MODEL = 200, 20
"""How many of each kind a result lists."""
LOST_LENGTH, NOTE_LENGTH = 400, 1000
MOST_SPARED = 1000

Offset = Annotated[int, Meta(ge=0)]
Spare = Annotated[list[str], Meta(max_length=MOST_SPARED, description="Ids or files of the preview to leave alone")]


class Delete(Write, frozen=True):
    id: str
    confirm: bool = False
    spare: Spare | None = None
    preview: Annotated[str, Meta(description="Which preview is confirmed. Default: the latest")] | None = None
    offset: Offset | None = None


class Forget(Arguments, frozen=True):
    session: str | None = None
    whole_project: bool = False
    confirm: bool = False
    spare: Spare | None = None
    preview: str | None = None
    offset: Offset | None = None


class DeleteAll(Arguments, frozen=True):
    ids: Ids
    preview: str | None = None
    """The one that is confirmed. Without it, nothing is erased."""
    spare: list[str] | None = None

    @property
    def confirm(self) -> bool:
        return bool(self.preview)


class Listing(Brief, frozen=True, kw_only=True):
    disputed_by: tuple[str, ...] = ()


class Loss(Listing, frozen=True):
    """A memory as it is without the erased words."""

    loses: str


class Erased(Result, frozen=True):
    erased: bool
    count: int
    memories: Sequence[Listing] = ()
    """What goes whole, or has gone. `count` has them all."""
    trimmed_count: int = 0
    trimmed: Sequence[Loss] = ()
    """What loses sentences, and keeps the rest."""
    files: Sequence[str] = ()
    """The exports and backups that go, by their paths in the data folder."""
    derived: Sequence[Listing] = ()
    """Facts that came from those turns, its rivals, and copies that the preview did not list. They stay."""
    notes: tuple[str, ...] = ()
    """Sentences about what else the erasure reaches, or cannot reach. Every interface shows them."""
    next_offset: int | None = None
    preview: str | None = None
    """The id by which to confirm just this preview."""


@operation("memory_delete", writes=True, destructive=True)
def delete(call: Call, arguments: Delete) -> Erased | Result:
    """Erase a memory for good; turns lose that sentence. Only when the user asks. Without `confirm`, a preview."""
    if arguments.confirm and (waiting := hold_for_user(call, arguments)):
        return waiting
    if call.was_committed():
        # The worker died before it could answer. The memory is gone, but the disk may not be clear yet.
        touched = call.submit(jobs.Erase(id=arguments.id, files=()))
        kept = len(call.service.store.table.ids(record="memory", id=touched))
        return Erased(erased=True, count=len(touched) - kept, trimmed_count=kept)
    return _run(call, jobs.Erase(id=call.find(Memory, arguments.id).id, asked_in=call.turn), arguments)


@operation("forget", writes=True, destructive=True)
def forget(call: Call, arguments: Forget) -> Erased:
    if bool(arguments.session) == arguments.whole_project:
        raise Fault("Name either the session or the project to forget.")
    job = jobs.Erase(session=arguments.session) if arguments.session else jobs.Erase(project=safe_project(call.project))
    return _run(call, job, arguments)


@operation("delete_all", writes=True, destructive=True)
def delete_all(call: Call, arguments: DeleteAll) -> Erased:
    """The user's delete of several memories, of any project. Its one preview lists every item."""
    call.check_is_user()
    return _run(call, jobs.Erase(ids=tuple(sorted(set(arguments.ids)))), arguments)


def _run(call: Call, job: jobs.Erase, arguments: Delete | Forget | DeleteAll) -> Erased:
    home, store = call.service.home, call.service.store
    job, spared_files = _with_spared(call, job, arguments.spare or [])
    if job.ids and not job.named:
        raise Fault("Every memory was spared, so nothing was erased.")
    listed = previews.recall(home, job, arguments.preview) if arguments.confirm else None
    job = replace(job, listed=listed.memories if listed else None)
    plan = plan_erasure(store, job)
    versions = {memory.id: memory.version for memory in plan.touched()}
    holding = [name for name in own_files(home, versions) if name not in spared_files] if versions else []
    files = [name for name in holding if not listed or name in listed.files]
    notes = tuple(_also_erased(call, job, plan, files))
    notes += call.service.team.erasure_notes(call, versions) if call.service.team else ()
    offset = None if isinstance(arguments, DeleteAll) else arguments.offset or 0
    result = replace(_shown(call, plan, offset), files=files)
    if not arguments.confirm:
        preview = previews.remember(home, job, Listed(versions, tuple(files)))
        return replace(result, preview=preview, notes=result.notes + notes)
    touched = call.submit(replace(job, files=tuple(files)))
    previews.forget_latest(home, job)
    # A turn that was still in the queue may have been taken in meanwhile.
    kept = len(store.table.ids(record="memory", id=touched))
    staying = set(own_files(home)).intersection(holding)
    return replace(
        result,
        erased=True,
        count=len(touched) - kept,
        trimmed_count=kept,
        files=[name for name in files if name not in staying],
        notes=(*result.notes, *notes, *_left_behind(plan, files, staying)),
        next_offset=None,
    )


def _with_spared(call: Call, job: jobs.Erase, spare: list[str]) -> tuple[jobs.Erase, set[str]]:
    """The job with the full ids of the spared memories, and the spared files. A typing error must not erase one."""
    if not spare:
        return job, set()
    files = {given for given in own_files(call.service.home) if {given, given.partition("/")[2]} & set(spare)}
    known = [memory.id for memory in plan_erasure(call.service.store, job).touched()]
    ids = []
    for given in set(spare) - files - {name.partition("/")[2] for name in files}:
        found = [given] if given in known else starting_with(given, known)
        if len(found) != 1:
            raise Fault(f"Nothing was erased: {given[:64]!r} is not one item of the preview, so it cannot be spared.")
        if found == [job.id]:
            raise Fault("The memory that is being deleted cannot be spared.")
        ids += found
    return replace(job, spare=tuple(sorted(ids))), files


def _shown(call: Call, plan: Erasure, offset: int | None) -> Erased:
    """One page of the plan or, with no offset, all of it. A model is told only how many lie in other projects."""
    most = LISTED_FOR_USER if call.caller.role == "user" else LISTED_FOR_MODEL
    end = sys.maxsize if offset is None else offset + most
    whole, derived = (
        [memory for memory in memories if _may_see(call, memory.project)]
        for memories in (plan.memories, plan.unlisted + plan.derived)
    )
    trimmed = [found for found in plan.trimmed if _may_see(call, found.memory.project)]
    notes = []
    if hidden := len(plan.touched()) - len(whole) - len(trimmed):
        notes.append(f"Counted but not shown, since they lie in other projects: {hidden:,}.")
    if more := len(whole[end:]) + len(trimmed[end:]):
        notes.append(f"Counted but not shown, since the list is long: {more:,} more.")
    return Erased(
        erased=False,
        count=len(plan.memories),
        memories=[_listed(call, memory) for memory in whole[offset:end]],
        trimmed_count=len(plan.trimmed),
        trimmed=[
            Loss(**asdict(_listed(call, memory)), loses=shorten(" … ".join(lost), LOST_LENGTH))
            for memory, lost in trimmed[offset:end]
        ],
        derived=[_listed(call, memory) for memory in derived[offset:end]],
        notes=tuple(notes),
        next_offset=end if more else None,
    )


def _listed(call: Call, memory: Memory) -> Listing:
    with call.service.store.reading([memory.project]) as (cache,):
        return Listing(**asdict(brief(memory)), disputed_by=rival_ids(cache, memory))


def _may_see(call: Call, project: str) -> bool:
    return call.caller.role == "user" or project in call.scope


def _also_erased(call: Call, job: jobs.Erase, plan: Erasure, files: list[str]) -> Iterator[str]:
    """Names what was made from the erased memories, and so goes with them."""
    store, gone = call.service.store, {memory.id for memory in plan.memories}
    abilities = [
        f"{ability.kind} {ability.name}"
        for ability in store.table.records(Ability)
        if ability.pattern in gone and _may_see(call, ability.project)
    ]
    nodes = [
        " > ".join(path)
        for project, pruning in plan_catalogs(store, job, plan).items()
        for path in pruning.cut
        if _may_see(call, project)
    ]
    for what, names in (("Skills and guards of these patterns", abilities), ("Catalog headings made from them", nodes)):
        if names:
            yield f"{what} ({len(names):,}) are part of this: {shorten('; '.join(sorted(names)), NOTE_LENGTH)}"
    # A team's server has no such file, and no messages.
    purged = jobs_to_purge(call.service.queue, job, plan, store.resolve) if call.service.home.queue.exists() else ()
    if slight := sum(isinstance(waiting, jobs.Distill) and bool(waiting.request) for _, waiting, _ in purged):
        yield f"Messages that only wait for a chat model to read them ({slight:,}) are part of this."
    if any(name.startswith("backups/damaged-") for name in files):
        yield "A backup of a damaged file may be the only copy of what its repair could not save."


def _left_behind(plan: Erasure, files: list[str], staying: set[str]) -> Iterator[str]:
    if plan.unlisted:
        yield f"Not erased, since the preview did not list them as they are now: {len(plan.unlisted):,}."
    for name in sorted(staying):
        why = "could not be removed" if name in files else "was not in the preview"
        yield f"{name} in the data folder {why}, and may hold the text. Delete it yourself."
