"""Stores what a chat model learned from a conversation: its lessons, repeats, changes of mind and handoff note."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from pipeline.domain.jobs import Learn, Lesson, Mention
from pipeline.domain.records import GLOBAL, Memory, Source, new_id, now
from pipeline.domain.trust import is_the_users
from pipeline.models.serve import Models
from pipeline.reconcile.admit import TRUNKS, admit, conflict_between, holds_everywhere, in_place_of, superseded
from pipeline.reconcile.headings import updated_heading
from pipeline.store.catalog import GOVERNANCE, missing_nodes, spelled_as_known
from pipeline.store.draft import Draft
from pipeline.store.proposing import propose


def learn(draft: Draft, job: Learn) -> Counter[str]:
    """Returns how many lessons had each outcome. One `undo` of the run reverses them all."""
    project = draft.store.resolve(job.project)
    draft.store.cache(project)
    # What the model saw of a memory that has been erased since may be anywhere in its reply.
    if project == GLOBAL or draft.store.table.ids(record="tombstone", id=job.shown):
        return Counter(dropped=len(job.lessons))
    learning = _Learning(draft, project, job)
    # The user may have marked a turn as wrong while the model was reading it.
    wrong = {episode.id for episode in _memories(draft, job.read) if episode.rejected}
    lessons = [lesson for lesson in job.lessons if not wrong.issuperset(one.episode for one in lesson.memory.sources)]
    for episode in _memories(draft, job.rejected):
        learning.change("rejected", "the user turned the result down", replace(episode, rejected=True))
    for mention in job.again:
        learning.count_again(mention)
    outcomes = Counter(map(learning.take, lessons))
    for mention in job.withdrawn:
        learning.withdraw(mention)
    if job.handoff:
        learning.keep_handoff(job.handoff)
    draft.overwrite(replace(episode, distilled=True) for episode in _memories(draft, job.read))
    return outcomes


class _Learning:
    def __init__(self, draft: Draft, project: str, job: Learn) -> None:
        self._draft, self._project, self._shown, self._run = draft, project, job.shown, new_id()

    def change(self, action: str, cause: str, memory: Memory, *, actor: str = "assistant") -> None:
        if memory != self._draft.get(memory.id):
            self._draft.change(action, cause, actor, memory, run=self._run)

    def take(self, lesson: Lesson) -> str:
        new = replace(lesson.memory, project=self._project)
        new = replace(new, path=spelled_as_known(self._draft, self._project, new.path))
        if (old := self._current(lesson.refines)) and _may_change(old, new.sources) and old.project != GLOBAL:
            self.change("revised", "said better", _refined(old, new, self._draft.models), actor=new.speaker)
            memory, outcome = old, "refined"
        elif old:
            self.count_again(Mention(id=old.id, sources=new.sources, said_at=new.said_at))
            return "duplicate"
        else:
            # The model has compared it with those that it saw, and wording is a worse judge.
            admitted = admit(self._draft, new, "distilled", self._run, judged=self._shown)
            memory, outcome = self._draft.need(Memory, admitted.id), admitted.outcome
        if (old := self._current(lesson.replaces)) and old.id != memory.id:
            outcome = self._replace(old, self._draft.need(Memory, memory.id))
        if memory.path and (nodes := missing_nodes(self._draft, self._project, memory.path)):
            self._draft.change("filed", "by the model", GOVERNANCE, *nodes, run=self._run)
        if lesson.everywhere:
            propose(self._draft, "globalize", memory, run=self._run)
        return outcome

    def _replace(self, old: Memory, new: Memory) -> str:
        # What holds in one place retires nothing that holds in others, and an old conversation nothing newer.
        if old.project == GLOBAL or not holds_everywhere(new, old):
            self.change("revised", "it holds in one place", replace(new, related=(*new.related, old.id)))
            return "created"
        if old.known_said() > new.said_at:
            self.change("replaced", "said earlier", superseded(new, old))
        elif _may_change(old, new.sources):
            closed = [conflict.withdrawn() for conflict in self._draft.conflicts(old)]
            heirs = {in_place_of(new, [old])} - {new} if new.speaker == "user" else set()
            changed = [superseded(old, new), *heirs]
            self._draft.change("replaced", "distilled", new.speaker, *changed, *closed, run=self._run)
        else:
            if not self._draft.conflicts(new):
                self._draft.change("conflict", "distilled", new.speaker, conflict_between(old, new), run=self._run)
            return "conflict"
        return "replaced"

    def count_again(self, mention: Mention) -> None:
        if (old := self._current(mention.id)) and old.project != GLOBAL:
            sources = _joined(old.sources, mention.sources)
            if sources != old.sources:
                again = replace(old, sources=sources, said_at=max(old.said_at, mention.said_at), stale=None)
                self.change("said again", "distilled", again)
            if old.only == "branch" and mention.branch and mention.branch in TRUNKS:
                self._spread(old.id)

    def _spread(self, memory_id: str) -> None:
        """A lesson of one branch has been met on the main one, so it replaces what it had left standing."""
        self.change("revised", "its branch was merged", replace(self._draft.need(Memory, memory_id), only=""))
        for other in filter(None, map(self._current, self._draft.need(Memory, memory_id).related)):
            self._replace(other, self._draft.need(Memory, memory_id))

    def withdraw(self, mention: Mention) -> None:
        old = self._current(mention.id)
        if not old or old.project == GLOBAL or old.known_said() > mention.said_at:
            return
        if _may_change(old, mention.sources) and holds_everywhere(replace(old, only="", branch=mention.branch), old):
            actor = "user" if any(source.sentence for source in mention.sources) else "assistant"
            self.change("archived", "withdrawn in a conversation", replace(old, state="archived"), actor=actor)
        else:
            propose(self._draft, "retire", old, run=self._run)

    def keep_handoff(self, note: Memory) -> None:
        note = replace(note, project=self._project)
        old = self._draft.get(note.id)
        if isinstance(old, Memory):
            if old.state == "active" and not is_the_users(old) and (old.turn or 0) <= (note.turn or 0):
                self.change("revised", "the conversation went on", replace(note, version=old.version))
        elif not self._draft.taken([note.id]):
            self.change("created", "distilled", note)

    def _current(self, memory_id: str | None) -> Memory | None:
        memory = self._draft.get(memory_id) if memory_id else None
        is_ours = isinstance(memory, Memory) and memory.project in (self._project, GLOBAL)
        return memory if isinstance(memory, Memory) and is_ours and memory.is_current(now()) else None


def _memories(draft: Draft, ids: Iterable[str]) -> list[Memory]:
    return [memory for memory in map(draft.get, ids) if isinstance(memory, Memory)]


def _may_change(old: Memory, sources: Iterable[Source]) -> bool:
    """What the user said changes only on the user's own words, and what they pinned only by hand."""
    return not old.pinned and (not is_the_users(old) or any(source.sentence for source in sources))


def _joined(old: tuple[Source, ...], new: Iterable[Source]) -> tuple[Source, ...]:
    known = {source.episode for source in old}
    return (*old, *(source for source in new if source.episode not in known))


def _refined(old: Memory, new: Memory, models: Models) -> Memory:
    """The new wording under the old id, so that its count of repeats and its place in the catalog stay."""
    return replace(
        new,
        id=old.id,
        version=old.version,
        key=old.key,
        title=updated_heading(old.title, old.content, new.content, models),
        summary=updated_heading(old.summary, old.content, new.content, models),
        confidence=max(old.confidence, new.confidence),
        standing=old.standing or (new.standing and not old.demoted),
        place=old.place,
        demoted=old.demoted,
        category="rule" if old.standing else new.category,
        said_at=max(old.said_at, new.said_at),
        sources=_joined(old.sources, new.sources),
        broad=old.broad or new.broad,
        cues=new.cues or old.cues,
        path=old.path or new.path,
        expires_at=old.expires_at,
    )
