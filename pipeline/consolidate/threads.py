"""Gathers what a chat model needs to understand some turns: the turns before them, and the lessons already known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from pipeline.consolidate.prompt import Said, Thread, known_line
from pipeline.domain.records import GLOBAL, Memory, handoff_id, now, turn_id
from pipeline.recall.reminders import reminders
from pipeline.store.cache import ProjectCache
from pipeline.store.store import Store
from pipeline.text import estimate_tokens

EARLIER_TURNS = 2
NEAREST_A_TURN = 12
TOPICS_SHOWN = 12
CUED_SHOWN = 6
SURELY_SHOWN = 2
"""Of the lessons nearest to each turn, these come before the standing rules."""


def said_in(episode: Memory) -> Said:
    return Said(episode.turn or 0, episode.parts, episode.said_at, episode.branch, episode, episode.agent)


def open_thread(
    store: Store, project: str, session: str, turns: Sequence[Said], may_see: Callable[[str], bool]
) -> Thread:
    """The turns in their conversation, as yet without known lessons. `may_see` is asked about each earlier episode."""
    numbers = range(turns[0].number - EARLIER_TURNS, turns[0].number)
    with store.reading([project]) as (cache,):
        earlier = [episode for number in numbers if (episode := cache.memories.get(turn_id(session, number)))]
        paths = sorted((node.path for node in cache.nodes(())), key=lambda path: (-cache.count_filed(path), path))
        handoff = cache.memories.get(handoff_id(session))
    current = [said_in(episode) for episode in earlier if episode.is_current(now()) and may_see(episode.id)]
    if handoff and not may_see(turn_id(session, handoff.turn or 0)):
        handoff = None
    topics = [path[0] for path in paths[:TOPICS_SHOWN]]
    return Thread(project=project, session=session, turns=turns, earlier=current, handoff=handoff, topics=topics)


def with_known(store: Store, thread: Thread, tokens: int) -> Thread:
    """Adds, within these tokens, the lessons that the turns are most likely to repeat or to change."""
    known: dict[str, Memory] = {}
    at = now()
    with store.reading([thread.project, GLOBAL]) as (cache, everywhere):
        for memory in _candidates(cache, everywhere, thread):
            if memory.id in known or memory.rejected or memory.category == "handoff" or not memory.is_current(at):
                continue
            if (tokens := tokens - estimate_tokens(known_line("m00", memory))) < 0:
                break
            known[memory.id] = memory
    return replace(thread, known=sorted(known.values(), key=lambda memory: (memory.said_at, memory.content)))


def _candidates(cache: ProjectCache, everywhere: ProjectCache, thread: Thread) -> Iterator[Memory]:
    episodes = [thread.episode_id(said.number) for said in (*thread.earlier, *thread.turns)]
    stored = [episode for episode in episodes[len(thread.earlier) :] if episode in cache.memories]
    openings = (cache.index_with(episode).opening(episode) for episode in stored)
    nearest = [cache.index.nearest(vector, ["fact"], NEAREST_A_TURN) for vector in openings]
    ranks = [[cache.memories[near[0]] for near in rank if near] for rank in zip_longest(*nearest)]
    rules = sorted([*cache.standing(), *everywhere.standing()], key=lambda rule: (rule.said_at, rule.content))
    rules = [rule for rule in rules if not rule.in_file]  # There may be hundreds. The nearest are shown.
    own = chain.from_iterable(map(cache.derived_from, episodes))
    return chain(
        own,
        _on_failures(cache, thread),
        *ranks[:SURELY_SHOWN],
        _on_actions(cache, thread),
        reversed(rules),
        *ranks[SURELY_SHOWN:],
    )


def _on_actions(cache: ProjectCache, thread: Thread) -> list[Memory]:
    """The lessons that these turns' commands and edits brought to mind. Unseen, they would be written again."""
    edited, ran = ([target for said in thread.turns for target in said.turn.targets(kind)] for kind in ("edit", "run"))
    return [hit.memory for hit in reminders([cache], edited, ran)[:CUED_SHOWN] if hit.memory.is_lesson()]


def _on_failures(cache: ProjectCache, thread: Thread) -> list[Memory]:
    """The lessons whose cues name a command that failed in these turns, or its error."""
    failed = "\n".join(
        f"{step.target}\n{step.cause}" for said in thread.turns for step in said.turn.steps if step.failed
    )
    cued = ((memory, memory.cues) for memory in cache.held.values() if memory.cues) if failed else ()
    return [memory for memory, cues in cued if any(cue and cue in failed for cue in (*cues.commands, cues.error))]
