"""The hook's requests, and how a line becomes one."""

import json
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from pipeline.activity.usage import Outcome, Tokens
from pipeline.domain.turn import RawTurn
from pipeline.errors import Fault
from pipeline.text import well_formed
from workers.hosts.dialect import Moment

MAX_LINE_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
MAX_TARGETS = 256

Json = dict[str, Any]
Name = Annotated[str, Meta(min_length=1, max_length=1024)]
FilePath = Annotated[str, Meta(max_length=4096)]
TurnNumber = Annotated[int, Meta(ge=0, le=2**53)]

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class Request(Struct, frozen=True, kw_only=True, rename="camel", tag_field="op", tag=str.lower):
    cwd: str | None = None
    project: str | None = None
    options: Json = {}
    agent: Name = "dsh"
    session: Name | None = None
    parent: Name | None = None
    """The conversation that this one was forked from, or is a subagent of."""


class Warm(Request, frozen=True, kw_only=True):
    pass


class Recall(Request, frozen=True, kw_only=True):
    prompt: str = ""
    previous: str = ""
    failure: str = ""
    files: Annotated[list[FilePath], Meta(max_length=MAX_TARGETS)] = []
    """Being read or edited. A relative path starts at `cwd`."""
    command: str = ""
    commands: Annotated[list[str], Meta(max_length=MAX_TARGETS)] = []
    seen: list[Json] = []
    standing: bool = False
    """Asks for the opening brief."""
    subagent: bool = False
    turn: TurnNumber | None = None
    first_turn: int | None = None
    """The earliest turn of this conversation that the model still sees."""
    waited: float = 0
    """The seconds for which this step has already waited for the worker."""
    can_lend: bool = False
    """Whether the turn's model can answer a model request first, as navigated recall needs."""
    known: str | None = None
    """The text of the instruction files that the agent loads by itself. Without it, DSH's are read."""

    def all_commands(self) -> list[str]:
        return list(filter(None, [self.command, *self.commands]))


class Capture(Request, frozen=True, kw_only=True):
    session: Name
    turn: TurnNumber
    events: list[Json] | None = None
    parts: RawTurn | None = None
    request: str | None = None
    result: str = ""
    provider: Annotated[str, Meta(max_length=1024)] = ""
    model: Annotated[str, Meta(max_length=1024)] = ""
    stopped: dict[Name, str] = {}
    """The guards that stopped a command in this turn, each with the repeat that it let through, if any."""
    loaded: list[Name] = []
    """The approved skills that the model loaded."""
    is_late: bool = False
    """The turn has been captured already, and this result is a further answer."""


class End(Request, frozen=True, kw_only=True):
    session: Name


class Abilities(Request, frozen=True, kw_only=True):
    pass


class Offered(Request, frozen=True, kw_only=True):
    """Asks for the tools that a model is to be offered."""


class Borrow(Request, frozen=True, kw_only=True):
    provider: Name
    model: Name


class Repay(Request, frozen=True, kw_only=True):
    loan: Name
    answer: Json


class MainCall(Struct, frozen=True):
    outcome: Outcome = "done"
    retry: bool = False
    tokens: Tokens = Tokens()


class Spent(Request, frozen=True, kw_only=True):
    calls: Annotated[list[MainCall], Meta(max_length=10_000)]


class Tool(Request, frozen=True, kw_only=True):
    name: str
    arguments: Json = {}
    turn: TurnNumber | None = None
    said: str = ""
    read_only: bool = False
    can_ask: bool = False
    approved: bool = False


class Command(Request, frozen=True, kw_only=True):
    session: Name
    input: str = ""


class Event(Request, frozen=True, kw_only=True):
    """Something that happened in an agent other than DSH, in words that are the same for all of them."""

    agent: Name
    moment: Moment
    session: Name
    subagent: Name | None = None
    began: str | None = None
    """The folder that the conversation began in, if `cwd` may be another."""
    transcript: FilePath = ""
    variables: dict[str, str] = {}
    route: str | None = None
    """Tells apart the addresses at which the agent may reach its model. Without it a turn is not distilled."""
    prompt: str = ""
    key: str = ""
    """The agent's own id for the turn. A prompt with the last one's id was added while that turn ran."""
    summary: str = ""
    """From an agent that has no event for compaction: a mark that is new after each."""
    answer: str = ""
    command: str = ""
    files: list[FilePath] = []
    failure: str = ""
    takes_context: bool = True
    tool: str = ""
    arguments: Json = {}
    can_ask: bool = False
    approved: bool = False


def decode_line(line: bytes) -> Json:
    if len(line) > MAX_LINE_BYTES:
        raise Fault(f"A request may be at most {MAX_LINE_BYTES // 1024**2} MiB long.")
    text = line.decode("utf-8-sig", errors="replace")
    try:
        fields = json.loads(text)
        if _SURROGATE_ESCAPE.search(text):
            fields = json.loads(well_formed(json.dumps(fields, ensure_ascii=False)))
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Fault(f"The line is not JSON: {error}") from error
    if not isinstance(fields, dict):
        raise Fault("A request must be a JSON object.")
    return fields


def to_request(fields: Json) -> Request:
    level: list[Any] = [fields]
    for _ in range(MAX_DEPTH):
        inside = (value.values() if isinstance(value, dict) else value for value in level)
        if not (level := [item for items in inside for item in items if isinstance(item, (dict, list))]):
            break
    else:
        raise _too_deep()
    try:
        request: Request = msgspec.convert({k: v for k, v in fields.items() if v is not None}, _ANY_REQUEST)
    except msgspec.ValidationError as error:
        raise Fault(f"Wrong request: {error}") from error
    return request


def _too_deep() -> Fault:
    return Fault(f"A request may be nested at most {MAX_DEPTH} levels deep.")


_ANY_REQUEST: Any = (
    Warm | Recall | Capture | End | Abilities | Offered | Borrow | Repay | Spent | Tool | Command | Event
)
