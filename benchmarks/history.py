"""A project's history with a coding agent, and its labels. A folder holds three files of JSON Lines:

turns.jsonl          id, session, turn, time, request, result, calls (tool; command or path; failed and output),
                     and `rejects` if the user turns down the result of the turn before. In the order they happened.
notes.jsonl          What was worth remembering: id, kind, sources (turn ids), terms (groups of alternatives, of which
                     an entry must show one each), and `until`, the turn that made it outdated.
conversations.jsonl  session, needs (each a note, and the turn by which it was needed), related (notes that would be
                     welcome), continues (the sessions whose work it takes up).
"""

from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path

import msgspec
from msgspec import Struct


class BadHistory(Exception):
    """The folder is not in the form above."""


class ToolCall(Struct, frozen=True):
    tool: str
    command: str = ""
    path: str = ""
    failed: bool = False
    output: str = ""


class Turn(Struct, frozen=True):
    id: str
    session: str
    turn: int
    time: datetime
    request: str
    result: str
    calls: tuple[ToolCall, ...] = ()
    rejects: bool = False


class Note(Struct, frozen=True):
    id: str
    kind: str
    sources: frozenset[str]
    terms: tuple[tuple[str, ...], ...]
    until: str | None = None


class Need(Struct, frozen=True):
    note: str
    turn: str


class Conversation(Struct, frozen=True):
    session: str
    needs: tuple[Need, ...] = ()
    related: tuple[str, ...] = ()
    continues: frozenset[str] = frozenset()


class Entry(Struct, frozen=True, kw_only=True):
    """One memory, as it was handed over."""

    text: str
    sources: frozenset[str]
    """The ids of the turns that it came from."""
    is_turn: bool


class Handed(Struct, frozen=True, kw_only=True):
    """All that a memory system handed over on one occasion."""

    turn: str
    occasion: str
    """`opening`, `prompt`, `file`, `command` or `failure`."""
    text: str
    entries: tuple[Entry, ...]


class History:
    def __init__(self, folder: Path):
        self.name = folder.resolve().name
        self.turns = {turn.id: turn for turn in _read(folder / "turns.jsonl", Turn)}
        self.notes = {note.id: note for note in _read(folder / "notes.jsonl", Note)}
        self.labels = _read(folder / "conversations.jsonl", Conversation)
        self.order = {turn_id: place for place, turn_id in enumerate(self.turns)}
        self.rejected = {turn.id for turn, following in pairwise(self.turns.values()) if following.rejects}
        self._check()

    def conversations(self):
        return [list(turns) for _, turns in groupby(self.turns.values(), lambda turn: turn.session)]

    def _check(self):
        if not self.turns:
            raise BadHistory(f"{self.name} has no turns.")
        needs = [need for labels in self.labels for need in labels.needs]
        notes = {need.note for need in needs}.union(*(labels.related for labels in self.labels))
        turns = {need.turn for need in needs} | {note.until for note in self.notes.values() if note.until}
        if unknown := (notes - self.notes.keys()) | (turns - self.turns.keys()):
            raise BadHistory(f"The labels of {self.name} name notes or turns that it lacks: {sorted(unknown)[:5]}")


def _read(file, form):
    try:
        return msgspec.json.Decoder(form).decode_lines(file.read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise BadHistory(f"{file} cannot be read: {error}") from error
