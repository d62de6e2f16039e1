"""Decides which of the turns in DSH's logs are to be remembered, by the rules of live capture."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.activity import Activity
from pipeline.caller import Caller
from pipeline.capture.candidate import capture_turn
from pipeline.capture.events import parse_turn
from pipeline.errors import Fault
from pipeline.exchange.dsh_logs import Header, LoggedTurn, find_logs, read_header, read_turns
from pipeline.exchange.reading import BadLine, attempt
from pipeline.queue.jobs import Capture
from pipeline.settings import Settings
from pipeline.store.records import now


class Conversation(NamedTuple):
    file: Path
    header: Header
    caller: Caller

    @property
    def name(self) -> str:
        return _name(self.file)


class Candidate(NamedTuple):
    capture: Capture
    model: tuple[str, str] | None


def find_conversations(
    dsh_home: Path, settings: Settings, activity: Activity, locate: Callable[[Path], Caller]
) -> Iterator[Conversation | Fault | str]:
    """The conversations, oldest first. One that is left out comes as the reason."""
    headers: dict[Path, Header] = {}
    for file in find_logs(dsh_home):
        for header in attempt(_name(file), 1, read_header, file):
            if isinstance(header, Fault):
                yield header
            else:
                headers[file] = header
    parents = {header.id: header.parent_session for header in headers.values()}
    for file, header in sorted(headers.items(), key=lambda pair: pair[1].created_at):
        folder = header.cwd or settings.project_root
        if header.origin == "subagent":
            yield "subagent"
        elif _was_ever_incognito(header.id, parents, activity):
            yield "incognito"
        elif not folder or "\0" in folder:
            yield "no folder"
        else:
            # Today's branch says nothing about then.
            caller = replace(locate(Path(folder).expanduser()), session=header.id, branch=None)
            excluded = {caller.project, caller.former}.intersection(settings.exclude_projects)
            yield "excluded" if excluded else Conversation(file, header, caller)


def _was_ever_incognito(session: str, parents: Mapping[str, str | None], activity: Activity) -> bool:
    """Nothing records which turns came between `/memory off` and `/memory on`, so the whole of it stays out."""
    line = [session]
    while (parent := parents.get(line[-1])) and parent not in line:
        line.append(parent)
    return any(activity.incognito(each) is not None for each in line)


def candidates(
    conversation: Conversation, settings: Settings, any_deleted: Callable[[Collection[str]], bool]
) -> Iterator[Candidate | Fault]:
    def capture(turn: LoggedTurn) -> Iterator[Candidate]:
        if job := capture_turn(parse_turn(turn.events), replace(conversation.caller, turn=turn.number), settings):
            yield Candidate(replace(job, expires_at=now() + timedelta(days=settings.capture_expires_days)), turn.model)

    def read() -> Iterator[Candidate | Fault]:
        for turn in read_turns(conversation.file, conversation.header):
            if isinstance(turn, BadLine):
                yield Fault(f"{conversation.name}, line {turn.line}: {turn}")
            elif turn.shown and any_deleted(turn.shown):
                return  # From here on the model had that memory before it, and any answer may repeat it.
            else:
                yield from attempt(conversation.name, turn.line, capture, turn)

    return attempt(conversation.name, 1, read)


def _name(file: Path) -> str:
    return "/".join(file.parts[-3:])
