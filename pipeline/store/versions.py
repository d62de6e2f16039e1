"""An earlier version leaves out the sources and repeats that the next one holds too, so a history grows linearly.

Every item is still in the current version or in an earlier one: a union over the versions finds them all.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import TypeVar

from msgspec.structs import replace

from pipeline.domain.records import Memory, Repeat, Source

T = TypeVar("T")
Item = TypeVar("Item", Source, Repeat)


def abridged(version: T, following: T) -> T:
    """The version as it is stored once `following` has taken its place."""
    if not (isinstance(version, Memory) and isinstance(following, Memory)):
        return version
    if version.differs is not None or following.differs is not None:
        return version
    old, repeats = version.sources, version.repeats
    if following.sources[: len(old)] == old:  # A fold only appends, and that is quick to see.
        changed = set(following.sources[len(old) :])
    else:
        changed = set(old) ^ set(following.sources)
    differs = {item.episode for item in changed} | {item.id for item in set(repeats) ^ set(following.repeats)}
    # The first source tells a lesson, and the last items show what this version added.
    sources = (*old[:1], *(item for item in old[1:-1] if item.episode in differs), *old[1:][-1:])
    repeats = (*(item for item in repeats[:-1] if item.id in differs), *repeats[-1:])
    return replace(version, sources=sources, repeats=repeats, differs=tuple(sorted(differs)))


def abridged_history(history: Iterable[T]) -> Iterator[T]:
    """Oldest first, the current version last. Release 0.1.0 stored each version in full."""
    for version, following in pairwise(chain(history, [None])):
        yield abridged(version, following)  # type: ignore[misc]


def in_full(versions: Sequence[Memory]) -> Memory:
    """The first of these consecutive versions, with all its sources and repeats. The last is the current one."""
    full = versions[-1]
    for version in reversed(versions[:-1]):
        full = version if version.differs is None else replace(version, differs=None, **put_back(version, full))
    return full


def put_back(version: Memory, later: Memory) -> dict[str, tuple[Source | Repeat, ...]]:
    """The sources and repeats of a later version, without what the change that ended `version` did to them."""
    differs = set(version.differs or ())
    sources, lost = _exchanged(later.sources, version.sources, differs, lambda item: item.episode)
    repeats, older = _exchanged(later.repeats, version.repeats, differs, lambda item: item.id)
    return {"sources": (*sources, *lost), "repeats": (*older, *repeats)}


def _exchanged(
    later: Sequence[Item], earlier: Sequence[Item], differs: Collection[str], name: Callable[[Item], str]
) -> tuple[list[Item], list[Item]]:
    """The later items with those that differ as they were, and the earlier ones that have no place among them."""
    former: dict[str, list[Item]] = {}
    for item in earlier:
        if name(item) in differs:
            former.setdefault(name(item), []).append(item)
    placed = [each for item in later for each in (former.pop(name(item), []) if name(item) in differs else [item])]
    return placed, list(chain.from_iterable(former.values()))


def confined(history: Sequence[T], is_visible: Callable[[str], bool]) -> list[T]:
    """A version that lay in a project which the reader may not see is given as the next one that the reader may."""
    shown = list(history)
    for place in reversed(range(len(shown) - 1)):
        version, following = shown[place : place + 2]
        if isinstance(version, Memory) and isinstance(following, Memory) and not is_visible(version.project):
            numbered = replace(following, version=version.version, entry=version.entry)
            shown[place] = replace(numbered, sources=(), repeats=(), differs=())
    return shown
