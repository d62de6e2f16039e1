"""Deliberate changes: revise, archive, restore, resolve a conflict, merge two projects."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from pipeline.domain.jobs import Archive, Merge, Resolve, Revise
from pipeline.domain.records import (
    GLOBAL,
    Alias,
    Conflict,
    Cues,
    Entry,
    Head,
    Memory,
    Node,
    Source,
    Speaker,
    new_id,
    now,
)
from pipeline.domain.trust import ASK_THE_USER, ASSISTANT_CONFIDENCE, USER_CONFIDENCE, is_rule, is_the_users
from pipeline.errors import Outdated, Refused
from pipeline.index.cues import cues_of
from pipeline.language.standing import is_standing
from pipeline.reconcile.admit import conflict_between, fresh_conflicts, in_place_of, judge_rivals, superseded
from pipeline.reconcile.disputes import all_hold, discarded, settle
from pipeline.reconcile.headings import updated_heading
from pipeline.reconcile.requests import awaiting_agreement
from pipeline.store.catalog import missing_nodes, moved_nodes
from pipeline.store.draft import Draft
from pipeline.store.history import successor_of
from pipeline.text import plain


def revise(draft: Draft, job: Revise, run: str | None = None) -> str | None:
    """Returns a conflict's id if the model tried to change what the user said."""
    old = draft.need(Memory, job.id)
    if job.version is not None and not old.version - old.refiled <= job.version <= old.version:
        raise Outdated("This memory has changed since you opened it, so your edit was not saved. Look at it again.")
    new = msgspec.convert(msgspec.to_builtins(old) | job.fields, Memory)
    if new.content == old.content:  # An edit that hands a turn's text back keeps its parts.
        new = replace(new, body=old.body)
    if new.cues == Cues() and cues_of(replace(old, body=new.body)) == Cues():
        new = replace(new, cues=old.cues)
    if new.project != old.project:
        new = replace(new, path=())
    reworded = plain(new.content) != plain(old.content)
    if reworded:
        new = _reworded(draft, old, new, job.actor, job.said_at, job.fields)
        if job.said_in and old.kind == "fact":
            sources = (*new.sources, Source.of(*job.said_in))
            new = replace(new, session=job.said_in[0], turn=job.said_in[1], sources=sources)
    if job.actor == "assistant":
        if GLOBAL in (old.project, new.project) or new.pinned != old.pinned:
            raise Refused("Only the user can pin a memory or change a global one.")
        if old.kind == "episode" or old.rejected:
            raise Refused(f"A captured turn, or what the user rejected, is not yours to revise. {ASK_THE_USER}")
        new = replace(new, confidence=min(new.confidence, ASSISTANT_CONFIDENCE))
        if is_the_users(old):
            if not reworded:
                raise Refused(f"This memory is the user's own statement. {ASK_THE_USER}")
            return _dispute(draft, old, new, job.said_in)
    if new != old:
        consequences = _rejudged(draft, new) if reworded or (new.key, new.project) != (old.key, old.project) else []
        changed = [new] if job.may_stand or not reworded else awaiting_agreement(draft, new)
        draft.change("revised", "asked for", job.actor, *changed, *consequences, run=run, entry=job.entry)
    return None


def archive(draft: Draft, job: Archive, run: str | None = None) -> None:
    memory = draft.need(Memory, job.id)
    successor = successor_of(memory, draft.get) if job.restore else None
    _check_may_change(job.actor, memory, successor)
    if not job.restore:
        if memory.state != "archived":
            draft.change("archived", "asked for", job.actor, replace(memory, state="archived"), run=run)
        return
    if job.actor == "assistant" and (memory.rejected or _was_set_aside_by_user(draft, memory)):
        raise Refused(f"The user set this memory aside. {ASK_THE_USER}")
    expiry = None if memory.is_expired(now()) else memory.expires_at
    restored = replace(memory, state="active", superseded_by=None, expires_at=expiry, rejected=False)
    if restored != memory:
        rivals = [(old, verdict) for old, verdict in judge_rivals(draft, restored) if old != successor]
        retired = [superseded(successor, restored)] if successor else []
        others: list[Head] = [
            *fresh_conflicts(draft, restored, rivals),
            *missing_nodes(draft, memory.project, memory.path),
        ]
        draft.change("restored", "asked for", job.actor, restored, *retired, *others, run=run)


def resolve(draft: Draft, job: Resolve) -> list[str]:
    """Returns the memories that are now active."""
    conflict = draft.need(Conflict, job.conflict)
    old, new = draft.need(Memory, conflict.old), draft.need(Memory, conflict.new)
    if not (conflict.open and old.is_current(now()) and new.is_current(now())):
        raise Refused("That conflict is no longer open.")
    _check_may_change(job.actor, old, new)
    if job.keep == "both":
        _check_may_change(job.actor, *draft.subject(new).memories)
        draft.change("resolved", "both hold", job.actor, *all_hold(draft, conflict))
        return [old.id, new.id]
    kept = old if job.keep == "old" else new
    dropped, changed = settle(draft, conflict, kept)
    _check_may_change(job.actor, *dropped)
    if job.content:
        heir = _heir(kept, dropped)
        merged = _reworded(draft, heir, replace(heir, body=job.content), job.actor, now(), {})
        changed += [merged] if job.may_stand else awaiting_agreement(draft, merged)
        if plain(merged.content) != plain(kept.content):
            changed.append(discarded(_wording(kept), merged))
    elif job.actor == "user" and not is_rule(kept) and (heir := in_place_of(kept, dropped)) != kept:
        changed += [heir] if job.may_stand else awaiting_agreement(draft, heir)
    draft.change("resolved", f"kept the {job.keep} one" if job.keep else "merged", job.actor, *changed)
    return [kept.id]


def merge_projects(draft: Draft, job: Merge) -> int:
    """Returns the number of memories moved."""
    former, project = draft.store.resolve(job.former), draft.store.resolve(job.project)
    if former == project or GLOBAL in (former, project):
        raise Refused("Name two different projects.")
    cache = draft.store.cache(former)
    moved = [replace(memory, project=project) for memory in cache.memories.every()]
    draft.keep_vectors(former, [memory.id for memory in moved])
    others: list[Any] = [replace(r, project=project) for r in cache.others.values() if not isinstance(r, Node)]
    others += moved_nodes(draft, (node for node in cache.others.values() if isinstance(node, Node)), project)
    if draft.store.cache(project).memories:
        draft.noticed[project] += [(memory.id,) for memory in moved if memory.kind == "fact"]
    for memory in moved:
        if memory.key and memory.is_current(now()):
            others += fresh_conflicts(draft, memory, judge_rivals(draft, memory))
    if job.lasting:
        others.append(Alias(id=new_id(), project=project, former=former))
    if moved or others:
        cause = "asked for" if job.lasting else "the repository gained an origin"
        draft.change("merged projects", cause, "user", *moved, *others)
    return len(moved)


def _heir(kept: Memory, dropped: list[Memory]) -> Memory:
    """A merged text stands for every side, so it is pinned, or a rule, if one of them was."""
    sides = [kept, *dropped]
    return replace(
        kept,
        pinned=any(side.pinned for side in sides),
        standing=any(side.standing for side in sides),
        place=min((side.place for side in sides if side.place is not None), default=None),
        cues=next((side.cues for side in sides if side.cues), None),
    )


def _wording(memory: Memory) -> Memory:
    """What a merge replaces, as a record like the other side's. Recall knows by it which turns are out of date."""
    what = ("project", "kind", "body", "key", "confidence", "category")
    whence = ("speaker", "author", "origin", "said_at", "session", "turn", "sources")
    return Memory(id=new_id(), **{name: getattr(memory, name) for name in (*what, *whence)})


def _reworded(
    draft: Draft, old: Memory, new: Memory, actor: Speaker, said_at: datetime, given: dict[str, Any]
) -> Memory:
    """Nothing that describes the old wording may linger and be recalled as current."""
    headings = {
        field: updated_heading(getattr(old, field), old.content, new.content, draft.models)
        for field in ("title", "summary")
        if field not in given
    }
    floor = USER_CONFIDENCE if actor == "user" and "confidence" not in given else 0
    reads_as_rule = actor == "user" and new.kind == "fact" and not old.demoted and is_standing(new.content)
    return replace(
        new,
        **headings,
        speaker=actor,
        # A corrected record of a conversation does not make that the latest one.
        said_at=old.said_at if old.kind == "episode" or old.category == "handoff" else said_at,
        ranked_at=old.as_ranked().last_said() if is_rule(old) else None,
        confidence=max(new.confidence, floor),
        standing=given.get("standing", reads_as_rule or (old.standing and actor != "assistant")),
        rejected=False,
        unhelpful=False,
        stale=None,
        repeats=(),
        origin="saved" if new.kind == "fact" and actor != "import" else new.origin,
        sources=tuple(replace(source, outdated=True) for source in old.sources),
    )


def _dispute(draft: Draft, old: Memory, proposed: Memory, said_in: tuple[str, int] | None) -> str:
    for conflict in draft.conflicts(old):
        if plain(draft.need(Memory, conflict.new).content) == plain(proposed.content):
            return conflict.id
    session, turn = said_in or (None, None)
    claim = replace(
        proposed,
        id=new_id(),
        version=0,
        state="active",
        pinned=False,
        place=None,
        sources=(),
        session=session,
        turn=turn,
        source=None,
    )
    conflict = conflict_between(old, claim)
    draft.change("conflict", "the model tried to revise the user's statement", "assistant", claim, conflict)
    return conflict.id


def _rejudged(draft: Draft, memory: Memory) -> list[Conflict]:
    """The conflicts that a revision ends, and those that it starts."""
    rivals = judge_rivals(draft, memory) if memory.is_current(now()) else []
    opposed = {old.id for old, verdict in rivals if verdict != "same"}
    stored = draft.need(Memory, memory.id)
    ended = [replace(c, open=False) for c in draft.conflicts(stored) if not opposed & {c.old, c.new}]
    return [*ended, *fresh_conflicts(draft, memory, rivals)]


def _was_set_aside_by_user(draft: Draft, memory: Memory) -> bool:
    entries = draft.store.table.records(Entry, id=memory.entry)
    return memory.state != "active" and not any(entry.actor == "assistant" for entry in entries)


def _check_may_change(actor: Speaker, *memories: Memory | None) -> None:
    if actor == "assistant" and any(m and (is_the_users(m) or m.project == GLOBAL) for m in memories):
        raise Refused(f"That would set aside or bring back the user's own statement. {ASK_THE_USER}")
