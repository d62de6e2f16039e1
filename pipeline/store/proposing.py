"""Opens the proposals that wait for the user's word."""

from msgspec.structs import replace

from pipeline.domain.records import Memory, Proposal, Suggestion, derived_id
from pipeline.store.catalog import GOVERNANCE
from pipeline.store.draft import Draft

MOST_OPEN = 200
"""For each project. Nobody reviews more."""


def proposal_id(kind: Suggestion, *memories: Memory) -> str:
    return derived_id("proposal", kind, sorted(memory.id for memory in memories))


def fresh_proposal(draft: Draft, kind: Suggestion, *memories: Memory) -> Proposal | None:
    """None if it has been proposed before."""
    old = draft.get(proposal_id(kind, *memories))
    if isinstance(old, Proposal):
        return replace(old, state="open") if old.state == "lapsed" else None
    ids = tuple(memory.id for memory in memories)
    return Proposal(id=proposal_id(kind, *memories), project=memories[0].project, kind=kind, memories=ids)


def propose(draft: Draft, kind: Suggestion, *memories: Memory, run: str | None = None) -> None:
    if has_room(draft, memories[0].project) and (proposal := fresh_proposal(draft, kind, *memories)):
        draft.change("proposed", kind, GOVERNANCE, proposal, run=run)


def has_room(draft: Draft, project: str) -> bool:
    return len(draft.linked(Proposal, project, "proposed")) < MOST_OPEN
