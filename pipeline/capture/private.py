"""What the user keeps out of memory by saying so: a whole message, or its parts between `<private>` tags."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.domain.turn import Call, RawTurn
from pipeline.language.keywords import terms
from pipeline.language.off_record import off_record_rest
from pipeline.text import HAN, sentences

GAP = "[private]"

# A tag that is alone between backticks is being talked about.
_TAG = re.compile(r"`</?private>`|[<＜] ?(?P<closing>/)? ?(?P<tag>private)(?:\s[^<>\n]{0,80})?[>＞]", re.I)
_CHINESE_RUN = re.compile(f"[{HAN}]{{2,}}")
_NAME = re.compile(rf"(?<![A-Za-z0-9])[a-z]*[A-Z0-9][A-Za-z0-9]*|[{HAN}]+")


class Message(NamedTuple):
    public: str
    private: str = ""
    off_record: bool = False


def split_message(text: str) -> Message:
    """A tag that is never closed hides the rest, and one that was never opened hides all before it."""
    public: list[str] = []
    private: list[str] = []
    depth = start = 0
    for tag in (found for found in _TAG.finditer(text) if found["tag"]):
        (private if depth else public).append(text[start : tag.start()])
        if not depth:
            if tag["closing"]:
                private += [part for part in public if part != GAP]
                public = []
            public.append(GAP)
        depth, start = max(depth - 1, 0) if tag["closing"] else depth + 1, tag.end()
    (private if depth else public).append(text[start:])
    if (rest := off_record_rest("".join(public))) is not None:
        return Message("", "\n".join([rest.replace(GAP, ""), *private]), off_record=True)
    return Message("".join(public), "\n".join(private))


class PrivateWords(NamedTuple):
    """By these a repeat of something private is known. They are never written to disk."""

    telling: frozenset[int] = frozenset()
    """One of these makes a repeat."""
    common: frozenset[int] = frozenset()
    """Two of these do."""

    def are_in(self, text: str) -> bool:
        found = set(terms(text)) if self.telling or self.common else set()
        return bool(found & self.telling) or len(found & self.common) > 1

    def during(self, message: Message) -> "PrivateWords":
        """For this message's own turn, where any word counts that the user didn't also say openly."""
        if not (message.private or self.telling or self.common):
            return self
        own, said = _words(message.private), frozenset(terms(message.public))
        return PrivateWords((self.telling - said) | (own - said or own), self.common - said)

    def after(self, message: Message) -> "PrivateWords":
        """For later turns, where one ordinary word in common is chance, but a name or a number is not."""
        if not message.private:
            return self
        said = frozenset(terms(message.public))
        own, names = _words(message.private) - said, _words(" ".join(_NAME.findall(message.private))) - said
        return PrivateWords(self.telling | (own if len(own) <= 2 else names), self.common | own)

    def hide(self, text: str) -> str:
        """The text without the sentences that repeat something private."""
        if not self.are_in(text):
            return text
        return "\n".join(self._hide_in_line(line) for line in text.split("\n"))

    def _hide_in_line(self, line: str) -> str:
        if not self.are_in(line):
            return line
        return " ".join(GAP if self.are_in(sentence) else sentence for sentence in sentences(line))


def public_turn(turn: RawTurn, earlier: PrivateWords) -> tuple[RawTurn | None, PrivateWords]:
    """What may be kept of a turn, and the private words of its conversation from now on."""
    message = split_message(turn.request)
    words, later = earlier.during(message), earlier.after(message)
    if message.off_record or (GAP in message.public and not message.public.replace(GAP, "").strip()):
        return None, later
    # The call itself stays, since a turn that deletes a memory is known by it.
    calls = tuple(Call(call.action) if _repeats(call, words) else call for call in turn.calls)
    return replace(turn, request=message.public, result=words.hide(turn.result), calls=calls), later


def _repeats(call: Call, words: PrivateWords) -> bool:
    return any(words) and words.are_in(f"{call.target}\n{call.output}")


def _words(text: str) -> frozenset[int]:
    """Chinese counts in pairs of characters, since any two texts share single ones."""
    found = frozenset(terms(text))
    return found.difference(terms(" ".join("".join(_CHINESE_RUN.findall(text))))) or found
