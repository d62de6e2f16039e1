"""An imported memory whose id is known: what was edited in the file becomes a revision."""

from collections.abc import Collection

import msgspec

from pipeline.domain.jobs import Revise
from pipeline.domain.records import GLOBAL, Entry, Memory, now
from pipeline.exchange.checksums import entry_and_checksum, text_checksum
from pipeline.exchange.lines import edited_fields
from pipeline.reconcile.edits import revise
from pipeline.store.catalog import missing_nodes
from pipeline.store.draft import Draft
from pipeline.store.history import versions_of

OURS_ALONE = ("key", "confidence", "pinned")
"""Another program's file says nothing of these, so it doesn't put them back to their defaults."""
WORDED = ("content", "title", "summary", "path", "extra")


def revise_from_file(draft: Draft, filed: Memory, fields: Collection[str], run: str) -> str:
    draft.store.cache(filed.project)
    if not isinstance(current := draft.get(filed.id), Memory):
        return "deleted"
    by_hand = filed.version > 0
    if not by_hand:
        fields = [field for field in fields if field not in OURS_ALONE and (field != "path" or filed.path)]
    if not edited_fields(current, filed, fields):
        return "unchanged"
    versions = versions_of(draft.store.table, [current])[current.id]
    undone = {entry.undoes for entry in draft.store.table.records(Entry, id={each.entry for each in versions})}
    entry, checksum = entry_and_checksum(filed)
    exported = next((each for each in versions if each.entry == entry), None)
    # Only what differs from the exported version was edited, so a change made here since then stays.
    edited = edited_fields(exported or current, filed, fields)
    later = [each for each in versions[exported.version if exported else 0 :] if each.entry not in undone]
    if not edited or any(not edited_fields(each, filed, edited if exported else fields) for each in later):
        return "unchanged"
    if by_hand and checksum not in map(text_checksum, versions) and _may_have_lost_text(draft, versions):
        # What looks like an edit may be a sentence that was erased after the export.
        edited = [field for field in edited if field not in WORDED]
        if not edited:
            return "deleted"
    if "path" in edited and (nodes := missing_nodes(draft, current.project, filed.path)):
        draft.change("created", "imported", "import", *nodes, run=run)
    changes = {field: msgspec.to_builtins(getattr(filed, field)) for field in edited}
    job = Revise(id=filed.id, fields=changes, actor="user" if by_hand else "import", said_at=now())
    revise(draft, job, run)
    return "revised"


def _may_have_lost_text(draft: Draft, versions: list[Memory]) -> bool:
    """Whether anything has been deleted, since the memory was made, in a project that it lay in."""
    table, resolve = draft.store.table, draft.store.resolve
    projects = {GLOBAL, *(resolve(version.project) for version in versions)}
    made = table.records(Entry, id=versions[0].entry)
    deletes = (delete for delete in table.deletes() if resolve(delete.project) in projects)
    return any(not made or made[0].at <= delete.at for delete in deletes)
