"""Offers, after a backfill, to import what an agent keeps in files of its own."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import Struct

from pipeline.capture.paths import repository_root
from pipeline.errors import Fault
from workers.cli.common import say
from workers.cli.importing import import_path

if TYPE_CHECKING:
    from workers.hosts.backfill import Conversation


class MemoryFile(Struct, frozen=True):
    path: str
    project: str | None
    """Its folder. None for the user's own file, which holds in every project."""

    def arguments(self) -> list[str]:
        return [self.path, *(("--project", self.project) if self.project else ("--scope", "global"))]


def find_memory_files(agent: str, conversations: Iterable["Conversation"]) -> list[MemoryFile]:
    from workers.hosts.host import load_host

    if agent == "dsh":
        return []
    host, found = load_host(agent), dict[Path, Path | None]()
    for folder, log in {Path(each.header.cwd): each.file for each in conversations if each.header.cwd}.items():
        root, notes = repository_root(folder), host.logs.memory_folder(log)
        for file in filter(os.path.isfile, host.instructions(os.environ, folder)):
            if file.parent == host.folder(os.environ):
                found[file] = None
            elif file.is_relative_to(root) and not file.is_relative_to(host.folder(os.environ)):
                found[file] = root
        if notes and any(notes.glob("*.md")):
            found[notes] = root
    return [MemoryFile(str(file), str(root) if root else None) for file, root in found.items()]


def offer_memory_files(title: str, files: list[MemoryFile], *, may_ask: bool) -> None:
    """Never without a yes, since a rule steers every conversation and may have come with a clone."""
    if files:
        say(f"{title} also keeps memory in files. To share them with your other agents:")
    for file in files:
        say(f"  evolving-memory import {shlex.join(file.arguments())}")
        if may_ask and click.confirm("  Import it now?", default=False, err=True):
            try:
                import_path.main(file.arguments(), standalone_mode=False)
            except Fault as fault:
                say(str(fault), err=True)
