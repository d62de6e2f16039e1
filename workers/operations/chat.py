"""Operations by which an agent's own model answers our requests, and the count of what that costs.

The hook passes these on unchanged, so `borrow`, `repay` and `loan` (a model request) are the names of its protocol.
"""

from collections import Counter
from functools import lru_cache
from typing import Annotated, get_args

from msgspec import Meta

from pipeline.activity.usage import Purpose, Spent
from pipeline.chat.replies import as_data
from pipeline.chat.requests import Answer, ChatModel, ModelRequest
from pipeline.consolidate.pacing import MOST_KNOWN
from pipeline.consolidate.prompt import SYSTEM
from pipeline.domain.jobs import Distill
from pipeline.domain.records import Memory, now, turn_id
from pipeline.exclusion import is_excluded
from pipeline.settings import load_settings
from pipeline.text import estimate_tokens
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation

Name = Annotated[str, Meta(min_length=1)]


class OfferedModel(Arguments, frozen=True):
    provider: Name
    model: Name


class NextRequest(Result, frozen=True, omit_defaults=True):
    loan: ModelRequest | None = None
    again: float | None = None
    """The seconds after which there may be one."""


@operation("borrow")
def next_request(call: Call, arguments: OfferedModel) -> NextRequest:
    settings = load_settings(call.service.home)
    if not settings.distill or settings.endpoint_url:
        return NextRequest()
    model = ChatModel(arguments.provider, arguments.model)
    offer = call.service.dispatcher.next_request(model, settings.distill_daily_tokens)
    return NextRequest(loan=offer) if isinstance(offer, ModelRequest) else NextRequest(again=offer)


class Reply(Arguments, frozen=True):
    loan: str
    answer: Answer


class NextStep(Result, frozen=True, omit_defaults=True):
    """The next request of the same task, or its result."""

    loan: ModelRequest | None = None
    result: object = None


@operation("repay")
def submit_reply(call: Call, arguments: Reply) -> NextStep:
    then = call.service.dispatcher.submit_reply(arguments.loan, arguments.answer)
    return NextStep(loan=then) if isinstance(then, ModelRequest) else NextStep(result=then)


@operation("end")
def end_conversation(call: Call, arguments: Arguments) -> Result:
    """The conversation is over or has been compacted, so its waiting turns are distilled now."""
    if call.caller.session:
        call.service.pacing.note_end(call.caller.session)
        call.service.dispatcher.wake.set()
    return Result()


class WhichUnread(Arguments, frozen=True):
    everywhere: bool = False
    excluded: tuple[str, ...] = ()
    """Projects to leave out, besides those that the settings exclude."""


class UnreadConversation(Result, frozen=True):
    project: str
    session: str
    turns: list[tuple[int, int]]
    """Each turn's number, and about how many tokens it adds to a call."""


class Unread(Result, frozen=True):
    conversations: list[UnreadConversation]
    """Oldest first."""
    left_out: dict[str, int]
    turns_a_call: int
    tokens_a_call: int
    """About what a call costs besides its turns."""


@operation("unread")
def unread(call: Call, arguments: WhichUnread) -> Unread:
    """The stored turns that no model has read, and that one may."""
    from pipeline.consolidate.distiller import TURNS_AT_ONCE, USUAL_REPLY_TOKENS  # It loads LanceDB.
    from pipeline.consolidate.threads import said_in

    service, left_out = call.service, Counter[str]()
    waiting = {turn_id(job.session, job.turn) for _, job in service.queue.jobs() if isinstance(job, Distill)}
    found = []
    for project in call.projects(arguments.everywhere):
        is_out = call.is_excluded(project) or is_excluded(arguments.excluded, project)
        for memory in filter(_is_unread, service.store.table.stream((Memory,), project=project)):
            if is_out:
                left_out["excluded"] += 1
            elif service.usage.is_kept_from_models(memory.session or ""):
                left_out["incognito or kept from models"] += 1
            elif memory.id in waiting:
                left_out["already waiting"] += 1
            else:
                said = said_in(memory)
                tokens = estimate_tokens(as_data(said.shown())) + USUAL_REPLY_TOKENS // 4
                found.append((said.at, project, memory.session or "", (said.number, tokens)))
    turns: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for _, project, session, turn in sorted(found):
        turns.setdefault((project, session), []).append(turn)
    return Unread(
        conversations=[UnreadConversation(project=p, session=s, turns=sorted(each)) for (p, s), each in turns.items()],
        left_out=left_out,
        turns_a_call=TURNS_AT_ONCE,
        tokens_a_call=estimate_tokens(SYSTEM) + MOST_KNOWN // 2 + USUAL_REPLY_TOKENS,
    )


def _is_unread(memory: Memory) -> bool:
    """An imported episode that is no turn of a conversation is never distilled."""
    is_turn = memory.session and memory.turn is not None and memory.id == turn_id(memory.session, memory.turn)
    return bool(is_turn) and memory.kind == "episode" and not memory.distilled and memory.is_current(now())


def stop_notices(call: Call) -> list[str]:
    """Why lessons have stopped, the first time that a conversation asks."""
    stops = call.service.dispatcher.stops
    if not (call.caller.session and stops.recent()):
        return []
    settings, told = load_settings(call.service.home), _told(call.caller.session)
    new = [stop for stop in stops.current(settings) if not stop.is_brief and (stop.reason, stop.since) not in told]
    told.update((stop.reason, stop.since) for stop in new)
    return list(dict.fromkeys(stop.explain(settings) for stop in new))


@lru_cache(maxsize=1024)
def _told(_session: str) -> set[tuple[str, float]]:
    """The stops that a conversation has been told of."""
    return set()


class Period(Arguments, frozen=True):
    days: Annotated[int, Meta(ge=1, le=3650)] = 30


class Spending(Result, frozen=True):
    totals: list[Spent]
    days: list[Spent]
    daily_cap: int
    spent_today: int
    """On consolidation, which is what the cap is for."""


@operation("usage")
def usage(call: Call, arguments: Period) -> Spending:
    days = call.service.usage.by_day(arguments.days)
    counts = [name for name in Spent.__struct_fields__ if name not in ("day", "purpose")]
    totals = [
        Spent(
            day=None,
            purpose=purpose,
            **{n: sum(getattr(day, n) for day in days if day.purpose == purpose) for n in counts},
        )
        for purpose in get_args(Purpose)
    ]
    return Spending(
        totals=totals,
        days=days,
        daily_cap=load_settings(call.service.home).distill_daily_tokens,
        spent_today=call.service.usage.tokens_today("consolidation"),
    )
