"""The user's operations on rules: what opens a conversation, and in what order. No model is offered them."""

from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict

from pipeline.domain import jobs
from pipeline.domain.records import Memory
from pipeline.errors import Fault
from pipeline.recall.brief import standing_rules
from pipeline.recall.filters import Filter
from pipeline.recall.loaded import says_already
from pipeline.recall.order import last_place, places_after_move
from pipeline.recall.outcome import cache_of
from pipeline.recall.recall import Conversation, RecallRequest, opening_brief
from pipeline.recall.render import (
    HANDOFF_HEADING,
    LESSONS_HEADING,
    RULES_HEADING,
    SHORT,
    Note,
    Reader,
    cost,
    entry,
    frame,
)
from pipeline.recall.selection import OVER_BUDGET
from pipeline.settings import load_settings
from pipeline.text import estimate_tokens, plain
from workers.operations.call import Call
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import ById, Row, marked

MOST_AT_ONCE = 1000

Section = Literal["rule", "handoff", "lesson"]
_SECTIONS: dict[str, Section] = {RULES_HEADING: "rule", HANDOFF_HEADING: "handoff", LESSONS_HEADING: "lesson"}


class Opening(Arguments, frozen=True):
    brief_tokens: Annotated[int, Meta(ge=200, le=20_000)] | None = None
    known: str = ""
    """The text of the agent's instruction files."""


class Item(Row, frozen=True, kw_only=True):
    content: str
    section: Section
    tokens: int
    left_out: str
    """Why the brief goes without it; empty if it is there."""
    no_room: bool
    shortened: bool
    """It is too long to be given in full."""


class Opened(Result, frozen=True):
    rules: list[Item]
    """All of them, in order."""
    others: list[Item]
    """What else the brief has room for."""
    tokens: int
    budget: int
    text: str


@operation("rules")
def list_rules(call: Call, arguments: Opening) -> Opened:
    budget = arguments.brief_tokens or load_settings(call.service.home).brief_tokens
    request = RecallRequest(standing=True, brief_tokens=budget, known=arguments.known)
    with call.reading() as caches:
        brief = opening_brief(caches, request, Conversation(branch=call.caller.branch))
        entries = dict(zip(brief.given, chain.from_iterable(brief.entries.values()), strict=True))
        rules = {hit.memory.id: hit for hit in standing_rules(caches)}
        items = [
            Item(
                **asdict(marked(cache_of(caches, hit.memory), hit.memory)),
                content=hit.memory.content,
                section="rule" if key in rules else _SECTIONS[brief.considered[key][0]],
                tokens=cost([entries.get(key) or entry(Note(hit), Reader(call.caller.branch), SHORT)]),
                left_out=brief.reasons.get(key, ""),
                no_room=brief.reasons.get(key) == OVER_BUDGET,
                shortened=key in entries and len(plain(entries[key])) < len(plain(hit.memory.content)),
            )
            for key, hit in (rules | brief.given).items()
        ]
    text = frame(brief.entries)
    tokens = estimate_tokens(text) if text else 0
    return Opened(rules=items[: len(rules)], others=items[len(rules) :], tokens=tokens, budget=budget, text=text)


class Arranged(Result, frozen=True):
    ids: list[str]
    entry: str | None
    """For `undo`. None if it was all so already."""


class SetRule(Arguments, frozen=True):
    ids: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MOST_AT_ONCE)]
    rule: bool


@operation("set_rule", writes=True)
def set_rule(call: Call, arguments: SetRule) -> Arranged:
    call.check_is_user()
    ids = list(dict.fromkeys(call.find(Memory, given).id for given in arguments.ids))
    job = jobs.SetRule(ids=tuple(ids), rule=arguments.rule, place=last_place(rules_in_order(call)))
    return Arranged(ids=ids, entry=call.submit(job))


class Move(ById, frozen=True):
    before: str | None = None
    """The rule that it goes in front of. Without one, it goes last."""


@operation("move_rule", writes=True)
def move_rule(call: Call, arguments: Move) -> Arranged:
    call.check_is_user()
    rules = rules_in_order(call)
    moved, before = call.find(Memory, arguments.id), call.find(Memory, arguments.before) if arguments.before else None
    for memory in filter(None, (moved, before)):
        if all(rule.id != memory.id for rule in rules):
            raise Fault(f"{memory.id[:8]} is not a rule. `evolving-memory rules` lists them.")
    places = places_after_move(rules, moved, before)
    return Arranged(ids=[moved.id], entry=call.submit(jobs.OrderRules(places=places)))


def rules_in_order(call: Call) -> list[Memory]:
    with call.reading() as caches:
        return [hit.memory for hit in standing_rules(caches)]


class Picks(Arguments, frozen=True):
    text: str
    """The file as it is."""
    ids: Annotated[tuple[str, ...], Meta(max_length=MOST_AT_ONCE)] = ()
    remove: Annotated[tuple[str, ...], Meta(max_length=MOST_AT_ONCE)] = ()
    rules: bool = False
    lessons: bool = False


class Proposed(Result, frozen=True):
    text: str
    notes: list[str]


@operation("section")
def propose_section(call: Call, arguments: Picks) -> Proposed:
    """The file as `rules write` would leave it. With nothing picked, a file without a section gets the rules."""
    from pipeline.exchange.section import KEY_LENGTH, find_section  # They load LanceDB, which set-up must not wait for.
    from pipeline.exchange.written import is_statement, write_section

    call.check_is_user()
    named, section = [call.find(Memory, given) for given in arguments.ids], find_section(arguments.text)
    items = section.items if section else []
    removed = [item for item in items for given in arguments.remove if given[:KEY_LENGTH] == item.key]
    if missing := {given[:KEY_LENGTH] for given in arguments.remove} - {item.key for item in removed}:
        raise Fault(f"The section has no item with the id {min(missing)!r}. Its comment gives each item's id.")
    wants_rules = arguments.rules or not (section or named or arguments.lessons)
    with call.reading() as caches:
        for memory in named:
            if not is_statement(memory):
                raise Fault(f"{memory.id[:8]} is not a rule, lesson or fact that still holds, so it is not written.")
            if cache_of(caches, memory).conflicts(memory.id):
                raise Fault(f"{memory.id[:8]} is disputed. Settle that first: see `evolving-memory conflicts`.")
        # Global memories are personal, and so may be a file such as CLAUDE.local.md. Those go in only by their ids.
        own, is_said = caches[0], partial(says_already, arguments.text)
        bulk = [hit.memory for hit in standing_rules([own])] * wants_rules
        bulk += sorted(Filter(lesson=True).memories(own), key=attrgetter("said_at", "id")) * arguments.lessons
        bulk = [memory for memory in bulk if is_statement(memory) and not (memory.in_file or is_said(memory))]
        disputed = {memory.id for memory in bulk if own.conflicts(memory.id)}
        picked = [*named, *(memory for memory in bulk if memory.id not in disputed)]
        picked = [memory for memory in picked if not memory.id.startswith(tuple(item.key for item in removed))]
        written = write_section(call.service.store.table, caches, arguments.text, picked, removed)
    notes = [f"{memory_id[:8]} is left out, since it is disputed." for memory_id in sorted(disputed)]
    notes += [f"Line {item.line} was edited, and stays. `import` takes the edit back." for item in written.edited]
    return Proposed(text=written.text, notes=notes)
