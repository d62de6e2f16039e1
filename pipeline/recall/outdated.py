"""A captured turn without the sentences that facts have taken over, or that no longer hold."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from pipeline.domain.turn import Turn
from pipeline.language.keywords import names, terms
from pipeline.text import plain, sentences, text_length

# An answer lighter than this, to a request that is gone, is an acknowledgement.
_ACKNOWLEDGEMENT = 48
_LATIN = re.compile(r"[A-Za-z]{2,}")


def without(turn: Turn, stated: Collection[str]) -> Turn | None:
    """The turn without these sentences of the request and the result's echoes of them; None if little is left."""
    left = turn.edited(lambda text: _drop(text, stated, echoes=True))
    left = replace(left, request=_drop(turn.request, stated, echoes=False))
    return left if terms(left.request) or text_length(left.result + left.failures()) >= _ACKNOWLEDGEMENT else None


def note_without(note: str, stated: Collection[str]) -> str:
    """A handoff note without its echoes of these sentences. What is left to do claims nothing, so it stays."""
    done, label, left = note.partition("\nLeft: ")
    return f"{_drop(done, stated, echoes=True)}{label}{left}".strip()


def _drop(text: str, stated: Collection[str], *, echoes: bool) -> str:
    kept = []
    for line in text.splitlines():
        said = sentences(line)
        left = [
            one for one in said if not any(_states(one, other) or (echoes and _echoes(one, other)) for other in stated)
        ]
        if left or not said:
            kept.append(line if left == said else " ".join(left))
    return "\n".join(kept).strip()


def _states(sentence: str, stated: str) -> bool:
    sentence, stated = plain(sentence), plain(stated)
    return stated in sentence or sentence in map(plain, sentences(stated))


def _echoes(sentence: str, stated: str) -> bool:
    """It errs towards yes: losing a sentence of an old answer costs less than passing an old value off as current."""
    ours, theirs = set(terms(sentence)), set(terms(stated))
    shared = ours & theirs
    values = names(stated) if stated.isascii() else names(stated) | set(terms(" ".join(_LATIN.findall(stated))))
    return bool(shared) and bool(2 * len(shared) >= min(len(ours), len(theirs)) or shared & values)
