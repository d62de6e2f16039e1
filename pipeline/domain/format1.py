"""Turns the memories and jobs of format 1, which release 0.1.0 wrote, into today's. They come as parsed JSON."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pipeline.domain.records import Change, Entry, Memory, Origin, derived_id, turn_id
from pipeline.domain.turn import Step, Turn

Json = dict[str, Any]

GUESSED_REJECTION = "the user's next message rejected the result"
"""The ledger's cause where release 0.1.0 hid a turn because of how the next message was worded."""
MOST_STATEMENTS = 64
MOST_FAILURES = 3

_REQUEST, _RESULT, _COMMANDS = "Request: ", "\n\nResult: ", "\n\nCommands:\n"
_FAILURE = re.compile(r"^`(.{1,400}?)` failed: (.+)(?:\nThen (?:worked|ran): (.+))?", re.M)
_NEXT_STEP = re.compile(r", (?=`|edited )")


class Context(NamedTuple):
    """What the other records of the store, backup or job tell about a memory."""

    turn_of: Callable[[str], tuple[str, int] | None]
    """The session and turn that an episode's id stands for."""
    is_lesson: Callable[[str], bool] = lambda lesson: False
    """Whether there is a lesson with this id."""
    is_guess: Callable[[str], bool] = lambda entry: False
    """Whether the ledger entry with this id has the cause `GUESSED_REJECTION`."""


def lesson_id(episode: str) -> str:
    """The id that format 1 gave the lesson of a turn."""
    return derived_id("lesson", episode)


def turns_in(memories: Iterable[Mapping[str, Any]]) -> dict[str, tuple[str, int]]:
    """The turns in which these memories and their repeats were said, by the id of their episode."""
    sayings = (said for memory in memories for said in (memory, *memory.get("repeats", ())))
    turns = {(said.get("session"), said.get("turn")) for said in sayings}
    return {turn_id(session, turn): (session, turn) for session, turn in turns if session and turn is not None}


def upgrade_history(versions: Iterable[Json], context: Context) -> Iterator[Memory]:
    """A memory's versions, oldest first. If a guess has hidden it, one more version brings it back."""
    memory, hidden_by = None, ""
    for fields in versions:
        memory = msgspec.convert(upgrade_memory(fields, context), Memory)
        hidden_by = (hidden_by or memory.entry) if memory.rejected else ""
        yield memory
    if memory and hidden_by and context.is_guess(hidden_by):
        memory = replace(memory, version=memory.version + 1, rejected=False, refiled=0)
        yield replace(memory, entry=_unhiding_id(memory))


def unhiding_entry(memory: Memory, at: datetime) -> Entry | None:
    """The ledger entry of a version that `upgrade_history` has added."""
    if memory.entry != _unhiding_id(memory):
        return None
    return Entry(
        id=memory.entry,
        project=memory.project,
        at=at,
        action="restored",
        cause="only a guess had rejected it",
        actor="import",
        changes=(Change(id=memory.id, version=memory.version),),
    )


def _unhiding_id(memory: Memory) -> str:
    return derived_id("unhidden", memory.id, memory.version)


def upgrade_memory(fields: Json, context: Context) -> Json:
    new = {name: value for name, value in fields.items() if name != "evidence"}
    evidence, kind = fields.get("evidence", ()), fields["kind"]
    is_reworded = kind == "fact" and bool(evidence) and evidence[0].get("outdated")
    new["origin"] = "saved" if is_reworded else _origin(fields, kind)
    if new["origin"] == "distilled" and not evidence:  # It came through an OKF bundle, which held none.
        evidence = [{"episode": turn_id(fields["session"], fields["turn"])}]
    new["sources"] = [_source(each, context) for each in evidence]
    new["repeats"] = [repeat | {"origin": _origin(repeat, kind)} for repeat in fields.get("repeats", ())]
    if kind == "episode":
        new["content"] = msgspec.to_builtins(parse_turn(fields["content"]))
        new["distilled"] = context.is_lesson(lesson_id(fields["id"]))
    return new


def _source(evidence: Json, context: Context) -> Json:
    said_in = context.turn_of(evidence["episode"])
    return evidence | {"session": said_in[0], "turn": said_in[1]} if said_in else evidence


def _origin(said: Json, kind: str) -> Origin:
    """Format 1 derived the ids of a turn's episode, lesson and statements from the turn."""
    if kind == "pattern":
        return "generalized"
    if said.get("session") and said.get("turn") is not None:
        episode = turn_id(said["session"], said["turn"])
        if said["id"] in (episode, lesson_id(episode)):
            return "captured" if said["id"] == episode else "distilled"
        if any(said["id"] == derived_id(episode, number) for number in range(MOST_STATEMENTS)):
            return "stated"
    if kind == "episode":  # On a team's server it has no session.
        return "captured" if said["speaker"] == "assistant" else "imported"
    return "imported" if said["speaker"] == "import" else "saved"


def parse_turn(text: str) -> Turn | str:
    """The parts of a flattened turn if they read as exactly this text, and otherwise the text."""
    rest, _, commands = text.removeprefix(_REQUEST).partition(_COMMANDS)
    request, _, result = rest.partition(_RESULT)
    turn = _with_commands(Turn(request=request, result=result), commands)
    return turn if text and str(turn) == text else text


def _with_commands(turn: Turn, commands: str) -> Turn:
    """Commands that no steps would be worded as stay at the end of the result."""
    failures = _FAILURE.findall(commands)[:MOST_FAILURES]
    for steps in _orders([], failures):
        if (parsed := replace(turn, steps=tuple(steps))).failures() == commands:
            return parsed
    return replace(turn, result=turn.result + _COMMANDS + commands)


def _orders(steps: list[Step], failures: Sequence[tuple[str, str, str]]) -> Iterator[list[Step]]:
    """The ways in which these failures may have followed the steps. Two failures may list the same later steps."""
    if not failures:
        yield steps
        return
    command, cause, listed = failures[0]
    later = [_step(name) for name in _NEXT_STEP.split(listed) if name]
    for shared in range(min(len(later), len(steps)), -1, -1):
        if steps[(place := len(steps) - shared) :] == later[:shared]:
            yield from _orders([*steps[:place], Step("run", command, True, cause), *later], failures[1:])


def _step(name: str) -> Step:
    return Step("run", name[1:-1]) if name.startswith("`") else Step("edit", name.removeprefix("edited "))


def upgrade_job(name: str, job: Json) -> Json:
    """Runs whenever such a job is read, since a hook of release 0.1.0 may still be running and adding more."""
    match name:
        case "capture":
            return _capture(job)
        case "backfill":
            return job | {"turns": list(map(_capture, job["turns"]))}
        case "save" | "share":
            return job | {"memory": _upgrade_alone(job["memory"])}
        case "import":
            return job | {"memories": list(map(_upgrade_alone, job["memories"]))}
        case "learn":
            read = [lesson["memory"]["evidence"][0]["episode"] for lesson in job["lessons"]]
            return job | {"lessons": list(map(_lesson, job["lessons"])), "read": read}
        case "restore":
            memories = (record.get("was", record) for record in job["records"])
            context = Context(turns_in(memory for memory in memories if memory["record"] == "memory").get)
            return job | {"records": [_restored(record, context) for record in job["records"]]}
    return job


def _capture(job: Json) -> Json:
    turn = _with_commands(Turn(result=job.get("result", "")), job.get("fixes", ""))
    return job | {"result": turn.result, "steps": msgspec.to_builtins(turn.steps)}


def _lesson(lesson: Json) -> Json:
    everywhere = bool(lesson.get("personal")) and lesson["memory"]["speaker"] == "user"
    return lesson | {"memory": _upgrade_alone(lesson["memory"]), "everywhere": everywhere}


def _restored(record: Json, context: Context) -> Json:
    if "was" in record:
        return record | {"was": _restored(record["was"], context)}
    return upgrade_memory(record, context) if record["record"] == "memory" else record


def _upgrade_alone(memory: Json) -> Json:
    return upgrade_memory(memory, Context(turns_in([memory]).get))
