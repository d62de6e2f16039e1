"""Finds an erased fact in the lessons and handoff notes that a chat model wrote from the turns that told it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from pipeline.capture.private import Message, PrivateWords
from pipeline.domain.records import Memory
from pipeline.language.keywords import terms
from pipeline.language.text_matcher import TextMatcher, Texts
from pipeline.text import sentences

_LABELS = "Done Left"
"""Every handoff note has these words."""

SealedIn = Callable[[str], list[Memory]]
"""Gives the sealed turns of a conversation."""


@dataclass(frozen=True)
class Retelling:
    """How the erased text is known in one lesson or handoff note, which has other words for it."""

    exact: TextMatcher
    loose: TextMatcher
    words: frozenset[int]
    """Those of the erased text that the turns no longer have, so that the model can have had them only from it."""

    def has_word(self, text: str) -> bool:
        return not self.words.isdisjoint(terms(text))

    def split(self, memory: Memory, text: str) -> tuple[str, list[str]]:
        """One of the memory's texts without the sentences that retell the erased one, and those sentences."""
        lost = [sentence for sentence in sentences(text) if self._rests_on(memory) or self._tells(memory, sentence)]
        return TextMatcher(lost).split(text, only_whole=True)[0], lost

    def _tells(self, memory: Memory, sentence: str) -> bool:
        if self.exact.split(sentence, paraphrases=True)[1]:
            return True
        # A note is too terse to hold most of a sentence. A lesson that only shares a name teaches something else.
        is_note = memory.category == "handoff"
        return self.has_word(sentence) and (is_note or bool(self.loose.split(sentence, paraphrases=True)[1]))

    def _rests_on(self, lesson: Memory) -> bool:
        """Whether it was made from words of the user's that say nothing but the erased text."""
        quotes = [source.sentence for source in lesson.sources if source.sentence and source.session == lesson.session]
        return bool(quotes) and not any(self.exact.split(quote, only_whole=True)[0] for quote in quotes)


def find_retellings(
    targets: Iterable[Sequence[Memory]],
    histories: Collection[list[Memory]],
    trim: Callable[[Memory], Memory],
    sealed_in: SealedIn,
) -> dict[str, list[Retelling]]:
    """By id, for what was written from a turn that told an erased fact. `targets` has each fact's versions."""
    written = _Written(histories, trim, sealed_in)
    found = defaultdict(list)
    for erased in targets:
        for lesson, retelling in written.retellings(erased):
            found[lesson].append(retelling)
    return dict(found)


class _Written:
    """The lessons and notes, and what will be left of the turns that they were written from."""

    def __init__(
        self, histories: Collection[list[Memory]], trim: Callable[[Memory], Memory], sealed_in: SealedIn
    ) -> None:
        lessons = [versions for history in histories if (versions := [m for m in history if m.is_lesson()])]
        sessions = {lesson.session for versions in lessons for lesson in versions}
        self._lessons = [(versions[-1], {one for m in versions for one in m.sources}) for versions in lessons]
        self._left: dict[str | None, dict[str, str]] = defaultdict(dict)
        self._trimmed: dict[str, Memory] = {}
        self._terms, self._sealed_in, self._left_in = cache(terms), sealed_in, cache(self._read_left)
        for *_, turn in histories:
            if turn.kind == "episode" and turn.session in sessions:
                rest = trim(turn)
                self._left[turn.session][turn.id] = "\n".join(rest.parts.texts())
                self._trimmed |= {turn.id: turn} if rest.body != turn.body else {}
        self._texts = Texts((turn.id, text) for turn in self._trimmed.values() for text in turn.parts.texts())

    def _read_left(self, session: str | None) -> dict[str, str]:
        """A sealed turn that is not among the histories loses nothing."""
        sealed = (turn for turn in (self._sealed_in(session) if session else ()) if turn.session == session)
        return {turn.id: "\n".join(turn.parts.texts()) for turn in sealed} | self._left[session]

    def retellings(self, erased: Sequence[Memory]) -> Iterator[tuple[str, Retelling]]:
        sources = {source for version in erased for source in version.sources}
        texts = {said.content for version in erased for said in version.sayings()}
        quotes = {source.sentence for source in sources}
        told = {source.episode: source.session for source in sources}
        told |= {turn: self._trimmed[turn].session for turn in TextMatcher(texts | quotes).among(self._texts)}
        exact, loose, telling = TextMatcher(texts), TextMatcher(texts, lesson=texts), set(told.values())
        own = _words(texts)
        with_quotes = own | _words(quotes)
        for last, cited in self._lessons:
            if last.category == "handoff" and last.session in telling:
                words, kept = with_quotes, [_LABELS, *self._left_in(last.session).values()]
            elif any(source.episode in told for source in cited):
                words, kept = own, [self._left_in(source.session).get(source.episode, "") for source in cited]
            else:
                continue
            yield last.id, Retelling(exact, loose, words.difference(*map(self._terms, kept)))


def _words(texts: Iterable[str]) -> frozenset[int]:
    return PrivateWords().during(Message("", "\n".join(texts))).telling
