"""Operations on patterns, and on the skills and guards that come of them."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from pipeline.domain import jobs
from pipeline.domain.depths import title_of
from pipeline.domain.records import Ability, Entry, Memory, Replay, Version, version_id
from pipeline.domain.views import whole
from pipeline.errors import Fault, Refused
from pipeline.evolve.abilities import holds
from pipeline.project import identify
from pipeline.settings import load_settings
from workers.hosts.dsh.home import dsh_home
from workers.hosts.dsh.standalone import standalone_plugin
from workers.operations.call import Call
from workers.operations.catalog import Changed
from workers.operations.declare import Arguments, Result, operation
from workers.operations.reads import Row, marked


class Listing(Arguments, frozen=True):
    all: bool = False
    """Also those that are retired, rejected, rolled back or lapsed."""


class Pattern(Result, frozen=True):
    memory: dict[str, Any]
    evidence: list[Row]


class Patterns(Result, frozen=True):
    patterns: list[Pattern]


@operation("patterns")
def list_patterns(call: Call, arguments: Listing) -> Patterns:
    with call.reading() as caches:
        found = [cache.memories[name] for cache in caches for name in cache.links["pattern"]]
        # A global pattern's evidence is shown only in the project that it came from.
        return Patterns(
            patterns=[
                Pattern(
                    memory=whole(pattern),
                    evidence=[marked(s, s.memories[i]) for i in pattern.members for s in caches if i in s.memories],
                )
                for pattern in sorted(found, key=lambda pattern: pattern.said_at, reverse=True)
                if arguments.all or holds(pattern)
            ]
        )


class Abilities(Result, frozen=True):
    project: str
    abilities: list[dict[str, Any]]


def _shown(call: Call, ability: Ability) -> dict[str, Any]:
    pattern = call.service.store.held(ability.pattern)
    title = title_of(pattern) if isinstance(pattern, Memory) else ""
    replay = ability.replay and msgspec.structs.asdict(ability.replay)
    return msgspec.structs.asdict(ability) | {"replay": replay, "title": title, "resting": not holds(pattern)}


def _labelled(call: Call, label: str) -> list[Ability]:
    with call.reading() as caches:
        found = [cache.others[name] for cache in caches for name in cache.links[label]]
    return [ability for ability in found if isinstance(ability, Ability)]


@operation("abilities")
def list_abilities(call: Call, arguments: Listing) -> Abilities:
    over = () if arguments.all else ("rejected", "rolled back", "lapsed")
    found = [_shown(call, ability) for ability in _labelled(call, "ability") if ability.state not in over]
    return Abilities(project=call.project, abilities=found)


@operation("installed")
def list_installed(call: Call, arguments: Arguments) -> Abilities:
    """What DSH is to use now, as the plugin takes it."""
    fields = ("id", "kind", "name", "when", "text", "command", "unless")
    live = (ability for ability in _labelled(call, "installed") if holds(call.service.store.held(ability.pattern)))
    return Abilities(project=call.project, abilities=[{f: getattr(ability, f) for f in fields} for ability in live])


class Plugin(Result, frozen=True):
    files: dict[str, str]


@operation("abilities_export")
def export_abilities(call: Call, arguments: Arguments) -> Plugin:
    if not (installed := list_installed(call, arguments).abilities):
        raise Fault("This project has no approved skill or guard. `evolving-memory evolve list` shows the proposals.")
    return Plugin(files=standalone_plugin(call.project, installed))


class Show(Arguments, frozen=True):
    id: str
    dsh_home: str | None = None
    """Default: the one that the worker was started with."""


class Step(Result, frozen=True):
    entry: str
    at: datetime
    action: str
    cause: str
    actor: str


class Story(Result, frozen=True):
    ability: dict[str, Any]
    places: list[Any]
    """Where a guard would have fired."""
    history: list[Step]


@operation("ability")
def show_ability(call: Call, arguments: Show) -> Story:
    """A guard is replayed each time. The first replay is a step in its life, and only its counts are kept."""
    ability, table = call.find(Ability, arguments.id), call.service.store.table
    counts, places = _replay(call, ability, arguments.dsh_home) if ability.kind == "guard" else (None, [])
    if counts and (ability.state == "proposed" or not ability.replay) and not call.caller.read_only:
        call.submit(jobs.SetAbilityState(id=ability.id, step="replayed", replay=counts))
        ability = call.find(Ability, ability.id)
    earlier = table.records(Version, id=[version_id(ability.id, number) for number in range(1, ability.version)])
    entries = table.records(Entry, id={ability.entry, *(version.was.entry for version in earlier)})
    steps = [Step(entry=e.id, at=e.at, action=e.action, cause=e.cause, actor=e.actor) for e in entries]
    shown = _shown(call, msgspec.structs.replace(ability, replay=counts))
    return Story(ability=shown, places=places, history=sorted(steps, key=lambda step: step.at))


def _replay(call: Call, guard: Ability, folder: str | None) -> tuple[Replay, list[Any]]:
    from workers.hosts.backfill import Conversation, find_conversations
    from workers.hosts.dsh.replay import replay
    from workers.hosts.history import dsh_logs

    service = call.service
    with service.store.reading([call.project]) as (cache,):
        memories = list(cache.held.values())
    # A folder doesn't tell its project where that was named by EVOLVING_MEMORY_PROJECT.
    sessions = {memory.session for memory in memories}
    # The caller sends the name as UTF-8, which the locale may not be.
    logs = Path(os.fsdecode(folder.encode())) if folder else dsh_home()
    found = find_conversations(dsh_logs(logs), load_settings(service.home), service.activity, identify)
    ours = [
        each
        for each in found
        if isinstance(each, Conversation)
        and (each.header.id in sessions or service.store.resolve(each.caller.project) == call.project)
    ]
    return replay(guard, ours, service.foreground.pause)


class Decide(Arguments, frozen=True):
    id: str
    step: Literal["approved", "rejected", "rolled back"]


@operation("ability_decide", writes=True)
def decide_ability(call: Call, arguments: Decide) -> Changed:
    if call.caller.role != "user":
        raise Refused("Only the user decides on a skill or a guard.")
    return Changed(entry=call.submit(jobs.SetAbilityState(id=call.find(Ability, arguments.id).id, step=arguments.step)))
