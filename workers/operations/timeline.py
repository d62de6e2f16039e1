"""Operations on conversations: what each was handed and left, what one would be handed, and the user's verdict."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict, replace

from pipeline.activity.events import Trace, Weighed
from pipeline.domain import jobs
from pipeline.domain.depths import title_of
from pipeline.domain.records import Cues, Memory, now
from pipeline.domain.turn import Turn
from pipeline.domain.views import Brief, brief
from pipeline.errors import Fault
from pipeline.index.cues import cues_of
from pipeline.recall.filters import Filter, conversations
from pipeline.recall.recall import Conversation, RecallRequest, Seen, traced_recall
from pipeline.settings import load_settings
from pipeline.store.cache import ProjectCache
from pipeline.store.history import as_they_were, versions_of
from pipeline.text import estimate_tokens
from workers.operations.call import Call
from workers.operations.catalog import Changed
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import ById

MOST_MOMENTS = 2000
MOST_TURNS = 20
_REASONS = {"imported": "imported", "captured": "captured turn", "distilled": "distilled"}


class Latest(Arguments, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=MOST_MOMENTS)] = 20


class Talk(Result, frozen=True):
    session: str
    at: datetime
    title: str | None
    """Of the last memory that it left, if it left any."""
    agent: str | None


class Talks(Result, frozen=True):
    conversations: list[Talk]
    more: bool


@operation("conversations")
def list_conversations(call: Call, arguments: Latest) -> Talks:
    trends = call.service.trends
    asked = trends.sessions_of(call.project)
    talks = {session: Talk(session=session, at=at, title=None, agent=None) for session, at in asked.items()}
    with call.reading() as caches:
        for memory in conversations(caches[0], arguments.limit + 1):
            session, memory = str(memory.session), _last_record(caches[0], memory)
            at = max(memory.said_at, asked.get(session, memory.said_at))
            talks[session] = Talk(session=session, at=at, title=title_of(memory), agent=memory.agent)
    newest = sorted(talks.values(), key=lambda talk: talk.at, reverse=True)
    shown = [replace(talk, agent=talk.agent or trends.agent_of(talk.session)) for talk in newest[: arguments.limit]]
    return Talks(conversations=shown, more=len(newest) > arguments.limit)


def _last_record(cache: ProjectCache, memory: Memory) -> Memory:
    """A lesson takes the date on which it is edited or said again, so the conversation's note or turn goes first."""
    if memory.kind == "episode" or memory.category == "handoff":
        return memory
    wanted = Filter(session=memory.session, handoff=True), Filter(session=memory.session, kind="episode")
    return next((found for each in wanted for found in each.newest([cache], 1)[0]), memory)


class OfSession(Latest, frozen=True, kw_only=True):
    session: Annotated[str, Meta(min_length=1)]


class Past(Result, frozen=True):
    memory: Brief
    """As it was then."""
    version: int
    """0 if that was not recorded, and the memory is as it is now."""
    since: str
    """What has become of it: `reworded`, a state, or nothing."""


class Handed(Past, frozen=True):
    occasion: str
    score: float
    parts: dict[str, float]
    """Empty if it wasn't ranked: the other side of a conflict, or a model's pick."""
    left_out: str
    pinned: bool
    """Whether it was, then."""
    unhelpful: bool
    """Whether it is marked so now."""


class Outcome(Result, frozen=True):
    why_none: str | None
    given: list[Handed]
    missed: list[Handed]
    gone: int
    """How many more were given that are no longer in this project."""


class Recall(Outcome, frozen=True, tag="recall"):
    at: datetime
    milliseconds: float
    mode: str
    turn: int | None
    agent: str | None


class Kept(Past, frozen=True, tag="kept"):
    at: datetime
    turn: int | None
    reason: str


class Timeline(Result, frozen=True):
    moments: list[Recall | Kept]
    """The latest, in the order in which they happened."""
    more: bool


@operation("timeline")
def read_timeline(call: Call, arguments: OfSession) -> Timeline:
    events = call.service.trends.recalls_in(arguments.session, arguments.limit + 1)
    traces = [Trace(0, event.scores, event.why_none, event.parts, event.weighed) for event in events]
    moments: list[Recall | Kept] = [*_kept(call, arguments.session, arguments.limit + 1)]
    for event, outcome in zip(events, _outcomes(call, traces), strict=True):
        how = {name: getattr(event, name) for name in ("at", "milliseconds", "mode", "turn", "agent")}
        moments.append(Recall(**how, **asdict(outcome)))
    moments.sort(key=lambda moment: moment.at)
    return Timeline(moments=moments[-arguments.limit :], more=len(moments) > arguments.limit)


def _kept(call: Call, session: str, most: int) -> list[Kept]:
    """Each as the conversation left it."""
    with call.reading() as caches:
        memories, _ = Filter(session=session).newest(caches, most)
    found = []
    for history in versions_of(call.service.store.table, memories).values():
        own = [version for version in history if version.session == session]
        then = own[-1] if own[0].category == "handoff" else own[0]
        past = _past(then, history[-1], then.version)
        found.append(Kept(**past, at=then.said_at, turn=then.turn, reason=_why_kept(then)))
    return found


def _past(then: Memory, memory: Memory, version: int) -> dict[str, Any]:
    state = brief(memory).state
    since = state if state != "active" else "reworded" if then.content != memory.content else ""
    return {"memory": replace(brief(then), project=brief(memory).project), "version": version, "since": since}


def _why_kept(memory: Memory) -> str:
    if memory.origin in _REASONS:
        return _REASONS[memory.origin]
    return "said by the user" if memory.speaker == "user" else "saved by the model"


def _outcomes(call: Call, traces: Sequence[Trace]) -> list[Outcome]:
    # Release 0.1.0 recorded only the ids and the scores of what was given.
    lists = [trace.weighed or [Weighed(key, 0, "", n, "") for key, n in trace.scores.items()] for trace in traces]
    every = [weighed for found in lists for weighed in found]
    with call.reading() as caches:
        held = {one.id: cache.memories[one.id] for one in every for cache in caches if one.id in cache.memories}
    were = as_they_were(call.service.store.table, ((held[one.id], one.version) for one in every if one.id in held))

    def handed(one: Weighed, parts: Mapping[str, dict[str, float]]) -> Handed:
        then, memory = were[one.id, one.version], held[one.id]
        return Handed(
            **_past(then, memory, one.version),
            occasion=one.occasion,
            score=one.score,
            parts=parts.get(one.id, {}),
            left_out=one.left_out,
            pinned=then.pinned and bool(one.version),
            unhelpful=memory.unhelpful,
        )

    outcomes = []
    for trace, found in zip(traces, lists, strict=True):
        shown = {one.id: handed(one, trace.parts) for one in found if one.id in held}
        given = [shown.pop(key) for key in trace.scores if key in shown]
        gone = len(trace.scores) - len(given)
        missed = sorted(shown.values(), key=lambda one: (one.occasion == "lesson", one.memory.kind == "episode"))
        outcomes.append(Outcome(why_none=trace.nothing, given=given, missed=missed, gone=gone))
    return outcomes


class Trial(Arguments, frozen=True):
    prompt: str = ""
    files: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    failure: str = ""
    known: str = ""
    """The text of the agent's instruction files."""


class Tried(Result, frozen=True):
    outcome: Outcome
    text: str
    tokens: int
    briefed: list[str]
    """The ids of what the brief holds."""


@operation("try_recall")
def try_recall(call: Call, arguments: Trial) -> Tried:
    """What a new conversation would be handed for this, after its brief. It leaves no record, and counts as no use."""
    service, settings = call.service, load_settings(call.service.home)
    usual = RecallRequest(
        limit=settings.recall_limit,
        tokens=settings.recall_tokens,
        brief_tokens=settings.brief_tokens,
        known=arguments.known,
    )
    conversation = Conversation(branch=call.caller.branch)
    opening, _ = traced_recall(replace(usual, standing=True), service.models, call.reading, conversation)
    asked = {name: getattr(arguments, name) for name in ("prompt", "files", "commands", "failure")}
    request = replace(usual, **asked, seen=tuple(Seen(given.id, given.version) for given in opening.memories))
    with service.foreground():
        recalled, trace = traced_recall(request, service.models, call.reading, conversation)
    [outcome], briefed = _outcomes(call, [trace]), [given.id for given in opening.memories]
    return Tried(outcome=outcome, text=recalled.text, tokens=estimate_tokens(recalled.text), briefed=briefed)


class Said(Result, frozen=True):
    session: str | None
    turn: int | None
    quote: str
    episode: Brief | None
    """None if the turn was not kept, or lies in another project."""
    parts: Turn | None
    agent: str | None


class Thread(Result, frozen=True):
    turns: list[Said]
    """The first that it came from, and the latest."""
    more: int
    handed: int
    """To how many conversations."""
    cues: Cues
    """Its own, or those that its text gives it."""


@operation("thread")
def read_thread(call: Call, arguments: ById) -> Thread:
    memory = call.find(Memory, arguments.id)
    sources = (*memory.sources[:1], *memory.sources[1:][1 - MOST_TURNS :])
    with call.reading() as caches:
        episodes = {s.episode: cache.memories[s.episode] for s in sources for cache in caches if cache.get(s.episode)}
    turns = [
        Said(
            session=source.session,
            turn=source.turn,
            quote=source.sentence,
            episode=brief(episode) if episode else None,
            parts=episode.parts if episode else None,
            agent=episode.agent if episode else None,
        )
        for source, episode in ((source, episodes.get(source.episode)) for source in sources)
    ]
    handed = call.service.handovers.conversations_given(memory.id)
    return Thread(turns=turns, more=len(memory.sources) - len(turns), handed=handed, cues=cues_of(memory))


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
