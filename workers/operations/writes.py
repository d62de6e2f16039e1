"""Operations that change memories. Each queues a job, and answers once that is committed."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from pipeline.domain import jobs
from pipeline.domain.checks import safe_cues, safe_name, safe_project, safe_text
from pipeline.domain.records import GLOBAL, Conflict, Cues, Memory, Source, Speaker, derived_id, now
from pipeline.domain.trust import ASK_THE_USER, ASSISTANT_CONFIDENCE, USER_CONFIDENCE, is_rule, is_the_users
from pipeline.domain.turn import Turn
from pipeline.domain.views import brief, whole
from pipeline.errors import Fault, Refused
from pipeline.language.standing import is_standing
from pipeline.recall.order import last_place
from pipeline.times import parse_time
from workers.operations.call import SHORTEST_ID, Call, only, starting_with
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import ById, with_history
from workers.operations.rules import rules_in_order

Confidence = Annotated[float, Meta(ge=0, le=1)]
Scope = Literal["project", "global"]

NEVER = "never"
HEADINGS = ("title", "summary")
REACHING = ("pinned", "project")
IN_REVIEW = "It waits for the user's yes in `evolving-memory review`; tell them so."
ONLY_THE_USER = "That changes a global memory, and the user cannot be asked here. They can use `evolving-memory`."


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
    If the user said it or asked for it, pass their whole sentence as `quote`, here and in other writing tools."""
    return _save(call, arguments)


class Add(Save, frozen=True):
    standing: bool | None = None
    """Whether it is a rule. Unless this is given, its wording decides."""
    pinned: bool = False


@operation("add", writes=True)
def add(call: Call, arguments: Add) -> dict[str, Any]:
    """The user's save, which says itself whether it is a rule."""
    call.check_is_user()
    chosen: dict[str, Any] = {"pinned": arguments.pinned}
    if arguments.standing is not None:
        chosen |= {"standing": arguments.standing, "demoted": not (arguments.standing or arguments.pinned)}
    if arguments.standing and not arguments.pinned:
        chosen["place"] = last_place(rules_in_order(call))
    saved = _save(call, arguments, **chosen)
    memory = call.find(Memory, saved["id"])
    return saved | {"entry": memory.entry, "rule": is_rule(memory)}


def _save(call: Call, arguments: Save, **chosen: Any) -> dict[str, Any]:
    caller, content = call.caller, safe_text("content", arguments.content)
    headings = {name: safe_text(name, getattr(arguments, name), arguments.content) for name in ("title", "summary")}
    key, expiry = safe_name("key", arguments.key), _expiry(arguments.expires_at)
    wants_global = arguments.scope == "global"
    is_global = wants_global and call.ask_user(_question("Remember this in every project?", content, headings))
    speaker = call.speaker(arguments.quote, lambda words: words.states(content))
    headings = _faithful(call, speaker, content, headings)
    reads_as_rule = speaker == "user" and is_standing(content)
    memory = Memory(
        id=derived_id(call.id),
        project=GLOBAL if is_global else safe_project(call.project),
        kind="fact",
        body=content,
        title=headings.get("title", ""),
        summary=headings.get("summary", ""),
        key=key,
        confidence=arguments.confidence if speaker == "user" else min(arguments.confidence, ASSISTANT_CONFIDENCE),
        expires_at=expiry,
        standing=reads_as_rule and caller.role != "mcp",
        speaker=speaker,
        said_at=now(),
        session=caller.session,
        turn=caller.turn,
        branch=caller.branch,
        agent=caller.agent,
        sources=(Source.of(*call.turn),) if call.turn else (),
    )
    job = jobs.Save(memory=msgspec.structs.replace(memory, **chosen), may_stand=caller.role != "mcp")
    saved = dict(call.submit(job))
    if wants_global and not is_global:
        return saved | _leave(call, jobs.Propose(kind="everywhere", id=saved["id"]), "Saved for this project only.")
    if reads_as_rule and caller.role == "mcp" and not call.find(Memory, saved["id"]).standing:
        return saved | _leave(call, jobs.Propose(kind="standing", id=saved["id"]), "Saved, but no standing rule yet.")
    return saved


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
    if not (fields := _fields(call, arguments)):
        raise Fault("Nothing to revise. Give content, key, title, summary, confidence, scope, expiresAt or pinned.")
    memory = call.find(Memory, arguments.id)
    reaching = {name: value for name, value in fields.items() if name in REACHING and value != getattr(memory, name)}
    question = _question("Change this memory?", memory.content, fields)
    if (reaching or memory.project == GLOBAL) and not call.ask_user(question):
        notes = _revise_unconfirmed(call, memory, fields, reaching, arguments.quote)
    else:
        notes = _revise(call, memory, fields, arguments.quote)
    return with_history(call, call.find(Memory, memory.id)) | notes


class Edit(Revise, frozen=True):
    version: int | None = None
    """The one that the user saw."""
    cues: Cues | None = None
    """All of them, in place of those that it has."""
    request: str | None = None
    result: str | None = None
    """The parts of a captured turn. Its `content` would replace them all, and its steps, by one text."""


@operation("edit", writes=True)
def edit(call: Call, arguments: Edit) -> dict[str, Any]:
    """The user's revision. Its `entry` is None if nothing changed, so that no earlier change is offered for undoing."""
    call.check_is_user()
    fields = _fields(call, arguments)
    if arguments.cues is not None:  # Even none are kept as given, or the files that its text mentions would count.
        fields["cues"] = msgspec.to_builtins(safe_cues(arguments.cues))
    memory = call.find(Memory, arguments.id)
    parts = {name: text for name in ("request", "result") if (text := getattr(arguments, name)) is not None}
    if parts and isinstance(memory.body, Turn):
        beside = "\n".join(parts.values())
        safe = {name: text.strip() and safe_text("content", text, beside) for name, text in parts.items()}
        turn = msgspec.structs.replace(memory.body, **safe)
        safe_text("content", str(turn))  # Together they are neither empty nor over the limit.
        fields["content"] = msgspec.to_builtins(turn)
    notes = _revise(call, memory, fields, None, arguments.version)
    entry = derived_id(call.id, "entry")
    is_changed = bool(call.service.store.table.ids(record="entry", id=entry))
    return with_history(call, call.find(Memory, memory.id)) | notes | {"entry": entry if is_changed else None}


def _fields(call: Call, arguments: Revise) -> dict[str, Any]:
    given = {name: value for name, value in msgspec.structs.asdict(arguments).items() if value is not None}
    fields: dict[str, Any] = {name: given[name] for name in ("confidence", "pinned") if name in given}
    texts = [name for name in ("content", "title", "summary") if name in given]
    fields |= {name: safe_text(name, given[name], arguments.content or "") for name in texts}
    if arguments.key is not None:
        fields["key"] = safe_name("key", arguments.key)
    if arguments.expires_at is not None:
        fields["expires_at"] = _expiry(arguments.expires_at)
    if arguments.scope:
        fields["project"] = GLOBAL if arguments.scope == "global" else call.project
    return fields


def _revise(
    call: Call, memory: Memory, fields: dict[str, Any], quote: str | None, version: int | None = None
) -> dict[str, Any]:
    """Returns what the caller should be told besides."""
    content = fields.get("content", "")
    # The user's sentence backs a wording, and not an expiry or a lower confidence that comes along with it.
    weakens = bool(fields.get("expires_at")) or fields.get("confidence", 1) < min(memory.confidence, USER_CONFIDENCE)
    actor = call.speaker(quote, lambda words: bool(content) and not weakens and words.rewords(memory, content))
    fields = _faithful(call, actor, content, fields)
    may_stand = call.caller.role != "mcp"
    job = jobs.Revise(
        id=memory.id,
        fields=fields,
        actor=actor,
        said_at=now(),
        said_in=call.turn,
        may_stand=may_stand,
        version=version,
        entry=derived_id(call.id, "entry"),
    )
    if conflict := call.submit(job):
        return {
            "conflictId": conflict,
            "note": f"Not revised: the user said this, so a conflict opened. {ASK_THE_USER}",
        }
    revised = call.find(Memory, memory.id)
    told = [
        f"The {name} “{was}” no longer fitted, and stays in the history. Give a `{name}` to set another."
        for name in HEADINGS
        if name not in fields and (was := getattr(memory, name)) and not getattr(revised, name)
    ]
    if not may_stand and memory.standing and not revised.standing:
        told.append(f"The new wording is no standing rule yet. {IN_REVIEW}")
    return {"note": " ".join(told)} if told else {}


def _revise_unconfirmed(
    call: Call, memory: Memory, fields: dict[str, Any], reaching: dict[str, Any], quote: str | None
) -> dict[str, Any]:
    """Makes the changes that need no yes, and leaves the others in review."""
    requests, notes = [], {}
    rest = {name: value for name, value in fields.items() if name not in REACHING}
    if memory.project == GLOBAL:
        if "project" in reaching or not ("content" in rest or "pinned" in reaching):
            raise Refused(ONLY_THE_USER)
        if "content" in rest:
            requests.append(jobs.Propose(kind="reword", id=memory.id, content=rest["content"], said_in=call.turn))
    elif rest and "conflictId" in (notes := _revise(call, memory, rest, quote)):
        return notes
    if "pinned" in reaching:
        requests.append(jobs.Propose(kind="pin" if reaching["pinned"] else "unpin", id=memory.id))
    if "project" in reaching:
        requests.append(jobs.Propose(kind="everywhere", id=memory.id))
    told = notes.get("note", "")
    for request in requests:
        notes = _leave(call, request, f"{told} No pin, scope or global memory has changed.".strip())
    return notes


class Archive(Write, frozen=True):
    id: str
    restore: bool = False


@operation("memory_archive", writes=True)
def archive(call: Call, arguments: Archive) -> dict[str, Any]:
    """Take a memory out of recall, or with `restore` bring one back."""
    memory = call.find(Memory, arguments.id)
    restore = arguments.restore
    question = _question("Restore this memory?" if restore else "Archive this memory?", memory.content)
    if memory.project == GLOBAL and not call.ask_user(question):
        if restore or memory.state != "active":
            raise Refused(ONLY_THE_USER)
        return with_history(call, memory) | _leave(call, jobs.Propose(kind="retire", id=memory.id), "Not archived.")
    actor = call.speaker(arguments.quote, lambda words: words.restores(memory) if restore else words.retires(memory))
    if actor == "assistant" and is_the_users(memory):
        call.ask_user(question)
    call.submit(jobs.Archive(id=memory.id, restore=restore, actor=actor))
    return with_history(call, call.find(Memory, memory.id))


@operation("reject", writes=True)
def reject(call: Call, arguments: ById) -> dict[str, Any]:
    memory = call.find(Memory, arguments.id)
    with call.reading() as caches:
        replaced = [old for cache in caches for old in cache.links["superseded by", memory.id]]
    call.submit(jobs.Reject(id=memory.id))
    restored = [brief(old) for old in (call.find(Memory, each) for each in replaced) if old.state == "active"]
    return whole(call.find(Memory, memory.id)) | {"restored": restored}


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
    conflict, keep = call.find(Conflict, arguments.conflict_id), arguments.keep
    old, new = call.find(Memory, conflict.old), call.find(Memory, conflict.new)
    content = "" if arguments.content is None else safe_text("content", arguments.content)
    choice = {"old": old.content, "new": new.content, "keep": keep or content}
    question = _question("Settle this conflict?", "", choice)
    if conflict.project == GLOBAL and not call.ask_user(question):
        raise Refused(ONLY_THE_USER)
    actor = call.speaker(
        arguments.quote,
        lambda words: words.chooses(keep, old, new) if keep else words.merges(old, new, content),
    )
    if actor == "assistant" and conflict.open and (is_the_users(old) or is_the_users(new)):
        call.ask_user(question)
    may_stand = call.caller.role != "mcp"
    job = jobs.Resolve(conflict=conflict.id, keep=keep, content=content or None, actor=actor, may_stand=may_stand)
    active = [whole(call.find(Memory, memory_id)) for memory_id in call.submit(job)]
    return Resolved(active=active, entry=call.find(Conflict, job.conflict).entry)


class Undone(Result, frozen=True):
    entry: str
    """Undoing this redoes the change."""


@operation("undo", writes=True)
def undo(call: Call, arguments: ById) -> Undone:
    table = call.service.store.table
    known = table.ids(record="entry", id=arguments.id)
    for column in ("id", "run") if not known and len(arguments.id) >= SHORTEST_ID else ():
        known |= table.starting_with(column, arguments.id, record="entry")
    target = only(starting_with(arguments.id, known), "ledger entry", arguments.id)
    return Undone(entry=call.submit(jobs.Undo(id=target)))


class Held(Result, frozen=True):
    erased: bool
    archived: bool
    proposal_id: str
    note: str


def hold_for_user(call: Call, arguments: Write) -> Held | None:
    """None if the caller may erase. Otherwise the delete waits in review.

    Meanwhile the memory is archived, if the user asked to be rid of it or it is only the assistant's.
    """
    if call.is_confirmed:
        return None
    memory = call.find(Memory, getattr(arguments, "id", ""))
    is_own = memory.project != GLOBAL and not is_the_users(memory)
    words = call.backing(arguments.quote)
    request = jobs.Propose(kind="erase", id=memory.id, archive=is_own or words.wants_erased(memory))
    proposal = call.submit(request)
    archived = call.find(Memory, memory.id).state == "archived"
    meanwhile = "It is archived meanwhile." if archived else "The user did not ask for it, so it stays as it is."
    return Held(erased=False, archived=archived, proposal_id=proposal, note=f"Not erased. {meanwhile} {IN_REVIEW}")


def _leave(call: Call, request: jobs.Propose, outcome: str) -> dict[str, Any]:
    proposal = replace(call, id=derived_id(call.id, request.kind)).submit(request)
    return {"proposalId": proposal, "note": f"{outcome} {IN_REVIEW}"}


def _question(asking: str, content: str, fields: Mapping[str, object] | None = None) -> str:
    """It shows every word that a yes would make the user's. No text can pass for a line of the question."""
    shown = {name: "every project" if value == GLOBAL else value for name, value in (fields or {}).items()}
    lines = [content, *(f"{name}: {value}" for name, value in shown.items() if value != "")]
    return "\n".join([asking, *(f"  {' '.join(line.split())}" for line in lines if line)])


def _faithful(call: Call, speaker: Speaker, content: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Less a title or summary that would put the model's own claim under the user's name."""
    if call.is_confirmed or speaker != "user":
        return fields
    from pipeline.reconcile.restating import adds_nothing  # It loads ONNX Runtime, which set-up must not wait for.

    return {name: value for name, value in fields.items() if name not in HEADINGS or adds_nothing(content, value)}


def _expiry(given: str | None) -> datetime | None:
    return None if given in (None, "", NEVER) else parse_time(str(given), "expiresAt")
