"""One event of an agent, with all that is known of its conversation."""

import threading
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from pipeline.activity.conversations import Progress
from workers.hook.context import Place
from workers.hook.protocol import Event, Request
from workers.hosts.host import Host

R = TypeVar("R", bound=Request)


@dataclass
class Heard:
    """What is never written down. A process that lacks it reads it from the transcript."""

    prompts: int | None = None
    """How many prompts the conversation had had when this was last up to date."""
    said: str | None = None
    """The user's words in this turn."""
    key: str = ""
    previous: str = ""
    stopped: dict[str, str] = field(default_factory=dict)
    """The guards that stopped a command in this turn, each with the repeat that it let through, if any."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    """An agent makes several calls at once, and each must know what the others were given."""


@dataclass
class Talk:
    event: Event
    """Its `session` is a subagent's own, if it is from one."""
    host: Host
    place: Place
    progress: Progress
    heard: Heard

    def request(self, kind: type[R], **fields: Any) -> R:
        return kind(**{name: getattr(self.event, name) for name in Request.__struct_fields__}, **fields)

    def advance(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
