"""Cuts a memory into the pieces that are embedded and searched."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pipeline.domain.records import Memory
from pipeline.domain.turn import Turn
from pipeline.language.keywords import terms
from pipeline.text import shorten, text_length

CHUNKING = 3
"""Raise it whenever the texts or the terms of a memory change: stores then index themselves again."""

CHUNK_LENGTH = 600
_HEADING_LENGTH = 120
_SENTENCE = re.compile(r".*?(?:[。！？；\n]|[.!?](?=\s)|\Z)\s*", re.DOTALL)
_WORD = re.compile(r"\S{1,100}\s{0,100}|\s{1,100}")


def chunk_texts(memory: Memory) -> list[str]:
    """Each passage under the memory's given key and title, then its given summary, then its cues."""
    heading = shorten(" ".join(filter(None, (memory.key, memory.title))), _HEADING_LENGTH)
    texts = passages(memory.parts) + cut(memory.summary)
    return ([f"{heading}\n{text}" if heading else text for text in texts] or [heading]) + cue_texts(memory)


def cue_texts(memory: Memory) -> list[str]:
    """Each is a chunk of its own, since a prompt resembles one kind of request more than it does the lesson."""
    return list(filter(None, (*memory.cues.requests, memory.cues.error))) if memory.cues else []


def is_cue(memory: Memory, chunk: int) -> bool:
    return bool(memory.cues) and chunk >= len(chunk_texts(memory)) - len(cue_texts(memory))


def chunk_terms(text: str) -> NDArray[np.uint32]:
    return np.array(terms(text), dtype=np.uint32)


def passages(turn: Turn) -> list[str]:
    """A turn's labels are left out, or all turns would look alike. Its commands stand alone, for errors to match."""
    return cut(f"{turn.request}\n{turn.result}") + cut(turn.failures())


def cut(text: str) -> list[str]:
    """Pieces of about equal weight that end where sentences do."""
    text = text.strip()
    left = text_length(text)
    if left <= CHUNK_LENGTH:
        return [text] if text else []
    share = left / -(-left // CHUNK_LENGTH)
    pieces, filled = [""], 0
    for span in _spans(text):
        size = text_length(span)
        if filled + size / 2 > share and left > share / 4:
            pieces.append("")
            filled = 0
        pieces[-1] += span
        filled += size
        left -= size
    return [piece.strip() for piece in pieces if piece.strip()]


def _spans(text: str) -> Iterator[str]:
    for sentence in _SENTENCE.findall(text):
        yield from [sentence] if text_length(sentence) <= CHUNK_LENGTH else _WORD.findall(sentence)
