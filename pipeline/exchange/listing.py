"""The Markdown export: one file to read, which can be imported again."""

import re
from collections.abc import Collection, Iterable, Iterator
from io import TextIOWrapper
from typing import BinaryIO

from msgspec.structs import replace

from pipeline.domain.depths import title_of
from pipeline.domain.records import GLOBAL, Memory
from pipeline.domain.trust import DOCUMENT_CONFIDENCE, TURN_CONFIDENCE
from pipeline.domain.views import state_of
from pipeline.errors import Fault
from pipeline.exchange.checksums import text_checksum, with_checksum
from pipeline.exchange.reading import MAX_RECORD_BYTES, BadLine, Found, attempt, imported, optional_time, scope_of
from pipeline.times import local_day, parse_time

GLOBAL_HEADING = "Global"
FACTS = re.compile(
    r"`(?P<id>[\w-]{8,64})` · (?P<kind>fact|episode|pattern|handoff) · (?P<state>active|expired|superseded|archived)"
    r" · (?P<said>[^·<\n]+)(?:· expiry (?P<expiry>[^·<\n]+))?"
    r"(?P<rule>· rule ?)?(?P<pinned>· pinned ?)?(?P<rejected>· rejected ?)?(?:· disputed ?)?(?:· stale ?)?"
    r"(?:<!-- (?P<checksum>\w{8}) -->)?"
)


def write_listing(memories: Iterable[Memory], disputed: Collection[str] = ()) -> Iterator[str]:
    project = None
    for memory in memories:
        if memory.project != project:
            project = memory.project
            yield f"# {GLOBAL_HEADING if project == GLOBAL else ' '.join(project.splitlines())}\n\n"
        kind = "handoff" if (memory.kind, memory.category) == ("fact", "handoff") else memory.kind
        facts = f"`{memory.id}` · {kind} · {state_of(memory)} · {local_day(memory.said_at)}"
        if memory.expires_at and not memory.pinned:
            facts += f" · expiry {local_day(memory.expires_at)}"
        facts += " · rule" * (memory.standing and memory.speaker != "assistant" and not memory.rejected)
        facts += " · pinned" * memory.pinned + " · rejected" * memory.rejected
        facts += " · disputed" * (memory.id in disputed) + " · stale" * bool(memory.stale)
        facts += f" <!-- {text_checksum(memory)} -->"
        # Quoted, so that a memory's own headings and open code fences stay inside it.
        quoted = "\n".join(f"> {line}" if line else ">" for line in re.split(r"\r\n|\r|\n", memory.content))
        yield f"## {' '.join(title_of(memory).split())}\n\n{facts}\n\n{quoted}\n\n"


def read_listing(file: BinaryIO, name: str, project: str) -> Iterator[Found]:
    return attempt(name, 1, _listing, file, name, project)


def _listing(file: BinaryIO, name: str, project: str) -> Iterator[Found]:
    for start, (heading, *lines) in _sections(file):
        if heading.startswith("# ") and not lines:
            project = GLOBAL if heading[2:].strip() == GLOBAL_HEADING else heading[2:].strip()
        else:
            yield from attempt(name, start, _memory, heading, lines, project, start)


def _sections(file: BinaryIO) -> Iterator[tuple[int, list[str]]]:
    text = TextIOWrapper(file, encoding="utf-8-sig")
    start, size, section = 1, 0, list[str]()
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_BYTES + 1), ""), start=1):
        if line.startswith(("# ", "## ")):
            if section:
                yield start, section
            start, size, section = number, 0, []
        if (size := size + len(line)) > MAX_RECORD_BYTES:
            raise BadLine(start, f"this memory has more than {MAX_RECORD_BYTES:,} characters, so reading stops here.")
        if line.strip():
            section.append(line.removesuffix("\n"))
    if section:
        yield start, section


def _memory(heading: str, lines: list[str], project: str, order: int) -> list[Memory]:
    if not (lines and (facts := FACTS.fullmatch(lines[0].strip()))):
        raise Fault("the line with its id, kind, state and date is missing. Put new notes in a file of their own.")
    memory = imported(
        scope_of(project),
        "\n".join(re.sub("^>[ \xa0]?", "", line) for line in lines[1:]),
        parse_time(facts["said"], "date"),
        id=facts["id"],
        version=1,
        kind="fact" if facts["kind"] == "handoff" else facts["kind"],
        category="handoff" if facts["kind"] == "handoff" else None,
        title=heading.removeprefix("##"),
        state=facts["state"].replace("expired", "active"),
        confidence=TURN_CONFIDENCE if facts["kind"] in ("episode", "handoff") else DOCUMENT_CONFIDENCE,
        expires_at=optional_time(facts["expiry"], "expiry"),
        standing=bool(facts["rule"]),
        pinned=bool(facts["pinned"]),
        rejected=bool(facts["rejected"]),
        order=order,
    )
    memory = with_checksum(memory, facts["checksum"] or "")
    untitled = replace(memory, title="")
    return [untitled if title_of(untitled) == memory.title else memory]
