"""Names a group of memories by the words that set it apart, when no model has named it."""

from collections import Counter
from collections.abc import Collection, Sequence

from pipeline.domain.records import Memory
from pipeline.index.chunking import passages
from pipeline.language.keywords import terms
from pipeline.language.roles import is_content
from pipeline.language.terms import read_terms
from pipeline.text import shorten

SAMPLE = 24
OPENING_LENGTH = 240
LONGEST_WORD = 24
TITLE_WORDS, SUMMARY_WORDS = 2, 8


def keywords(groups: Sequence[Sequence[Memory]], known: Collection[str] = ()) -> list[list[str]]:
    """For each group, the words that many of its memories have and few others do, but for those of `known` titles."""
    samples = [[_words(memory) for memory in group[:: -(-len(group) // SAMPLE)]] for group in groups]
    spellings = {key: word for sample in samples for words in sample for key, word in words.items()}
    counts = [Counter(key for words in sample for key in words) for sample in samples]
    overall = sum(counts, Counter[str]())
    used = {term.key for title in known for term in read_terms(title)}
    named = []
    for count in counts:
        # A word that only one memory has says nothing about its group.
        least = min(2, max(count.values(), default=0))
        scores = {key: n * n / overall[key] for key, n in count.items() if n >= least and key not in used}
        named.append([spellings[key] for key in sorted(scores, key=lambda key: -scores[key])[:SUMMARY_WORDS]])
    return named


def title_from(words: Sequence[str]) -> str:
    return ", ".join(words[:TITLE_WORDS])


def summary_from(words: Sequence[str]) -> str:
    return ", ".join(words)


def _words(memory: Memory) -> dict[str, str]:
    opening = shorten(" ".join([memory.title, *passages(memory.parts)[:1]]), OPENING_LENGTH)
    return {
        term.key: term.word if term.sort == "word" else term.text
        for term in read_terms(opening.removesuffix("…"))
        if is_content(term) and term.sort != "number" and 1 < len(term.text) <= LONGEST_WORD and terms(term.text)
    }
