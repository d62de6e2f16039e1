"""Keeps a project's memories in order, a little at a time. It erases nothing, and picks no side."""

from msgspec import Struct

from pipeline.consolidate import filing
from pipeline.consolidate.proposals import close_lapsed, merged
from pipeline.domain.jobs import Govern
from pipeline.domain.records import GLOBAL, Conflict, Memory, new_id, now
from pipeline.domain.trust import is_the_users
from pipeline.index.chunking import chunk_texts
from pipeline.language.personal import is_personal
from pipeline.language.terms import read_terms
from pipeline.reconcile.admit import LOOK_ALIKE_COSINE, NEIGHBOURS, conflict_between, replaces
from pipeline.reconcile.compare import NEIGHBOUR_COSINE, compare
from pipeline.store.catalog import GOVERNANCE
from pipeline.store.draft import Draft
from pipeline.store.proposing import has_room, propose
from pipeline.text import plain

NOTICED_AT_ONCE = 16
_COMPARED_CHARS = 2000


class Governed(Struct, frozen=True):
    run: str
    filed: int


def govern(draft: Draft, job: Govern) -> Governed:
    run, cache = new_id(), draft.store.cache(draft.store.resolve(job.project))
    if cache.project == GLOBAL:
        return Governed(run, 0)
    is_filing = job.thorough or filing.is_due(cache)
    filed = filing.file_unfiled(draft, cache, run) if is_filing else 0
    close_lapsed(draft, cache, run)
    paths = []
    for ids in job.noticed:
        draft.pause()
        match [m for m in map(draft.get, ids) if isinstance(m, Memory) and _is_open_to_review(m, cache.project)]:
            case [memory] if len(ids) == 1:
                _examine(draft, memory, run)
                paths += [memory.path] * bool(memory.path)
            case [memory, other]:
                _examine_pair(draft, memory, other, run, alike=True)
    if not filed:
        filing.tend_nodes(draft, cache, paths, run)
    filing.tidy_nodes(draft, cache, run)
    return Governed(run, filed)


def _is_open_to_review(memory: Memory, project: str) -> bool:
    return (
        memory.project == project
        and memory.kind == "fact"
        and memory.is_current(now())
        and not memory.rejected
        and memory.category != "handoff"
    )


def _examine(draft: Draft, memory: Memory, run: str) -> None:
    if memory.speaker == "user" and is_personal(memory.content):
        propose(draft, "globalize", memory, run=run)
    for other, cosine in draft.nearest(memory.project, draft.vector(chunk_texts(memory)[0]), ["fact"], NEIGHBOURS):
        memory, other = draft.need(Memory, memory.id), draft.need(Memory, other.id)
        if other.id != memory.id and cosine >= NEIGHBOUR_COSINE and memory.state == "active" and not other.rejected:
            _examine_pair(draft, memory, other, run, alike=cosine >= LOOK_ALIKE_COSINE)


def _examine_pair(draft: Draft, one: Memory, other: Memory, run: str, *, alike: bool) -> None:
    """Two keys may name two subjects, so between those nothing is certain."""
    if draft.linked(Conflict, one.project, ("pair", frozenset((one.id, other.id)))):
        return
    one_subject = not (one.key and other.key) or one.key == other.key
    earlier, later = sorted((one, other), key=Memory.last_said)
    kept, gone = sorted((earlier, later), key=lambda memory: (not is_the_users(memory), -memory.confidence))
    if one_subject and plain(one.content) == plain(other.content):
        draft.change("merged", "equal text", GOVERNANCE, *merged(gone, kept), run=run)
        return
    verdict = compare(earlier.content, later.content, draft.models)
    if verdict in ("conflicts", "corrects"):
        if replaces(later, earlier, verdict):
            propose(draft, "supersede", earlier, later, run=run)
        elif one_subject:
            draft.change("conflict", "they contradict each other", GOVERNANCE, conflict_between(one, other), run=run)
        elif one.is_lesson() or other.is_lesson():
            propose(draft, "dispute", earlier, later, run=run)
    elif has_room(draft, one.project) and (verdict == "same" or (alike and _literals(one) == _literals(other))):
        propose(draft, "merge", gone, kept, run=run)


def _literals(memory: Memory) -> set[str]:
    """Texts that differ in a number, an identifier or a negation are no duplicates, however alike."""
    terms = read_terms(memory.content[:_COMPARED_CHARS])
    return {term.key for term in terms if term.literal or term.sort == "negation"}
