"""What a team's server offers. An operation, or an argument, that isn't listed here cannot be reached."""

import dataclasses
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.checks import safe_cues, safe_name, safe_text
from pipeline.domain.records import Conflict, Memory, derived_id, now
from pipeline.erase.plan import plan_erasure
from pipeline.errors import Denied, Refused
from pipeline.recall.query import understand
from pipeline.recall.recall import RecallRequest, is_usable, relevant_hits
from pipeline.recall.reminders import labelled
from pipeline.team.ids import shared_id
from pipeline.team.merge import TeamHits, team_hits
from pipeline.team.names import names_of
from pipeline.team.shared import TEXTS, Copy
from pipeline.team.tokens import Grant
from workers.daemon.api import Envelope
from workers.operations import OPERATIONS, deletes
from workers.operations.call import Call, Service
from workers.operations.declare import Arguments, Operation, Result
from workers.operations.reads import ById
from workers.team.offered import FORWARDED, MOST_LABELS

Text = Annotated[str, Meta(max_length=20_000)]
MOST_CUED = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class TeamCall(Call):
    grant: Grant

    @cached_property
    def scope(self) -> list[str]:
        return [self.caller.project]

    def projects(self, everywhere: bool) -> list[str]:
        return self.scope

    def submit(self, job: jobs.Job) -> Any:
        return super().submit(replace(job, by=self.grant.person))


class Access(Result, frozen=True):
    person: str
    writes: bool
    name: str
    """The project's, as the token spells it."""


def access(call: TeamCall, arguments: Arguments) -> Access:
    return Access(person=call.grant.person, writes=call.project in call.grant.write, name=call.project)


class Relevant(Arguments, frozen=True):
    prompt: Text = ""
    failure: Text = ""
    labels: Annotated[tuple[tuple[Literal["file", "command"], str], ...], Meta(max_length=MOST_LABELS)] = ()
    """Names of files, folders and programs. The caller matches the cues of the lessons that these find."""
    limit: Annotated[int, Meta(ge=1, le=20)] = 6


def relevant(call: TeamCall, arguments: Relevant) -> TeamHits:
    request = RecallRequest(prompt=arguments.prompt, failure=arguments.failure, limit=arguments.limit)
    asked = request.failure.strip() or request.prompt
    query = understand(asked, call.service.models) if asked else None
    with call.reading() as caches:
        hits = relevant_hits(request, query, caches) if query else []
        cued = [hit for hit in labelled(caches, arguments.labels, lambda _: 1) if is_usable(hit, request)]
        return team_hits(caches[0], hits + cued[:MOST_CUED])


def conflict_sides(call: TeamCall, arguments: ById) -> dict[str, list[str]]:
    conflict = call.find(Conflict, arguments.id)
    sides = {"old": call.find(Memory, conflict.old), "new": call.find(Memory, conflict.new)}
    return {"sides": [f"{side}, shared by {memory.author}: {memory.content}" for side, memory in sides.items()]}


def _safe(copy: Copy) -> Copy:
    texts = {name: safe_text(name, getattr(copy, name)) for name in ("content", "title", "summary")}
    cues = copy.cues and safe_cues(copy.cues)
    return replace(copy, **texts, cues=cues, key=safe_name("key", copy.key), only=safe_text("summary", copy.only))


class Share(ById, frozen=True):
    copy: Copy
    changed: Annotated[tuple[str, ...], Meta(max_length=16)] = ()


def share(call: TeamCall, arguments: Share) -> Result:
    copy = _safe(arguments.copy)
    memory = Memory(
        id=shared_id(call.project, call.grant.person, arguments.id),
        project=call.project,
        kind=copy.kind,
        body=copy.content,
        title=copy.title,
        summary=copy.summary,
        cues=copy.cues,
        key=copy.key,
        only=copy.only,
        confidence=copy.confidence,
        expires_at=copy.expires_at,
        speaker=copy.speaker,
        # A fast clock must not make a memory newer than all that follows it.
        said_at=min(copy.said_at, now()),
        state="active" if copy.holds else "archived",
    )
    call.submit(jobs.Share(memory=memory, changed=arguments.changed))
    return Result()


class Unshare(ById, frozen=True):
    left: Copy | None = None
    """What remains of the memory, if only a part was erased."""


def unshare(call: TeamCall, arguments: Unshare) -> Result:
    """It is queued even if there is no such memory yet, since that may be queued too."""
    copy = arguments.left and _safe(arguments.left)
    left = {name: getattr(copy, name) for name in TEXTS} if copy else None
    with suppress(Refused):
        call.submit(jobs.Unshare(id=shared_id(call.project, call.grant.person, arguments.id), left=left))
    return Result()


def delete_shared(call: TeamCall, arguments: deletes.Delete) -> object:
    """Spares other people's facts, which they saved in their own right, and says whose memories it reaches."""
    if call.was_committed():
        return deletes.delete(call, arguments)
    target = call.find(Memory, arguments.id)
    touched = plan_erasure(call.service.store, jobs.Erase(id=target.id)).touched()
    others = [memory.id for memory in touched if memory.kind == "fact" and memory.author != target.author]
    spare = [*(arguments.spare or ()), *others]
    result = deletes.delete(call, replace(arguments, spare=spare))
    authors = sorted({memory.author or "" for memory in touched if not memory.id.startswith(tuple(spare))})
    notes = [
        f"This is on the team's server, for the whole team. Shared by: {', '.join(authors)}. Their own copies stay."
    ]
    if others:
        notes.append(f"Facts of other people that say the same, and stay: {len(others):,}.")
    return replace(result, notes=(*result.notes, *notes)) if isinstance(result, deletes.Erased) else result


_RELEVANT = ("prompt", "failure", "labels", "limit")
_OWN = {
    Operation("access", "", Arguments, access, writes=False, destructive=False): (),
    Operation("relevant", "", Relevant, relevant, writes=False, destructive=False): _RELEVANT,
    Operation("conflict_sides", "", ById, conflict_sides, writes=False, destructive=False): ("id",),
    Operation("share", "", Share, share, writes=True, destructive=False): ("id", "copy", "changed"),
    Operation("unshare", "", Unshare, unshare, writes=True, destructive=True): ("id", "left"),
}
OFFERED = {name: OPERATIONS[name] for name in FORWARDED} | {operation.name: operation for operation in _OWN}
OFFERED["memory_delete"] = dataclasses.replace(OFFERED["memory_delete"], handler=delete_shared)
_ARGUMENTS = FORWARDED | {operation.name: names for operation, names in _OWN.items()}


def authorize(service: Service, grant: Grant, operation: Operation, envelope: Envelope, arguments: object) -> TeamCall:
    """A request picks one of its token's projects, and may say that a model speaks. Nothing else of it is believed."""
    project = envelope.caller.project
    if operation.name == "access" and len(names := names_of(project, grant.read)) == 1:
        [project] = names
    if project not in (grant.write if operation.writes else grant.read):
        deed = "write" if operation.writes else "read"
        raise Denied(f"This token may not {deed} {project[:200]}. It is for {', '.join(grant.read)}.")
    if others := envelope.arguments.keys() - {*_ARGUMENTS[operation.name]}:
        raise Denied(f"A team's server does not take `{min(others)[:64]}` for {operation.name}.")
    # Release 0.1.0 marks a model's call only by its session.
    by_model = envelope.caller.role == "model" or envelope.caller.session is not None
    if by_model and getattr(arguments, "confirm", False):
        raise Refused("Only the user can delete a shared memory. They can do it with `evolving-memory delete`.")
    caller = Caller(project=project, role="model" if by_model else "user")
    # Job ids follow from this one, so nobody can reach the receipt of another person's call, or of other arguments.
    sent = msgspec.json.encode(envelope.arguments, order="sorted")
    return TeamCall(service, caller, derived_id(grant.person, project, operation.name, envelope.id, sent), grant=grant)
