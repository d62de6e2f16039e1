"""Decides which of the turns in DSH's logs are to be remembered, by the rules of live capture."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.capture.candidate import distill_job, read_turn, worth_storing
from pipeline.capture.paths import with_paths_from_root
from pipeline.capture.private import PrivateWords, public_turn, split_message
from pipeline.domain.jobs import Capture, Distill
from pipeline.domain.records import now
from pipeline.errors import Fault
from pipeline.exchange.reading import BadLine, attempt
from pipeline.exclusion import is_folder_excluded
from pipeline.language.redact import KnownSecrets
from pipeline.settings import Settings
from workers.hosts.dsh.events import parse_turn
from workers.hosts.dsh.logs import Header, LoggedTurn, find_logs, read_header, read_turns


class Conversation(NamedTuple):
    file: Path
    header: Header
    caller: Caller
    kept_out: frozenset[int] = frozenset()
    """The turns that the settings kept out when they ran."""

    @property
    def name(self) -> str:
        return _name(self.file)


class Candidate(NamedTuple):
    """The jobs for one turn. A slight or aborted turn may have nothing to store, and yet be worth a model's reading."""

    number: int
    capture: Capture | None
    distill: Distill | None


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
        line = _lineage(header.id, parents)
        if header.origin == "subagent":
            yield "subagent"
        # Nothing records which turns came between `/memory off` and `/memory on`, so the whole of it stays out.
        elif any(activity.incognito(each) is not None for each in line):
            yield "incognito"
        elif any(map(activity.kept_out, line[1:])):
            yield "forked from one that was kept out"
        elif not folder or "\0" in folder:
            yield "no folder"
        else:
            # Today's branch says nothing about then.
            caller = replace(locate(place := Path(folder).expanduser()), session=header.id, branch=None)
            excluded = is_folder_excluded(settings.exclude_projects, place, caller)
            yield "excluded" if excluded else Conversation(file, header, caller, activity.kept_out(header.id))


def _lineage(session: str, parents: Mapping[str, str | None]) -> list[str]:
    """The conversation, then each that it was forked from."""
    line = [session]
    while (parent := parents.get(line[-1])) and parent not in line:
        line.append(parent)
    return line


def candidates(
    conversation: Conversation, settings: Settings, any_deleted: Callable[[Collection[str]], bool]
) -> Iterator[Candidate | Fault]:
    private, secrets = PrivateWords(), KnownSecrets()
    folder = Path(conversation.header.cwd or settings.project_root or "").expanduser()

    def capture(turn: LoggedTurn) -> Iterator[Candidate]:
        nonlocal private
        for request in turn.inherited:
            secrets.learn(request)
            private = private.after(split_message(request))
        whole = with_paths_from_root(parse_turn(turn.events), folder)
        secrets.learn(whole.request)  # Even from what is not kept, since a later turn may repeat it.
        public, private = public_turn(whole, private)
        if public is None or turn.number in conversation.kept_out:
            return
        if job := read_turn(public, replace(conversation.caller, turn=turn.number), settings, secrets):
            job = replace(job, expires_at=now() + timedelta(days=settings.capture_expires_days))
            yield Candidate(turn.number, worth_storing(job), distill_job(job, *turn.model) if turn.model else None)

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
