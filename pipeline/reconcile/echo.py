"""Tells a turn that only repeats a memory from one that adds to it. When unsure, the turn is kept."""

import re

import Stemmer

from pipeline.domain.jobs import Capture
from pipeline.domain.records import GLOBAL, Kind, Memory
from pipeline.language.wording import QUESTION, any_of
from pipeline.store.draft import Draft
from pipeline.text import is_subsequence, negations, sentences, text_length, word_list
from pipeline.times import local_day

CANDIDATES = 2
KINDS: tuple[tuple[Kind, ...], ...] = ("fact", "pattern"), ("episode",)
MAX_REQUEST_LENGTH = 400
MIN_SHARED_WORDS = 2

# How an assistant introduces what it remembers, and the words that carry no claim. Negations are not among them.
_FILLER = re.compile(
    r"""\b(?:a|an|the|is|are|was|were|be|been|it|its|s|ve|ll|d|m|re|that|this|these|those|there|here|i|me|my|you|your|we
    |us|our|they|of|on|in|at|to|for|from|by|with|as|and|so|do|does|did|has|have|had|can|should|will|just|still|again
    |already|also|yes|sure|ok|okay|right|please|tell|remind\w*|according|based|per|recall\w*|remember\w*|memory
    |memories|notes?|noted|records?|recorded|saved|stored|earlier|previous\w*|last|time|conversations?|sessions?
    |before(?![ ]\w)|mention\w*|said|says?|told|discussed|know|found|answer|currently|use[sd]?|using
    |how|what|which|where)\b
    |(?:^|(?<=[据照按你您我们是，]))之前
    |根据|按照|先前|以前|上次|记忆|记录|记得|笔记|对话|会话|提到|说过|告诉|提醒|仍然|依然|还是|目前|好的|是的|我们|使用|一下|哪个|多少|什么
    |[的了是在我你您就也都还再请用中为]""",
    re.VERBOSE | re.IGNORECASE,
)
_ASKS = any_of(QUESTION.pattern, r"^\W*(?:please )?(?:tell|remind|show)\b|告诉我|提醒我")
_PLEASANTRY = re.compile(
    r"^\W*(?:let me know if|feel free to|(?:is there )?anything else|hope (?:this|that) helps|happy to help)"
    r"|^(?:如果?)?还?有(?:其他|别的|任何)?(?:问题|需要)"
)
_stem = Stemmer.Stemmer("english").stemWords


def is_echo(draft: Draft, job: Capture) -> bool:
    if job.parts.failures() or text_length(job.request) > MAX_REQUEST_LENGTH:
        return False
    told = [sentence for sentence in sentences(job.request) if not _ASKS.search(sentence)]
    answers = [sentence for sentence in sentences(job.result) if not _PLEASANTRY.search(sentence.casefold())]
    claims = [sentence for sentence in (*told, *answers) if _claims(sentence) and sentence not in job.statements]
    if not claims:
        return False
    asked, memories = set(_claims(job.request)), _nearest(draft, job)
    # An answer may reuse the request's words, but what the request itself tells must be known already.
    return all(
        any(_repeats(claim, memory, asked, set() if claim in told else asked) for memory in memories)
        for claim in claims
    )


def _nearest(draft: Draft, job: Capture) -> list[Memory]:
    vector, own = draft.vector(job.result), (job.session, job.turn)
    near = (draft.nearest(project, vector, kinds, CANDIDATES) for project in (job.project, GLOBAL) for kinds in KINDS)
    return [m for found in near for m, _ in found if not m.rejected and (m.session, m.turn) != own]


def _repeats(claim: str, memory: Memory, asked: set[str], reusable: set[str]) -> bool:
    """Whether it gives a whole sentence of the memory, or the part that a question about that memory asks for."""
    cited = {memory.id[:8], memory.id, *_claims(local_day(memory.said_at))}
    held = set(_claims(memory.content))
    said = [word for word in _claims(claim) if word in held or word not in cited]
    # A value from the question, confirmed, is new knowledge.
    if not set(said) <= held | {word for word in reusable if word.isalpha()}:
        return False
    for sentence in (sentence for part in memory.parts.texts() for sentence in sentences(part)):
        stated = _claims(sentence)
        whole = len(stated) >= MIN_SHARED_WORDS and is_subsequence(stated, said)
        if negations(sentence) == negations(claim) and (whole or (asked <= held and is_subsequence(said, stated))):
            return True
    return False


def _claims(text: str) -> list[str]:
    return list(_stem(word_list(_FILLER.sub(" ", text))))
