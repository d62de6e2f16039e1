"""The records that the table holds, one typed class for each. Their fields are the stored format."""

import hashlib
import uuid
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from msgspec import Meta, Raw, Struct, field
from msgspec.structs import replace

from pipeline.domain.turn import Turn

GLOBAL = "*"
"""The project of memories that hold everywhere."""

PROBE = "(doctor)"
"""The project, and the id, of the memory that `doctor` writes, recalls and removes."""

SHORT_ID = 8
"""How many characters of an id are shown."""

UNKNOWN_TIME = datetime.min.replace(tzinfo=UTC)

Kind = Literal["episode", "fact", "pattern"]
State = Literal["active", "superseded", "archived"]
Speaker = Literal["user", "assistant", "import"]
Origin = Literal["captured", "stated", "saved", "distilled", "imported", "generalized"]
"""How a memory came: as a turn, as a statement in one, by a save, from a chat model, from a file, as a pattern."""
Category = Literal["rule", "trap", "fix", "decision", "fact", "handoff"]
Staleness = Literal["files", "unused"]
Request = Literal["erase", "pin", "unpin", "everywhere", "reword", "retire", "standing"]
"""What a model or an MCP client has asked for, and only the user can grant."""
Suggestion = Literal["merge", "supersede", "dispute", "archive", "globalize"] | Request
Person = Annotated[str, Meta(pattern=r"^[\w.@-]{1,64}\Z")]
"""A name on a team's server."""


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    return uuid.uuid4().hex


def derived_id(*parts: object) -> str:
    """The same id each time for the same thing, so that a repeated delivery finds its first result."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def turn_id(session: str, turn: int) -> str:
    """The id of a captured turn's episode."""
    return derived_id("turn", session, turn)


def handoff_id(session: str) -> str:
    """The id of a conversation's handoff note."""
    return derived_id("handoff", session)


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    pass


class Record(Value, frozen=True, kw_only=True, tag_field="record", tag=str.lower):
    id: str
    project: str = GLOBAL


class Versioned(Record, frozen=True, kw_only=True):
    """A record that is never overwritten: each change keeps the version before it and names its ledger entry."""

    version: int = 0
    entry: str = ""

    def withdrawn(self) -> Self:
        """What becomes of this record when its creation is undone."""
        raise NotImplementedError


class Source(Value, frozen=True, kw_only=True):
    """A turn that a memory came from, or that said it again."""

    episode: str
    """The id that the turn's episode has, or would have if it were kept."""
    session: str | None = None
    turn: int | None = None
    sentence: str = ""
    """The user's own words there, if the memory rests on them."""
    outdated: bool = False
    """The memory has been revised since, so the sentence no longer holds."""

    @classmethod
    def of(cls, session: str, turn: int, sentence: str = "") -> Self:
        return cls(episode=turn_id(session, turn), session=session, turn=turn, sentence=sentence)


class Cues(Value, frozen=True, kw_only=True):
    """When a memory should come to mind."""

    requests: tuple[str, ...] = ()
    """Kinds of request, each in a few words."""
    files: tuple[str, ...] = ()
    """Paths or globs."""
    commands: tuple[str, ...] = ()
    """The first words of commands."""
    error: str = ""
    """The line of an error that it explains."""


class Repeat(Value, frozen=True, kw_only=True):
    """A duplicate, kept in its own words on the memory that it repeats, so that a wrong fold can be undone."""

    id: str
    content: str
    origin: Origin = "saved"
    speaker: Speaker
    confidence: float
    said_at: datetime
    session: str | None = None
    turn: int | None = None
    source: str | None = None
    in_file: bool = False


class Memory(Versioned, frozen=True, kw_only=True):
    kind: Kind
    body: str | Turn = field(name="content")
    """Its text or, for a captured turn, its parts. `content` and `parts` give either in one form."""
    origin: Origin = "saved"
    category: Category | None = None
    """What a chat model took it for."""
    # Both are empty unless given; `pipeline.domain.depths` derives them, so they follow a revised content.
    title: str = ""
    summary: str = ""
    key: str | None = None
    confidence: float
    state: State = "active"
    superseded_by: str | None = None
    discarded_at: datetime | None = None
    """When a conflict was settled against it."""
    expires_at: datetime | None = None
    pinned: bool = False
    standing: bool = False
    """The user stated it as a rule or preference that holds whatever the task."""
    place: float | None = None
    """Where the user put it among the rules. The lowest comes first."""
    ranked_at: datetime | None = None
    """When a rule was last said before it was reworded. It keeps its rank by that."""
    demoted: bool = False
    """The user said that it is no rule, so it opens no conversation, whatever its wording."""
    broad: bool = False
    """A chat model expects most tasks in the project to need it."""
    only: str = ""
    """Where it holds, if not in the whole project: `branch` for its own branch, or a package's folder."""
    cues: Cues | None = None
    distilled: bool = False
    """A chat model has read this turn, so its lessons stand for it."""
    rejected: bool = False
    """The user said that this turn's result was wrong."""
    unhelpful: bool = False
    """The user marked it as not useful, so it ranks lower."""
    speaker: Speaker
    said_at: datetime
    session: str | None = None
    turn: int | None = None
    order: int = 0
    """Its place in the file that it was imported from, which orders memories said at the same time."""
    branch: str | None = None
    agent: str | None = None
    """The coding agent in which it was said."""
    source: str | None = None
    in_file: bool = False
    """It is a part of the Markdown file that `source` names, and follows that file each time it is imported."""
    sources: tuple[Source, ...] = ()
    repeats: tuple[Repeat, ...] = ()
    differs: tuple[str, ...] | None = None
    """Only in an earlier version: its sources and repeats are the next version's, but for these turns and repeats."""
    related: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    """The memories that a pattern was made of."""
    path: tuple[str, ...] = ()
    """The titles of the catalog nodes that it is filed under, outermost first."""
    refiled: int = 0
    """How many of its latest versions changed only its path, and so say nothing new."""
    stale: Staleness | None = None
    """It names only files that the project no longer has, or it is long unused."""
    extra: str = ""
    """What an imported file said about it that has no field here, as JSON, to be written out again."""
    author: Person | None = None
    """On a team's server, who gave it its present wording."""

    @property
    def content(self) -> str:
        return str(self.body)

    @property
    def parts(self) -> Turn:
        """Any text that is not a captured turn is all request."""
        return self.body if isinstance(self.body, Turn) else Turn(request=self.body)

    def withdrawn(self) -> Self:
        return replace(self, state="archived")

    def is_expired(self, at: datetime) -> bool:
        return not self.pinned and self.expires_at is not None and self.expires_at <= at

    def sayings(self) -> tuple[Self | Repeat, ...]:
        """Each time that it was said: itself, then its repeats."""
        return self, *self.repeats

    def without_repeats(self, erased: Collection[Repeat]) -> Self:
        """The sources that quote their words go with them."""
        if not erased:
            return self
        wordings = {repeat.content for repeat in erased} - {self.content}
        return replace(
            self,
            repeats=tuple(repeat for repeat in self.repeats if repeat not in erased),
            sources=tuple(source for source in self.sources if source.sentence not in wordings),
        )

    def is_lesson(self) -> bool:
        return self.origin == "distilled"

    def conversations(self) -> int:
        """In how many it was said."""
        return max(len({source.session for source in self.sources}), 1)

    def last_said(self) -> datetime:
        return max(said.said_at for said in self.sayings())

    def as_ranked(self) -> Self:
        return replace(self, said_at=self.ranked_at) if self.ranked_at else self

    def known_said(self) -> datetime:
        """When it was last said, for ordering. A date in the future is wrong, and counts as the earliest."""
        at = now()
        return max((said.said_at for said in self.sayings() if said.said_at <= at), default=UNKNOWN_TIME)

    def is_current(self, at: datetime) -> bool:
        return self.state == "active" and not self.is_expired(at)


class Conflict(Versioned, frozen=True, kw_only=True):
    """Two memories that cannot both hold. `old` was said first."""

    old: str
    new: str
    open: bool = True

    def withdrawn(self) -> Self:
        return replace(self, open=False)


class Alias(Versioned, frozen=True, kw_only=True):
    """The project id `former` was merged into `project`."""

    former: str
    active: bool = True

    def withdrawn(self) -> Self:
        return replace(self, active=False)


class Node(Versioned, frozen=True, kw_only=True):
    """A heading in a project's catalog. Its title is the last part of its path."""

    path: tuple[str, ...]
    summary: str = ""
    active: bool = True

    def withdrawn(self) -> Self:
        return replace(self, active=False)


class Proposal(Versioned, frozen=True, kw_only=True):
    """A change that governance suggests. It stays once decided, so that nobody is asked twice, and holds no text."""

    kind: Suggestion
    memories: tuple[str, ...]
    """The one that would change and, for a pair, the one that would stay."""
    state: Literal["open", "accepted", "declined", "lapsed"] = "open"
    archived: bool = False
    """The memory was archived while the user decides, so declining restores it."""

    def withdrawn(self) -> Self:
        return replace(self, state="declined")


Stage = Literal["proposed", "replayed", "trial", "promoted", "frozen", "rolled back", "rejected", "lapsed"]
INSTALLED: tuple[Stage, ...] = ("trial", "promoted")


class Replay(Value, frozen=True, kw_only=True):
    """Of the shell commands in the agent's logs, how many a guard matches, and how many of those had failed."""

    calls: int
    matched: int
    failed: int


class Ability(Versioned, frozen=True, kw_only=True):
    """A skill or a guard for the agent, proposed from a pattern."""

    kind: Literal["skill", "guard"]
    pattern: str
    name: str
    text: str
    """A skill's instructions, or a guard's reason."""
    when: str = ""
    """What a skill is for."""
    command: tuple[str, ...] = ()
    """A guard stops a shell command that starts with these words, and has none of those in `unless`."""
    unless: tuple[str, ...] = ()
    state: Stage = "proposed"
    replay: Replay | None = None
    heeded: int = 0
    overridden: int = 0
    failed: int = 0
    streak: int = 0
    """How many of its latest firings in a row spoke against it."""

    def withdrawn(self) -> Self:
        return replace(self, state="rejected")


Head = Memory | Conflict | Alias | Node | Proposal | Ability
"""Every kind of `Versioned` record."""


def version_id(record_id: str, version: int) -> str:
    return f"{record_id}@{version}"


class Version(Record, frozen=True, kw_only=True):
    """An earlier version of a record."""

    was: Head


class Change(Value, frozen=True, kw_only=True):
    id: str
    version: int
    """The version that the change made; 1 is the record's creation."""


class Entry(Record, frozen=True, kw_only=True):
    """One line of the ledger. It holds ids and our own fixed phrases, never a memory's text."""

    at: datetime
    action: str
    cause: str
    actor: str
    changes: tuple[Change, ...]
    run: str | None = None
    """Shared by the entries of one import or other bulk run, which can be undone together."""
    undoes: str | None = None
    by: Person | None = None


class Receipt(Record, frozen=True, kw_only=True):
    """Proof that the job with this id has taken effect."""

    result: Raw


class Tombstone(Record, frozen=True, kw_only=True):
    """It takes the row of an erased memory or turn, so that no replay or backfill brings that back.

    The one for a whole conversation or project covers what was said there up to `at`.
    """

    at: datetime
    session: str | None = None
    turn: int | None = None


class Generation(Record, frozen=True, kw_only=True):
    """One row for each project: how many commits have changed its catalog's nodes, or what is filed under them."""

    number: int


def generation_id(project: str) -> str:
    return derived_id("generation", project)


class Format(Record, frozen=True, kw_only=True):
    number: int


AnyRecord = Head | Version | Entry | Receipt | Tombstone | Generation | Format
