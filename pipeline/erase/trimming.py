"""Takes erased sentences out of a memory that stays."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.domain.records import Cues, Memory, Repeat, Source, turn_id
from pipeline.domain.turn import Turn
from pipeline.language.small_talk import is_small_talk
from pipeline.language.text_matcher import TextMatcher

ERASED = "[erased]"
"""The content of an earlier version that said nothing else."""


class Trimmed(NamedTuple):
    memory: Memory
    """What is left. Its content is empty if it said nothing else."""
    lost: list[str]


@dataclass(frozen=True)
class Trimmer:
    matcher: TextMatcher = field(default_factory=TextMatcher)
    sources: Collection[str] = ()
    """The turns that the text came from. They and their lessons may tell it in other words."""
    keys: Collection[str | None] = (None,)
    """The erased fact's keys. The same text under another, such as a port's number, is another fact."""
    ids: Collection[str] = ()
    """The erased memories, which others may hold as repeats."""
    session: str | None = None
    """The conversation that is being forgotten."""
    quotes: Collection[tuple[str, str]] = ()
    """A memory's id and the words of an erased repeat, which its sources may quote in another version."""

    def erases(self, repeat: Repeat) -> bool:
        is_lesson = repeat.origin == "distilled" and turn_id(repeat.session or "", repeat.turn or 0) in self.ids
        return is_lesson or repeat.id in self.ids or (self.session is not None and repeat.session == self.session)

    def erases_quote(self, memory: Memory, source: Source) -> bool:
        """Whether the user's words that a source keeps were said in something that is erased."""
        is_erased = source.episode in self.ids or (self.session is not None and source.session == self.session)
        is_quoted = (memory.id, source.sentence) in self.quotes
        return (is_erased or is_quoted) and source.sentence not in ("", memory.content)

    def trim(self, memory: Memory) -> Trimmed:
        memory, lost = self._without_repeats(memory)
        # A fact that the user worded, and that says more in the same sentence, is a fact of its own.
        is_stated = memory.kind != "episode" and not memory.is_lesson() and not memory.members
        if is_stated and memory.key not in self.keys:
            return Trimmed(memory, lost)
        is_source = memory.id in self.sources or (
            memory.is_lesson() and any(one.episode in self.sources for one in memory.sources)
        )

        def rest(text: str) -> str:
            left, sentences = (
                self.matcher.split(text, only_whole=is_stated, paraphrases=is_source) if text else ("", [])
            )
            lost.extend(sentences)
            return "" if sentences and is_small_talk(left) else left

        left = replace(
            memory,
            body=_rest_of_turn(memory.body, rest) if isinstance(memory.body, Turn) else rest(memory.body),
            title=rest(memory.title),
            summary=rest(memory.summary),
            cues=memory.cues and _rest_of_cues(memory.cues, rest),
            repeats=tuple(replace(one, content=text) for one in memory.repeats if (text := rest(one.content))),
            sources=tuple(replace(one, sentence=rest(one.sentence)) for one in memory.sources),
        )
        return Trimmed(left if lost else memory, list(dict.fromkeys(lost)))

    def _without_repeats(self, memory: Memory) -> Trimmed:
        lost = [repeat.content for repeat in memory.repeats if self.erases(repeat)]
        quoting = {source for source in memory.sources if self.erases_quote(memory, source)}
        if not (lost or quoting):
            return Trimmed(memory, [])
        repeats = tuple(repeat for repeat in memory.repeats if not self.erases(repeat))
        sources = tuple(one for one in memory.sources if one not in quoting)
        return Trimmed(replace(memory, repeats=repeats, sources=sources), lost + sorted(e.sentence for e in quoting))


def _rest_of_turn(turn: Turn, rest: Callable[[str], str]) -> Turn | str:
    left = turn.edited(rest)
    says_nothing = is_small_talk(left.request) and is_small_talk(left.result) and not left.failures()
    return "" if left != turn and says_nothing else left


def _rest_of_cues(cues: Cues, rest: Callable[[str], str]) -> Cues:
    requests, files, commands = (
        tuple(filter(None, map(rest, each))) for each in (cues.requests, cues.files, cues.commands)
    )
    return Cues(requests=requests, files=files, commands=commands, error=rest(cues.error))


def is_intact(seen: Memory, stored: object) -> bool:
    """Whether a memory that a model was shown still has those words. An erasure may have taken it, or a sentence."""
    return isinstance(stored, Memory) and all(
        getattr(stored, name) == getattr(seen, name) for name in ("body", "title", "summary")
    )
