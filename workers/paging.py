"""Joins the pages of a tool's result, for the CLI and the web page, which show everything."""

from collections.abc import Callable
from typing import Any

Ask = Callable[..., Any]


def all_pages(ask: Ask, name: str, field: str, **arguments: Any) -> dict[str, Any]:
    """The result of the operation `name`, with the whole of its list `field`."""
    found: dict[str, Any] = ask(name, **arguments)
    page = found.pop("nextPage", None)
    while page:
        more = ask(name, page=page, **arguments)
        found[field] += more[field]
        page = more.get("nextPage")
    return found


def with_all_history(ask: Ask, **arguments: Any) -> dict[str, Any]:
    memory: dict[str, Any] = ask("memory_get", **arguments)
    before = memory.pop("nextBefore", None)
    while before:
        more = ask("memory_get", before=before, **arguments)
        memory["history"][:0] = more["history"]
        before = more.get("nextBefore")
    return memory
