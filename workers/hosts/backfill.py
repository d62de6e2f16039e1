"""Decides which of the turns in an agent's logs are to be remembered, by the rules of live capture."""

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
from workers.hosts.history import Logs
from workers.hosts.transcripts import Header, LoggedTurn


class Conversation(NamedTuple):
    logs: Logs
    file: Path
    header: Header
    caller: Caller
    kept_out: frozenset[int] = frozenset()
    """The turns that the settings kept out when they ran."""
    forked_from: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        return _name(self.file)

    def turns(self) -> Iterator[LoggedTurn | Fault]:
        for turn in attempt(self.name, 1, self.logs.read_turns, self.file, self.header):
            yield Fault(f"{self.name}, line {turn.line}: {turn}") if isinstance(turn, BadLine) else turn


class Candidate(NamedTuple):
    """The jobs for one turn. A slight or aborted turn may have nothing to store, and yet be worth a model's reading."""

    number: int
    capture: Capture | None
    distill: Distill | None


def read_headers(logs: Logs) -> Iterator[tuple[Path, Header] | Fault]:
    def read(file: Path) -> list[tuple[Path, Header]]:
        return [(file, header)] if (header := logs.read_header(file)) else []

    for file in logs.find():
        yield from attempt(_name(file), 1, read, file)


def find_conversations(
    logs: Logs, settings: Settings, activity: Activity, locate: Callable[[Path], Caller]
) -> Iterator[Conversation | Fault | str]:
    """The conversations, oldest first. One that is left out comes as the reason."""
    headers: dict[Path, Header] = {}
    for found in read_headers(logs):
        if isinstance(found, Fault):
            yield found
        else:
            headers[found[0]] = found[1]
    files = {header.id: file for file, header in headers.items()}
    parents = {header.id: header.parent for header in headers.values()}
    for file, header in sorted(headers.items(), key=lambda pair: pair[1].created_at):
        folder = header.cwd or settings.project_root
        line = _lineage(header.id, parents)
        if header.is_subagent:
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
            caller = replace(
                locate(place := Path(folder).expanduser()), session=header.id, branch=None, agent=logs.agent
            )
            excluded = is_folder_excluded(settings.exclude_projects, place, caller)
            earlier = tuple(files[each] for each in line[:0:-1] if each in files)
            yield (
                "excluded"
                if excluded
                else Conversation(logs, file, header, caller, activity.kept_out(header.id), earlier)
            )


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
        whole = with_paths_from_root(turn.turn, folder)
        secrets.learn(whole.request)  # Even from what is not kept, since a later turn may repeat it.
        public, private = public_turn(whole, private)
        if public is None or turn.is_copy or turn.number in conversation.kept_out:
            return
        if job := read_turn(public, replace(conversation.caller, turn=turn.number), settings, secrets):
            job = replace(job, expires_at=now() + timedelta(days=settings.capture_expires_days))
            yield Candidate(turn.number, worth_storing(job), distill_job(job, *turn.model) if turn.model else None)

    # A fork may not hold all that was said before it, and its model can still repeat that.
    for file in conversation.forked_from:
        for turn in conversation._replace(file=file).turns():
            if isinstance(turn, LoggedTurn):
                secrets.learn(turn.turn.request)
                private = private.after(split_message(turn.turn.request))
    for turn in conversation.turns():
        if isinstance(turn, Fault):
            yield turn
        elif turn.shown and any_deleted(turn.shown):
            return  # From here on the model had that memory before it, and any answer may repeat it.
        else:
            yield from attempt(conversation.name, turn.line, capture, turn)


def _name(file: Path) -> str:
    return "/".join(file.parts[-3:])
