"""Who is asking, and from where."""

from typing import Literal

from msgspec import Struct

Role = Literal["user", "model", "mcp"]


class Caller(Struct, frozen=True, kw_only=True, omit_defaults=True):
    project: str
    former: str | None = None
    """The id that this repository had before it gained an origin."""
    earlier: tuple[str, ...] = ()
    """Other ids that have meant this folder. What excludes one of them excludes it; none is read or merged unasked."""
    related: tuple[str, ...] = ()
    """Projects that may or may not be this one. The user is told of those that have memories."""
    within: str | None = None
    """The repository that this folder lies in without being part of it."""
    branch: str | None = None
    package: str = ""
    """The folder of the repository's package that the caller works in, unless that is its top."""
    role: Role = "user"
    """Who calls: the user, a model in a conversation, or an MCP client, which confirms its model's calls itself."""
    agent: str | None = None
    """The name of the coding agent that the conversation runs in."""
    session: str | None = None
    """The conversation."""
    turn: int | None = None
    said: str = ""
    """The user's messages in this turn, against which a model's `quote` is checked."""
    can_ask: bool = False
    """Whether the agent can put a question to the user."""
    approved: bool = False
    """The user has said yes to this very call."""
    excluded: tuple[str, ...] = ()
    """`excludeProjects` as the agent has it, whose options the worker doesn't see."""
    reads_others: bool = False
    """Whether the settings let a model read other projects unasked."""
    incognito: bool = False
    """Nothing of this conversation is kept, or leaves the machine."""
    read_only: str | None = None
    """Why this caller may not write, if it may not."""
