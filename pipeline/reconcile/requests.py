"""The records for what a model or an MCP client asks, and only the user can grant."""

from msgspec.structs import replace

from pipeline.domain.jobs import Propose
from pipeline.domain.records import Head, Memory, Proposal, Request, new_id, now
from pipeline.domain.trust import ASSISTANT_CONFIDENCE
from pipeline.errors import Refused
from pipeline.store.catalog import GOVERNANCE
from pipeline.store.draft import Draft
from pipeline.store.proposing import MOST_OPEN, has_room, proposal_id


def leave_request(draft: Draft, job: Propose) -> str:
    """Returns the proposal."""
    if draft.by:
        raise Refused("Only the user can do that to a shared memory, and they cannot be asked here.")
    memory = draft.need(Memory, job.id)
    if not has_room(draft, memory.project):
        raise Refused(f"{MOST_OPEN} proposals already wait for the user in `evolving-memory review`.")
    wording = [_proposed_wording(draft, memory, job)] if job.kind == "reword" else []
    proposal = _open_request(draft, job.kind, memory, *wording)
    archived = [replace(memory, state="archived")] if job.archive and memory.state == "active" else []
    proposal = replace(proposal, archived=proposal.archived or bool(archived))
    if archived or proposal != draft.get(proposal.id):
        # Under another actor than the assistant, which could otherwise restore it as its own doing.
        draft.change("proposed", job.kind, GOVERNANCE, *archived, *wording, proposal)
    return proposal.id


def _open_request(draft: Draft, kind: Request, *memories: Memory) -> Proposal:
    """Unlike governance's proposals, one that was decided is opened again, since it has been asked again."""
    ids, project = tuple(memory.id for memory in memories), memories[0].project
    if isinstance(old := draft.get(proposal_id(kind, *memories)), Proposal):
        return replace(old, project=project, state="open", archived=old.archived and old.state == "open")
    return Proposal(id=proposal_id(kind, *memories), project=project, kind=kind, memories=ids)


def awaiting_agreement(draft: Draft, memory: Memory) -> list[Head]:
    """A rule that the user has not seen is an ordinary fact, with a request to make it standing."""
    if not memory.standing:
        return [memory]
    return [replace(memory, standing=False), _open_request(draft, "standing", memory)]


def _proposed_wording(draft: Draft, memory: Memory, job: Propose) -> Memory:
    """A proposal holds no text, so the new wording waits as an archived memory."""
    for known in draft.worded(memory.project, job.content):
        if isinstance(draft.get(proposal_id("reword", memory, known)), Proposal) and known.state == "archived":
            return known
    session, turn = job.said_in or (None, None)
    return Memory(
        id=new_id(),
        project=memory.project,
        kind="fact",
        body=job.content,
        confidence=ASSISTANT_CONFIDENCE,
        state="archived",
        speaker="assistant",
        said_at=now(),
        session=session,
        turn=turn,
    )
