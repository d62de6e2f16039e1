"""Tells which memories an agent has already, in the instruction files that it loads by itself."""

import re
from collections import defaultdict
from functools import lru_cache

from pipeline.domain.records import Memory
from pipeline.language.headed import may_forbid, split_headings
from pipeline.language.keywords import terms
from pipeline.language.redact.values import MARK
from pipeline.language.standing import is_standing
from pipeline.text import NEGATION, is_subsequence, sentences, word_list

_MOST_KNOWN = 300_000
_LINK_TARGET = re.compile(r"(?<=\])\([^()]*\)")

Outline = tuple[bool, tuple[int, ...]]
"""Whether a sentence is negated, and its keywords."""


def says_already(instructions: str, memory: Memory) -> bool:
    """Whether they have each sentence of the memory: its keywords in order, and negated alike."""
    if not instructions or memory.kind == "episode":
        return False
    loaded, (headings, text) = _read(instructions[:_MOST_KNOWN]), split_headings(memory.content)
    # `rules write` puts the headings, or the title, on one line with the text.
    in_one = memory.content if headings else f"{memory.title} {memory.content}" if memory.title else ""
    if in_one and all(map(loaded.has_sentence, sentences(in_one.replace(MARK, " ")))):
        return True
    said = sentences(text.replace(MARK, " "))
    # An order says all by itself. Anything else means what its nearest heading makes of it.
    needed = [*filter(may_forbid, headings), *([] if is_standing(text) else headings[-1:])]
    return all(map(loaded.has_sentence, said)) and all(map(loaded.has_heading, needed))


class _Instructions:
    def __init__(self, text: str) -> None:
        self._sentences = defaultdict[int, list[Outline]](list)
        for outline in set(map(_outline, sentences(text))):
            for word in set(outline[1]):
                self._sentences[word].append(outline)
        self._spelled = _spelled(_LINK_TARGET.sub("", text))

    def has_sentence(self, sentence: str) -> bool:
        negated, words = _outline(sentence)
        if not words:
            return True
        likely = min((self._sentences.get(word, []) for word in words), key=len)
        return any(negated == no and is_subsequence(words, line) for no, line in likely)

    def has_heading(self, heading: str) -> bool:
        """A lead-in may run over several lines."""
        return _spelled(heading.replace(MARK, " ")) in self._spelled


@lru_cache(maxsize=8)
def _read(instructions: str) -> _Instructions:
    """The same text comes with every recall of a conversation."""
    return _Instructions(instructions)


def _outline(sentence: str) -> Outline:
    return bool(NEGATION.search(sentence)), tuple(terms(NEGATION.sub(" ", sentence)))


def _spelled(text: str) -> str:
    return f" {' '.join(word_list(text))} "
