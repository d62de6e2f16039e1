"""The arguments of each task in `pipeline/tasks.py`. Tags and fields are stored in the queue, and keep their names."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from pipeline.domain.records import Ability, AnyRecord, Cues, Memory, Node, Replay, Request, Source, Speaker, Staleness
from pipeline.domain.turn import Step, Turn

AbilityStep = Literal["replayed", "approved", "rejected", "rolled back"]
Firing = Literal["heeded", "overridden", "failed"]

IDLE, BULK, NORMAL, SOON, AWAITED = -20, -10, 0, 5, 10
"""The tasks' priorities. The highest, for a job that somebody waits for, goes first."""


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="job", tag=str.lower):
    by: str | None = None
    """On a team's server, whose token asked for it."""


class Capture(Job, frozen=True, kw_only=True):
    """One turn, already redacted and cut."""

    project: str
    former: str | None = None
    branch: str | None = None
    package: str = ""
    agent: str | None = None
    session: str
    turn: int
    said_at: datetime
    expires_at: datetime
    request: str = ""
    result: str = ""
    steps: tuple[Step, ...] = ()
    statements: tuple[str, ...] = ()
    """The user's sentences that state something lasting."""
    keep: bool = True
    """False for a turn that makes no episode, being cut short or slight, but that has statements."""
    is_late: bool = False
    """The job has only a `result`: a further answer, to be added to the turn's episode if it has one."""

    @property
    def parts(self) -> Turn:
        return Turn(request=self.request, result=self.result, steps=self.steps)


class Distill(Job, frozen=True, kw_only=True):
    """Names a turn for a chat model to read, and the model that it ran on. It waits in the queue `DISTILL`."""

    project: str
    session: str
    turn: int
    provider: str
    model: str
    backlog: bool = False
    """It is from an old conversation, so it waits for no pause, and new turns go ahead of it."""
    # These are given only for a turn that makes no episode.
    request: str = ""
    said_at: datetime | None = None
    branch: str | None = None
    agent: str | None = None


class Lesson(Struct, frozen=True, omit_defaults=True):
    memory: Memory
    replaces: str | None = None
    """A known memory that no longer holds."""
    refines: str | None = None
    """A known memory that this says better."""
    everywhere: bool = False
    """The user said it of all their projects."""


class Mention(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Some turns' word on a known memory."""

    id: str
    sources: tuple[Source, ...]
    said_at: datetime
    branch: str | None = None


class Learn(Job, frozen=True, kw_only=True):
    """A chat model's reply about a conversation, checked and redacted. It goes ahead of any erasure."""

    project: str
    lessons: tuple[Lesson, ...] = ()
    again: tuple[Mention, ...] = ()
    withdrawn: tuple[Mention, ...] = ()
    rejected: tuple[str, ...] = ()
    """The episodes whose result the user turned down."""
    handoff: Memory | None = None
    read: tuple[str, ...] = ()
    """The episodes that the reply is about."""
    shown: tuple[str, ...]
    """The memories that the model saw, and may have repeated."""


class Govern(Job, frozen=True, kw_only=True):
    """Compares these memories, and pairs of memories, with their neighbours."""

    project: str
    noticed: tuple[tuple[str, ...], ...] = ()
    thorough: bool = False
    """Retire empty catalog nodes too."""


class Flag(Job, frozen=True, kw_only=True):
    """Marks memories as stale, or as no longer so."""

    flags: dict[str, Staleness | None]


class Propose(Job, frozen=True, kw_only=True):
    """Leaves a request about a memory in `review`."""

    kind: Request
    id: str
    archive: bool = False
    """Whether the memory leaves recall meanwhile."""
    content: str = ""
    """The new wording that is asked for."""
    said_in: tuple[str, int] | None = None


class Decide(Job, frozen=True, kw_only=True):
    proposal: str
    accept: bool


class Refile(Job, frozen=True, kw_only=True):
    """Moves a catalog node with all that is under it. Onto an existing node, it merges the two."""

    project: str
    former: tuple[str, ...]
    path: tuple[str, ...]


class Examine(Job, frozen=True, kw_only=True):
    """Looks for the patterns that these memories start, join or no longer support."""

    project: str
    ids: tuple[str, ...]


class DescribePattern(Job, frozen=True, kw_only=True, tag="word"):
    """A model's wording of a pattern, checked and redacted. Without content, the model saw no pattern."""

    project: str
    shown: tuple[str, ...]
    """The pattern, then the members that the model saw."""
    said_at: datetime
    title: str = ""
    summary: str = ""
    content: str = ""
    ability: Ability | None = None


class SetAbilityState(Job, frozen=True, kw_only=True, tag="advance"):
    """The user takes a skill or a guard one step on."""

    id: str
    step: AbilityStep
    replay: Replay | None = None


class RecordOutcomes(Job, frozen=True, kw_only=True, tag="fired"):
    """What followed, in one turn, for each skill that was loaded and each guard that stopped a command."""

    outcomes: dict[str, Firing]


class Save(Job, frozen=True, kw_only=True):
    memory: Memory
    may_stand: bool = True
    """Whether it may take a rule's place as a rule without the user's review."""


class Send(Job, frozen=True, kw_only=True):
    """Names a memory that has changed or gone, for the team's server. It waits in the queue `OUTBOX`."""

    project: str
    id: str
    changed: tuple[str, ...] = ()


class Share(Job, frozen=True, kw_only=True):
    """On a team's server: somebody's memory as it now is and, if the server has it already, the fields to take."""

    memory: Memory
    changed: tuple[str, ...] = ()


class Unshare(Job, frozen=True, kw_only=True):
    """On a team's server: erases the sender's words from one memory, with its earlier versions, and no other memory."""

    id: str
    left: dict[str, str | Cues | None] | None = None
    """The content, title, summary and cues that remain, if only a part was erased."""


class LineChanged(Struct, frozen=True, kw_only=True, tag="changed"):
    """A part of a file that was imported before. It has no `fields` if it is as it was."""

    project: str
    memory: str
    fields: dict[str, Any]
    said_at: datetime


class LineRemoved(Struct, frozen=True, kw_only=True, tag="removed"):
    project: str
    memory: str
    line: str
    """The id of the memory, or of its repeat."""


class Import(Job, frozen=True, kw_only=True):
    run: str
    memories: tuple[Memory, ...]
    """One with a version was exported from here, and may have been edited since."""
    nodes: tuple[Node, ...] = ()
    revises: tuple[str, ...] = ()
    """The fields that the file's format can change in a memory whose id is known."""
    lines: tuple[LineChanged | LineRemoved, ...] = ()


class Restore(Job, frozen=True, kw_only=True):
    """Records of a backup, as they were stored."""

    run: str
    records: tuple[AnyRecord, ...]
    apart: tuple[str, ...] = ()
    """The memories that were kept beside another with the same text or key, and so are not compared again."""


class Backfill(Job, frozen=True, kw_only=True):
    """Turns from an agent's logs."""

    run: str
    turns: tuple[Capture, ...]


class Revise(Job, frozen=True, kw_only=True):
    id: str
    fields: dict[str, Any]
    actor: Speaker
    said_at: datetime
    said_in: tuple[str, int] | None = None
    """The session and turn."""
    may_stand: bool = True
    """Whether the new wording may be a standing rule without the user's review."""
    version: int | None = None
    """The version that was edited. If the memory has changed since, the job is refused."""
    entry: str | None = None
    """The id for its ledger entry."""


class SetRule(Job, frozen=True, kw_only=True):
    """The user makes these memories rules, or takes them out of the opening brief."""

    ids: tuple[str, ...]
    rule: bool
    place: float
    """For the first of them, unless it has one."""


class OrderRules(Job, frozen=True, kw_only=True):
    places: dict[str, float]


class Archive(Job, frozen=True, kw_only=True):
    id: str
    restore: bool = False
    actor: Speaker


class Bulk(Job, frozen=True, kw_only=True):
    """The user does one thing to several memories. Its changes are one run."""

    ids: tuple[str, ...]
    step: Literal["archive", "restore", "move"]
    project: str | None = None
    """Where they move to, unless they stay in theirs."""
    path: tuple[str, ...] = ()
    """The catalog node that they move under."""


class Reject(Job, frozen=True, kw_only=True):
    id: str


class Resolve(Job, frozen=True, kw_only=True):
    conflict: str
    keep: Literal["old", "new", "both"] | None = None
    content: str | None = None
    actor: Speaker
    may_stand: bool = True


class Undo(Job, frozen=True, kw_only=True):
    id: str
    """A ledger entry, or a whole run."""


class Merge(Job, frozen=True, kw_only=True):
    former: str
    project: str
    lasting: bool = True
    """Whether later callers that name `former` mean `project` too."""


class Erase(Job, frozen=True, kw_only=True):
    """Erases memories, or all of a project or a conversation. It queues behind the captures that may repeat them."""

    id: str | None = None
    ids: tuple[str, ...] = ()
    """Several, in place of `id`. Any of these can be spared."""
    project: str | None = None
    session: str | None = None
    asked_in: tuple[str, int] | None = None
    """The session and turn that asked for it, which must not be captured."""
    spare: tuple[str, ...] = ()
    """The memories that the user wants left as they are."""
    listed: dict[str, int] | None = None
    """The memories that the preview listed, each with its version then. No other is touched. None without a preview."""
    files: tuple[str, ...] | None = None
    """The exports and backups to remove, by their paths in the data folder. None for all that we wrote."""

    @property
    def named(self) -> list[str]:
        return [self.id] if self.id else [memory for memory in self.ids if memory not in self.spare]


class Probe(Job, frozen=True, kw_only=True):
    """Puts the doctor's test memory in the table or, with no content, takes it out."""

    content: str | None = None
