"""What followed when a guard stopped a command, or a skill was loaded."""

from collections.abc import Mapping

from pipeline.domain.jobs import Firing, RecordOutcomes
from pipeline.domain.records import derived_id
from pipeline.domain.turn import RawTurn
from pipeline.queue.broker import Queue


def queue_firings(
    queue: Queue, place: tuple[str, int], turn: RawTurn, stopped: Mapping[str, str], loaded: list[str]
) -> None:
    """`place` is the conversation and the turn's number, so that a capture which is sent again counts once."""
    if found := outcomes(turn, stopped, loaded):
        queue.enqueue(RecordOutcomes(outcomes=found), derived_id("fired", *place))


def outcomes(turn: RawTurn, stopped: Mapping[str, str], loaded: list[str]) -> dict[str, Firing]:
    """`stopped` has, for each guard, the command that it then let through, or nothing."""
    ran = [call for call in turn.calls if call.action == "run"]
    found: dict[str, Firing] = {}
    for guard, repeat in stopped.items():
        failed = next((call.failed for call in ran if call.target == repeat), False)
        found[guard] = "heeded" if not repeat else "failed" if failed else "overridden"
    after_skill: Firing = "failed" if ran and ran[-1].failed else "heeded"
    # A turn that was cut short says nothing, unless the command had been repeated by then.
    found |= dict.fromkeys(loaded if turn.completed else (), after_skill)
    return {name: outcome for name, outcome in found.items() if turn.completed or outcome == "overridden"}
