"""Tells a turn that only repeats a memory from one that adds to it. When unsure, the turn is kept."""

import re

import Stemmer

from pipeline.queue.jobs import Capture
from pipeline.store.draft import Draft
from pipeline.store.records import GLOBAL, Kind, Memory
from pipeline.text import sentences, weight, words

CANDIDATES = 2
KINDS: tuple[tuple[Kind, ...], ...] = ("fact", "pattern"), ("episode",)
MAX_REQUEST_WEIGHT = 400
MIN_SHARED_WORDS = 2

# How an assistant introduces what it remembers, and the words that carry no claim. Negations are not among them.
_FILLER = re.compile(
    r"""\b(?:a|an|the|is|are|was|were|be|been|it|its|s|ve|ll|d|m|re|that|this|these|those|there|here|i|me|my|you|your|we
    |us|our|they|of|on|in|at|to|for|from|by|with|as|and|so|do|does|did|has|have|had|can|should|will|just|still|again
    |already|also|yes|sure|ok|okay|right|please|tell|remind\w*|according|based|per|recall\w*|remember\w*|memory
    |memories|notes?|noted|records?|recorded|saved|stored|earlier|previous\w*|before|last|time|conversations?|sessions?
    |mention\w*|said|says?|told|discussed|know|found|answer|currently|use[sd]?|using|how|what|which|where)\b
    |根据|按照|之前|先前|以前|上次|记忆|记录|记得|笔记|对话|会话|提到|说过|告诉|提醒|仍然|依然|还是|目前|好的|是的|我们|使用|一下
    |[的了是在我你您就也都还再请用中为]""",
    re.VERBOSE | re.IGNORECASE,
)
_QUESTION = re.compile(r"[?？吗呢]\s*$")
_stem = Stemmer.Stemmer("english").stemWords


def is_echo(draft: Draft, job: Capture) -> bool:
    if job.fixes or weight(job.request) > MAX_REQUEST_WEIGHT:
        return False
    claimed, asked = _claims(job.result), _claims(job.request)
    told = _claims(" ".join(sentence for sentence in sentences(job.request) if not _QUESTION.search(sentence)))
    known: set[str] = set()
    for memory in _nearest(draft, job):
        held = _claims(memory.content)
        # An instruction such as "fix the login test" is news even if its result reads like an earlier turn's.
        if len(claimed & held) >= MIN_SHARED_WORDS and (memory.kind != "episode" or told <= held):
            known |= held | {memory.id[:8], memory.id} | _claims(f"{memory.said_at:%Y-%m-%d}")
            if claimed <= known | _topic(asked):
                return True
    return False


def _nearest(draft: Draft, job: Capture) -> list[Memory]:
    vector = draft.vector(job.result)
    near = [
        pair
        for project in (job.project, GLOBAL)
        for kinds in KINDS
        for pair in draft.nearest(project, vector, kinds, CANDIDATES)
    ]
    return [memory for memory, _ in sorted(near, key=lambda pair: -pair[1]) if not memory.rejected]


def _claims(text: str) -> set[str]:
    return set(_stem(list(words(_FILLER.sub(" ", text)))))


def _topic(asked: set[str]) -> set[str]:
    """An answer may reuse the question's words. A value from the question, confirmed, is new knowledge."""
    return {word for word in asked if word.isalpha()}
