"""Keeps a tool's result within a size that a model's context can take."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

T = TypeVar("T")

PAGE_CHARS = 24_000
Page = Annotated[int, Meta(ge=1, le=1_000_000, description="A result's nextPage")]


def size_of(value: object) -> int:
    return len(msgspec.json.encode(value).decode())


def pages(items: Iterable[T]) -> Iterator[list[T]]:
    """Each has at most `PAGE_CHARS` characters as JSON, unless it is one item that is longer."""
    page: list[T] = []
    size = 0
    for item in items:
        more = size_of(item) + 1
        if page and size + more > PAGE_CHARS:
            yield page
            page, size = [], 0
        page.append(item)
        size += more
    if page:
        yield page


def page_of(items: Iterable[T], number: int) -> tuple[list[T], int | None]:
    """That page, counted from 1, and the next one's number if there is one."""
    found = list(islice(pages(items), number - 1, number + 1))
    return found[0] if found else [], number + 1 if len(found) > 1 else None
