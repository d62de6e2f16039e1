"""Operations that only read. None enters the queue or waits for a job."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict, replace

from pipeline.domain.records import Conflict, Kind, Memory, now
from pipeline.domain.trust import is_rule
from pipeline.domain.views import MOST_ITEMS, Brief, brief, quoted, whole
from pipeline.errors import Fault
from pipeline.recall.deep import DEEP_CANDIDATES, rerank, texts_to_rerank
from pipeline.recall.filters import Filter, Shown
from pipeline.recall.gate import above_chance
from pipeline.recall.outcome import cache_of
from pipeline.recall.query import understand
from pipeline.recall.search import Hit, other_sides, search
from pipeline.store.cache import ProjectCache
from pipeline.store.history import Step, history
from pipeline.text import shorten
from pipeline.times import parse_bound
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation
from workers.operations.pages import PAGE_CHARS, Page, page_of, pages, size_of

STEPS_AT_ONCE = 20
SIDE_LENGTH = 2000
SOME_KEYWORDS = 1.0
"""The keywords' part of a score at which most of the query's words are there, in some form."""


class Search(Arguments, frozen=True):
    query: Annotated[str, Meta(min_length=1)]
    limit: Annotated[int, Meta(ge=1, le=100)] = 10
    deep: Annotated[bool, Meta(description="Slower and more exact")] = False
    include_all_projects: bool = False
    include_expired: bool = False
    include_archived: bool = False
    page: Page | None = None


class Marked(Brief, frozen=True, kw_only=True, omit_defaults=True):
    pinned: bool = False
    unhelpful: bool = False
    disputed_by: tuple[str, ...] = ()


def _marks(memory: Memory, disputed_by: tuple[Memory, ...]) -> dict[str, Any]:
    flags = {name: getattr(memory, name) for name in ("pinned", "unhelpful")}
    return asdict(brief(memory)) | flags | {"disputed_by": tuple(other.id for other in disputed_by[-MOST_ITEMS:])}


class Row(Marked, frozen=True, kw_only=True):
    """A memory in one of the user's lists."""

    version: int
    origin: str
    speaker: str
    agent: str | None
    rule: bool


def _row(memory: Memory, disputed_by: tuple[Memory, ...]) -> dict[str, Any]:
    fields = {name: getattr(memory, name) for name in ("version", "origin", "speaker", "agent")}
    return _marks(memory, disputed_by) | fields | {"rule": is_rule(memory)}


def marked(cache: ProjectCache, memory: Memory) -> Row:
    return Row(**_row(memory, other_sides(cache, memory, now())))


def rival_ids(cache: ProjectCache, memory: Memory) -> tuple[str, ...]:
    return tuple(other.id for other in other_sides(cache, memory, now())[-MOST_ITEMS:])


class Found(Marked, frozen=True, kw_only=True):
    score: float
    author: str | None = None


class Results(Result, frozen=True, omit_defaults=True):
    results: list[Found]
    next_page: int | None = None


@operation("memory_search")
def search_memories(call: Call, arguments: Search) -> Results:
    """Search long-term memory of earlier conversations, in any language. Best first; the last may be unrelated."""
    results, next_page = page_of(map(_found, _search(call, arguments)), arguments.page or 1)
    return Results(results=results, next_page=next_page)


Name = Annotated[str, Meta(max_length=1024)]


class Filtered(Arguments, frozen=True, kw_only=True):
    """The filters that listing and searching share."""

    kind: Kind | None = None
    state: Shown | None = None
    path: tuple[str, ...] = ()
    turns: bool = True
    handoff: bool = False
    lesson: bool = False
    rule: bool = False
    since: str = ""
    until: str = ""
    file: Name = ""
    agent: Name = ""
    source: Name = ""

    def filter(self, state: Shown) -> Filter:
        """`state` holds unless one was given."""
        return Filter(
            **{name: getattr(self, name) for name in ("kind", "path", "turns", "handoff", "lesson", "rule")},
            **{name: getattr(self, name).strip() for name in ("file", "agent", "source")},
            state=self.state or state,
            since=parse_bound(self.since, "since") if self.since else None,
            before=parse_bound(self.until, "until", end=True) if self.until else None,
        )


class Explain(Filtered, frozen=True):
    query: Annotated[str, Meta(min_length=1)]
    limit: Annotated[int, Meta(ge=1, le=100)] = 10
    deep: bool = False
    include_all_projects: bool = False
    include_expired: bool = False
    include_archived: bool = False


class Scored(Row, frozen=True, kw_only=True):
    score: float
    parts: dict[str, float]


class Explained(Result, frozen=True):
    results: list[Scored]


@operation("explain")
def explain_search(call: Call, arguments: Explain) -> Explained:
    """The user's search, which takes filters and tells each signal's part in a score."""
    return Explained(results=list(map(_scored, _filtered(call, arguments))))


class Sifted(Result, frozen=True):
    matches: list[Scored]
    rest: list[Scored]


@operation("sift")
def sift_search(call: Call, arguments: Explain) -> Sifted:
    """As `explain`, with what matches set apart. What has the words as typed matches, however it ranks."""
    literal, ranked = _filtered(call, arguments, words=arguments.query), _filtered(call, arguments)
    with call.service.foreground():
        query = understand(arguments.query, call.service.models)
        with call.reading(everywhere=arguments.include_all_projects) as caches:
            close = {hit.memory.id for hit in above_chance(caches, query, ranked)}
    matches = {hit.memory.id: hit for hit in literal}
    for hit in ranked:
        if hit.memory.id in matches or hit.memory.id in close or hit.parts["keywords"] >= SOME_KEYWORDS:
            matches[hit.memory.id] = hit
    rest = [_scored(hit) for hit in ranked if hit.memory.id not in matches]
    best = sorted(list(matches.values())[: arguments.limit], key=lambda hit: -hit.score)
    return Sifted(matches=list(map(_scored, best)), rest=rest)


def _filtered(call: Call, arguments: Explain, words: str = "") -> list[Hit]:
    if arguments.state not in (None, "active"):
        arguments = replace(arguments, include_expired=True, include_archived=True)
    return _search(call, arguments, replace(arguments.filter("any"), words=words))


def _scored(hit: Hit) -> Scored:
    return Scored(**_row(hit.memory, hit.disputed_by), score=round(hit.score, 4), parts=hit.parts)


def _search(call: Call, arguments: Search | Explain, only: Filter | None = None) -> list[Hit]:
    with call.service.foreground():
        query = understand(arguments.query, call.service.models)
        with call.reading(everywhere=arguments.include_all_projects) as caches:
            hits = search(
                caches,
                query,
                limit=max(arguments.limit, DEEP_CANDIDATES) if arguments.deep else arguments.limit,
                include_expired=arguments.include_expired,
                include_archived=arguments.include_archived,
                only=only,
            )
            texts = texts_to_rerank(caches, hits) if arguments.deep else []
        return rerank(query, hits, texts, call.service.models)[: arguments.limit] if arguments.deep else hits


def _found(hit: Hit) -> Found:
    return Found(**_marks(hit.memory, hit.disputed_by), score=round(hit.score, 4), author=hit.memory.author)


class ById(Arguments, frozen=True):
    id: str


class Get(ById, frozen=True):
    before: Annotated[int, Meta(ge=1, description="A result's nextBefore, for earlier history")] | None = None


@operation("memory_get")
def get_memory(call: Call, arguments: Get) -> dict[str, Any]:
    """Read one memory in full, with its latest history."""
    memory = call.find(Memory, arguments.id)
    if arguments.before:
        return {"id": memory.id} | _history_page(call, memory, min(arguments.before, memory.version + 1))
    call.afterwards.append(lambda: call.service.usage.note_used([memory.id]))
    return with_history(call, memory)


@operation("parts")
def read_parts(call: Call, arguments: ById) -> dict[str, str]:
    """The texts of a captured turn, each by itself. Any other memory has none."""
    turn = call.find(Memory, arguments.id).body
    return (
        {} if isinstance(turn, str) else {"request": turn.request, "result": turn.result, "commands": turn.failures()}
    )


def with_history(call: Call, memory: Memory) -> dict[str, Any]:
    with call.reading() as caches:
        conflicts = [cache.subject(memory).conflict().id for cache in caches if cache.conflicts(memory.id)]
    page = _history_page(call, memory, memory.version + 1)
    if size_of(page["history"]) > PAGE_CHARS:  # One long step, which would double the result.
        page = {"history": [], "nextBefore": memory.version + 1}
    return whole(memory) | {"conflicts": conflicts} | page


def _history_page(call: Call, memory: Memory, before: int) -> dict[str, Any]:
    """The latest steps before that version, oldest first."""
    numbers = range(max(before - STEPS_AT_ONCE, 1), before)
    is_visible = visible_to_model(call) if call.caller.role != "user" else lambda project: True
    steps: list[Step] = next(pages(reversed(history(call.service.store, memory, numbers, is_visible))), [])
    return {"history": steps[::-1]} | ({"nextBefore": steps[-1].version} if steps and steps[-1].version > 1 else {})


def visible_to_model(call: Call) -> Callable[[str], bool]:
    """Its own project, under any id that was merged into it, and what is global."""
    return lambda project: call.service.store.resolve(project) in call.scope


class Dispute(Result, frozen=True, omit_defaults=True):
    id: str
    old: dict[str, Any]
    new: dict[str, Any]
    others: tuple[dict[str, Any], ...] = ()
    """The latest of the subject's further values. Keeping one side retires them too."""
    other_count: int = 0


class Disputes(Result, frozen=True, omit_defaults=True):
    conflicts: list[Dispute]
    next_page: int | None = None


class Paged(Arguments, frozen=True):
    page: Page | None = None


@operation("memory_conflicts")
def list_conflicts(call: Call, arguments: Paged) -> Disputes:
    """List the subjects on which memories contradict each other."""
    with call.reading() as caches:
        disputes = (dispute(cache, conflict) for cache in caches for conflict in cache.conflicts())
        brief_ones = (replace(each, old=_side(each.old), new=_side(each.new)) for each in disputes)
        conflicts, next_page = page_of(brief_ones, arguments.page or 1)
    return Disputes(conflicts=conflicts, next_page=next_page)


def dispute(cache: ProjectCache, conflict: Conflict) -> Dispute:
    old, new = cache.memories[conflict.old], cache.memories[conflict.new]
    others = [memory for memory in cache.subject(new).memories if memory.id not in (old.id, new.id)]
    shown = tuple({"id": m.id, "saidAt": m.said_at, "summary": quoted(m.content)} for m in others[:MOST_ITEMS])
    return Dispute(id=conflict.id, old=whole(old), new=whole(new), others=shown, other_count=len(others))


def _side(memory: dict[str, Any]) -> dict[str, Any]:
    """Enough to decide by; `memory_get` has the rest."""
    long = [name for name in ("content", "summary") if len(memory[name]) > SIDE_LENGTH]
    cut = {name: shorten(memory[name], SIDE_LENGTH) for name in long} | ({"shortened": True} if long else {})
    return {name: value for name, value in memory.items() if name not in ("sources", "repeats", "extra")} | cut


class Listing(Filtered, frozen=True):
    all: bool = False
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] = 30


class Listed(Result, frozen=True):
    memories: list[Row]
    total: int
    turns: int
    """How many more would match, if turns and handoff notes were not left out."""


@operation("list")
def list_memories(call: Call, arguments: Listing) -> Listed:
    wanted = arguments.filter("active")
    with call.reading(everywhere=arguments.all) as caches:
        newest, total = wanted.newest(caches, arguments.offset + arguments.limit)
        shown = [marked(cache_of(caches, memory), memory) for memory in newest[arguments.offset :]]
        turns = 0 if wanted.turns else replace(wanted, turns=True).count(caches) - total
    return Listed(memories=shown, total=total, turns=turns)


class Conversation(Result, frozen=True):
    recalled: list[Row]
    kept: list[Row]


@operation("session")
def describe_session(call: Call, arguments: Arguments) -> Conversation:
    if (session := call.caller.session) is None:
        raise Fault("This needs a conversation.")
    ids = call.service.activity.recalled_in(session)
    with call.reading() as caches:
        recalled = [
            marked(cache, cache.memories[known]) for known in ids for cache in caches if known in cache.memories
        ]
        kept = [marked(cache, memory) for cache in caches for memory in Filter(session=session).memories(cache)]
    return Conversation(recalled=recalled, kept=kept)
