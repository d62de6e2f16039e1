"""A captured turn without the sentences that facts have taken over, or that no longer hold."""

import re
from collections.abc import Collection

from pipeline.domain.depths import REQUEST, turn_content, turn_parts
from pipeline.language.keywords import names, terms, topics
from pipeline.text import plain, sentences, text_length

# An answer lighter than this, to a request that is gone, is an acknowledgement.
_ACKNOWLEDGEMENT = 48
_LATIN = re.compile(r"[A-Za-z]{2,}")


def without(content: str, stated: Collection[str]) -> str:
    """The content without these sentences of the request and the result's echoes of them; empty if little is left."""
    request, result, fixes = turn_parts(content)
    left = [_drop(request, stated, echoes=False), *(_drop(part, stated, echoes=True) for part in (result, fixes))]
    if not terms(left[0]) and text_length(left[1] + left[2]) < _ACKNOWLEDGEMENT:
        return ""
    return left[0] if request == content else turn_content(*left)


def without_naming(content: str, value: re.Pattern[str]) -> str:
    """The turn without the sentences that name this value; empty if that leaves no answer."""
    request, result, fixes = (
        _drop(part, [sentence for sentence in sentences(part) if value.search(sentence)], echoes=False)
        for part in turn_parts(content)
    )
    if not content.startswith(REQUEST):
        return request
    return turn_content(request, result, fixes) if text_length(result + fixes) >= _ACKNOWLEDGEMENT else ""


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
    return bool(shared) and bool(2 * len(shared) >= min(len(ours), len(theirs)) or shared & values or topics(shared))
