"""Runs a guard over the shell commands in DSH's logs. It keeps none of them."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from pipeline.capture.private import PrivateWords, public_turn
from pipeline.domain.records import Ability, Replay
from pipeline.domain.turn import RawTurn
from pipeline.errors import Fault
from pipeline.language.redact import redact
from pipeline.language.shell import matches
from pipeline.text import shorten
from workers.hosts.backfill import Conversation

MOST_CONVERSATIONS, MOST_PLACES = 500, 20
_COMMAND_LENGTH = 160


class Place(Struct, frozen=True):
    session: str
    turn: int
    at: datetime | None
    command: str
    failed: bool


def replay(
    guard: Ability, conversations: Sequence[Conversation], pause: Callable[[], None]
) -> tuple[Replay, list[Place]]:
    """The counts, and the latest places where it would have fired."""
    calls = matched = failed = 0
    places: list[Place] = []
    for conversation in conversations[-MOST_CONVERSATIONS:]:
        for number, turn in _turns(conversation):
            pause()
            for call in (call for call in turn.calls if call.action == "run"):
                calls += 1
                if matches(guard.command, guard.unless, call.target):
                    matched, failed = matched + 1, failed + call.failed
                    shown = shorten(redact(call.target), _COMMAND_LENGTH)
                    places = [*places, Place(conversation.header.id, number, turn.said_at, shown, call.failed)][
                        -MOST_PLACES:
                    ]
    return Replay(calls=calls, matched=matched, failed=failed), places


def _turns(conversation: Conversation) -> Iterator[tuple[int, RawTurn]]:
    """What cannot be read is passed over; `backfill` says what is wrong with it."""
    for logged in conversation.turns():
        if isinstance(logged, Fault) or logged.is_copy or logged.number in conversation.kept_out:
            continue
        if public := public_turn(logged.turn, PrivateWords())[0]:
            yield logged.number, public
