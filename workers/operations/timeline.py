"""Operations on conversations: what each was handed and what it left, and the user's verdict on a recall."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from pipeline.domain import jobs
from pipeline.domain.depths import title_of
from pipeline.domain.records import Memory, now
from pipeline.domain.views import Brief, brief
from pipeline.errors import Fault
from pipeline.recall.filters import Filter, conversations
from workers.operations.call import Call
from workers.operations.catalog import Changed
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import ById

MOST_MOMENTS = 2000
_REASONS = {"imported": "imported", "captured": "captured turn", "distilled": "distilled"}


class Latest(Arguments, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=MOST_MOMENTS)] = 20


class Talk(Result, frozen=True):
    session: str
    at: datetime
    title: str | None
    """Of the last memory that it left, if it left any."""


class Talks(Result, frozen=True):
    conversations: list[Talk]
    more: bool


@operation("conversations")
def list_conversations(call: Call, arguments: Latest) -> Talks:
    asked = call.service.trends.sessions_of(call.project)
    talks = {session: Talk(session=session, at=at, title=None) for session, at in asked.items()}
    with call.reading() as caches:
        for memory in conversations(caches[0], arguments.limit + 1):
            session = str(memory.session)
            at = max(memory.said_at, asked.get(session, memory.said_at))
            talks[session] = Talk(session=session, at=at, title=title_of(memory))
    newest = sorted(talks.values(), key=lambda talk: talk.at, reverse=True)
    return Talks(conversations=newest[: arguments.limit], more=len(newest) > arguments.limit)


class OfSession(Latest, frozen=True, kw_only=True):
    session: Annotated[str, Meta(min_length=1)]


class Handed(Result, frozen=True):
    memory: Brief
    score: float
    parts: dict[str, float]
    """Empty if it wasn't ranked: a standing rule, the other side of a conflict, or a model's pick."""
    standing: bool
    unhelpful: bool


class Recall(Result, frozen=True, tag="recall"):
    at: datetime
    milliseconds: float
    mode: str
    why_none: str | None
    given: list[Handed]
    gone: int
    """How many more were given that are no longer in this project."""


class Kept(Result, frozen=True, tag="kept"):
    at: datetime
    turn: int | None
    reason: str
    memory: Brief


class Timeline(Result, frozen=True):
    moments: list[Recall | Kept]
    """The latest, in the order in which they happened."""
    more: bool


@operation("timeline")
def read_timeline(call: Call, arguments: OfSession) -> Timeline:
    events = call.service.trends.recalls_in(arguments.session, arguments.limit + 1)
    with call.reading() as caches:
        kept, _ = Filter(session=arguments.session).newest(caches, arguments.limit + 1)
        held = {i: cache.memories[i] for e in events for i in e.scores for cache in caches if i in cache.memories}
    moments: list[Recall | Kept] = [
        Kept(at=memory.said_at, turn=memory.turn, reason=_why_kept(memory), memory=brief(memory)) for memory in kept
    ]
    for event in events:
        given = [_handed(held[i], score, event.parts.get(i, {})) for i, score in event.scores.items() if i in held]
        how = {name: getattr(event, name) for name in ("at", "milliseconds", "mode", "why_none")}
        moments.append(Recall(**how, given=given, gone=len(event.scores) - len(given)))
    moments.sort(key=lambda moment: moment.at)
    return Timeline(moments=moments[-arguments.limit :], more=len(moments) > arguments.limit)


def _handed(memory: Memory, score: float, parts: dict[str, float]) -> Handed:
    standing = not parts and (memory.standing or memory.pinned)
    return Handed(memory=brief(memory), score=score, parts=parts, standing=standing, unhelpful=memory.unhelpful)


def _why_kept(memory: Memory) -> str:
    if memory.origin in _REASONS:
        return _REASONS[memory.origin]
    return "said by the user" if memory.speaker == "user" else "saved by the model"


class Feedback(ById, frozen=True):
    useful: bool = False


@operation("feedback", writes=True)
def give_feedback(call: Call, arguments: Feedback) -> Changed:
    """Mark a memory as not useful, which lowers its rank, or take the mark back."""
    memory = call.find(Memory, arguments.id)
    if memory.unhelpful != arguments.useful and not call.was_committed():
        raise Fault("It is marked so already." if memory.unhelpful else "It is not marked as not useful.")
    call.submit(jobs.Revise(id=memory.id, fields={"unhelpful": not arguments.useful}, actor="user", said_at=now()))
    return Changed(entry=call.find(Memory, memory.id).entry)
