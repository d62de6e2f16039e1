"""Takes erased sentences out of a memory that stays."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.domain.depths import REQUEST, turn_content, turn_parts
from pipeline.domain.records import Memory, Repeat, lesson_id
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
    """A memory's id and the words of an erased repeat, which its evidence may quote in another version."""

    def erases(self, repeat: Repeat) -> bool:
        return repeat.id in self.ids or (self.session is not None and repeat.session == self.session)

    def trim(self, memory: Memory) -> Trimmed:
        memory, lost = self._without_repeats(memory)
        # A fact that the user worded, and that says more in the same sentence, is a fact of its own.
        is_stated = memory.kind != "episode" and not memory.is_lesson() and not memory.members
        if is_stated and memory.key not in self.keys:
            return Trimmed(memory, lost)
        is_source = memory.id in self.sources or any(
            one.episode in self.sources and memory.id == lesson_id(one.episode) for one in memory.evidence[:1]
        )

        def rest(text: str) -> str:
            if not text:
                return text
            parts = [self.matcher.split(part, only_whole=is_stated, paraphrases=is_source) for part in turn_parts(text)]
            if not any(sentences for _, sentences in parts):
                return text
            lost.extend(sentence for _, sentences in parts for sentence in sentences)
            left = [part for part, _ in parts]
            if all(map(is_small_talk, left)):
                return ""
            return turn_content(*left) if text.startswith(REQUEST) else left[0]

        left = replace(
            memory,
            content=rest(memory.content),
            title=rest(memory.title),
            summary=rest(memory.summary),
            repeats=tuple(replace(one, content=text) for one in memory.repeats if (text := rest(one.content))),
            evidence=tuple(replace(one, sentence=rest(one.sentence)) for one in memory.evidence),
        )
        return Trimmed(left if lost else memory, list(dict.fromkeys(lost)))

    def _without_repeats(self, memory: Memory) -> Trimmed:
        lost = [repeat.content for repeat in memory.repeats if self.erases(repeat)]
        quoting = {
            e for e in memory.evidence if (memory.id, e.sentence) in self.quotes and e.sentence != memory.content
        }
        if not (lost or quoting):
            return Trimmed(memory, [])
        repeats = tuple(repeat for repeat in memory.repeats if not self.erases(repeat))
        evidence = tuple(one for one in memory.evidence if one not in quoting)
        return Trimmed(replace(memory, repeats=repeats, evidence=evidence), lost + sorted(e.sentence for e in quoting))


def is_intact(seen: Memory, stored: object) -> bool:
    """Whether a memory that a model was shown still has those words. An erasure may have taken it, or a sentence."""
    return isinstance(stored, Memory) and all(
        getattr(stored, name) == getattr(seen, name) for name in ("content", "title", "summary")
    )
