"""Each agent's earlier conversations, behind one interface."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pipeline.exchange.reading import BadLine
from workers.hosts.dsh import logs as dsh
from workers.hosts.dsh.home import dsh_home
from workers.hosts.host import load_host
from workers.hosts.routes import route_of_folder
from workers.hosts.transcripts import Header, LoggedTurn, ended_turns


class Logs(NamedTuple):
    agent: str
    title: str
    folder: Path
    find: Callable[[], Iterable[Path]]
    read_header: Callable[[Path], Header | None]
    read_turns: Callable[[Path, Header], Iterator[LoggedTurn | BadLine]]
    """Without one that may still be running."""


def dsh_logs(folder: Path) -> Logs:
    return Logs(
        "dsh", "DSH", folder, lambda: dsh.find_logs(folder), dsh.read_header, lambda file, _: dsh.read_turns(file)
    )


def logs_of(agent: str) -> Logs:
    if agent == "dsh":
        return dsh_logs(dsh_home())
    host = load_host(agent)
    folder = host.logs.logs_folder(host.folder(os.environ))

    def read_turns(file: Path, header: Header) -> Iterator[LoggedTurn | BadLine]:
        route = route_of_folder(header.cwd) if header.cwd and "\0" not in header.cwd else None
        for turn in ended_turns(host.logs.entries(file)):
            if isinstance(turn, LoggedTurn) and (model := turn.model):
                turn = turn._replace(model=model._replace(provider=model.provider + route) if route else None)
            yield turn

    return Logs(agent, host.title, folder, lambda: host.logs.find_logs(folder), host.logs.read_header, read_turns)
