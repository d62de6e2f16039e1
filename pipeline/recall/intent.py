"""What kind of prompt this is: one that says nothing by itself, asks about the past, or takes up earlier work."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pipeline.language.keywords import terms
from pipeline.language.small_talk import is_small_talk
from pipeline.models.calibration import calibration_of
from pipeline.models.serve import Models, Vector
from pipeline.text import text_length, wide_characters

_PAST = re.compile(
    r"\b(?:did|didn't|have|had) (?:we|you|i)\b|\b(?:last time|previously|earlier|remind me|you remember)\b"
    r"|上次|上回|以前|之前(?:是|我|怎|做|说)|当时|当初|记得",
    re.IGNORECASE,
)
_RESUMING = (
    "Where did we leave off?",
    "Continue where we left off.",
    "Pick up from the last session.",
    "What were we working on last time?",
    "What is left to do from yesterday?",
    "上次做到哪了？",
    "接着上次的继续",
    "昨天的工作还剩什么没做完？",
    "我们之前在做什么？",
)
_LIKE_RESUMING, _SURELY_RESUMING = 0.5, 0.75
_LONGEST_RESUMING, _LONGEST_QUESTION = 120, 200


def is_bare(text: str) -> bool:
    """Whether it only agrees, thanks or says to go on. One Chinese character names no subject."""
    return is_small_talk(text) or len(terms(text[:2000])) <= bool(wide_characters(text[:2000]))


def asks_about_the_past(text: str, *, names_a_time: bool) -> bool:
    """A long prompt mostly sets a task, whatever dates and questions it holds."""
    return text_length(text) <= _LONGEST_QUESTION and (names_a_time or bool(_PAST.search(text)))


def asks_to_resume(text: str, vector: Vector, models: Models, *, is_first: bool) -> bool:
    """Whether it asks where earlier work stopped. People put that in too many ways to list, so meanings are compared.

    After a conversation's first prompt, "what now?" is mostly about that conversation.
    """
    needed = _LIKE_RESUMING if is_first else _SURELY_RESUMING
    return text_length(text) <= _LONGEST_RESUMING and float((_resuming(models) @ vector).max()) >= needed


@lru_cache(maxsize=2)
def _resuming(models: Models) -> NDArray[np.float32]:
    return np.array([calibration_of(models).own(models.embed_query(text)) for text in _RESUMING])
