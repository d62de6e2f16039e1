"""Operations by which DSH lends its model, and the count of what that costs."""

from typing import Annotated, get_args

from msgspec import Meta

from pipeline.activity.usage import Purpose, Spent
from pipeline.chat.requests import Answer, ChatModel, ModelRequest
from pipeline.settings import load_settings
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation

Name = Annotated[str, Meta(min_length=1)]


class Borrow(Arguments, frozen=True):
    provider: Name
    model: Name


class Borrowed(Result, frozen=True, omit_defaults=True):
    loan: ModelRequest | None = None
    again: float | None = None
    """The seconds after which there may be one."""


@operation("borrow")
def borrow(call: Call, arguments: Borrow) -> Borrowed:
    settings = load_settings(call.service.home)
    if not settings.distill or settings.endpoint_url:
        return Borrowed()
    offer = call.service.lending.borrow(ChatModel(arguments.provider, arguments.model), settings.distill_daily_tokens)
    return Borrowed(loan=offer) if isinstance(offer, ModelRequest) else Borrowed(again=offer)


class Repay(Arguments, frozen=True):
    loan: str
    answer: Answer


class Repaid(Result, frozen=True, omit_defaults=True):
    loan: ModelRequest | None = None
    """The next step of the same errand."""
    result: object = None


@operation("repay")
def repay(call: Call, arguments: Repay) -> Repaid:
    then = call.service.lending.repay(arguments.loan, arguments.answer)
    return Repaid(loan=then) if isinstance(then, ModelRequest) else Repaid(result=then)


@operation("end")
def end_conversation(call: Call, arguments: Arguments) -> Result:
    """The conversation is over or has been compacted, so its waiting turns are distilled now."""
    if call.caller.session:
        call.service.pacing.note_end(call.caller.session)
    return Result()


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
