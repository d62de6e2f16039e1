"""Recognises a text where it is told again, so that an erasure takes that too."""

import re
from dataclasses import dataclass

from pipeline.text import is_subsequence, negations, plain, sentences, weight, word_list, words

SHORTEST_WEIGHT = 20
"""The words of a shorter text can meet in one sentence by chance."""

_TOKEN = re.compile(r"[a-z0-9][a-z0-9._-]{6,}[a-z0-9]")
_VERSION = re.compile(r"[a-z]+[-_]?v?\d{1,2}(?:\.\d+)*")


@dataclass(frozen=True)
class Telling:
    text: str
    words: tuple[str, ...]
    marks: frozenset[str]
    """Its made-up names, such as a host's, which are the point of the text wherever they stand."""
    clues: tuple[str, ...]
    """A text that holds none of these is no telling, which is quick to see."""

    @classmethod
    def of(cls, text: str) -> "Telling":
        found, marks = tuple(word_list(text)), _marks(text)
        return cls(text, found, marks, (max(found, key=len), *marks) if found else ())

    def is_in(self, content: str) -> bool:
        lowered = content.casefold()
        if not any(clue in lowered for clue in self.clues):
            return False
        if self.text in plain(content) and words(content).issuperset(self.words):
            return True
        return weight(self.text) >= SHORTEST_WEIGHT and any(map(self._is_restated, sentences(content)))

    def _is_restated(self, sentence: str) -> bool:
        """With its words in their order and nothing negated, or with all its made-up names."""
        if self.marks and self.marks <= _marks(sentence):
            return True
        return negations(sentence) == negations(self.text) and is_subsequence(self.words, word_list(sentence))


def _marks(text: str) -> frozenset[str]:
    mixed = (token for token in _TOKEN.findall(text.casefold()) if re.search("[a-z].*[0-9]|[0-9].*[a-z]", token[:200]))
    return frozenset(token for token in mixed if not _VERSION.fullmatch(token))
