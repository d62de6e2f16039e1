"""Finds the sentences that repeat a text, and takes them out of a string."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from pipeline.language.keywords import terms
from pipeline.language.small_talk import is_small_talk
from pipeline.text import HAN, negations, sentences, text_length

SHORTEST_PHRASE = 10
"""A text that weighs less, such as "8080", is a copy only where it is a whole sentence."""
SHORTEST_SENTENCE = 20
"""One sentence of a longer text, or a text with words put in, can match by chance if it weighs less."""
MOST_INSERTED, LONGEST_REWORDED = 2, 60
"""In words: how many may be put into a text of at most what length."""
CLUES = 8
FEW_PHRASES = 16
"""Up to this many are looked for one by one, which is quicker than reading a string's words."""

# An identifier is one word, so that "eu-west-1" is not found in "eu-west-1-b", nor "3" in "3.12".
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+(?:[-./:'’][^\W{HAN}]+)*[+#]*")
_CLAUSE_END = re.compile(r"[,;:.!?，；：。！？—\n]")
# The assistant says "your laptop" of the user's "my laptop".
_PERSON = dict.fromkeys(("i", "we", "you", "my", "our", "your", "我", "你", "您", "咱"), "@") | {"们": ""}

Span = tuple[int, int]


@dataclass(frozen=True)
class _Words:
    """A string's words, without case or person."""

    words: list[str]
    spans: list[Span]

    @classmethod
    def of(cls, text: str) -> "_Words":
        found = [(word, at.span()) for at in _WORD.finditer(text) if (word := _normal(at[0]))]
        return cls([word for word, _ in found], [span for _, span in found])

    @cached_property
    def joined(self) -> str:
        return f" {' '.join(self.words)} "

    @cached_property
    def offsets(self) -> list[int]:
        """Where the space before each word lies in `joined`."""
        return [0, *accumulate(len(word) + 1 for word in self.words)]

    @cached_property
    def places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, word in enumerate(self.words):
            places[word].append(place)
        return dict(places)

    @cached_property
    def stems(self) -> set[int]:
        """One for each word that carries meaning."""
        return {found[0] for word in self.places if word != "@" and (found := terms(word))}

    def covers(self, other: "_Words") -> bool:
        """Whether it has most of the other's words that carry meaning, and its every number and made-up name."""
        names = filter(_has_digit, other.places)
        return 2 * len(self.stems & other.stems) > len(other.stems) and all(name in self.places for name in names)


@dataclass(frozen=True)
class _Phrase:
    text: str
    words: _Words
    clues: list[str]
    """Words that a string must contain to hold a copy. They are quick to look for."""

    @classmethod
    def of(cls, text: str) -> "_Phrase":
        words = _Words.of(text)
        clues = sorted((word for word in words.places if word != "@" and "'" not in word), key=len, reverse=True)
        return cls(text, words, clues[:CLUES])

    def verbatim(self, within: _Words) -> Iterator[Span]:
        at, length = 0, len(self.words.words)
        while (at := within.joined.find(self.words.joined, at)) >= 0:
            first = bisect_left(within.offsets, at)
            yield within.spans[first][0], within.spans[first + length - 1][1]
            at += len(self.words.joined) - 1

    def reworded(self, within: _Words) -> Iterator[Span]:
        """With a word or two put in. One with a digit, or one ahead of the subject ("the new bucket"), says more."""
        wanted = self.words.words
        if text_length(self.text) < SHORTEST_SENTENCE or len(wanted) > LONGEST_REWORDED:
            return
        subject = next((place for place, word in enumerate(wanted) if terms(word)), 0)
        for first in within.places.get(wanted[0], ()):
            matched = inserted = 0
            for place, word in enumerate(within.words[first : first + len(wanted) + MOST_INSERTED], first):
                if word == wanted[matched]:
                    matched += 1
                elif inserted == MOST_INSERTED or _has_digit(word) or (matched <= subject and terms(word)):
                    break
                else:
                    inserted += 1
                if matched == len(wanted):
                    yield within.spans[first][0], within.spans[place][1]
                    break

    def is_paraphrased(self, sentence: _Words) -> bool:
        """Whether the sentence says most of the text, and puts no other word in the place of one of the text's."""
        mine, theirs = self.words.stems, sentence.stems
        return sentence.covers(self.words) and (mine <= theirs or theirs <= mine)

    def sums_up(self, sentence: _Words) -> bool:
        """Whether the sentence says most of the text or, in more than a word, little but a part of it."""
        is_part = len(sentence.stems & self.words.stems) > 1 and self.words.covers(sentence)
        return is_part or sentence.covers(self.words)


class TextMatcher:
    """A copy has a text's words in their order, whatever the case and punctuation. Sharing a name makes none.

    With `by_sentence`, each sentence of a text counts by itself too. `lesson` has the title, summary and content of
    a text that a model has distilled, and whose source therefore has other words.
    """

    def __init__(self, texts: Iterable[str] = (), *, by_sentence: bool = True, lesson: Iterable[str] = ()) -> None:
        whole = {text.strip() for text in texts}
        parts = {
            part for text in whole if by_sentence for part in sentences(text) if text_length(part) >= SHORTEST_SENTENCE
        }
        self._phrases = [phrase for phrase in map(_Phrase.of, whole | parts) if phrase.words.words]
        self._lesson = [_Phrase.of(text) for text in lesson if text]

    def needs(self) -> list[Collection[str]]:
        """A string holds a copy only if its `vocabulary` has all the words of one of these."""
        return [phrase.words.places.keys() for phrase in self._phrases]

    def is_in(self, text: str) -> bool:
        return bool(self.split(text)[1])

    def split(self, text: str, *, only_whole: bool = False, paraphrases: bool = False) -> tuple[str, list[str]]:
        """The text without the sentences that hold a copy, and those sentences.

        With `only_whole`, a sentence that says more than the copy stays. `paraphrases` is for a string that is known
        to tell the text, perhaps in other words.
        """
        if not (phrases := self._phrases if paraphrases else self._possible(text)):
            return text, []
        spans = _sentence_spans(text)
        lost = set(_copies(text, spans, phrases, only_whole))
        if paraphrases:
            told = (_Words.of(_without_opening(text[start:end])) for start, end in spans)
            lost |= {n for n, words in enumerate(told) if self._is_paraphrase(words)}
        if not lost:
            return text, []
        return _without(text, spans, lost), [text[slice(*spans[number])] for number in sorted(lost)]

    def _possible(self, text: str) -> list[_Phrase]:
        if len(self._phrases) <= FEW_PHRASES:
            folded = _fold(text)
            return [phrase for phrase in self._phrases if all(clue in folded for clue in phrase.clues)]
        words = vocabulary(text)
        filed = (phrase for word in words & self._filed.keys() for phrase in self._filed[word])
        return [phrase for phrase in filed if phrase.words.places.keys() <= words]

    @cached_property
    def _filed(self) -> dict[str, list[_Phrase]]:
        """Each phrase under the word that it shares with the fewest others."""
        counts = Counter(word for phrase in self._phrases for word in phrase.words.places)
        filed = defaultdict(list)
        for phrase in self._phrases:
            filed[min(phrase.words.places, key=lambda word: (counts[word], -len(word)))].append(phrase)
        return dict(filed)

    def among(self, texts: "Texts") -> set[str]:
        """The names of those that hold a copy."""
        possible = {one for phrase in self._phrases for one in texts.having(phrase.words.places)}
        return {name for name, text in possible if self.is_in(text)}

    def _is_paraphrase(self, sentence: _Words) -> bool:
        is_summed_up = any(phrase.sums_up(sentence) for phrase in self._lesson)
        return is_summed_up or any(phrase.is_paraphrased(sentence) for phrase in self._phrases)


class Texts:
    """Named texts that many matchers search, by their words."""

    def __init__(self, named: Iterable[tuple[str, str]]) -> None:
        self._holders: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for name, text in named:
            for word in vocabulary(text):
                self._holders[word].add((name, text))

    def having(self, words: Iterable[str]) -> set[tuple[str, str]]:
        return set.intersection(*sorted((self._holders[word] for word in words), key=len))


def vocabulary(text: str) -> set[str]:
    """Its distinct words, as a matcher reads them."""
    return set(map(_normal, set(_WORD.findall(text))))


def _copies(text: str, spans: list[Span], phrases: list[_Phrase], only_whole: bool) -> Iterator[int]:
    """The numbers of the sentences that a copy lies in."""
    words, starts = _Words.of(text), [start for start, _ in spans]
    for phrase in phrases:
        verbatim = set(phrase.verbatim(words))
        for start, end in verbatim.union(() if only_whole else phrase.reworded(words)):
            first, last = bisect_right(starts, start) - 1, bisect_left(starts, end) - 1
            if (start, end) not in verbatim and (first != last or negations(text[start:end]) != negations(phrase.text)):
                continue
            if only_whole or text_length(phrase.text) < SHORTEST_PHRASE:
                if _WORD.search(text, starts[first], start) or _WORD.search(text, end, spans[last][1]):
                    continue
            elif _is_denied(text[max(starts[first], start - 40) : start]):
                continue
            yield from range(first, last + 1)


def _without_opening(sentence: str) -> str:
    """The sentence without a first clause such as "Okay,", whose words would pass for another claim."""
    opening, *rest = _CLAUSE_END.split(sentence, maxsplit=1)
    return rest[0] if rest and is_small_talk(opening) and not negations(opening) else sentence


def _is_denied(before: str) -> bool:
    """Whether the words just ahead of a copy turn it into its opposite."""
    return bool(negations(" ".join(_WORD.findall(_CLAUSE_END.split(before)[-1])[-2:])))


def _sentence_spans(text: str) -> list[Span]:
    spans, end = [], 0
    for sentence in sentences(text):
        start = text.index(sentence, end)
        spans.append((start, end := start + len(sentence)))
    return spans


def _without(text: str, spans: list[Span], lost: set[int]) -> str:
    """Where sentences go, the space with the most line breaks stays, so that lines and paragraphs remain apart."""
    kept: list[str] = []
    gaps, end = [], 0
    for number, (start, stop) in enumerate(spans):
        gaps.append(text[end:start])
        if number not in lost:
            kept += [max(reversed(gaps), key=lambda gap: gap.count("\n")) if kept else "", text[start:stop]]
            gaps = []
        end = stop
    return "".join(kept)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=1 << 14)
def _normal(word: str) -> str:
    folded = _fold(word).replace("’", "'")
    return _PERSON.get(folded, folded)


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))
