"""Which memories, and which of their fields, go to a team's server, and how the server takes them in."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from pipeline.domain.jobs import Archive, Revise, Share
from pipeline.domain.records import Cues, Memory, Record, Speaker
from pipeline.errors import Refused
from pipeline.reconcile import edits
from pipeline.reconcile.admit import TRUNKS, admit, conflict_between
from pipeline.store.draft import Draft
from pipeline.store.history import successor_of
from pipeline.store.subjects import MOST_PAIRS, strength

TEXTS = ("content", "title", "summary", "cues")
"""The fields from which a delete can trim words."""
WORDING = (*TEXTS, "key", "confidence", "expires_at")


class Copy(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """All that leaves the machine of a memory: no conversation, branch, source, evidence, pin or standing."""

    kind: Literal["fact", "episode"]
    content: str
    title: str = ""
    summary: str = ""
    cues: Cues | None = None
    key: str | None = None
    confidence: Annotated[float, Meta(ge=0, le=1)]
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None
    speaker: Speaker
    said_at: Annotated[datetime, Meta(tz=True)]
    only: Annotated[str, Meta(max_length=1000)] = ""
    """The folder of the one package that it holds in."""
    holds: bool = True
    """False once it is archived, superseded or rejected."""

    @classmethod
    def of(cls, memory: Memory) -> Self:
        fields = {name: getattr(memory, name) for name in ("kind", *WORDING, "speaker", "said_at")}
        only = "" if memory.only == "branch" else memory.only
        return cls(**fields, only=only, holds=memory.state == "active" and not memory.rejected)

    def changes_from(self, old: "Copy | None") -> tuple[str, ...]:
        return tuple(name for name in (*WORDING, "holds") if not old or getattr(old, name) != getattr(self, name))


def copy_of(record: Record | None, *, turns: bool) -> Copy | None:
    """Lessons and saved facts are shared. Turns, and the sentences lifted from them, only if `turns`."""
    if not isinstance(record, Memory) or record.kind == "pattern" or record.category == "handoff":
        return None
    if record.only == "branch" and record.branch not in TRUNKS:  # It is not true yet of what teammates work on.
        return None
    is_saved = record.kind == "fact" and any(said.origin in ("saved", "distilled") for said in record.sayings())
    is_told = record.speaker != "import"
    return Copy.of(record) if is_saved or (turns and is_told) else None


def take_shared(draft: Draft, job: Share) -> None:
    """A duplicate is stored beside its twin, so that each stays whatever becomes of the other. Recall gives one."""
    new = job.memory
    draft.store.cache(new.project)
    if not draft.taken([new.id]):
        if new.state == "active" and (admitted := admit(draft, new, "shared", fold=False)).outcome == "duplicate":
            twin = draft.need(Memory, admitted.id)
            rivals = [draft.need(Memory, c.new if c.old == twin.id else c.old) for c in draft.conflicts(twin)]
            conflicts = [conflict_between(rival, new) for rival in sorted(rivals, key=strength)[-MOST_PAIRS:]]
            draft.change("created", "shared", new.speaker, new, *conflicts)
    elif isinstance(old := draft.get(new.id), Memory):
        if fields := {name: getattr(new, name) for name in WORDING if name in job.changed}:
            edits.revise(draft, Revise(id=new.id, fields=fields, actor=new.speaker, said_at=new.said_at))
        if "holds" in job.changed and (old.state == "active") != (new.state == "active"):
            _follow_state(draft, job)


def _follow_state(draft: Draft, job: Share) -> None:
    """The sender's archive leaves a teammate's rewording alone, and a model's memory displaces no user's."""
    memory, restore = draft.need(Memory, job.memory.id), job.memory.state == "active"
    if restore or memory.author == job.by:
        actor = job.memory.speaker if successor_of(memory, draft.get) else "user"
        with suppress(Refused):
            edits.archive(draft, Archive(id=memory.id, restore=restore, actor=actor))
