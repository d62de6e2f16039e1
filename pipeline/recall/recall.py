"""What is handed to the model before it answers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated

from msgspec import Meta, Struct

from pipeline.models.serve import Models
from pipeline.recall.query import understand
from pipeline.recall.search import search
from pipeline.store.depths import summary_of, title_of
from pipeline.store.shelf import Shelf

Reading = Callable[[], AbstractContextManager[Sequence[Shelf]]]


class Seen(Struct, frozen=True):
    id: str
    version: int = 0


class RecallRequest(Struct, frozen=True, kw_only=True):
    prompt: str = ""
    previous: str = ""
    seen: tuple[Seen, ...] = ()
    standing: bool = False
    known: str = ""
    failure: str = ""
    limit: Annotated[int, Meta(ge=1, le=20)] = 6
    tokens: Annotated[int, Meta(ge=200, le=20_000)] = 760
    explain: bool = False


class Given(Struct, frozen=True, kw_only=True):
    id: str
    version: int
    source: str | None
    title: str
    standing: bool


class Candidate(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    score: float
    parts: dict[str, float]
    left_out: str
    """Why it was not handed over; empty if it was."""


class Recalled(Struct, frozen=True, omit_defaults=True):
    text: str
    memories: list[Given]
    candidates: list[Candidate] | None = None


def recall(request: RecallRequest, models: Models, reading: Reading) -> Recalled:
    query = understand(request.failure or request.prompt, models, previous=request.previous)
    with reading() as shelves:
        hits = search(shelves, query, limit=request.limit)
    seen = set(request.seen)
    found = [hit.memory for hit in hits if hit.score > 0.69 and Seen(hit.memory.id, hit.memory.version) not in seen]
    lines = [f"- [{m.id[:8]} {m.said_at:%Y-%m-%d}] {summary_of(m)}".replace("</", "<\\/") for m in found]
    text = "\n".join(["<recalled-memories>", *lines, "</recalled-memories>"]) if lines else ""
    given = [Given(id=m.id, version=m.version, source=m.source, title=title_of(m), standing=False) for m in found]
    return Recalled(text, given)
