"""Finds the facts that name only files that are gone, or that nobody has used for long, and flags them."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace

from pipeline.activity.usage import Usage
from pipeline.domain.jobs import Flag
from pipeline.domain.records import Entry, Memory, Proposal, Staleness, new_id, now
from pipeline.reconcile.admit import TRUNKS
from pipeline.store.catalog import GOVERNANCE
from pipeline.store.draft import Draft
from pipeline.store.proposing import MOST_OPEN, fresh_proposal, has_room, proposal_id
from pipeline.store.store import Store
from pipeline.store.table import Table

MOST_FILES = 20
_FILE = re.compile(
    r"(?<![\w./\\:~@$*{}<>-])(?:\./)?((?:[\w.-]{1,80}/){0,12}[\w.-]{1,80}\.[A-Za-z]\w{0,7})(?![\w/*-])", re.A
)


def is_checked(memory: Memory) -> bool:
    """A rule such as "never commit .env" is right without its file, and is given unasked."""
    return (
        memory.kind == "fact"
        and memory.is_current(now())
        and not (memory.pinned or memory.standing or memory.category == "handoff")
    )


def lost_files(
    facts: Sequence[Memory], folder: Path, branch: str | None, usage: Usage, pause: Callable[[], None]
) -> dict[str, bool]:
    """For each fact that can be judged from this folder: whether all the files that it names are gone.

    A name that was never seen here may be an example or another project's, unless its top folder is here.
    """
    exists = os.path.exists  # Unlike a Path's, it never raises.
    root = next((above for above in (folder, *folder.parents) if exists(above / ".git")), folder)
    verdicts, present = {}, []
    for fact in facts if exists(folder) else ():
        names = [name for name in _FILE.findall(fact.content)[:MOST_FILES] if ".." not in name]
        if names and (branch in TRUNKS or fact.branch in (None, branch)):
            pause()
            is_ours = any("/" in name and exists(root / name.partition("/")[0]) for name in names)
            if any(exists(base / name) for name in names for base in {root, folder}):
                present.append(fact.id)
                verdicts[fact.id] = False
            elif is_ours or (folder == root and usage.had_files(fact.id)):
                verdicts[fact.id] = True
    usage.note_files(present)
    return verdicts


def unused(facts: Sequence[Memory], days: int, usage: Usage, table: Table) -> set[str]:
    """The time of its last change counts too, so that an old note that has just been imported is not flagged."""
    since = now() - timedelta(days)
    old = [fact for fact in facts if fact.last_said() < since]
    used = usage.used_since([fact.id for fact in old], since.timestamp())
    idle = [fact for fact in old if fact.id not in used]
    changed = {entry.id for entry in table.records(Entry, id={fact.entry for fact in idle}) if entry.at >= since}
    return {fact.id for fact in idle if fact.entry not in changed or fact.stale == "unused"}


def changed_flags(
    store: Store, facts: Sequence[Memory], lost: dict[str, bool], idle: set[str]
) -> dict[str, Staleness | None]:
    def is_wanted(fact: Memory) -> bool:
        asked = store.held(proposal_id("archive", fact))
        if isinstance(asked, Proposal) and asked.state != "lapsed":
            return bool(fact.stale)
        return bool(fact.stale) or store.cache(fact.project).links.count("proposed") < MOST_OPEN

    flags: dict[str, Staleness | None] = {
        fact.id: "files" if lost.get(fact.id, fact.stale == "files") else "unused" if fact.id in idle else None
        for fact in facts
    }
    return {fact.id: flags[fact.id] for fact in facts if flags[fact.id] != fact.stale and is_wanted(fact)}


def flag(draft: Draft, job: Flag) -> str:
    """A flag comes with a proposal to archive. Once that is declined or undone, the memory is not flagged again."""
    run = new_id()
    for memory_id, reason in job.flags.items():
        if not isinstance(memory := draft.get(memory_id), Memory) or memory.stale == reason:
            continue
        flagged, asked = replace(memory, stale=reason), draft.get(proposal_id("archive", memory))
        if isinstance(asked, Proposal) and asked.state == "open":
            closed = [] if reason else [replace(asked, state="lapsed")]
            draft.change("flagged", reason or "no longer stale", GOVERNANCE, flagged, *closed, run=run)
        elif not reason:
            draft.change("flagged", "no longer stale", GOVERNANCE, flagged, run=run)
        elif has_room(draft, memory.project) and (proposal := fresh_proposal(draft, "archive", memory)):
            draft.change("flagged", reason, GOVERNANCE, flagged, proposal, run=run)
    return run
