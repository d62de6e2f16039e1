"""A captured turn becomes an episode, and the user's lasting statements in it become facts."""

from functools import partial

from msgspec.structs import replace

from pipeline.domain.jobs import Capture
from pipeline.domain.records import GLOBAL, Memory, Source, Tombstone, derived_id, now, turn_id
from pipeline.domain.trust import TURN_CONFIDENCE, USER_CONFIDENCE
from pipeline.erase.commit import forgotten_ids
from pipeline.language.standing import is_standing
from pipeline.reconcile.admit import admit
from pipeline.reconcile.echo import is_echo
from pipeline.store.draft import Draft


def candidates(job: Capture) -> list[Memory]:
    """The turn's facts, then its episode."""
    episode_id = turn_id(job.session, job.turn)
    said = partial(
        Memory, project=job.project, said_at=job.said_at, session=job.session, turn=job.turn, branch=job.branch
    )
    facts = [
        said(
            id=derived_id(episode_id, number),
            kind="fact",
            body=sentence,
            origin="stated",
            confidence=USER_CONFIDENCE,
            speaker="user",
            standing=is_standing(sentence),
            sources=(Source.of(job.session, job.turn, sentence),),
        )
        for number, sentence in enumerate(job.statements)
    ]
    episode = said(
        id=episode_id,
        kind="episode",
        body=job.parts,
        origin="captured",
        confidence=TURN_CONFIDENCE,
        speaker="assistant",
        expires_at=job.expires_at,
    )
    return [*facts, episode] if job.keep else facts


def take_turn(draft: Draft, job: Capture, run: str | None = None) -> None:
    job = replace(job, project=draft.store.resolve(job.project))
    memories = candidates(job)
    if job.project == GLOBAL or _was_delivered(draft, job, memories, is_live=run is None):
        return
    facts = [memory for memory in memories if memory.kind == "fact"]
    outcomes = {admit(draft, fact, "said by the user", run, entry=_entry_id(fact)).outcome for fact in facts}
    if job.keep and not (outcomes <= {"duplicate"} and is_echo(draft, job)):
        admit(draft, memories[-1], "captured turn", run, entry=_entry_id(memories[-1]))


def _entry_id(said: Memory) -> str:
    """What folds into another memory has no row of its own, so its ledger entry shows that it has come."""
    return derived_id("admitted", said.id)


def reject(draft: Draft, project: str, memory_id: str, cause: str) -> None:
    """What the user said in a turn still holds when its result is wrong; what the model made of it doesn't."""
    facts = draft.linked(Memory, project, ("from", memory_id))
    derived = [fact for fact in facts if fact.speaker != "user" and fact.conversations() == 1]
    # A turn that left no episode may still have saved something.
    wrong = [memory for memory in (draft.get(memory_id), *derived) if isinstance(memory, Memory)]
    if marked := [replace(memory, rejected=True) for memory in wrong if not memory.rejected]:
        draft.change("rejected", cause, "user", *marked)


def _was_delivered(draft: Draft, job: Capture, memories: list[Memory], *, is_live: bool) -> bool:
    """Whether this turn has been taken before, or has been erased."""
    ids = {turn_id(job.session, job.turn), *(memory.id for memory in memories), *map(_entry_id, memories)}
    folded = (old for memory in memories for old in draft.worded(job.project, memory.content))
    if any(repeat.id in ids for old in folded for repeat in old.repeats):
        return True
    wholes = forgotten_ids(project=job.project, session=job.session)
    taken = draft.taken([*ids, *wholes])
    forgotten = draft.store.table.records(Tombstone, id=taken - ids)
    # A tombstone from a clock that ran ahead must not swallow the turns that are really said before its date.
    dates = [tombstone.at for tombstone in forgotten if not (is_live and tombstone.at > now())]
    return bool(taken & ids) or any(job.said_at <= date for date in dates)
