"""Operations that change memories. Each queues a job, and answers once that is committed."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from pipeline.capture.standing import is_standing
from pipeline.errors import Fault, Refused
from pipeline.queue import jobs
from pipeline.store.checks import safe_name, safe_project, safe_text
from pipeline.store.records import GLOBAL, Conflict, Evidence, Memory, Speaker, derived_id, now, turn_id
from pipeline.store.trust import ASK_THE_USER, ASSISTANT_CONFIDENCE, USER_CONFIDENCE
from pipeline.store.views import whole
from pipeline.times import parse_time
from workers.operations.call import Call, only, starting_with
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import ById, with_history

Confidence = Annotated[float, Meta(ge=0, le=1)]
Scope = Literal["project", "global"]

NEVER = "never"


class Write(Arguments, frozen=True, kw_only=True):
    quote: str | None = None


class Save(Write, frozen=True):
    content: str
    key: Annotated[str, Meta(description="Stable name, e.g. staging.port")] | None = None
    title: str = ""
    summary: str = ""
    confidence: Confidence = USER_CONFIDENCE
    scope: Scope = "project"
    expires_at: str | None = None


@operation("memory_save", writes=True)
def save(call: Call, arguments: Save) -> dict[str, Any]:
    """Remember one lasting fact, rule or preference. Turns are captured anyway, so save only what matters.
    If the user said it or asked for it, pass their exact words as `quote`, here and in other writing tools."""
    speaker, caller = call.speaker(arguments.quote), call.caller
    if arguments.scope == "global":
        _check_is_user(speaker, "save a global memory")
    content = safe_text("content", arguments.content)
    memory = Memory(
        id=derived_id(call.id),
        project=GLOBAL if arguments.scope == "global" else safe_project(call.project),
        kind="fact",
        content=content,
        title=safe_text("title", arguments.title),
        summary=safe_text("summary", arguments.summary),
        key=safe_name("key", arguments.key),
        confidence=arguments.confidence if speaker == "user" else min(arguments.confidence, ASSISTANT_CONFIDENCE),
        expires_at=_expiry(arguments.expires_at),
        standing=speaker == "user" and is_standing(content),
        speaker=speaker,
        said_at=now(),
        session=caller.session,
        turn=caller.turn,
        branch=caller.branch,
        evidence=(Evidence(episode=turn_id(*call.turn)),) if call.turn else (),
    )
    return dict(call.submit(jobs.Save(memory=memory)))


class Revise(Write, frozen=True):
    id: str
    content: str | None = None
    key: str | None = None
    title: str | None = None
    summary: str | None = None
    confidence: Confidence | None = None
    scope: Scope | None = None
    expires_at: Annotated[str, Meta(description=f"A date, or {NEVER}")] | None = None
    pinned: bool | None = None


@operation("memory_revise", writes=True)
def revise(call: Call, arguments: Revise) -> dict[str, Any]:
    """Correct a memory. Its earlier versions are kept."""
    given = {name: value for name, value in msgspec.structs.asdict(arguments).items() if value is not None}
    fields: dict[str, Any] = {name: given[name] for name in ("confidence", "pinned") if name in given}
    fields |= {name: safe_text(name, given[name]) for name in ("content", "title", "summary") if name in given}
    if arguments.key is not None:
        fields["key"] = safe_name("key", arguments.key)
    if arguments.expires_at is not None:
        fields["expires_at"] = _expiry(arguments.expires_at)
    if arguments.scope:
        fields["project"] = GLOBAL if arguments.scope == "global" else call.project
    if not fields:
        raise Fault("Nothing to revise. Give content, key, title, summary, confidence, scope, expiresAt or pinned.")
    memory = call.find(Memory, arguments.id)
    conflict = call.submit(
        jobs.Revise(id=memory.id, fields=fields, actor=call.speaker(arguments.quote), said_at=now(), said_in=call.turn)
    )
    disputed = {
        "conflictId": conflict,
        "note": f"Not revised: the user said this, so a conflict opened. {ASK_THE_USER}",
    }
    return with_history(call, call.find(Memory, memory.id)) | (disputed if conflict else {})


class Archive(Write, frozen=True):
    id: str
    restore: bool = False


@operation("memory_archive", writes=True)
def archive(call: Call, arguments: Archive) -> dict[str, Any]:
    """Take a memory out of recall, or with `restore` bring one back."""
    memory = call.find(Memory, arguments.id)
    call.submit(jobs.Archive(id=memory.id, restore=arguments.restore, actor=call.speaker(arguments.quote)))
    return with_history(call, call.find(Memory, memory.id))


@operation("reject", writes=True)
def reject(call: Call, arguments: ById) -> dict[str, Any]:
    memory = call.find(Memory, arguments.id)
    call.submit(jobs.Reject(id=memory.id))
    return whole(call.find(Memory, memory.id))


class Resolve(Write, frozen=True):
    conflict_id: str
    keep: Literal["old", "new", "both"] | None = None
    content: str | None = None


class Resolved(Result, frozen=True):
    active: list[dict[str, Any]]
    entry: str


@operation("memory_conflict_resolve", writes=True)
def resolve(call: Call, arguments: Resolve) -> Resolved:
    """Settle a conflict as the user decides: give `keep`, or merged `content`."""
    if (arguments.keep is None) == (arguments.content is None):
        raise Fault("Give either `keep` (old, new or both) or merged `content`.")
    job = jobs.Resolve(
        conflict=call.find(Conflict, arguments.conflict_id).id,
        keep=arguments.keep,
        content=None if arguments.content is None else safe_text("content", arguments.content),
        actor=call.speaker(arguments.quote),
    )
    active = [whole(call.find(Memory, memory_id)) for memory_id in call.submit(job)]
    return Resolved(active=active, entry=call.find(Conflict, job.conflict).entry)


class Undone(Result, frozen=True):
    entry: str
    """Undoing this redoes the change."""


@operation("undo", writes=True)
def undo(call: Call, arguments: ById) -> Undone:
    table = call.service.library.table
    known = table.ids(record="entry", id=arguments.id) or table.ids(record="entry") | table.runs()
    target = only(starting_with(arguments.id, known), "ledger entry", arguments.id)
    return Undone(entry=call.submit(jobs.Undo(id=target)))


def hold_for_user(call: Call, arguments: Write) -> Result | None:
    """None if the caller may erase."""
    _check_is_user(call.speaker(arguments.quote), "delete a memory")
    return None


def _expiry(given: str | None) -> datetime | None:
    return None if given in (None, "", NEVER) else parse_time(str(given), "expiresAt")


def _check_is_user(speaker: Speaker, deed: str) -> None:
    if speaker != "user":
        raise Refused(f"Only the user can {deed}. {ASK_THE_USER}")
