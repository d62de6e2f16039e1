"""The proposals that wait for the user's word, and what accepting or declining each one does."""

from msgspec.structs import replace

from pipeline.domain.jobs import Decide
from pipeline.domain.records import GLOBAL, Head, Memory, Proposal, Suggestion, now
from pipeline.domain.trust import USER_CONFIDENCE
from pipeline.errors import Refused
from pipeline.language.standing import is_standing
from pipeline.reconcile.admit import conflict_between, fresh_conflicts, judge_rivals, superseded
from pipeline.store.cache import ProjectCache
from pipeline.store.catalog import GOVERNANCE, missing_nodes
from pipeline.store.draft import Draft
from pipeline.store.proposing import MOST_OPEN


def open_proposals(cache: ProjectCache) -> list[tuple[Proposal, list[Memory]]]:
    """The proposals that the user can decide now, each with its memories."""
    found = []
    for proposal in map(cache.others.get, cache.links["proposed"]):
        if isinstance(proposal, Proposal):
            memories = [m for m in map(cache.memories.get, proposal.memories) if m]
            if len(memories) == len(proposal.memories) and _applies(proposal, memories):
                found.append((proposal, memories))
    return found


def _applies(proposal: Proposal, memories: list[Memory]) -> bool:
    """Whether it can be decided: not while a memory of it is out of recall, unless the proposal put it there."""
    in_recall = {"erase": [], "reword": memories[:1]}.get(proposal.kind, memories)
    return all(m.project == proposal.project for m in memories) and all(m.is_current(now()) for m in in_recall)


def close_lapsed(draft: Draft, cache: ProjectCache, run: str) -> None:
    """Makes room once the list is full."""
    if cache.links.count("proposed") >= MOST_OPEN:
        live = {proposal.id for proposal, _ in open_proposals(cache)}
        lapsed = [replace(draft.need(Proposal, i), state="lapsed") for i in cache.links["proposed"] if i not in live]
        if lapsed:
            draft.change("lapsed", "a memory is out of recall", GOVERNANCE, *lapsed, run=run)


def decide(draft: Draft, job: Decide) -> str:
    """Returns the ledger entry."""
    proposal = draft.need(Proposal, job.proposal)
    memories = [draft.need(Memory, memory_id) for memory_id in proposal.memories]
    if proposal.state != "open" or not _applies(proposal, memories):
        raise Refused("That proposal is no longer open.")
    if job.accept:
        changes = _accepted(draft, proposal.kind, memories[0], memories[-1])
        return draft.change("accepted", proposal.kind, "user", *changes, replace(proposal, state="accepted"))
    changes = _declined(draft, proposal, memories[0])
    return draft.change("declined", proposal.kind, "user", *changes, replace(proposal, state="declined"))


def _declined(draft: Draft, proposal: Proposal, memory: Memory) -> list[Head]:
    if proposal.archived and memory.state == "archived":
        restored = replace(memory, state="active")
        conflicts = fresh_conflicts(draft, restored, judge_rivals(draft, restored))
        return [restored, *conflicts, *missing_nodes(draft, memory.project, memory.path)]
    return [replace(memory, stale=None)] if proposal.kind == "archive" and memory.stale else []


def merged(gone: Memory, kept: Memory) -> list[Head]:
    """The one that goes stays as superseded, in its own words."""
    expiry = max(gone.expires_at, kept.expires_at) if gone.expires_at and kept.expires_at else None
    kept = replace(
        kept,
        key=kept.key or gone.key,
        confidence=max(gone.confidence, kept.confidence),
        expires_at=expiry,
        pinned=gone.pinned or kept.pinned,
        standing=gone.standing or kept.standing,
        cues=kept.cues or gone.cues,
        sources=tuple(dict.fromkeys(kept.sources + gone.sources)),
    )
    return [kept, superseded(gone, kept)]


def _accepted(draft: Draft, kind: Suggestion, memory: Memory, other: Memory) -> list[Head]:
    match kind:
        case "merge":
            return merged(memory, other)
        case "supersede":
            return [superseded(memory, other)]
        case "dispute":
            return [conflict_between(memory, other)]
        case "archive" | "retire":
            return [replace(memory, state="archived", stale=None)]
        case "pin":
            return [replace(_agreed(memory), pinned=True)]
        case "unpin":
            return [replace(memory, pinned=False)]
        case "standing":
            return [replace(memory, standing=True)]
        case "reword":
            successor = replace(_agreed(other), state="active", pinned=memory.pinned, key=memory.key)
            return [replace(successor, standing=successor.standing or memory.standing), superseded(memory, successor)]
        case "everywhere":
            memory = _agreed(memory)
        case "erase":
            raise Refused("A delete is confirmed with its preview.")
    everywhere = replace(memory, project=GLOBAL, path=())
    rivals = judge_rivals(draft, everywhere)
    if twin := next((old for old, verdict in rivals if verdict == "same"), None):
        return [superseded(memory, twin)]
    left = [conflict.withdrawn() for conflict in draft.conflicts(memory)]
    return [everywhere, *left, *fresh_conflicts(draft, everywhere, rivals)]


def _agreed(memory: Memory) -> Memory:
    """A fact that the user has read and accepted is their own."""
    if memory.kind != "fact" or memory.speaker == "user":
        return memory
    confidence = max(memory.confidence, USER_CONFIDENCE)
    return replace(memory, speaker="user", confidence=confidence, standing=is_standing(memory.content))
