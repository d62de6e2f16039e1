"""Works out what a delete erases and what it trims. The preview shows this plan, and the commit carries it out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.domain.jobs import Erase
from pipeline.domain.records import GLOBAL, Memory
from pipeline.erase.patterns import patterns_of, patterns_telling, turns_behind
from pipeline.erase.retellings import SealedIn, find_retellings
from pipeline.erase.trimming import Trimmed, Trimmer
from pipeline.errors import Refused
from pipeline.language.text_matcher import TextMatcher
from pipeline.store.cache import wording
from pipeline.store.history import versions_of
from pipeline.text import plain

if TYPE_CHECKING:
    from pipeline.store.store import Store

Histories = dict[str, list[Memory]]
"""By id, a memory's versions, oldest first."""


@dataclass(frozen=True)
class Search:
    """The search for the copies of some erased memories."""

    trimmer: Trimmer
    projects: set[str] | None
    """Where copies are looked for. None is everywhere."""
    found: set[str]
    """The memories that it trims."""


@dataclass(frozen=True)
class Erasure:
    memories: list[Memory]
    """Those that go whole, those that were named first."""
    trimmed: list[Trimmed]
    """Those that stay, as they will be, and what each loses in any of its versions."""
    derived: list[Memory]
    """Facts from an erased or trimmed turn, and the memory's rivals. They stay until they are deleted themselves."""
    unlisted: list[Memory]
    """Those that would go or be trimmed, had the preview listed them as they are now. They stay."""
    ids: set[str]
    """What must never come back: the erased memories, their repeats, and source turns that are not captured yet."""
    searches: list[Search]

    def touched(self) -> list[Memory]:
        return [*self.memories, *(memory for memory, _ in self.trimmed)]

    def trim(self, version: Memory) -> Memory:
        """What is left of a version of a memory that stays."""
        return _rest(self.searches, version)


def plan_erasure(store: Store, job: Erase) -> Erasure:
    """Memories that are erased together each reach only as far as they would alone, so like ones are planned apart."""
    groups: dict[tuple[frozenset[str], bool], list[list[Memory]]] = defaultdict(list)
    for memory_id in job.named:
        if not isinstance(target := store.find(memory_id), Memory):
            raise Refused(f"There is no memory with the id {memory_id}.")
        if not _is_listed(job, history := versions_of(store.table, [target])[target.id]):
            raise Refused("The memory has been reworded since the preview, so nothing was erased. Preview it again.")
        groups[frozenset(version.project for version in history), _is_fact(history)].append(history)
    return _joined(store, job, [_plan(store, job, targets) for targets in groups.values() or [[]]])


def _joined(store: Store, job: Erase, plans: list[Erasure]) -> Erasure:
    gone = {memory.id: memory for plan in plans for memory in plan.memories}
    searches = [search for plan in plans for search in plan.searches]
    trimmed: dict[str, Trimmed] = {}
    for found in (found for plan in plans for found in plan.trimmed if found.memory.id not in gone):
        if first := trimmed.get(found.memory.id):
            found = Trimmed(_rest(searches, first.memory), list(dict.fromkeys(first.lost + found.lost)))
        trimmed[found.memory.id] = found
    # Between them, two searches may take all that a memory says.
    emptied = store.table.records(Memory, id=[key for key, found in trimmed.items() if not found.memory.content])
    gone |= {memory.id: memory for memory in emptied}
    derived = {m.id: m for plan in plans for m in plan.derived if m.id not in gone and m.id not in trimmed}
    unlisted = {memory.id: memory for plan in plans for memory in plan.unlisted}
    named = set(job.named)
    return Erasure(
        sorted(gone.values(), key=lambda memory: memory.id not in named),
        [found for found in trimmed.values() if found.memory.id not in gone],
        list(derived.values()),
        list(unlisted.values()),
        _ids(store, emptied).union(*(plan.ids for plan in plans)),
        searches,
    )


def _rest(searches: list[Search], memory: Memory) -> Memory:
    for search in searches:
        memory = search.trimmer.trim(memory).memory if memory.id in search.found else memory
    return memory


def _plan(store: Store, job: Erase, targets: list[list[Memory]]) -> Erasure:
    """`targets` has the versions of each named memory."""
    versions = [version for history in targets for version in history]
    homes = {version.project for version in versions} or {job.project or GLOBAL}
    projects = None if GLOBAL in homes else homes
    searched = set(store.count_by_project()) if projects is None else projects
    histories = _within_reach(store, job, searched, versions)
    spared, unlisted = set(job.spare) - {job.id}, {}

    def may_touch(memory: Memory) -> bool:
        if memory.id not in spared and not _is_listed(job, _history(store, histories, memory)):
            unlisted[memory.id] = memory
        return memory.id not in spared and memory.id not in unlisted

    made_global = _made_global(store, projects)
    trimmer = _trimmer(targets, job, histories, made_global, lambda session: _sealed(store, searched, [[session]]))
    gone, trimmed = _select(store, histories, _named(store, job, versions, histories), trimmer, may_touch)
    ids = _ids(store, gone.values())
    if not job.project and any(memory.kind == "episode" for memory in gone.values()):  # It may be another's repeat.
        histories = versions_of(store.table, _sealed(store, searched, [[known] for known in ids])) | histories
    others = {memory_id: history for memory_id, history in (histories | made_global).items() if memory_id not in gone}
    trimmer, quoting = _with_quotes(replace(trimmer, ids=ids), others)
    for memory_id in sorted((quoting | made_global.keys()) - gone.keys()):
        if (found := _trim(trimmer, others[memory_id])).lost and may_touch(others[memory_id][-1]):
            trimmed[memory_id] = found
    staying = [history[-1] for history in histories.values() if history[-1].id not in gone]
    held = {told.id for memory in staying for told in memory.sayings()}
    rivals = {rival for history in targets for rival in _rivals(store, history[-1])}
    changed = ids | trimmed.keys()
    derived = [
        m
        for m in staying
        if m.id not in trimmed
        and (m.id in rivals or m.superseded_by in ids or any(one.episode in changed for one in m.sources))
    ]
    memories = list(gone.values())
    barred = ids | (set(trimmer.sources) - held)
    search = Search(trimmer, projects, set(trimmed))
    return Erasure(memories, list(trimmed.values()), derived, list(unlisted.values()), barred, [search])


def _within_reach(store: Store, job: Erase, projects: set[str], versions: list[Memory]) -> Histories:
    """All that is cached in these projects, and those of their sealed turns that the erasure may touch."""
    named = {version.id for version in versions} | turns_behind(store.table, versions)
    named |= {source.episode for version in versions for source in version.sources}
    phrases = [*_matcher(versions).needs(), *([name] for name in (*named, job.session) if name)]
    labels = {wording(said.content) for version in versions for said in version.sayings()}
    with store.reading(projects) as caches:
        memories = [m for cache in caches for m in (cache.memories.every() if job.project else cache.held.values())]
        for volume in (volume for cache in caches for volume in cache.volumes if not job.project):
            memories += volume.memories(np.union1d(volume.saying(phrases), volume.having("wording", list(labels))))
    return versions_of(store.table, memories)


def _select(
    store: Store, histories: Histories, named: list[Memory], trimmer: Trimmer, may_touch: Callable[[Memory], bool]
) -> tuple[dict[str, Memory], dict[str, Trimmed]]:
    """By id, the memories that go whole and those that lose sentences."""
    gone = {memory.id: memory for memory in named if may_touch(memory)}
    trimmed = {}
    for memory_id, history in histories.items():
        if memory_id in gone or any(version.members for version in history):
            continue
        if (found := _trim(trimmer, history)).lost and may_touch(history[-1]):
            if found.memory.content:
                trimmed[memory_id] = found
            else:
                gone[memory_id] = history[-1]
    gone |= {lesson.id: lesson for lesson in _lessons(gone.values(), histories) if may_touch(lesson)}
    patterns = patterns_of(store.table, gone) + patterns_telling(store.table, histories, trimmer.matcher, trimmed)
    gone |= {pattern.id: pattern for pattern in patterns if may_touch(pattern)}
    return gone, {memory_id: found for memory_id, found in trimmed.items() if memory_id not in gone}


def _named(store: Store, job: Erase, versions: list[Memory], histories: Histories) -> list[Memory]:
    """What the request names: a project, a conversation, or memories with their equal copies."""
    texts = {plain(told.content) for version in versions for told in version.sayings()}
    keys = {None, *(version.key for version in versions)}
    ids = {version.id for version in versions} | turns_behind(store.table, versions)
    return [
        memory
        for *before, memory in histories.values()
        if memory.id in ids
        or (texts and memory.key in keys and plain(memory.content) in texts)
        or job.project == memory.project
        or (job.session and job.session == memory.session)
        # Another conversation may have reworded its lesson since.
        or (job.session and any(was.is_lesson() and was.session == job.session for was in before))
    ]


def _history(store: Store, histories: Histories, memory: Memory) -> list[Memory]:
    return histories.get(memory.id) or versions_of(store.table, [memory])[memory.id]


def _sealed(store: Store, projects: set[str], phrases: Collection[Collection[str]]) -> list[Memory]:
    with store.reading(projects) as caches:
        return [turn for cache in caches for turn in cache.sealed_saying(phrases)]


def _made_global(store: Store, projects: set[str] | None) -> Histories:
    """The global memories that began in these projects."""
    if projects is None:
        return {}
    with store.reading([GLOBAL]) as (cache,):
        memories = list(cache.held.values())
    histories = versions_of(store.table, memories)
    return {
        memory_id: history for memory_id, history in histories.items() if store.resolve(history[0].project) in projects
    }


def _is_fact(versions: list[Memory]) -> bool:
    return all(version.kind == "fact" for version in versions)


def _matcher(versions: list[Memory]) -> TextMatcher:
    texts = {told.content for version in versions for told in version.sayings()}
    texts |= {source.sentence for version in versions for source in version.sources}
    lesson = {text for was in versions if was.is_lesson() for text in (was.title, was.summary, was.content)}
    # Many turns have a sentence in common, such as "All the tests pass now", without being copies of each other.
    return TextMatcher(texts, by_sentence=_is_fact(versions), lesson=lesson)


def _trimmer(
    targets: list[list[Memory]], job: Erase, histories: Histories, made_global: Histories, sealed_in: SealedIn
) -> Trimmer:
    versions = [version for history in targets for version in history]
    sources = defaultdict(list)
    for history in targets:
        matcher = _matcher(history)
        for episode in {source.episode for version in history for source in version.sources}:
            sources[episode].append(matcher)
    began = (history[0] for history in made_global.values() if job.project)
    sessions = {job.session, *(source.session for first in began for source in first.sources)}
    trimmer = Trimmer(
        _matcher(versions),
        sources=dict(sources),
        keys={None, *(version.key for version in versions)},
        sessions=set(filter(None, sessions)),
        made_global=made_global.keys(),
    )
    if not (versions and _is_fact(versions)):
        return trimmer
    retellings = find_retellings(targets, histories.values(), lambda turn: trimmer.trim(turn).memory, sealed_in)
    return replace(trimmer, retellings=retellings)


def _with_quotes(trimmer: Trimmer, staying: Histories) -> tuple[Trimmer, set[str]]:
    """The trimmer with the erased repeats of these memories, and the ids of those that hold such a repeat or quote."""
    versions = [version for history in staying.values() for version in history]
    quotes = {(m.id, repeat.content) for m in versions for repeat in m.repeats if trimmer.erases(repeat)}
    trimmer = replace(trimmer, quotes=quotes)
    quoting = {m.id for m in versions for source in m.sources if trimmer.erases_quote(m, source)}
    return trimmer, quoting | {memory_id for memory_id, _ in quotes}


def _trim(trimmer: Trimmer, history: list[Memory]) -> Trimmed:
    found = [trimmer.trim(version) for version in history]
    return Trimmed(found[-1].memory, list(dict.fromkeys(text for _, lost in reversed(found) for text in lost)))


def _is_listed(job: Erase, history: list[Memory]) -> bool:
    """Whether the preview, if there was one, listed this memory with the content that it has now."""
    if job.listed is None:
        return True
    now = history[-1]
    return any(was.version == job.listed.get(now.id) and was.content == now.content for was in history)


def _ids(store: Store, erased: Collection[Memory]) -> set[str]:
    """Those of these memories and of their repeats."""
    histories = versions_of(store.table, erased).values()
    return {told.id for history in histories for version in history for told in version.sayings()}


def _lessons(erased: Iterable[Memory], histories: Histories) -> list[Memory]:
    """The lessons that were worded from these turns, and their conversations' handoff notes."""
    turns = {told.id: told.session for memory in erased if memory.kind == "episode" for told in memory.sayings()}
    sessions = set(turns.values())

    def is_worded_from_one(lesson: Memory) -> bool:
        # In another conversation it was only said again.
        own = (source.episode for source in lesson.sources if source.session == lesson.session)
        return lesson.session in sessions and (lesson.category == "handoff" or not turns.keys().isdisjoint(own))

    return [
        history[-1] for history in histories.values() if any(m.is_lesson() and is_worded_from_one(m) for m in history)
    ]


def _rivals(store: Store, memory: Memory) -> set[str | None]:
    with store.reading([memory.project]) as (cache,):
        return {memory.superseded_by, *(side for c in cache.conflicts(memory.id) for side in (c.old, c.new))}
