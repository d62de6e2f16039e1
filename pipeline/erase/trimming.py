"""Takes erased sentences out of a memory that stays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.domain.records import Cues, Memory, Repeat, Source, turn_id
from pipeline.domain.turn import Turn
from pipeline.erase.retellings import Retelling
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
    sources: Mapping[str, Sequence[TextMatcher]] = field(default_factory=dict)
    """The turns that the texts came from, each with the matchers of its own, which it may tell in other words."""
    keys: Collection[str | None] = (None,)
    """The erased fact's keys. The same text under another, such as a port's number, is another fact."""
    ids: Collection[str] = ()
    """The erased memories, which others may hold as repeats."""
    sessions: Collection[str] = ()
    """The conversations that are being forgotten."""
    retellings: Mapping[str, Sequence[Retelling]] = field(default_factory=dict)
    made_global: Collection[str] = ()
    """The memories that have left the project to hold everywhere. They lose only what they quote from it."""
    quotes: Collection[tuple[str, str]] = ()
    """A memory's id and the words of an erased repeat, which its sources may quote in another version."""
    splits: dict[tuple[str, str, bool], tuple[str, list[str]]] = field(default_factory=dict)
    """What `matcher` and `sources` made of each string so far. A plan reads most turns twice."""

    def erases(self, repeat: Repeat) -> bool:
        is_lesson = repeat.origin == "distilled" and turn_id(repeat.session or "", repeat.turn or 0) in self.ids
        return is_lesson or repeat.id in self.ids or repeat.session in self.sessions

    def erases_quote(self, memory: Memory, source: Source) -> bool:
        """Whether the user's words that a source keeps were said in something that is erased."""
        is_erased = source.episode in self.ids or source.session in self.sessions
        is_quoted = (memory.id, source.sentence) in self.quotes
        return (is_erased or is_quoted) and source.sentence not in ("", memory.content)

    def trim(self, memory: Memory) -> Trimmed:
        memory, lost = self._without_repeats(memory)
        # A fact that the user worded, and that says more in the same sentence, is a fact of its own.
        is_stated = memory.kind != "episode" and not memory.is_lesson() and not memory.members
        keeps_wording = memory.id in self.made_global or (is_stated and memory.key not in self.keys)
        retellings = self.retellings.get(memory.id, ()) if memory.is_lesson() else ()

        def rest(text: str, *, told_in: str = memory.id, is_quote: bool = False) -> str:
            if not text or (keeps_wording and (not is_quote or text == memory.content)):
                return text
            only_whole = is_stated and (not is_quote or text == memory.content)
            left, sentences = self._split(text, told_in, only_whole)
            for retelling in () if is_quote else retellings:
                left, retold = retelling.split(memory, left)
                sentences = sentences + retold
            lost.extend(sentences)
            return "" if sentences and is_small_talk(left) else left

        def rest_of_quote(source: Source) -> Source:
            told_in = "" if is_stated else source.episode
            return replace(source, sentence=rest(source.sentence, told_in=told_in, is_quote=True))

        body = _rest_of_turn(memory.body, rest) if isinstance(memory.body, Turn) else rest(memory.body)

        def rest_of_cue(cue: str) -> str:
            # A cue is a few words, which may be all that made the lost sentence worth erasing.
            if body != memory.body and any(retelling.has_word(cue) for retelling in retellings):
                lost.append(cue)
                return ""
            return rest(cue)

        left = replace(
            memory,
            body=body,
            title=rest(memory.title),
            summary=rest(memory.summary),
            cues=memory.cues and _rest_of_cues(memory.cues, rest_of_cue),
            repeats=tuple(replace(one, content=text) for one in memory.repeats if (text := rest(one.content))),
            sources=tuple(map(rest_of_quote, memory.sources)),
        )
        return Trimmed(left if lost else memory, list(dict.fromkeys(lost)))

    def _split(self, text: str, turn: str, only_whole: bool) -> tuple[str, list[str]]:
        if (key := (text, turn, only_whole)) not in self.splits:
            lost = []
            for matcher in self.sources.get(turn, ()):
                text, told = matcher.split(text, only_whole=only_whole, paraphrases=True)
                lost += told
            text, copies = self.matcher.split(text, only_whole=only_whole)
            self.splits[key] = text, lost + copies
        return self.splits[key]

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
