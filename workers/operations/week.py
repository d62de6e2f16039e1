"""What memory has handed over and cost in the last seven days, and which lessons the user had to repeat even so."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from pipeline.activity.handovers import Handover
from pipeline.activity.usage import Purpose
from pipeline.domain.depths import title_of
from pipeline.domain.records import Memory, Source
from pipeline.recall.recall import Recalled, RecallRequest
from pipeline.text import estimate_tokens
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation

DAYS = 7
"""Today is one of them."""


class Where(Arguments, frozen=True):
    everywhere: bool = False


class Repeated(Result, frozen=True):
    id: str
    project: str
    title: str
    times: int


class Week(Result, frozen=True):
    conversations: int
    """Those that were handed anything."""
    briefs: int
    reminders: int
    memories: int
    """Different ones."""
    handed_tokens: int
    """An estimate, which counts each text once, though the agent sends it with every later call."""
    distilling_tokens: int
    navigating_tokens: int
    """Both are for all projects, since a model's calls are not recorded by project."""
    repeated: list[Repeated]
    """Most often first."""


def note_handover(call: Call, request: RecallRequest, recalled: Recalled) -> None:
    if not (call.caller.session and recalled.memories):
        return
    in_brief = sum(memory.standing for memory in recalled.memories)
    is_mid_turn = request.files or request.commands or request.failure
    handover = Handover(
        at=time.time(),
        session=call.caller.session,
        turn=call.caller.turn,
        brief=bool(request.standing and in_brief),
        reminders=len(recalled.memories) - in_brief if is_mid_turn else 0,
        tokens=estimate_tokens(recalled.text),
        memories=[memory.id for memory in recalled.memories],
    )
    call.service.handovers.note(call.project, handover)


@operation("week")
def week(call: Call, arguments: Where) -> Week:
    if arguments.everywhere:
        call.check_may_read_others("all your other projects")
    since = time.mktime((date.today() - timedelta(DAYS - 1)).timetuple())
    handovers = call.service.handovers.in_conversations_since(since, None if arguments.everywhere else call.scope)
    recent = [each for each in handovers if each.at >= since]
    days = call.service.usage.by_day(DAYS)

    def spent(purpose: Purpose) -> int:
        return sum(day.uncached + day.cached + day.output for day in days if day.purpose == purpose)

    return Week(
        conversations=len({each.session for each in recent}),
        briefs=sum(each.brief for each in recent),
        reminders=sum(each.reminders for each in recent),
        memories=len({memory for each in recent for memory in each.memories}),
        handed_tokens=sum(each.tokens for each in recent),
        distilling_tokens=spent("consolidation"),
        navigating_tokens=spent("recall"),
        repeated=_repeated(call, handovers),
    )


def _repeated(call: Call, handovers: Sequence[Handover]) -> list[Repeated]:
    given: dict[str, list[Handover]] = defaultdict(list)
    for handover in handovers:
        for memory_id in handover.memories:
            given[memory_id].append(handover)
    table = call.service.store.table
    again = [
        (memory, source)
        for memory in table.records(Memory, id=list(given))
        if memory.kind == "fact" and memory.state == "active"
        for source in memory.sources[1:]
        if not source.outdated and any(_came_before(handover, source) for handover in given[memory.id])
    ]
    episodes = {episode.id: episode for episode in table.records(Memory, id=[source.episode for _, source in again])}
    return _counted(memory for memory, source in again if _is_by_user(memory, source, episodes.get(source.episode)))


def _came_before(handover: Handover, said: Source) -> bool:
    """A brief comes ahead of its turn's prompt. Anything else of that turn may have been recalled by those words."""
    if handover.session != said.session or said.turn is None:
        return False
    if handover.turn is None:
        return handover.brief
    return handover.turn < said.turn or (handover.brief and handover.turn == said.turn)


def _is_by_user(lesson: Memory, said: Source, episode: Memory | None) -> bool:
    """Without a quote, "said again" may also mean that the agent said it, or that the lesson's failure recurred."""
    has_failed = episode is not None and any(step.failed for step in episode.parts.steps)
    return bool(said.sentence) or (lesson.speaker == "user" and (lesson.standing or not has_failed))


def _counted(lessons: Iterable[Memory]) -> list[Repeated]:
    by_id: dict[str, list[Memory]] = defaultdict(list)
    for lesson in lessons:
        by_id[lesson.id].append(lesson)
    found = (
        Repeated(id=key, project=same[0].project, title=title_of(same[0]), times=len(same))
        for key, same in by_id.items()
    )
    return sorted(found, key=lambda each: (-each.times, each.title))
