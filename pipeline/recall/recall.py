"""What is handed to the model before it answers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from pipeline.activity.events import Trace
from pipeline.domain.depths import title_of
from pipeline.domain.records import Memory
from pipeline.models.serve import Models
from pipeline.recall.choose import choose, with_other_sides
from pipeline.recall.gate import Bars, bars_for, judge_failure, judge_prompt
from pipeline.recall.patterns import with_patterns
from pipeline.recall.query import Query, understand
from pipeline.recall.render import (
    FAILURE_HEADING,
    FRAME_TOKENS,
    PROMPT_HEADING,
    RULES_HEADING,
    SUMMARY,
    Entry,
    Note,
    fit,
    frame,
)
from pipeline.recall.search import Hit, refreshed, search
from pipeline.recall.standing import already_known, standing_rules
from pipeline.store.cache import ProjectCache

Reading = Callable[[], AbstractContextManager[Sequence[ProjectCache]]]
Shared = Callable[[Sequence[Hit]], tuple[list[Hit], dict[str, str]]]
"""Given this machine's hits: what a team's server adds, and why some of those must give way to it."""

RULES_TOKENS = 240
_MOST_FIXES = 2
_RESULT_OPENING = 80
# Fetched beyond the limit, to take the place of those that only repeat another.
_SPARE = 4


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
    """The text of AGENTS.md."""
    failure: str = ""
    """The error of a tool call that failed. With it, only a past fix is looked for."""
    limit: Annotated[int, Meta(ge=1, le=20)] = 6
    tokens: Annotated[int, Meta(ge=200, le=20_000)] = 760
    explain: bool = False


class Given(Struct, frozen=True):
    id: str
    version: int
    source: str | None
    title: str
    standing: bool


class Candidate(Struct, frozen=True, kw_only=True):
    id: str
    title: str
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


class _Section(NamedTuple):
    groups: list[list[Note]]
    entries: dict[str, Entry]
    reasons: dict[str, str]


def recall(request: RecallRequest, models: Models, reading: Reading) -> Recalled:
    return traced_recall(request, models, reading)[0]


def traced_recall(
    request: RecallRequest,
    models: Models,
    reading: Reading,
    picked: Sequence[Hit] | None = None,
    shared: Shared | None = None,
) -> tuple[Recalled, Trace]:
    """What is already in the context is taken out last, so that weaker memories never move up into its place."""
    asked = request.failure.strip() or request.prompt.strip()
    query = understand(asked, models, previous="" if request.failure.strip() else request.previous) if asked else None
    with reading() as caches:
        rules = standing_rules(caches) if request.standing else []
        if picked is None:
            hits = search(caches, query, limit=request.limit + _SPARE) if query else []
        else:
            # Read afresh, since one may have been changed or erased while a model was picking.
            hits = refreshed(caches, picked)
        hits = with_patterns(caches, hits, query)
        bars = bars_for(caches) if picked is None else None
    given_rules = _rules(request, rules)
    theirs, overtaken = shared([*rules, *hits]) if shared else ([], {})
    passed, left_out = _passed(request, query, hits, bars) if query else ([], {})
    if theirs:
        passed = sorted((hit for hit in passed + theirs if hit.memory.id not in overtaken), key=lambda hit: -hit.score)
    relevant = _relevant(request, query, passed, given_rules) if query else _Section([], {}, {})
    seen: dict[str, list[int]] = {}
    for item in request.seen:
        seen.setdefault(item.id, []).append(item.version)
    scores, depths = {}, [0, 0, 0]
    heading = FAILURE_HEADING if request.failure.strip() else PROMPT_HEADING
    entries: dict[str, list[str]] = {RULES_HEADING: [], heading: []}
    given = []
    reasons = given_rules.reasons | left_out | overtaken | relevant.reasons
    for name, section in ((RULES_HEADING, given_rules), (heading, relevant)):
        for hit in (note.hit for group in section.groups for note in group):
            memory = hit.memory
            if memory.id not in section.entries:
                reasons[memory.id] = "over the token budget"
            elif _is_seen(memory, seen):
                reasons[memory.id] = "already in the context"
            else:
                reasons[memory.id] = ""
                entries[name].append(section.entries[memory.id].text)
                scores[memory.id] = round(hit.score, 2)
                depths[section.entries[memory.id].depth] += 1
                given.append(Given(memory.id, memory.version, memory.source, title_of(memory), name == RULES_HEADING))
    recalled = Recalled(frame(entries), given, _explain([*rules, *hits, *theirs], reasons) if request.explain else None)
    lacking = "none picked" if picked is not None else "no memories" if query else "no prompt"
    ranked = (note.hit for group in relevant.groups for note in group if note.hit.memory.id in scores)
    parts = {hit.memory.id: {name: round(part, 2) for name, part in hit.parts.items() if part} for hit in ranked}
    return recalled, Trace(len(hits), scores, depths, None if given else _why_nothing(hits, reasons) or lacking, parts)


def relevant_hits(request: RecallRequest, query: Query, caches: Sequence[ProjectCache]) -> list[Hit]:
    """What a team's server gives, for the caller to rank among its own."""
    hits = search(caches, query, limit=request.limit + _SPARE)
    return _passed(request, query, hits, bars_for(caches))[0]


def is_usable(hit: Hit, request: RecallRequest) -> bool:
    return not _unusable(hit, request)


def _is_seen(memory: Memory, seen: dict[str, list[int]]) -> bool:
    """Being filed makes a version but no news, and a new lesson adds none to its turn."""
    if memory.version - memory.refiled == 1 and memory.is_lesson() and memory.sources[0].episode in seen:
        return True
    return any(memory.version - memory.refiled <= version <= memory.version for version in seen.get(memory.id, ()))


def _why_nothing(hits: Sequence[Hit], reasons: dict[str, str]) -> str:
    """The best hit's reason, without its figures. A turn that gave way to its facts takes theirs."""
    ids = (each.memory.id for hit in hits for each in (*hit.facts, hit))
    return next((reasons[memory_id] for memory_id in ids if reasons.get(memory_id)), "").partition(":")[0]


def _rules(request: RecallRequest, rules: Sequence[Hit]) -> _Section:
    reasons, groups, taken = {}, [], set()
    for rule, known in zip(rules, already_known(rules, request.known), strict=True):
        if known and not rule.disputed_by:
            reasons[rule.memory.id] = "AGENTS.md already says it"
        elif rule.memory.id not in taken:
            groups.append([note for note in with_other_sides(rule) if note.hit.memory.id not in taken])
            taken |= {note.hit.memory.id for note in groups[-1]}
    return _Section(groups, fit(groups, set(), RULES_TOKENS, least=SUMMARY), reasons)


def _passed(
    request: RecallRequest, query: Query, hits: Sequence[Hit], bars: Bars | None
) -> tuple[list[Hit], dict[str, str]]:
    reasons = {hit.memory.id: reason for hit in hits if (reason := _unusable(hit, request))}
    usable = [hit for hit in hits if hit.memory.id not in reasons]
    failed = bool(request.failure.strip())
    verdicts = (judge_failure if failed else judge_prompt)(usable, query, bars) if bars else [""] * len(usable)
    reasons |= {hit.memory.id: verdict for hit, verdict in zip(usable, verdicts, strict=True) if verdict}
    return [hit for hit in usable if hit.memory.id not in reasons], reasons


def _relevant(request: RecallRequest, query: Query, passed: Sequence[Hit], rules: _Section) -> _Section:
    limit = min(request.limit, _MOST_FIXES) if request.failure.strip() else request.limit
    groups, passed_over = choose(passed, limit, {*rules.entries, *rules.reasons})
    return _Section(groups, fit(groups, set(query.terms.tolist()), request.tokens - FRAME_TOKENS), passed_over)


def _unusable(hit: Hit, request: RecallRequest) -> str:
    if hit.memory.rejected:
        return "the user rejected it"
    if hit.memory.session == request.session and _is_unchanged_since(hit, request.first_turn):
        return "said in this conversation"
    if request.previous and hit.memory.kind == "episode":
        asked, result = hit.memory.parts.request, hit.memory.parts.result
        if result and asked in request.previous and result[:_RESULT_OPENING] in request.previous:
            return "it is the previous turn"
    return ""


def _is_unchanged_since(hit: Hit, turn: int) -> bool:
    memory = hit.memory
    return (
        memory.turn is not None and memory.turn >= turn and memory.version - memory.refiled <= 1 and not hit.disputed_by
    )


def _explain(hits: Sequence[Hit], reasons: dict[str, str]) -> list[Candidate]:
    return [
        Candidate(
            id=hit.memory.id,
            title=title_of(hit.memory),
            score=round(hit.score, 2),
            parts={name: round(value, 2) for name, value in hit.parts.items()},
            left_out=reasons.get(hit.memory.id, ""),
        )
        for hit in {hit.memory.id: hit for hit in hits}.values()
    ]
