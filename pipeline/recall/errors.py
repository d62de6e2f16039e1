"""Whether a memory is about the same error. All errors sound alike to an embedder, so their words are compared."""

import re
from functools import cached_property

from pipeline.domain.records import Memory
from pipeline.language.cut import TROUBLE
from pipeline.text import text_length, word_list

_MOST_READ, _MOST_LINES = 20_000, 12
_LEAST_LENGTH = 14
_WORDS_A_MISS = 7
_VARYING = re.compile(
    r"\x1b\[[0-9;]{0,20}[A-Za-z]|(?<![\w'\"])(?:[A-Z]:)?[\\/][\w.\\/-]+|\b0x[0-9a-f]+|\b\d+(?:m?s)?\b"
)
_QUOTED = re.compile(r"""(?<!\w)['"‘“]([^\s'"’”]{1,80})['"’”]""")
_STATUS = re.compile(r"\b[45]\d\d\b(?![:.]\d)")
_EXIT = re.compile(r"(?:command )?(?:failed with |exited with |exit )+(?:code|status):?", re.IGNORECASE)


class Error:
    """The output of a failed command, or a prompt in which one may be pasted."""

    def __init__(self, text: str) -> None:
        self._text = text if len(text) <= _MOST_READ else f"{text[: _MOST_READ // 2]}\n{text[-_MOST_READ // 2 :]}"

    @cached_property
    def _words(self) -> set[str]:
        return set(word_list(self._text))

    @cached_property
    def _lines(self) -> list[str]:
        lines = self._text.splitlines()
        return list(dict.fromkeys([line for line in lines if TROUBLE.search(line)] or lines))[-_MOST_LINES:]

    def is_explained_by(self, memory: Memory) -> bool:
        """Whether the memory names this error as its cue or, for a turn, got past it."""
        if memory.cues and memory.cues.error:
            return _is_among(memory.cues.error, self._words)
        steps = memory.parts.steps
        return any(
            _is_among(step.cause, self._words) and any(not later.failed and later.action != "read" for later in rest)
            for step, rest in ((step, steps[place + 1 :]) for place, step in enumerate(steps) if step.cause)
        )

    def is_quoted_by(self, memory: Memory) -> bool:
        """Whether a fact, or the request of a turn, has one of its lines."""
        held = set(word_list(memory.parts.request[:_MOST_READ]))
        # What comes before a colon is often only the name of the program or of the exception.
        return any(_is_among(part, held) for line in self._lines for part in (line, _message(line)))


def _message(line: str) -> str:
    rest = line.partition(": ")[2]
    return rest if len(rest.split()) > 2 else ""


def _is_among(line: str, held: set[str]) -> bool:
    """Numbers and folders vary between runs, and a long line may lose a word. What the line quotes must be there."""
    wanted = set(word_list(_VARYING.sub(" ", _EXIT.sub(" ", line))))
    if len(wanted) < 2 or text_length("".join(wanted)) < _LEAST_LENGTH:
        return False
    exact = word_list(" ".join(_QUOTED.findall(line) + _STATUS.findall(line.partition(".")[0])))
    return held.issuperset(exact) and len(wanted - held) <= len(wanted) // _WORDS_A_MISS
