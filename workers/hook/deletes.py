"""What is kept of a turn in which the model called `memory_delete`.

A turn that erased something is left out. One that only previewed a delete, or was refused it, is kept without anything
that shares a word with the memory: a later yes erases only what the preview listed, and this turn is not on that list.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from pipeline.capture.candidate import learn_secrets
from pipeline.capture.private import GAP, Message, PrivateWords
from pipeline.domain.turn import RawTurn
from pipeline.language.redact import KnownSecrets
from workers.hook.protocol import Capture, Tool

TOOL = "memory_delete"

_Turn = tuple[str | None, int | None]


class Deletes:
    """Knows a turn's deletes from the calls themselves, since one made from a script leaves no event."""

    def __init__(self) -> None:
        self._targets: dict[_Turn, PrivateWords] = {}
        self._erasing: set[_Turn] = set()

    def note_targets(self, request: Tool, texts: Iterable[str]) -> None:
        """Called with the wordings of what a call is about, or with none if that is unknown."""
        turn = request.session, request.turn
        self._targets[turn] = self._targets.get(turn, PrivateWords()).during(Message("", "\n".join(texts)))

    def note_erasing(self, request: Tool) -> None:
        self._erasing.add((request.session, request.turn))

    def were_called_in(self, request: Capture) -> bool:
        return (request.session, request.turn) in self._targets

    def what_stays(self, request: Capture, turn: RawTurn, secrets: KnownSecrets) -> RawTurn | None:
        """A delete that went another way, as through MCP, stays among the calls, and so keeps the turn out."""
        if not self.were_called_in(request):
            return turn
        # What names a secret may be dropped here, while a repeat of it stays.
        learn_secrets(turn, secrets)
        words = self._targets[request.session, request.turn]
        if (request.session, request.turn) in self._erasing or not any(words):
            return None
        calls = tuple(
            call
            for call in turn.calls
            if (call.target != TOOL if call.action == "erase" else not words.are_in(f"{call.target}\n{call.output}"))
        )
        said = words.hide(turn.request)
        if not (said.replace(GAP, "").strip() or any(call.action in ("edit", "run") for call in calls)):
            return None
        return replace(turn, request=said, result=words.hide(turn.result), calls=calls)
