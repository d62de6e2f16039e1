"""Keeps what the user called private out of the hook's requests to the queue and the worker."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.capture.private import Message, PrivateWords, public_turn, split_message
from pipeline.domain.turn import RawTurn
from pipeline.errors import Refused
from workers.hook.protocol import Capture, Recall, Request, Tool

_STORING_TOOLS = ("memory_save", "memory_revise", "memory_conflict_resolve")


class _PrivateTurn(NamedTuple):
    number: int | None
    words: PrivateWords
    off_record: bool


class Privacy:
    """Holds each conversation's private words for as long as the hook runs. A fork or a subagent has its parent's."""

    def __init__(self) -> None:
        self._words: dict[str | None, PrivateWords] = {}
        self._turns: dict[str | None, _PrivateTurn] = {}
        self._lock = threading.Lock()

    def turn(self, request: Capture, turn: RawTurn) -> RawTurn | None:
        with self._lock:
            public, later = public_turn(turn, self._earlier(request))
            self._hold(request, later)
        return public

    def recall(self, request: Recall) -> tuple[Recall, bool]:
        """The request without its private parts, and whether what is left must stay on this machine."""
        message, before = split_message(request.prompt), split_message(request.previous)
        _, words, off_record = self._turn_now(request, message)
        public = replace(
            request,
            prompt=request.prompt if message.off_record else message.public,
            previous="" if before.private else words.hide(request.previous),
            failure=words.hide(request.failure),
            files=[file for file in request.files if not words.are_in(file)],
            command="",
            commands=[words.hide(command) for command in request.all_commands()],
        )
        return public, message.off_record if request.prompt else off_record

    def tool(self, request: Tool) -> tuple[Tool, bool]:
        """The same for a tool call. One that would store something private is refused."""
        message = split_message(request.said)
        texts = "\n".join(_texts(request.arguments))
        is_private = self._hear(request, message).are_in(texts) or message.off_record
        if request.name in _STORING_TOOLS and (is_private or split_message(texts).public not in ("", texts)):
            raise Refused("The user asked to keep this out of memory, so nothing was stored. Don't try again.")
        return replace(request, said=message.public), is_private

    def _turn_now(self, request: Recall, message: Message) -> _PrivateTurn:
        """What is private in this turn. In mid-turn there is no prompt to tell, so it is held from the last one."""
        words = self._hear(request, message)
        with self._lock:
            held = self._turns.get(request.parent if request.subagent else request.session)
            if message.private or message.off_record:
                self._turns[request.session] = held = _PrivateTurn(request.turn, words, message.off_record)
            elif held and request.prompt and (request.turn is None or request.turn != held.number):
                self._turns.pop(request.session, None)
                held = None
        return held or _PrivateTurn(request.turn, words, off_record=False)

    def _hear(self, request: Request, message: Message) -> PrivateWords:
        with self._lock:
            earlier = self._earlier(request)
            self._hold(request, earlier.after(message))
        return earlier.during(message)

    def _earlier(self, request: Request) -> PrivateWords:
        return self._words.get(request.session) or self._words.get(request.parent) or PrivateWords()

    def _hold(self, request: Request, words: PrivateWords) -> None:
        if request.session and any(words):
            self._words[request.session] = words


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
