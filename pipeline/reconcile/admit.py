"""Lets a new memory in: as new, as a duplicate, as a replacement or in conflict."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.records import GLOBAL, UNKNOWN_TIME, Conflict, Head, Memory, Repeat, Source, new_id, now
from pipeline.domain.trust import is_rule, is_the_users
from pipeline.index.chunking import chunk_texts
from pipeline.language.changes import withdraws_last
from pipeline.language.personal import is_personal
from pipeline.reconcile.compare import NEIGHBOUR_COSINE, compare
from pipeline.reconcile.requests import awaiting_agreement
from pipeline.store.catalog import missing_nodes
from pipeline.store.draft import Draft
from pipeline.store.subjects import MOST_PAIRS, strength

MARGIN = 0.15
TRUNKS = (None, "main", "master", "trunk", "develop", "dev")
NEIGHBOURS = 6
LOOK_ALIKE_COSINE = 0.93
REPEATS_KEPT = 20
"""Older repeats stay in the memory's earlier versions."""

Verdict = Literal["same", "conflicts", "corrects", "corrected"]
"""`corrected`: the new memory's date is wrong, and the stored one names it as the old value."""


class Admitted(Struct, frozen=True, rename="camel"):
    id: str
    outcome: Literal["created", "duplicate", "replaced", "conflict"]
    conflict_id: str | None = None


def admit(
    draft: Draft,
    new: Memory,
    cause: str,
    run: str | None = None,
    *,
    fold: bool = True,
    entry: str | None = None,
    judged: Collection[str] = (),
    may_stand: bool = True,
) -> Admitted:
    """`entry` is the id for its ledger entry. `judged` are the memories that a chat model has compared it with."""
    rivals, look_alike = _judge_neighbours(draft, new)
    twin = next((old for old, verdict in rivals if verdict == "same"), None)
    if twin and not fold:
        return Admitted(twin.id, "duplicate")
    memory = _folded(twin, new) if twin else new
    opposed = [(old, verdict) for old, verdict in rivals if verdict != "same" and not new.is_expired(now())]
    opposed = [(old, verdict) for old, verdict in opposed if old.id not in judged]
    if elsewhere := [old.id for old, _ in opposed if not _reaches(new, old)]:
        opposed = [(old, verdict) for old, verdict in opposed if old.id not in elsewhere]
        memory = memory if twin else replace(_placed(memory), related=(*memory.related, *elsewhere))
    retired, disputed, successor = _contest(memory, opposed)
    if retired:
        retired, disputed, successor = _contest(memory, [*opposed, *_further_rivals(draft, memory, retired, rivals)])
    changed: list[Head] = [superseded(old, memory) for old in retired]
    if twin:
        # Whatever else it opposes was settled, or put in dispute, when the twin came in.
        admitted = Admitted(memory.id, "duplicate")
    elif successor:
        memory, changed = superseded(memory, successor), []
        admitted = Admitted(memory.id, "replaced")
    elif disputed:
        conflicts = [conflict_between(old, memory) for old in _strongest(disputed)]
        changed += conflicts
        admitted = Admitted(memory.id, "conflict", conflicts[0].id)
    else:
        admitted = Admitted(memory.id, "replaced" if retired else "created")
    changed += missing_nodes(draft, memory.project, memory.path)
    heir = in_place_of(memory, retired) if new.speaker == "user" and not successor else memory
    own = [heir] if may_stand or memory.standing else awaiting_agreement(draft, heir)
    draft.change(admitted.outcome, cause, new.speaker, *own, *changed, run=run, entry=entry)
    if admitted.outcome == "created" and new.project != GLOBAL:
        if new.kind == "fact" and new.speaker == "user" and is_personal(new.content):
            draft.noticed[new.project].append((new.id,))
        elif look_alike and not new.is_lesson():
            draft.noticed[new.project].append((new.id, look_alike.id))
    return admitted


def in_place_of(new: Memory, olds: Iterable[Memory]) -> Memory:
    """What the user puts in the place of a rule is a rule too, whatever its wording, and has the same position."""
    rules = list(filter(is_rule, olds))
    if not rules or new.demoted or withdraws_last(new.content):
        return new
    place = min((rule.place for rule in rules if rule.place is not None), default=new.place)
    return replace(new, standing=True, place=place, speaker="user" if new.speaker == "assistant" else new.speaker)


def holds_everywhere(new: Memory, old: Memory) -> bool:
    """Whether the new memory holds wherever the old one does, and so can take its place."""
    if new.only == "branch":
        return new.branch in (*TRUNKS, old.branch)
    return new.only in ("", old.only)


def _reaches(new: Memory, old: Memory) -> bool:
    return holds_everywhere(new, old) and holds_everywhere(_placed(new), old)


def _placed(memory: Memory) -> Memory:
    """A statement about the code that was made on a side branch may be true only there."""
    is_aside = memory.origin == "stated" and not memory.standing and memory.branch not in TRUNKS
    return replace(memory, only="branch") if is_aside else memory


def judge_rivals(draft: Draft, new: Memory) -> list[tuple[Memory, Verdict]]:
    """The current memories of the same scope and kind that say the same as this one, or oppose it."""
    return _judge_neighbours(draft, new)[0]


def _judge_neighbours(draft: Draft, new: Memory) -> tuple[list[tuple[Memory, Verdict]], Memory | None]:
    """The rivals, and the nearest memory if it is so alike that governance should have a second look."""

    def comparable(old: Memory) -> bool:
        # A key that the model made up must not get its claim past what the user said.
        challenges = new.speaker == "assistant" and is_the_users(old)
        other_subject = old.key and new.key and old.key != new.key and not challenges
        is_alike = old.kind == new.kind and old.category != "handoff"
        return old.id != new.id and is_alike and old.is_current(at) and not other_subject

    at = now()
    equal = list(filter(comparable, draft.worded(new.project, new.content)))
    if new.kind != "fact":
        return [(old, "same") for old in equal], None
    look_alike = None
    others = list(filter(comparable, draft.linked(Memory, new.project, ("key", new.key))))
    assumed: list[Memory] = []
    if not others:
        near = draft.nearest(new.project, draft.vector(chunk_texts(new)[0]), ["fact"], NEIGHBOURS + 1)
        others = [old for old, cosine in near if cosine >= NEIGHBOUR_COSINE and comparable(old)]
        look_alike = next((old for old, cosine in near if cosine >= LOOK_ALIKE_COSINE and old.id != new.id), None)
    else:
        equal = [old for old in equal if old.key]
        others, assumed = _worth_comparing(draft, new, others)
    verdicts = [(old, "same" if old in equal else _judge(draft, old, new)) for old in dict.fromkeys(equal + others)]
    verdicts += [(old, "conflicts") for old in assumed if old not in equal]
    found = [(old, verdict) for old, verdict in verdicts if verdict and (verdict != "same" or _may_fold(new, old))]
    return found, look_alike


def are_one_file(one: Memory, other: Memory) -> bool:
    """Whoever wrote a file meant all of its lines to hold together."""
    return one.in_file and other.in_file and one.source == other.source


def _may_fold(new: Memory, old: Memory) -> bool:
    """A file's line must apply just as its file says, and take that with it when it is removed."""
    is_alike = (new.standing, new.only, new.cues) == (old.standing, old.only, old.cues)
    return not new.in_file or (is_alike and not (new.standing and old.speaker == "assistant"))


def _worth_comparing(draft: Draft, new: Memory, keyed: list[Memory]) -> tuple[list[Memory], list[Memory]]:
    """Of a key's many values, the latest and the nearest; and the rest, which oppose it by their key alone."""
    if len(keyed) <= NEIGHBOURS:
        return keyed, []
    near = draft.nearest(new.project, draft.vector(chunk_texts(new)[0]), ["fact"], NEIGHBOURS)
    ids = {old.id for old, _ in near} | {old.id for old in keyed[-NEIGHBOURS:]}
    return [old for old in keyed if old.id in ids], [old for old in keyed if old.id not in ids]


def _further_rivals(
    draft: Draft, new: Memory, retired: list[Memory], judged: list[tuple[Memory, Verdict]]
) -> list[tuple[Memory, Verdict]]:
    """What replaces one value of a disputed subject must meet them all, and not only the nearest."""
    members: dict[str, Memory] = {}
    for old in retired:
        if old.id not in members:
            members |= {member.id: member for member in draft.subject(old).memories}
    known = {new.id, *(old.id for old, _ in judged)}
    verdicts = ((old, _judge(draft, old, new)) for old in members.values() if old.id not in known)
    return [(old, verdict) for old, verdict in verdicts if verdict and verdict != "same"]


def opposing(draft: Draft, memory: Memory, others: Iterable[Memory]) -> list[Memory]:
    """Those that cannot hold beside it. Two memories may both contradict a third, and yet not each other."""
    paired = {side for conflict in draft.conflicts(memory) for side in (conflict.old, conflict.new)}
    return [
        other
        for other in others
        if other.id != memory.id and (other.id in paired or _judge(draft, other, memory) not in (None, "same"))
    ]


def _strongest(rivals: Iterable[Memory]) -> list[Memory]:
    return sorted(rivals, key=strength, reverse=True)[:MOST_PAIRS]


def superseded(memory: Memory, by: Memory) -> Memory:
    return replace(memory, state="superseded", superseded_by=by.id)


def conflict_between(stored: Memory, new: Memory) -> Conflict:
    earlier, later = _as_said(stored, new)
    return Conflict(id=new_id(), project=new.project, old=earlier.id, new=later.id)


def fresh_conflicts(draft: Draft, memory: Memory, rivals: list[tuple[Memory, Verdict]]) -> list[Conflict]:
    """The conflicts that a changed or restored memory is in, and that aren't open yet."""
    known = {side for conflict in draft.conflicts(memory) for side in (conflict.old, conflict.new)}
    opposed = _strongest(old for old, verdict in rivals if verdict != "same")
    return [conflict_between(old, memory) for old in opposed if old.id not in known]


def _as_said(stored: Memory, new: Memory) -> tuple[Memory, Memory]:
    """The earlier, then the later. Where a date lies in the future, the order in which they came decides."""
    return (new, stored) if UNKNOWN_TIME < new.known_said() < stored.known_said() else (stored, new)


def _judge(draft: Draft, stored: Memory, new: Memory) -> Verdict | None:
    if are_one_file(stored, new):
        return None
    draft.pause()
    earlier, later = _as_said(stored, new)
    verdict = compare(earlier.content, later.content, draft.models)
    is_misdated = verdict != "corrects" and new.known_said() == UNKNOWN_TIME
    if is_misdated and compare(new.content, stored.content, draft.models) == "corrects":
        return "corrected"
    if verdict == "different":
        return "conflicts" if new.key and new.key == stored.key else None
    return verdict


def _contest(
    new: Memory, opposed: Sequence[tuple[Memory, Verdict]]
) -> tuple[list[Memory], list[Memory], Memory | None]:
    """Those that the new memory replaces, those that it disputes, and one that was said later and replaces it."""
    retired, disputed, successor = [], [], None
    for old, verdict in opposed:
        earlier, later = (new, old) if verdict == "corrected" else _as_said(old, new)
        if not replaces(later, earlier, verdict):
            disputed.append(old)
        elif later is new:
            retired.append(old)
        else:
            successor = old
    return retired, disputed, successor


def replaces(later: Memory, earlier: Memory, verdict: Verdict) -> bool:
    if later.speaker == "user" and verdict in ("corrects", "corrected"):
        return True
    if later.speaker == "assistant" and is_the_users(earlier):
        return False
    # Rounded, because in floating point 0.70 - 0.55 falls just short of 0.15.
    return round(later.confidence - earlier.confidence, 9) >= MARGIN


def _folded(old: Memory, new: Memory) -> Memory:
    repeat = Repeat(**{field: getattr(new, field) for field in Repeat.__struct_fields__})
    by_user = new.speaker == "user" and new.kind == "fact"
    # The model's other words stay out: only a repeat can be erased with its turn, and they are not the user's.
    if new.is_lesson() or (new.speaker == "assistant" and is_the_users(old)):
        new = replace(new, key=None, title="", summary="")
    elif by_user and old.speaker == "assistant" and not old.is_lesson():
        old = replace(old, title="", summary="")
    return replace(
        old,
        key=old.key or new.key,
        title=old.title or new.title,
        summary=old.summary or new.summary,
        path=old.path or new.path,
        only=old.only if old.only in (new.only, _placed(new).only) else "",
        related=tuple(dict.fromkeys(other for other in old.related + new.related if other != old.id)),
        confidence=max(old.confidence, new.confidence),
        expires_at=_later_expiry(old.expires_at, new.expires_at),
        speaker="user" if by_user else old.speaker,
        standing=(old.standing or new.standing) and not new.demoted,
        pinned=old.pinned or new.pinned,
        place=None if new.demoted else new.place if old.place is None else old.place,
        demoted=new.demoted or (old.demoted and not (new.standing or new.pinned)),
        rejected=old.rejected and not by_user,
        sources=_joined(old.sources, new.sources),
        repeats=(*old.repeats, repeat)[-REPEATS_KEPT:],
    )


def _joined(old: tuple[Source, ...], new: tuple[Source, ...]) -> tuple[Source, ...]:
    turns = {source.episode for source in new}
    known = {source for source in old if source.episode in turns}
    return (*old, *(source for source in new if source not in known))


def _later_expiry(first: datetime | None, second: datetime | None) -> datetime | None:
    return max(first, second) if first and second else None
