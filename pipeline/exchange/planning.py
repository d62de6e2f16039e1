"""Compares what files say now with what they said when they were last imported."""

import os
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pipeline.domain.jobs import LineChanged, LineRemoved
from pipeline.domain.records import Memory
from pipeline.exchange.lines import FOLLOWED, Line, Tracked, edited_fields, is_under
from pipeline.exchange.reading import Destination, Found, Read
from pipeline.exchange.section import TAG_PREFIX, fingerprint
from pipeline.language.headed import split_headings
from pipeline.text import estimate_tokens, plain, words

_ALIKE, _ALIKE_ELSEWHERE = 0.5, 0.7
"""The share of its words by which a line is another one reworded: under the same headings, and under others."""
_NEAREST = 25
_DEFINING = {"content", "state", "standing", "only", "cues", "source"}
"""What a line cannot change in a memory that it shares with another."""

Ask = Callable[[str, list[str]], Tracked]
"""Given a folder's name, and the keys of the items in marked sections."""


class FilePlan(Struct, frozen=True, kw_only=True):
    file: str
    applies: str = ""
    """`always`, the files that it is for, or nothing if it waits for a prompt that needs it."""
    tokens: int = 0
    """Of its standing rules."""
    new: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0


class Plan(NamedTuple):
    files: list[FilePlan]
    records: list[Found]


def is_filed(found: Found) -> TypeGuard[Memory]:
    """Whether it stands for a part of a file, as against being one of our exports."""
    return isinstance(found, Memory) and found.in_file and not found.version


def plan(found: Sequence[Found], path: Path, to: Destination, ask: Ask) -> Plan:
    """`found` was read from `path`. A file that had a fault, or that is there and was not read, loses no line."""
    once: dict[Hashable, Memory] = {}
    for memory in filter(is_filed, found):
        once.setdefault((memory.source, memory.entry, plain(memory.content)), memory)
    tracked = ask(to.name(path if path.is_dir() else path.parent), list(filter(None, map(_key, once.values()))))
    written = [memory for memory in once.values() if _key(memory) in tracked.written]
    filed = [memory for memory in once.values() if _key(memory) not in tracked.written]
    settled = {each.source for each in found if isinstance(each, Read)}
    sources = {line.said.source for line in tracked.lines if line.said.in_file and line.said.source} - settled
    settled |= {name for name in sources if is_under(name, to.name(path)) and not os.path.lexists(to.file(name))}
    pairs = _pairs(filed, tracked.lines, settled)
    paired, ids = {line.said.id for line in pairs.values()}, {new: line.host for new, line in pairs.items()}
    gone = [line for line in tracked.lines if line.said.in_file and line.is_active and line.said.id not in paired]
    steps: list[tuple[str | None, str, Sequence[Found]]] = [
        *((line.said.source, "removed", [_removal(line)]) for line in gone if line.said.source in settled),
        *((memory.source, *_step(_linked(memory, ids), pairs.get(memory.id))) for memory in filed),
        *((m.source, "changed" if tracked.written[_key(m)] else "unchanged", [m]) for m in written),
    ]
    others = [each for each in found if not (isinstance(each, Read) or is_filed(each))]
    # New lines come last, so that none disputes a line that is about to change.
    records = sorted((record for *_, made in steps for record in made), key=lambda record: isinstance(record, Memory))
    return Plan(list(_summaries(once.values(), [step[:2] for step in steps])), [*others, *records])


def _key(memory: Memory) -> str:
    """For an item of a marked section: its memory, and its fingerprints as it was written and as it is."""
    is_item = memory.entry.startswith(TAG_PREFIX)
    return f"{memory.entry.removeprefix(TAG_PREFIX)}:{fingerprint(memory.content)}" if is_item else ""


def _linked(memory: Memory, ids: Mapping[str, str]) -> Memory:
    related = tuple(ids.get(other, other) for other in memory.related)
    return replace(memory, related=related, superseded_by=ids.get(memory.superseded_by or "", memory.superseded_by))


def _removal(line: Line) -> LineRemoved:
    return LineRemoved(project=line.said.project, memory=line.host, line=line.said.id)


def _step(memory: Memory, line: Line | None) -> tuple[str, list[Found]]:
    if not line:
        return "new", [memory]
    edited = set(edited_fields(line.said, memory, FOLLOWED))
    if not memory.path:  # A file by itself says nothing of the folder that it was filed in.
        edited -= {"path"}
    if line.said.state == "superseded" and not memory.title:  # Only a record says that of itself.
        edited -= {"state", "superseded_by"}
    if line.is_shared and line.said.in_file:
        if edited & _DEFINING:
            return "changed", [_removal(line), memory]
        edited = set()
    edited |= {"title", "summary"} if "content" in edited else set()
    fields: dict[str, Any] = {field: msgspec.to_builtins(getattr(memory, field)) for field in edited}
    change = LineChanged(project=line.said.project, memory=line.host, fields=fields, said_at=memory.said_at)
    return "new" if fields.get("state") == "active" else "changed" if fields else "unchanged", [change]


def _pairs(filed: Sequence[Memory], lines: Sequence[Line], settled: set[str]) -> dict[str, Line]:
    """By id, the line that each memory was before. The surest likeness goes first."""
    pairs: dict[str, Line] = {}
    free = {line.said.id: line for line in sorted(lines, key=lambda line: (not line.is_active, line.said.order))}

    def pair_by(mark: Callable[[Memory], Hashable], may_pair: Callable[[Memory], bool]) -> None:
        marked = defaultdict[Hashable, list[str]](list)
        for line in reversed(free.values()):
            if may_pair(line.said):
                marked[mark(line.said)].append(line.said.id)
        for memory in (memory for memory in filed if memory.id not in pairs):
            if (found := mark(memory)) and marked.get(found):
                pairs[memory.id] = free.pop(marked[found].pop())

    def may_change(said: Memory) -> bool:
        return said.in_file and said.source in settled and (said.state != "archived" or bool(said.title))

    counts = Counter(memory.source for memory in filed)
    pair_by(lambda m: (m.source, plain(m.content)), lambda said: said.in_file)
    pair_by(lambda m: plain(m.content), may_change)
    pair_by(lambda m: (m.source, _text(m)), may_change)
    pair_by(lambda m: m.title and counts[m.source] == 1 and m.source, may_change)
    # Release 0.1.0 kept neither the headings nor where the file lies.
    pair_by(lambda m: (Path(m.source or "").name, _text(m)), lambda said: not said.in_file)
    by_source = defaultdict[str | None, list[Line]](list)
    for line in sorted(free.values(), key=lambda line: line.said.order):
        by_source[line.said.source] += [line] * may_change(line.said)
    return pairs | _reworded([memory for memory in filed if memory.id not in pairs], by_source)


def _text(memory: Memory) -> str:
    return plain(split_headings(memory.content)[1])


def _reworded(filed: Sequence[Memory], lines: Mapping[str | None, list[Line]]) -> dict[str, Line]:
    """Each is compared only with those that stood near it, so that a long file takes no longer for each line."""
    memories = (*filed, *(line.said for each in lines.values() for line in each)) if any(lines.values()) else ()
    parts = {m.id: (split_headings(m.content)[0], words(_text(m))) for m in memories}
    likely = []
    for memory in filed:
        near = lines.get(memory.source, [])
        at = bisect(near, memory.order, key=lambda line: line.said.order)
        for line in near[max(at - _NEAREST, 0) : at + _NEAREST]:
            (headings, said), (headings_before, said_before) = parts[memory.id], parts[line.said.id]
            share = 2 * len(said & said_before) / max(len(said) + len(said_before), 1)
            if (margin := share - (_ALIKE if headings == headings_before else _ALIKE_ELSEWHERE)) >= 0:
                likely.append((margin, memory.id, line))
    pairs: dict[str, Line] = {}
    taken: set[str] = set()
    for _, memory_id, line in sorted(likely, key=lambda each: -each[0]):
        if memory_id not in pairs and line.said.id not in taken:
            pairs[memory_id] = line
            taken.add(line.said.id)
    return pairs


def _summaries(filed: Iterable[Memory], outcomes: Iterable[tuple[str | None, str]]) -> Iterator[FilePlan]:
    counts = defaultdict[str | None, Counter[str]](Counter)
    applies = {}
    for memory in filed:
        applies[memory.source] = "always" if memory.standing else memory.only
        counts[memory.source]["tokens"] += memory.standing * estimate_tokens(memory.content)
    for source, outcome in outcomes:
        counts[source][outcome] += 1
    for source, count in counts.items():
        yield FilePlan(file=source or "", applies=applies.get(source, ""), **count)
