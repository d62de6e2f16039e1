"""What is sent to a chat model, and what comes back."""

from typing import Literal, NamedTuple

from msgspec import Struct

from pipeline.activity.usage import Tokens
from pipeline.text import estimate_tokens

CALL_SECONDS = 120
MAX_ANSWER_CHARS = 64_000

Cause = Literal["key", "balance", "rate", "server", "timeout", "connection", "model", "refused", "context", "program"]
"""Why a call gave no answer."""


class ChatModel(NamedTuple):
    provider: str
    """After an `@` it may have a mark of where it is reached, which means nothing to a reader."""
    model: str

    def __str__(self) -> str:
        return f"{self.provider.partition('@')[0]}/{self.model}"


ENDPOINT = ChatModel("", "")
"""The endpoint that the user configured, which may see any turn."""


class Prompt(Struct, frozen=True, kw_only=True, rename="camel"):
    system: str
    text: str
    max_tokens: int

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.system + self.text)


class ModelRequest(Prompt, frozen=True, kw_only=True):
    id: str
    seconds: float = CALL_SECONDS
    """How long the call may take."""


class Answer(Struct, frozen=True, kw_only=True, rename="camel"):
    text: str = ""
    end: Literal["done", "cut", "error", "aborted", "unavailable"]
    """`error`: the prompt was refused. `unavailable`: it was not served, through no fault of its own."""
    tokens: Tokens | None = None
    cause: Cause | None = None
    retry_after: float = 0
    """The seconds that the provider asks us to wait."""


def without_thought(text: str) -> str:
    """Some local models write their reasoning first, whatever they are asked, and may never finish it."""
    answer = text.rpartition("</think>")[2]
    return "" if answer.lstrip().startswith("<think>") else answer
