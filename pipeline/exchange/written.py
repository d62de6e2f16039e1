"""Ties the items of a marked section to the memories that they were written from, in both directions."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import starmap
from typing import NamedTuple

from pipeline.domain.jobs import Revise
from pipeline.domain.records import GLOBAL, Memory, now
from pipeline.exchange.section import KEY_LENGTH, TAG_PREFIX, Item, NewItem, find_section, fingerprint, rewritten
from pipeline.reconcile.edits import revise
from pipeline.store.cache import ProjectCache
from pipeline.store.draft import Draft
from pipeline.store.history import successor_of, versions_of
from pipeline.store.table import Table
from pipeline.text import plain


class Written(NamedTuple):
    text: str
    edited: list[Item]
    """Those whose edits have not been imported yet, and which are left as they are."""


def is_statement(memory: Memory) -> bool:
    """Whether it holds, and is not the record of a conversation."""
    is_record = memory.kind == "episode" or memory.category == "handoff"
    return memory.is_current(now()) and not memory.rejected and not is_record


def text_of(memory: Memory) -> str:
    return _label(memory) + memory.content


def write_section(
    table: Table, caches: Sequence[ProjectCache], text: str, picked: Sequence[Memory], removed: Collection[Item]
) -> Written:
    """Brings the file's items up to date, and adds the picked memories."""
    items = [item for item in section.items if item not in removed] if (section := find_section(text)) else []
    known = located(table, caches, {item.key for item in items})
    replaced: dict[Item, NewItem | None] = dict.fromkeys(removed)
    replaced |= _reworded(table, [item for item in items if item.key not in known], picked)
    present, edited = {item.key for item in items}, []
    for item in (item for item in items if item.key in known):
        memory = known[item.key]
        if memory and _is_new_edit(table, memory, item.written, fingerprint(item.text)):
            edited.append(item)
            continue
        heir = memory and successor_of(memory, lambda other: next(filter(None, (c.get(other) for c in caches)), None))
        if heir and is_statement(heir) and _key(heir) not in present:
            memory = heir
            present.add(_key(heir))
        if not (memory and is_statement(memory)):
            replaced[item] = None
        elif {(item.key, item.written), (item.key, fingerprint(item.text))} != {_mark(memory)}:
            replaced[item] = NewItem(_key(memory), text_of(memory))
    said = {plain(left.text) for item in items if (left := replaced.get(item, item))}
    added = {_key(m): text_of(m) for m in picked if _key(m) not in present and plain(text_of(m)) not in said}
    # The checksum of an edit that has been imported is brought up to date only along with a real change.
    if not added and all(new and (new.key, new.text) == (item.key, item.text) for item, new in replaced.items()):
        return Written(text, edited)
    return Written(rewritten(text, replaced, list(starmap(NewItem, added.items()))), edited)


def _reworded(table: Table, theirs: Sequence[Item], picked: Sequence[Memory]) -> dict[Item, NewItem]:
    """A teammate's item changes only if the user picks their own revision of it, which goes back as an edit."""
    imported = [memory for memory in picked if memory.in_file] if theirs else []
    versions = versions_of(table, imported)
    revised = {plain(old.content): memory for memory in imported for old in versions[memory.id]}
    found = ((item, revised.get(plain(item.text))) for item in theirs)
    return {item: NewItem(item.key, text_of(memory), item.written) for item, memory in found if memory}


def take_back(draft: Draft, filed: Sequence[Memory], run: str) -> tuple[list[Memory], Counter[str]]:
    """Revises the memories whose items were edited. Returns the file's other memories, and the outcomes of these."""
    marks = {m.id: m.entry.removeprefix(TAG_PREFIX).split(":") for m in filed if m.entry.startswith(TAG_PREFIX)}
    rest, outcomes = [], Counter[str]()
    if not marks:
        return list(filed), outcomes
    caches = [draft.store.cache(project) for project in {GLOBAL, *(draft.store.resolve(m.project) for m in filed)}]
    known = located(draft.store.table, caches, {key for key, _ in marks.values()})
    for memory in filed:
        key, written = marks.get(memory.id, ("", ""))
        if key not in known:
            rest.append(memory)
        elif not (stored := known[key]):
            outcomes["deleted"] += 1
        elif not _is_new_edit(draft.store.table, stored, written, fingerprint(memory.content)):
            outcomes["unchanged"] += 1
        elif not is_statement(stored):  # The edit is news, and would be lost on a memory that is out of recall.
            rest.append(memory)
        else:
            fields = {"content": memory.content.removeprefix(_label(stored)), "standing": stored.standing}
            revise(draft, Revise(id=stored.id, fields=fields, actor="user", said_at=now()), run)
            outcomes["revised"] += 1
    return rest, outcomes


def edited_items(table: Table, caches: Sequence[ProjectCache], marks: Collection[str]) -> dict[str, bool]:
    """For each `key:written:found` that names a memory of this store, whether the item has an edit to take back."""
    parts = {mark: mark.split(":") for mark in marks}
    known = located(table, caches, {key for key, *_ in parts.values()})
    return {
        mark: (memory := known[key]) is not None and _is_new_edit(table, memory, written, found)
        for mark, (key, written, found) in parts.items()
        if key in known
    }


def located(table: Table, caches: Sequence[ProjectCache], keys: Collection[str]) -> dict[str, Memory | None]:
    """By key, the memories that are known here. One that has been erased is None."""
    if not keys:
        return {}
    erased = {known[:KEY_LENGTH]: None for known in table.ids(record="tombstone") if known[:KEY_LENGTH] in keys}
    statements = (memory for cache in caches for memory in cache.held.values() if memory.kind != "episode")
    return erased | {_key(memory): memory for memory in statements if _key(memory) in keys}


def _is_new_edit(table: Table, memory: Memory, written: str, found: str) -> bool:
    """By its two fingerprints, whether an item was changed to something that the memory has not said since."""
    if found == written:
        return False
    for version in reversed(versions_of(table, [memory])[memory.id]):
        if found in (fingerprint(text_of(version)), fingerprint(version.content)):
            return False
        if fingerprint(text_of(version)) == written:
            break
    return True


def _label(memory: Memory) -> str:
    """What a reader needs besides the content: where it holds, and a title that says more."""
    where = (
        f"Only on the branch {memory.branch}" if memory.only == "branch" else memory.only and f"Only in {memory.only}"
    )
    title = "" if memory.title.removesuffix("…") in memory.content else memory.title
    label = " ".join(". ".join(filter(None, (where, title))).split()).rstrip(":：")
    return f"**{label}:** " if label else ""


def _key(memory: Memory) -> str:
    return memory.id[:KEY_LENGTH]


def _mark(memory: Memory) -> tuple[str, str]:
    return _key(memory), fingerprint(text_of(memory))
