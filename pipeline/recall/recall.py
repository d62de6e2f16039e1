"""What is handed to the model: the opening brief, then only what a prompt, a file, a command or a failure calls for."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from pipeline.activity.events import Trace, Weighed
from pipeline.domain.depths import title_of
from pipeline.domain.records import SHORT_ID, Memory
from pipeline.models.serve import Models
from pipeline.recall.brief import is_from_file, likely_lessons, standing_rules
from pipeline.recall.freshness import Freshness
from pipeline.recall.gate import MOST_TURNS, Judged, judge_failure, judge_prompt
from pipeline.recall.handoff import handoffs
from pipeline.recall.intent import is_bare
from pipeline.recall.loaded import says_already
from pipeline.recall.outcome import resolved
from pipeline.recall.query import Query, understand
from pipeline.recall.reminders import MOST_REMINDERS, reminders
from pipeline.recall.render import (
    ACTION_HEADING,
    FAILURE_HEADING,
    FRAME_TOKENS,
    HANDOFF_HEADING,
    LESSONS_HEADING,
    PROMPT_HEADING,
    RULES_HEADING,
    SHORT,
    Note,
    Reader,
    cost,
    entry,
    frame,
)
from pipeline.recall.search import Hit, refreshed
from pipeline.recall.selection import OVER_BUDGET, SEEN, Selection
from pipeline.store.cache import ProjectCache
from pipeline.text import shorten

Reading = Callable[[], AbstractContextManager[Sequence[ProjectCache]]]
Shared = Callable[[Sequence[Hit]], tuple[list[Hit], dict[str, str]]]
"""Given this machine's hits: what a team's server adds, and why some of those must give way to it."""
IsNews = Callable[[Memory], bool]
"""Whether a memory has been learned since the conversation's brief."""

_MOST_FIXES = 2
_MOST_HANDOFFS = 3
_MOST_NAMED = 10
_LESSONS_WEIGHED = 20
_MOST_MISSES, _MOST_MISSED_TURNS = 10, 3
_RESULT_OPENING = 80
# Fetched beyond the limit, to take the place of those that only repeat another.
_SPARE = 2


class Seen(Struct, frozen=True):
    id: str
    version: int = 0


class RecallRequest(Struct, frozen=True, kw_only=True):
    prompt: str = ""
    previous: str = ""
    seen: tuple[Seen, ...] = ()
    session: str = ""
    first_turn: int = 0
    """The turns of `session` from this one on are still in the context, and so is what was said in them."""
    standing: bool = False
    """Give the opening brief."""
    subagent: bool = False
    """The brief is for a subagent, which gets the rules and the traps."""
    brief_tokens: Annotated[int, Meta(ge=200, le=20_000)] = 1500
    files: tuple[str, ...] = ()
    """Paths being read or edited, relative to the repository's root where possible."""
    commands: tuple[str, ...] = ()
    """Shell lines about to run."""
    known: str = ""
    """The text of the agent's instruction files."""
    failure: str = ""
    """The error of a tool call that failed. With it, the prompt is not read."""
    limit: Annotated[int, Meta(ge=1, le=20)] = 6
    tokens: Annotated[int, Meta(ge=200, le=20_000)] = 760
    explain: bool = False


class Given(Struct, frozen=True):
    id: str
    version: int
    source: str | None
    title: str
    standing: bool
    """It is part of the brief."""


class Candidate(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    occasion: str
    """What it was considered for: a rule, a lesson or the handoff of the brief, the prompt, an action, a failure."""
    score: float
    parts: dict[str, float]
    left_out: str
    """Why it was not handed over; empty if it was."""


class Recalled(Struct, frozen=True, omit_defaults=True):
    text: str
    memories: list[Given]
    candidates: list[Candidate] | None = None
    notice: str | None = None
    """For the user to read. It is not sent to the model."""


class Conversation(NamedTuple):
    """What the worker knows about the caller."""

    session: str = ""
    branch: str | None = None
    is_news: IsNews | None = None
    """Given if something has been learned since its brief."""
    is_untold: Callable[[frozenset[str]], bool] = bool
    """Whether the user is yet to be told that these rules, or files of rules, lack room."""


class _Found(NamedTuple):
    rules: list[Hit]
    stopped: list[Hit]
    lessons: list[Hit]
    resumed: list[Hit]
    cued: list[Hit]
    bygone: list[Hit]
    judged: Judged


_OCCASIONS = {
    RULES_HEADING: "rule",
    HANDOFF_HEADING: "handoff",
    LESSONS_HEADING: "lesson",
    PROMPT_HEADING: "prompt",
    ACTION_HEADING: "action",
    FAILURE_HEADING: "failure",
}
_NOBODY = Conversation()


def recall(request: RecallRequest, models: Models, reading: Reading, conversation: Conversation = _NOBODY) -> Recalled:
    return traced_recall(request, models, reading, conversation)[0]


def traced_recall(
    request: RecallRequest,
    models: Models,
    reading: Reading,
    conversation: Conversation = _NOBODY,
    picked: Sequence[Hit] | None = None,
    shared: Shared | None = None,
) -> tuple[Recalled, Trace]:
    """`picked` are a chat model's choices, which stand in for the search."""
    asked = request.failure.strip() or request.prompt.strip()
    query = understand(asked, models, previous="" if request.failure.strip() else request.previous) if asked else None
    with reading() as caches:
        found = _find(caches, request, query, conversation, picked)
        seen = _still_seen(caches, request.seen)
    selection = Selection(seen, lambda hit: _unusable(hit, request))
    _add_brief(selection, request, found, conversation)
    in_brief = set(selection.given)
    _add_relevant(
        selection, request, found, Reader(conversation.branch, set(query.terms.tolist()) if query else ()), shared
    )
    given = [
        Given(memory.id, memory.version, memory.source, title_of(memory), memory.id in in_brief)
        for memory in (hit.memory for hit in selection.given.values())
    ]
    candidates = _explain(selection) if request.explain else None
    is_opening = not (request.subagent or selection.has_seen(found.rules))
    notice = _rules_left_out(selection, found.rules, conversation) if is_opening else None
    lacking = "none picked" if picked is not None else "no memories" if query else "no prompt"
    trace = selection.trace(lacking)._replace(weighed=_weighed(selection))
    return Recalled(frame(selection.entries), given, candidates, notice), trace


def opening_brief(caches: Sequence[ProjectCache], request: RecallRequest, conversation: Conversation) -> Selection:
    """The brief alone, entry by entry."""
    selection = Selection((), lambda hit: _unusable(hit, request))
    _add_brief(selection, request, _find(caches, request, None, conversation, None), conversation)
    return selection


def relevant_hits(request: RecallRequest, query: Query, caches: Sequence[ProjectCache]) -> list[Hit]:
    """What a team's server gives, for the caller to rank among its own."""
    return [hit for hit in _judge(caches, request, query).passed if is_usable(hit, request)]


def is_usable(hit: Hit, request: RecallRequest) -> bool:
    return not _unusable(hit, request)


def _find(
    caches: Sequence[ProjectCache],
    request: RecallRequest,
    query: Query | None,
    conversation: Conversation,
    picked: Sequence[Hit] | None,
) -> _Found:
    session, branch, is_news, _ = conversation
    found, freshness = _Found([], [], [], [], [], [], Judged([], [], {})), Freshness(caches)
    for hit in reminders(caches, request.files, request.commands):
        (found.bygone if freshness.is_bygone(hit.memory) else found.cued).append(hit)
    if request.standing or is_news:
        found = found._replace(
            rules=standing_rules(caches),
            stopped=[] if request.subagent else handoffs(caches, session, 1, branch=branch),
            lessons=likely_lessons(caches, only_traps=request.subagent),
        )
    if query and (query.resumes or query.only_time) and not request.failure.strip():
        # People say "yesterday" of the last working day.
        for edges in (query.edges, None) if query.resumes else (query.edges,):
            here = handoffs(caches, session, 1, branch=branch, edges=edges) if branch else []
            if resumed := here + handoffs(caches, session, _MOST_HANDOFFS, edges=edges):
                found = found._replace(resumed=resumed)
                break
    if picked is not None:
        # Read afresh, since one may have been changed or erased while a model was picking.
        hits = refreshed(caches, picked)
        return found._replace(judged=Judged(hits, [t for hit in hits for t in resolved(caches, hit, past=True)], {}))
    return found._replace(judged=_judge(caches, request, query)) if query else found


def _judge(caches: Sequence[ProjectCache], request: RecallRequest, query: Query) -> Judged:
    if request.failure.strip():
        return judge_failure(caches, query, request.failure, request.limit + _SPARE)
    if is_bare(query.text):
        return Judged([], [], {})
    return judge_prompt(caches, query, request.prompt, request.limit + _SPARE)


def _add_brief(selection: Selection, request: RecallRequest, found: _Found, conversation: Conversation) -> None:
    """After the opening, only that which is new and would be in the brief now is added."""
    if not (found.rules or found.stopped or found.lessons):
        return
    reader = Reader(conversation.branch)
    is_news = None if request.standing else conversation.is_news
    room = request.brief_tokens - FRAME_TOKENS
    own = [hit for hit in found.rules if not is_from_file(hit.memory)]
    room -= selection.add(RULES_HEADING, own, reader, room, wanted=is_news)
    # A long rule file must leave room for what no file says.
    learned = (entry(Note(hit), reader, SHORT) for hit in (*found.stopped, *found.lessons[:_LESSONS_WEIGHED]))
    spared = (
        min(request.brief_tokens // 3, cost([HANDOFF_HEADING, LESSONS_HEADING, *learned]))
        if found.rules[len(own) :]
        else 0
    )
    room -= selection.add(RULES_HEADING, found.rules[len(own) :], reader, room - spared, wanted=is_news)
    # A turn can be shortened to its share, and a note cannot.
    share = request.brief_tokens // (3 if any(hit.memory.category for hit in found.stopped) else 8)
    room -= selection.add(HANDOFF_HEADING, found.stopped, reader, min(room, share), wanted=is_news)
    selection.add(LESSONS_HEADING, found.lessons, reader, room, wanted=is_news)


def _add_relevant(
    selection: Selection, request: RecallRequest, found: _Found, reader: Reader, shared: Shared | None
) -> None:
    failed = bool(request.failure.strip())
    heading, (candidates, passed, reasons) = FAILURE_HEADING if failed else PROMPT_HEADING, found.judged
    mine = [*found.rules, *found.lessons, *found.cued, *passed, *candidates]
    theirs, overtaken = shared(mine) if shared else ([], {})

    def joined(own: list[Hit], *, by_cue: bool) -> list[Hit]:
        hits = own + [hit for hit in theirs if ("cue" in hit.parts) == by_cue]
        return sorted((hit for hit in hits if hit.memory.id not in overtaken), key=lambda hit: -hit.score)

    passed, cued = joined(passed, by_cue=False), joined(found.cued, by_cue=True)
    tokens, before = request.tokens - FRAME_TOKENS, len(selection.given)

    def left(most: int) -> int:
        return min(most, request.limit - len(selection.given) + before)

    tokens -= selection.add(HANDOFF_HEADING, found.resumed, Reader(reader.branch), tokens, limit=left(_MOST_HANDOFFS))
    most = left(_MOST_FIXES if failed else request.limit)
    tokens -= selection.add(heading, passed, reader, tokens, limit=most, most_turns=MOST_TURNS)
    # The brief holds the lessons that are worth most, and those must not keep a file's other lessons out.
    selection.leave_out(ACTION_HEADING, [hit for hit in cued if selection.has_seen([hit])], SEEN)
    attached = sum(hit.memory.in_file and bool(hit.memory.cues) for hit in cued)  # Their file applies whole.
    selection.add(ACTION_HEADING, cued, reader, tokens, limit=left(MOST_REMINDERS + attached))
    selection.leave_out(ACTION_HEADING, found.bygone, "it came up once, long ago")
    for hit in candidates:
        selection.note(heading, hit, (reasons | overtaken).get(hit.memory.id, "a better match explains it"))


def _still_seen(caches: Sequence[ProjectCache], seen: Sequence[Seen]) -> set[str]:
    """The ids of those that still say what they said when they were given. A team's are taken to."""
    changed = {
        item.id
        for cache in caches
        for item in seen
        if (memory := cache.memories.get(item.id)) and not cache.same_since(memory) <= item.version <= memory.version
    }
    return {item.id for item in seen} - changed


def _unusable(hit: Hit, request: RecallRequest) -> str:
    if hit.memory.rejected:
        return "the user rejected it"
    if not hit.disputed_by and says_already(request.known, hit.memory):
        return "the instruction files say it already"
    if hit.memory.session == request.session and _is_unchanged_since(hit, request.first_turn):
        return "said in this conversation"
    if request.previous and hit.memory.kind == "episode":
        asked, result = hit.memory.parts.request, hit.memory.parts.result
        if result and asked in request.previous and result[:_RESULT_OPENING] in request.previous:
            return "it is the previous turn"
    return ""


def _is_unchanged_since(hit: Hit, turn: int) -> bool:
    memory = hit.memory
    is_as_said = memory.is_lesson() or memory.kind == "episode" or memory.version - memory.refiled <= 1
    return memory.turn is not None and memory.turn >= turn and is_as_said and not hit.disputed_by


def _rules_left_out(selection: Selection, rules: Sequence[Hit], conversation: Conversation) -> str | None:
    left = [hit.memory for hit in rules if selection.reasons.get(hit.memory.id) == OVER_BUDGET]
    lacking = frozenset(rule.source or "" if is_from_file(rule) else rule.id for rule in left)
    if not (left and conversation.is_untold(lacking)):
        return None
    files = Counter(rule.source for rule in left if is_from_file(rule))
    names = [f"“{shorten(title_of(rule), 50)}” ({rule.id[:SHORT_ID]})" for rule in left if not is_from_file(rule)]
    origin = next(iter(files)) if len(files) == 1 else f"{len(files)} imported files"
    names += [f"{files.total()} from {origin}"] * bool(files)
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return (
        f"The opening brief had no room for {len(left)} of your rules: {', '.join(names[:_MOST_NAMED])}{more}."
        " They still come when they are relevant. See `evolving-memory rules`, or raise `briefTokens`."
    )


def _weighed(selection: Selection) -> list[Weighed]:
    """All that was given and, for each occasion, the best that was not. Turns score higher, so they count apart."""
    found, misses = [], Counter[tuple[str, bool]]()
    for heading, hit in sorted(selection.considered.values(), key=lambda pair: -pair[1].score):
        memory, reason = hit.memory, selection.reasons[hit.memory.id]
        is_turn = memory.kind == "episode"
        misses[heading, is_turn] += bool(reason)
        if not reason or misses[heading, is_turn] <= (_MOST_MISSED_TURNS if is_turn else _MOST_MISSES):
            found.append(Weighed(memory.id, memory.version, _OCCASIONS[heading], round(hit.score, 2), reason))
    return found


def _explain(selection: Selection) -> list[Candidate]:
    return [
        Candidate(
            id=hit.memory.id,
            title=title_of(hit.memory),
            occasion=_OCCASIONS[heading],
            score=round(hit.score, 2),
            parts={name: round(value, 2) for name, value in hit.parts.items()},
            left_out=selection.reasons[hit.memory.id],
        )
        for heading, hit in selection.considered.values()
    ]
