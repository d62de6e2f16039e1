"""Puts a backup's records into the store. What is here already stays, and what was deleted here stays deleted."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from pipeline.domain.jobs import Merge, Restore
from pipeline.domain.records import (
    INSTALLED,
    Ability,
    Alias,
    Change,
    Conflict,
    Entry,
    Generation,
    Memory,
    Node,
    Tombstone,
    Version,
    Versioned,
    derived_id,
    new_id,
    now,
    version_id,
)
from pipeline.erase.commit import forgotten_ids
from pipeline.exchange.snapshot import KINDS
from pipeline.reconcile.admit import admit, conflict_between, fresh_conflicts, superseded
from pipeline.reconcile.edits import merge_projects
from pipeline.store.catalog import is_within
from pipeline.store.draft import Draft
from pipeline.text import plain

ACTION, CAUSE = "restored", "from a backup"
_NAMED_ID = re.compile(r'"([0-9a-f]{32})"')


def restore(draft: Draft, job: Restore) -> Counter[str]:
    """Returns the outcomes of the memories."""
    histories = list(_histories(job))
    work = _Restore(draft, job, histories)
    outcomes = Counter[str]()
    for history in histories:
        draft.pause()
        outcome = work.take(history)
        if isinstance(history[-1], Memory):
            outcomes[outcome] += 1
    work.finish()
    return outcomes


def _histories(job: Restore) -> Iterator[list[Any]]:
    """Each record, after its earlier versions."""
    earlier: list[Any] = []
    for record in job.records:
        if isinstance(record, Version):
            earlier.append(record.was)
        else:
            yield [*earlier, record]
            earlier = []


def _named(record: Any) -> set[str]:
    """The ids in a record of any type, and those of the tombstones that would cover it."""
    sessions = [said.session for said in record.sayings()] if isinstance(record, Memory) else []
    wholes = [
        stone for session in (None, *sessions) for stone in forgotten_ids(project=record.project, session=session)
    ]
    own = [record.entry, _fork_id(record), _pruned_id(record)] if isinstance(record, Versioned) else []
    return {record.id, *own, *wholes, *_NAMED_ID.findall(msgspec.json.encode(record).decode())}


def _fork_id(record: Versioned) -> str:
    return derived_id("diverged", record.id, record.entry)


def _pruned_id(record: Versioned) -> str:
    """The tombstone which tells later jobs that a backup holds a filed memory of this project that is deleted here."""
    return derived_id("pruned", record.project)


class _Restore:
    def __init__(self, draft: Draft, job: Restore, histories: list[list[Any]]) -> None:
        self._draft, self._job = draft, job
        named = {name for history in histories for record in history for name in _named(record)}
        self._here: dict[str, Any] = {record.id: record for record in draft.store.table.records(*KINDS, id=named)}
        # By project and step, for the entries by which this restore can be undone.
        self._changes: dict[tuple[str, int], list[Change]] = defaultdict(list)

    def take(self, history: list[Any]) -> str:
        record, here = history[-1], self._here.get(history[-1].id)
        if isinstance(here, Tombstone) and not isinstance(record, Tombstone):
            return self._leave_out(record)
        if isinstance(here, Generation) and isinstance(record, Generation) and here.number < record.number:
            self._draft.overwrite([record])
        if not isinstance(record, Versioned):
            if here or self._was_deleted(record):
                return "unchanged"
            self._add(record)
            return "restored"
        history = [self._cleaned(version) for version in history]
        history[-1] = record = replace(history[-1], project=self._draft.store.resolve(record.project))
        if isinstance(record, Ability):
            # A file can neither approve one, in any version that an undo might bring back, nor change one that is here.
            if here or not isinstance(self._here.get(record.pattern), Memory):
                return "unchanged"
            history = [replace(was, state="proposed") if was.state in INSTALLED else was for was in history]
        members = (member for was in history if isinstance(was, Memory) for member in was.members)
        if any(isinstance(self._here.get(member), Tombstone) for member in members):
            return self._leave_out(record)
        if here:
            return self._catch_up(here, history) if type(here) is type(record) else "unchanged"
        if self._was_deleted(record):
            return self._leave_out(record)
        if isinstance(record, Node) and _pruned_id(record) in self._here:
            return self._bare_node(record)
        if isinstance(record, Alias) and record.active and not self._merge(record):
            return "unchanged"
        if isinstance(record, Memory) and record.is_current(now()) and record.id not in self._job.apart:
            return self._meet_rivals(history)
        self._write(history)
        return "restored"

    def finish(self) -> None:
        at = now()
        for (project, step), changes in self._changes.items():
            # An undo takes the latest entry first.
            entry = self._entry(new_id(), project, changes)
            self._add(replace(entry, run=self._job.run, at=at + timedelta(microseconds=step)))

    def _leave_out(self, record: Any) -> str:
        if isinstance(record, Memory) and record.path and _pruned_id(record) not in self._here:
            self._add(Tombstone(id=_pruned_id(record), at=now()))
        return "deleted"

    def _bare_node(self, node: Node) -> str:
        """It may be made of a deleted memory's words, so it comes back only if it is in use, and with no summary."""
        memories = chain(self._here.values(), self._draft.store.cache(node.project).under(node.path))
        if not any(
            isinstance(m, Memory) and m.project == node.project and is_within(m.path, node.path) for m in memories
        ):
            return "deleted"
        self._write([replace(node, summary="", version=1, entry=new_id())])
        return "restored"

    def _was_deleted(self, record: Any) -> bool:
        if isinstance(record, Tombstone):
            return False
        project = self._stone(project=record.project)
        if isinstance(record, Entry):
            gone = [isinstance(self._here.get(change.id), Tombstone) for change in record.changes]
            return bool(gone and all(gone)) or bool(project and record.at <= project.at)
        # The entries that an erased project had are refused, and the ledger comes first.
        if project and getattr(record, "entry", None) not in self._here:
            return True
        if isinstance(record, Memory):
            return self._was_forgotten(record)
        if isinstance(record, Conflict):
            return not all(isinstance(self._here.get(side), Memory) for side in (record.old, record.new))
        names = _NAMED_ID.findall(msgspec.json.encode(record).decode())
        return any(isinstance(self._here.get(name), Tombstone) for name in names)

    def _was_forgotten(self, said: Any) -> bool:
        conversation = self._stone(session=said.session)
        return isinstance(self._here.get(said.id), Tombstone) or bool(conversation and said.said_at <= conversation.at)

    def _stone(self, project: str | None = None, session: str | None = None) -> Tombstone | None:
        return next((self._here.get(stone) for stone in forgotten_ids(project=project, session=session)), None)

    def _cleaned(self, record: Any) -> Any:
        """Without the deleted duplicates that were folded into it."""
        if not isinstance(record, Memory):
            return record
        return record.without_repeats(list(filter(self._was_forgotten, record.repeats)))

    def _catch_up(self, here: Any, history: list[Any]) -> str:
        record = history[-1]
        if here.version < record.version and history[here.version - 1].entry == here.entry:
            self._write([here, *history[here.version :]], held=1)
            return "revised"
        if not isinstance(here, Memory) or here.entry == record.entry or _fork_id(record) in self._here:
            return "unchanged"
        past = self._draft.store.table.records(Version, id=[version_id(here.id, n) for n in range(1, here.version)])
        known = {plain(was.content) for was in (here, *(each.was for each in past)) if isinstance(was, Memory)}
        # A version that was here once may have had a sentence that has been erased since.
        if plain(record.content) in known or any(each.was.entry == record.entry for each in past):
            return "unchanged"
        # It was reworded in the backup and changed here too, and nobody picks a side.
        fork = replace(record, id=_fork_id(record), version=0, project=here.project, repeats=())
        self._draft.change("conflict", CAUSE, "import", fork, conflict_between(here, fork), run=self._job.run)
        return "conflict"

    def _meet_rivals(self, history: list[Memory]) -> str:
        """A memory that is new here by its id may have been told to this data folder too."""
        draft, memory = self._draft, history[-1]
        worded = [old for old in draft.worded(memory.project, memory.content) if old.kind == memory.kind]
        if any(repeat.id == memory.id for old in worded for repeat in old.repeats):
            return "unchanged"
        current = [
            old for old in worded if old.is_current(now()) and (old.key or memory.key) == (memory.key or old.key)
        ]
        twin = next((old for old in current if plain(old.content) == plain(memory.content)), None)
        if twin and memory.version == 1 and not memory.pinned:
            return admit(draft, replace(memory, version=0), CAUSE, self._job.run).outcome
        if twin:
            # A fold would lose its history.
            self._write([*history, replace(superseded(memory, twin), version=memory.version + 1, entry=new_id())])
            if memory.pinned and not twin.pinned:
                draft.change("revised", CAUSE, "import", replace(twin, pinned=True), run=self._job.run)
            return "duplicate"
        keyed = draft.linked(Memory, memory.project, ("key", memory.key))
        rivals = [old for old in keyed if old.is_current(now()) and old.kind == memory.kind]
        conflicts = fresh_conflicts(draft, memory, [(old, "conflicts") for old in rivals])
        self._write(history)
        if conflicts:
            draft.change("conflict", CAUSE, "import", *conflicts, run=self._job.run)
        return "conflict" if conflicts else "restored"

    def _merge(self, alias: Alias) -> bool:
        """Memories that are here under the former id would be out of reach behind the alias."""
        former = self._draft.store.resolve(alias.former)
        if former != alias.former or former == alias.project:
            return False
        if self._draft.store.cache(former).memories:
            merge_projects(self._draft, Merge(former=former, project=alias.project, lasting=False))
        return True

    def _write(self, history: list[Any], held: int = 0) -> None:
        """`held` is 1 if the first version is the one that the store has now."""
        *earlier, record = history
        for was in earlier:
            self._add(Version(id=version_id(was.id, was.version), project=record.project, was=was))
        for version in history[held:]:
            if version.entry not in self._here:
                self._add(self._entry(version.entry, version.project, [Change(id=version.id, version=version.version)]))
        if held:
            self._draft.overwrite([record])
        self._add(record)
        if isinstance(record, Memory):
            self._draft.reindex(record)
        # To an undo, version 1 means that the record was created, however many versions it came with.
        for step, number in enumerate([version.version for version in history[1:]] if held else [1]):
            self._changes[record.project, step].append(Change(id=record.id, version=number))

    def _add(self, record: Any) -> None:
        self._here[record.id] = record
        self._draft.append(record)

    def _entry(self, name: str, project: str, changes: list[Change]) -> Entry:
        return Entry(
            id=name, project=project, at=now(), action=ACTION, cause=CAUSE, actor="import", changes=tuple(changes)
        )
