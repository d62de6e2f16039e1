"""Operations of governance: its proposals, its runs, and the check for what is stale."""

import heapq
import os
import random
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from pipeline.domain import jobs
from pipeline.domain.records import GLOBAL, Entry, Memory, Proposal, Suggestion, new_id
from pipeline.domain.views import whole
from pipeline.settings import load_settings
from pipeline.store.cache import ProjectCache
from pipeline.store.table import again_if_cleaned
from workers.operations.call import Call
from workers.operations.catalog import Changed
from workers.operations.declare import Arguments, Result, operation
from workers.operations.deletes import Delete, delete
from workers.operations.reads import rival_ids

CHECKED_AT_ONCE = 1000
QUESTIONS: dict[Suggestion, str] = {
    "merge": "These look alike. Keep only the second?",
    "supersede": "The second seems to replace the first. Set the first aside?",
    "dispute": "These seem to contradict each other. Open a conflict?",
    "archive": "This is flagged as stale. Archive it?",
    "globalize": "You said this of all your projects. Make it hold in every project?",
    "erase": "The assistant asks to erase this for good. Erase it?",
    "pin": "The assistant asks to pin this, so that it opens every conversation. Pin it?",
    "unpin": "The assistant asks to unpin this. Unpin it?",
    "everywhere": "The assistant asks to make this hold in every project, as your own word. Allow it?",
    "reword": "The assistant asks to replace the first, which holds in every project, with the second. Replace it?",
    "retire": "The assistant thinks that this no longer holds. Archive it?",
    "standing": "An MCP client saved this. Make it a standing rule, which opens every conversation?",
}
PATTERN_QUESTIONS: dict[Suggestion, str] = {
    "archive": "Too little of this pattern's evidence is left. Archive it?",
    "globalize": "This pattern recurs in another project. Make it hold in every project?",
}


class Proposed(Result, frozen=True):
    id: str
    kind: Suggestion
    question: str
    memories: list[dict[str, Any]]


class Proposals(Result, frozen=True):
    proposals: list[Proposed]


@operation("proposals")
def list_proposals(call: Call, arguments: Arguments) -> Proposals:
    from pipeline.consolidate.proposals import open_proposals  # It loads LanceDB, which set-up must not wait for.

    with call.reading() as caches:
        return Proposals(proposals=[proposed(cache, *pair) for cache in caches for pair in open_proposals(cache)])


def proposed(cache: ProjectCache, asked: Proposal, memories: list[Memory]) -> Proposed:
    question = (QUESTIONS | PATTERN_QUESTIONS if memories[0].members else QUESTIONS)[asked.kind]
    shown = [whole(memory) | {"disputedBy": rival_ids(cache, memory)} for memory in memories]
    return Proposed(id=asked.id, kind=asked.kind, question=question, memories=shown)


class Decide(Arguments, frozen=True):
    id: str
    accept: bool


@operation("proposal_decide", writes=True)
def decide_proposal(call: Call, arguments: Decide) -> Result:
    """Accepting a delete erases the proposal with its memory, and returns what has gone."""
    proposal = call.find(Proposal, arguments.id)
    if proposal.kind == "erase" and proposal.state == "open" and arguments.accept:
        return delete(call, Delete(id=proposal.memories[0], confirm=True))
    return Changed(entry=call.submit(jobs.Decide(proposal=proposal.id, accept=arguments.accept)))


class InFolder(Arguments, frozen=True):
    folder: str | None = None
    """Where the caller works in this project. Without it, no file is looked for."""

    @property
    def place(self) -> Path | None:
        # The caller sends the name as UTF-8, which the locale may not be.
        return Path(os.fsdecode(self.folder.encode())) if self.folder else None


class Governed(Result, frozen=True):
    flagged: int
    proposals: int


@operation("govern", writes=True)
def govern_now(call: Call, arguments: InFolder) -> Governed:
    call.service.writer.submit(jobs.Govern(project=call.project, thorough=True), new_id()).result()
    if job := find_stale(call, arguments.place):
        call.submit(job)
    with call.service.store.reading([call.project]) as (cache,):
        flagged = sum(bool(memory.stale) and memory.state == "active" for memory in cache.held.values())
    return Governed(flagged=flagged, proposals=len(list_proposals(call, arguments).proposals))


def find_stale(call: Call, place: Path | None, most: int | None = None) -> jobs.Flag | None:
    """It runs outside the writer, because a folder may be slow."""
    from pipeline.consolidate import stale

    service = call.service
    with service.store.reading([call.project]) as (cache,):
        memories = list(cache.held.values())
    if most and len(memories) > most:
        memories = random.sample(memories, most)
    facts = [memory for memory in memories if stale.is_checked(memory) and memory.project != GLOBAL]
    lost = stale.lost_files(facts, place, call.caller.branch, service.usage, service.foreground.pause) if place else {}
    idle = stale.unused(facts, load_settings(service.home).stale_days, service.usage, service.store.table)
    flags = stale.changed_flags(service.store, facts, lost, idle)
    return jobs.Flag(flags=flags) if flags else None


class Latest(Arguments, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20


class Run(Result, frozen=True):
    id: str
    at: datetime
    actions: dict[str, int]


class Runs(Result, frozen=True):
    runs: list[Run]


@operation("runs")
def list_runs(call: Call, arguments: Latest) -> Runs:
    """The latest groups of changes that `undo` reverses together: governance's, distilling's and imports."""
    table = call.service.store.table

    def count() -> Iterable[Run]:
        runs: dict[str, Run] = {}
        for entry in table.stream([Entry], project=call.project, run=table.runs()):
            run = runs.get(entry.run or "") or Run(id=entry.run or "", at=entry.at, actions=Counter())
            run.actions[entry.action] += 1
            runs[run.id] = replace(run, at=max(run.at, entry.at))
        return runs.values()

    return Runs(runs=heapq.nlargest(arguments.limit, again_if_cleaned(count), key=lambda run: run.at))
