"""Whether a memory is about the same error. All errors sound alike to an embedder, so their words are compared."""

import re
from functools import cached_property

from pipeline.domain.records import Memory
from pipeline.domain.turn import STEPS_SHOWN, Step, Turn
from pipeline.language.cut import TROUBLE
from pipeline.language.shell import program_of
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
        """Whether the memory names this error as its cue."""
        return memory.cues is not None and _is_among(memory.cues.error, self._words)

    def is_quoted_by(self, memory: Memory) -> bool:
        """Whether a line of a fact, or of a turn's request, has one of its lines."""
        held = [set(word_list(line)) for line in memory.parts.request[:_MOST_READ].splitlines()]
        anywhere = set[str]().union(*held)
        # What comes before a colon is often only the name of the program or of the exception.
        parts = (part for line in self._lines for part in (line, _message(line)) if _is_among(part, anywhere))
        return any(_is_among(part, line) for part in parts for line in held)

    def fix_in(self, turn: Turn) -> tuple[Step, ...]:
        """The command that failed with this error and the steps that got past it; nothing if none did."""
        for place, step in reversed(list(enumerate(turn.steps))):
            if step.cause and _is_among(step.cause, self._words):
                later = [one for one in turn.steps[place + 1 :] if one.action != "read" and not one.failed]
                tried = [one.action == "run" and program_of(one.target) == program_of(step.target) for one in later]
                fix = later[: tried.index(True) + 1] if True in tried else later * (len(later) <= STEPS_SHOWN)
                # The same command passing at the next try shows no fix.
                return (step, *fix) if any(one.target != step.target for one in fix) else ()
        return ()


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
