"""Who is asking, and from where."""

from typing import Literal

from msgspec import Struct

Role = Literal["user", "model", "mcp"]


class Caller(Struct, frozen=True, kw_only=True, omit_defaults=True):
    project: str
    former: str | None = None
    """The id that this repository had before it gained an origin."""
    branch: str | None = None
    role: Role = "user"
    """Who calls: the user, a model in a conversation, or an MCP client, which confirms its model's calls itself."""
    session: str | None = None
    """The DSH conversation."""
    turn: int | None = None
    said: str = ""
    """The user's messages in this turn, against which a model's `quote` is checked."""
    incognito: bool = False
    """Nothing of this conversation is kept, or leaves the machine."""
    read_only: str | None = None
    """Why this caller may not write, if it may not."""
