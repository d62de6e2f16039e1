"""The lessons that concern a file that is being read or edited, or a command that is about to run."""

from collections.abc import Callable, Collection, Sequence

from pipeline.domain.records import Memory, now
from pipeline.index.cues import Label, command_labels, command_match, cues_of, file_labels, file_match
from pipeline.language.shell import Words, simple_commands
from pipeline.recall.brief import worth
from pipeline.recall.freshness import Freshness
from pipeline.recall.outcome import cache_of, fact_for
from pipeline.recall.search import Hit, hit_on
from pipeline.store.cache import ProjectCache

MOST_REMINDERS = 3
_MOST_TARGETS = 50
_MOST_A_LABEL = 100


Match = Callable[[Memory], int]
"""How exactly a memory's cues name what the agent is doing; 0 if they don't."""


def reminders(caches: Sequence[ProjectCache], files: Sequence[str], lines: Sequence[str]) -> list[Hit]:
    return labelled(caches, *targets(files, lines))


def targets(files: Sequence[str], lines: Sequence[str]) -> tuple[set[Label], Match]:
    """The labels under which lessons about these files and commands are found, and the test that each must pass."""
    files = files[:_MOST_TARGETS]
    commands = [words for line in lines[:_MOST_TARGETS] for words in simple_commands(line)]
    labels = {*(label for path in files for label in file_labels(path)), *command_labels(commands)}
    return labels, lambda memory: _match(memory, files, commands)


def labelled(caches: Sequence[ProjectCache], labels: Collection[Label], match: Match) -> list[Hit]:
    """Best first: the more exactly a cue names it and the more a lesson is worth, the better."""
    at, freshness, hits = now(), Freshness(caches), []
    for cache in caches:
        for memory_id in {found for label in labels for found in cache.links.latest(label, _MOST_A_LABEL)}:
            memory = cache.memories[memory_id]
            if (cue := match(memory)) and memory.is_current(at):
                memory = fact_for(caches, memory) or memory
                parts = {"cue": float(cue)} | worth(memory, freshness)
                hits.append(hit_on(cache_of(caches, memory), memory, parts))
    return sorted(hits, key=lambda hit: (-round(hit.score, 2), hit.memory.order, hit.memory.id))


def _match(memory: Memory, files: Sequence[str], commands: list[Words]) -> int:
    cues = cues_of(memory)
    by_file = (file_match(cue, path) for cue in cues.files for path in files)
    by_command = (command_match(cue, commands) for cue in cues.commands if commands)
    return min(max((*by_file, *by_command), default=0), 2)
