"""The writer's side of distilling: a lesson comes in like any other fact."""

from collections import Counter

from msgspec.structs import replace

from pipeline.consolidate.proposals import propose
from pipeline.domain.jobs import Learn, Lesson
from pipeline.domain.records import GLOBAL, Memory, new_id, now
from pipeline.reconcile.admit import admit
from pipeline.store.catalog import GOVERNANCE, missing_nodes, spelled_as_known
from pipeline.store.draft import Draft


def learn(draft: Draft, job: Learn) -> Counter[str]:
    project = draft.store.resolve(job.project)
    draft.store.cache(project)
    # What the model saw of a memory that has been erased since may be anywhere in its reply.
    if project == GLOBAL or not all(map(draft.get, job.shown)):
        return Counter(dropped=len(job.lessons))
    run = new_id()
    return Counter(_learn(draft, project, lesson, run) for lesson in job.lessons)


def _learn(draft: Draft, project: str, lesson: Lesson, run: str) -> str:
    episode = draft.need(Memory, lesson.memory.evidence[0].episode)
    folded = {said.id for fact in draft.linked(Memory, project, ("from", episode.id)) for said in fact.repeats}
    if (
        episode.rejected
        or not episode.is_current(now())
        or lesson.memory.id in folded | draft.taken([lesson.memory.id])
    ):
        return "dropped"
    path = spelled_as_known(draft, project, lesson.memory.path)
    admitted = admit(draft, replace(lesson.memory, project=project, path=path), "distilled", run)
    memory = draft.need(Memory, admitted.id)
    if memory.path == path and (nodes := missing_nodes(draft, project, path, lesson.heading or memory.title)):
        draft.change("filed", "by the model", GOVERNANCE, *nodes, run=run)
    if admitted.outcome != "duplicate":
        # A model's key is no sign of another subject, and its node may now be crowded.
        draft.noticed[project].append((memory.id,))
    old = draft.get(lesson.replaces) if lesson.replaces else None
    if isinstance(old, Memory) and old.id != memory.id and old.project == project and old.kind == "fact":
        propose(draft, "supersede", old, memory, run=run)
    if lesson.personal and memory.speaker == "user":
        propose(draft, "globalize", memory, run=run)
    return admitted.outcome
