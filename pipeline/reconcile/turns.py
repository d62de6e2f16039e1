"""A captured turn becomes an episode, and the user's lasting statements in it become facts."""

from functools import partial

from msgspec.structs import replace

from pipeline.domain.jobs import Capture
from pipeline.domain.records import (
    GLOBAL,
    Entry,
    Memory,
    Source,
    Tombstone,
    Version,
    derived_id,
    now,
    turn_id,
    version_id,
)
from pipeline.domain.trust import TURN_CONFIDENCE, USER_CONFIDENCE
from pipeline.domain.turn import Turn
from pipeline.erase.commit import forgotten_ids
from pipeline.language.changes import withdraws_last
from pipeline.language.cut import share
from pipeline.language.standing import is_standing
from pipeline.reconcile.admit import admit, conflict_between
from pipeline.reconcile.echo import is_echo
from pipeline.store.draft import Draft

RESULT_CHARS = 4000
"""Late answers make a turn's result no longer than this."""


def candidates(job: Capture) -> list[Memory]:
    """The turn's facts, then its episode."""
    episode_id = turn_id(job.session, job.turn)
    said = partial(Memory, project=job.project, said_at=job.said_at, session=job.session, turn=job.turn)
    said = partial(said, branch=job.branch, agent=job.agent)
    facts = [
        said(
            id=derived_id(episode_id, number),
            kind="fact",
            body=sentence,
            origin="stated",
            confidence=USER_CONFIDENCE,
            speaker="user",
            standing=is_standing(sentence),
            only="" if is_standing(sentence) else job.package,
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
    if job.is_late:
        _add_late_answer(draft, job)
        return
    job = replace(job, project=draft.store.resolve(job.project))
    memories = candidates(job)
    if job.project == GLOBAL or _was_delivered(draft, job, memories, is_live=run is None):
        return
    outcomes = {_take_statement(draft, job, memory, run) for memory in memories if memory.kind == "fact"}
    if not job.keep:
        return
    episode = memories[-1]
    _count_again(draft, job, episode, run)
    if not (outcomes <= {"duplicate"} and is_echo(draft, job)):
        admit(draft, episode, "captured turn", run, entry=_entry_id(episode))


def _add_late_answer(draft: Draft, job: Capture) -> None:
    """It makes no episode: a turn that has none may have been kept out or erased."""
    episode = draft.get(turn_id(job.session, job.turn))
    if isinstance(episode, Memory) and isinstance(turn := episode.body, Turn) and job.result not in turn.result:
        room = max(RESULT_CHARS, len(turn.result), len(job.result))
        longer = replace(turn, result="\n\n".join(share(turn.result, job.result, room - 2)))
        draft.change("revised", "the conversation went on", "assistant", replace(episode, body=longer, distilled=False))


def _take_statement(draft: Draft, job: Capture, fact: Memory, run: str | None) -> str:
    """Returns the outcome. "You don't need to any more" disputes the rules of the turn before, and is nothing alone."""
    if not withdraws_last(fact.content):
        return admit(draft, fact, "said by the user", run, entry=_entry_id(fact)).outcome
    earlier = draft.linked(Memory, job.project, ("from", turn_id(job.session, job.turn - 1)))
    if conflicts := [conflict_between(rule, fact) for rule in earlier if rule.standing and rule.is_current(now())]:
        fact = replace(fact, standing=False)
        draft.change("conflict", "said by the user", "user", fact, *conflicts, run=run, entry=_entry_id(fact))
    return "conflict"


def _count_again(draft: Draft, job: Capture, episode: Memory, run: str | None) -> None:
    """A turn that equals one of another conversation gets no episode, so no model sees that it was said again."""
    twins = [old for old in draft.worded(job.project, episode.content) if old.kind == "episode"]
    if not twins or any(twin.session == job.session for twin in twins):
        return
    taught = {m.id: m for twin in twins for m in draft.linked(Memory, job.project, ("from", twin.id))}
    again = [
        replace(lesson, sources=(*lesson.sources, Source.of(job.session, job.turn)))
        for lesson in taught.values()
        if lesson.is_lesson() and lesson.category != "handoff" and lesson.is_current(now())
        if all(source.session != job.session for source in lesson.sources)
    ]
    if again:
        draft.change("said again", "the same turn in another conversation", "user", *again, run=run)


def _entry_id(said: Memory) -> str:
    """What folds into another memory has no row of its own, so its ledger entry shows that it has come."""
    return derived_id("admitted", said.id)


def reject(draft: Draft, project: str, memory_id: str, cause: str) -> None:
    """Marks a memory as wrong, and brings back what it replaced.

    What the user said in a turn still holds when its result is wrong; what the model made of it doesn't.
    """
    facts = draft.linked(Memory, project, ("from", memory_id))
    derived = [fact for fact in facts if fact.speaker != "user" and fact.conversations() == 1]
    # A turn that left no episode may still have saved something.
    wrong = [memory for memory in (draft.get(memory_id), *derived) if isinstance(memory, Memory)]
    if marked := [replace(memory, rejected=True) for memory in wrong if not memory.rejected]:
        restored = [replace(old, state="active", superseded_by=None) for m in marked for old in _replaced_by(draft, m)]
        closed = {conflict.id: conflict.withdrawn() for memory in marked for conflict in draft.conflicts(memory)}
        back = [old for old in restored if old.id not in {memory.id for memory in marked}]
        draft.change("rejected", cause, "user", *marked, *back, *closed.values())


def _replaced_by(draft: Draft, memory: Memory) -> list[Memory]:
    """What gave way to this memory while it held. One that was merged into it says the same, and is just as wrong."""
    if memory.state != "active":
        return []
    table = draft.store.table
    # It may have been made global since.
    first = (row.was for row in table.records(Version, id=version_id(memory.id, 1)))
    projects = {each.project for each in (memory, *first)}
    olds = [old for project in projects for old in draft.linked(Memory, project, ("superseded by", memory.id))]
    entries = table.records(Entry, id={old.entry for old in olds})
    replacements = {entry.id for entry in entries if entry.action == "replaced"}
    return [old for old in olds if old.entry in replacements]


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
