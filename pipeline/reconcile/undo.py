"""Reverses ledger entries, by adding versions like any other change."""

from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from pipeline.domain.records import Entry, Head, Memory, Version, new_id, now, version_id
from pipeline.errors import Refused
from pipeline.reconcile.admit import REPEATS_KEPT, fresh_conflicts, judge_rivals
from pipeline.store.catalog import mend_catalog
from pipeline.store.draft import Draft
from pipeline.store.history import versions_of
from pipeline.store.versions import abridged, in_full, put_back

BOOKKEEPING = ("version", "entry", "refiled", "differs")
ABRIDGED = ("sources", "repeats")


class Reversal(NamedTuple):
    """What an undo would do to one memory."""

    now: Memory
    then: Memory
    has_changed: bool
    """Something else has changed it since, which the undo may take back too."""


def reversals(draft: Draft, target: str) -> list[Reversal]:
    """It changes nothing. Of several entries on one memory, the earliest decides."""
    entries, past = _read(draft, target)
    made = {change.id: change.version for entry in reversed(entries) for change in entry.changes}
    found = {}
    for then in (record for entry in entries for record in _reverted(draft, entry, past)):
        if isinstance(then, Memory) and isinstance(current := draft.get(then.id), Memory):
            is_overtaken = current.version - current.refiled > made[then.id]
            found[then.id] = Reversal(current, then, is_overtaken)
    return list(found.values())


def _read(draft: Draft, target: str) -> tuple[list[Entry], dict[str, Head]]:
    """The entries, the latest first, and the versions before and after each."""
    table = draft.store.table
    entries = table.records(Entry, id=target) or table.records(Entry, run=target)
    if any(entry.action == "deleted" for entry in entries):
        raise Refused("A delete cannot be undone: what it erased is gone.")
    wanted = [version_id(c.id, c.version - back) for entry in entries for c in entry.changes for back in (0, 1)]
    past = {version.id: version.was for version in table.records(Version, id=[i for i in wanted if i[-2:] != "@0"])}
    for project in {entry.project for entry in entries}:
        draft.store.cache(project)
    draft.read_sealed(change.id for entry in entries for change in entry.changes)
    return sorted(entries, key=lambda entry: entry.at, reverse=True), past


def undo(draft: Draft, target: str) -> str:
    """Undo one entry, or every entry of a run. Returns the id by which that can be undone in turn."""
    entries, past = _read(draft, target)
    for project in {entry.project for entry in entries}:
        draft.keep_vectors(project, [change.id for entry in entries for change in entry.changes])
    run = new_id() if len(entries) > 1 else None
    done = []
    changed: list[Head] = []
    for entry in entries:
        draft.pause()
        # Undoing a whole run takes its duplicates back too, so they don't become memories of their own.
        if reverted := [record for record in _reverted(draft, entry, past) if record.version or entry.id == target]:
            revived = [memory for memory in reverted if isinstance(memory, Memory) and _is_revived(draft, memory)]
            done.append(draft.change("undone", f"undo of {entry.action}", "user", *reverted, run=run, undoes=entry.id))
            changed += reverted
            for memory in revived:
                if conflicts := fresh_conflicts(draft, memory, judge_rivals(draft, memory)):
                    draft.change("conflict", "an undo brought back a rival", "user", *conflicts, run=run)
    if not done:
        raise Refused("There is nothing to undo: that change is no longer in effect.")
    mend_catalog(draft, changed, run)
    return run or done[0]


def _reverted(draft: Draft, entry: Entry, past: dict[str, Head]) -> list[Head]:
    records: list[Head] = []
    for change in entry.changes:
        current: Any = draft.get(change.id)
        if current is None:
            continue  # It has been erased since.
        # An earlier step of the same undo may have put a version on top that the table doesn't have yet.
        after: Any = past.get(version_id(change.id, change.version)) or draft.stored(change.id)
        before = past.get(version_id(change.id, change.version - 1))
        if isinstance(before, Memory) and before.differs is None:
            before = abridged(before, _in_full(draft, after))
        record = _without_change(current, before, after) if before else current.withdrawn()
        if record != current:
            records.append(record)
            if entry.action == "duplicate" and isinstance(current, Memory) and change is entry.changes[0]:
                records += _unfolded(draft, current, before, after)
    return records


def _in_full(draft: Draft, version: Memory) -> Memory:
    if version.differs is None:
        return version
    stored: Any = draft.stored(version.id)
    return in_full(versions_of(draft.store.table, [stored], since=version.version)[version.id])


def _without_change(current: Head, before: Head, after: Head) -> Head:
    """Put back the fields that the change touched, and keep what later changes did to the others."""
    fields: dict[str, Any] = {}
    for name, old in asdict(before).items():
        new, latest = getattr(after, name), getattr(current, name)
        # A path is one value, not a set, and a memory that has moved on since stays where it is.
        if name in BOOKKEEPING + ABRIDGED or old == new or (name == "path" and latest != new):
            continue
        if isinstance(old, tuple) and latest != new:
            old = tuple(
                dict.fromkeys([*(x for x in old if x not in new), *(x for x in latest if x in old or x not in new)])
            )
        fields[name] = old
    if isinstance(before, Memory) and isinstance(current, Memory):
        fields |= put_back(before, current)
        fields["repeats"] = fields["repeats"][-REPEATS_KEPT:]
    return replace(current, **fields)


def _unfolded(draft: Draft, host: Memory, before: Any, after: Memory) -> list[Memory]:
    """The duplicate that a fold swallowed becomes a memory of its own."""
    sources = tuple(each for each in after.sources if each.episode in before.differs and each not in before.sources)
    return [
        Memory(
            **{name: value for name, value in asdict(repeat).items() if name != "content"},
            body=after.body if repeat.content == after.content else repeat.content,
            project=host.project,
            kind=host.kind,
            standing=after.standing and repeat.speaker == "user",
            expires_at=after.expires_at,
            sources=sources,
        )
        for repeat in after.repeats[-1:]
        if repeat.id in before.differs and not draft.taken([repeat.id])
    ]


def _is_revived(draft: Draft, memory: Memory) -> bool:
    old = draft.get(memory.id)
    return (
        isinstance(old, Memory)
        and memory.is_current(now())
        and (not old.is_current(now()) or (old.content, old.key) != (memory.content, memory.key))
    )
