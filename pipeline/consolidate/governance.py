"""Keeps a project's memories in order, a little at a time. It erases nothing, and picks no side."""

from pipeline.consolidate.proposals import close_lapsed, merged
from pipeline.domain.jobs import Govern
from pipeline.domain.records import GLOBAL, Conflict, Memory, new_id, now
from pipeline.domain.trust import is_the_users
from pipeline.index.chunking import chunk_texts
from pipeline.reconcile.admit import NEIGHBOURS, are_one_file, conflict_between, replaces
from pipeline.reconcile.compare import NEIGHBOUR_COSINE, compare
from pipeline.store.catalog import GOVERNANCE, retire_empty_nodes
from pipeline.store.draft import Draft
from pipeline.store.proposing import propose
from pipeline.text import plain

NOTICED_AT_ONCE = 16


def govern(draft: Draft, job: Govern) -> str:
    """Compares the noticed facts with their neighbours, and retires empty catalog nodes. Returns the run."""
    run, cache = new_id(), draft.store.cache(draft.store.resolve(job.project))
    if cache.project == GLOBAL:
        return run
    close_lapsed(draft, cache, run)
    for ids in job.noticed:
        draft.pause()
        match [m for m in map(draft.get, ids) if isinstance(m, Memory) and _is_open_to_review(m, cache.project)]:
            case [memory] if len(ids) == 1:
                _examine(draft, memory, run)
            case [memory, other]:
                _examine_pair(draft, memory, other, run)
    if job.thorough:
        retire_empty_nodes(draft, cache.project, run)
    return run


def _is_open_to_review(memory: Memory, project: str) -> bool:
    return (
        memory.project == project
        and memory.kind == "fact"
        and memory.is_current(now())
        and not memory.rejected
        and memory.category != "handoff"
    )


def _examine(draft: Draft, memory: Memory, run: str) -> None:
    for other, cosine in draft.nearest(memory.project, draft.vector(chunk_texts(memory)[0]), ["fact"], NEIGHBOURS):
        memory, other = draft.need(Memory, memory.id), draft.need(Memory, other.id)
        is_open = all(_is_open_to_review(each, memory.project) for each in (memory, other))
        if other.id != memory.id and cosine >= NEIGHBOUR_COSINE and is_open:
            _examine_pair(draft, memory, other, run)


def _examine_pair(draft: Draft, one: Memory, other: Memory, run: str) -> None:
    """Merges equal text, and opens a conflict or a proposal for the rest. Two keys may name two subjects."""
    if one.only != other.only or (one.only == "branch" and one.branch != other.branch):
        return
    # Merged, a file's line could no longer follow its file.
    if are_one_file(one, other) or ((one.in_file or other.in_file) and plain(one.content) == plain(other.content)):
        return
    if draft.linked(Conflict, one.project, ("pair", frozenset((one.id, other.id)))):
        return
    one_subject = not (one.key and other.key) or one.key == other.key
    earlier, later = sorted((one, other), key=Memory.last_said)
    kept, gone = sorted((earlier, later), key=lambda memory: (not is_the_users(memory), -memory.confidence))
    if one_subject and plain(one.content) == plain(other.content):
        draft.change("merged", "equal text", GOVERNANCE, *merged(gone, kept), run=run)
        return
    if one.is_lesson() or other.is_lesson():  # Judging lessons is the chat model's job.
        return
    verdict = compare(earlier.content, later.content, draft.models)
    if verdict in ("conflicts", "corrects"):
        if replaces(later, earlier, verdict):
            propose(draft, "supersede", earlier, later, run=run)
        elif one_subject:
            draft.change("conflict", "they contradict each other", GOVERNANCE, conflict_between(one, other), run=run)
    elif verdict == "same":
        propose(draft, "merge", gone, kept, run=run)
