"""Finds a secret again where it is repeated with no name beside it. The secrets are only ever held in memory."""

import re
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from html import escape
from threading import Lock
from typing import Any
from urllib.parse import unquote

from pipeline.language.redact.rules import take_secrets
from pipeline.language.redact.values import MARK, NAME

MOST_SECRETS = 256
MOST_SESSIONS = 256
SHORTEST, LONGEST = 6, 512
# Of a turn's commands, and again of its tools' output, this many characters are searched for secrets.
MOST_TOOL_CHARS = 64 * 1024

# Passwords that software comes with. They give nothing away, and mean something else in most sentences.
_DEFAULTS = frozenset({"postgres", "default", "example", "changeme", "testing", "development", "localhost"})
_NAME_LABEL = r"(?:user(?:name)?|db|database|image|host|-u|用户名?|账号)[\"' :=：是为]{1,4}"


class KnownSecrets:
    """The latest secrets of one conversation."""

    def __init__(self) -> None:
        self._secrets: dict[str, str] = {}
        """Each with its longest run of letters and digits, which no escaping changes."""
        self._lock = Lock()

    def redact(self, text: str) -> str:
        """Without the secrets that it shows itself, which are remembered, and without those seen before."""
        return self.hide(self.learn(text))

    def learn(self, text: str, *, words: bool = True) -> str:
        """Remembers the secrets that a text shows, and returns it without them. Repeats are still in it."""
        redacted, found = take_secrets(text)
        for secret in list(dict.fromkeys(found))[-MOST_SECRETS:]:
            is_word = not any(map(str.isdigit, secret)) and re.fullmatch(r"[\w -]+", secret)
            if SHORTEST <= len(secret) <= LONGEST and not (is_word and (not words or _is_name(secret, redacted))):
                self._remember(secret)
        return redacted

    def learn_turn(self, request: str, result: str, commands: list[str], outputs: list[str]) -> None:
        """Called before any part is redacted, since the part that names a secret may come after one that repeats it."""
        # Output is mostly source code, where a plain word beside "password" is seldom one.
        for output in _shortest(outputs):
            self.learn(output, words=False)
        for text in (*_shortest(commands), result, request):
            self.learn(text)

    def hide_in_arguments(self, arguments: dict[str, Any], said: str) -> dict[str, Any]:
        """For a tool's call, which may repeat a secret from what the user `said` in a turn that has not ended."""
        self.learn(said[:MOST_TOOL_CHARS])
        texts = {name: arguments.get(name) for name in ("content", "title", "summary", "key")}
        return arguments | {name: self.hide(text) for name, text in texts.items() if isinstance(text, str)}

    def hide(self, text: str) -> str:
        """Without the secrets seen so far."""
        with self._lock:
            secrets = list(self._secrets.items())
        # The longest first, as one secret may be part of another.
        for secret, clue in sorted(secrets, key=lambda each: -len(each[0])):
            if clue in text:
                text = re.sub(_pattern(secret), MARK, text)
        return text

    def _remember(self, secret: str) -> None:
        spellings = [secret, unquote(secret)]
        with suppress(UnicodeEncodeError):
            spellings.append(b64encode(secret.encode()).decode())
        with self._lock:
            for spelling in spellings:
                if len(spelling) >= SHORTEST:
                    self._secrets.pop(spelling, None)
                    self._secrets[spelling] = max(re.split(r"[^A-Za-z0-9]", spelling), key=len)
            while len(self._secrets) > MOST_SECRETS * len(spellings):
                del self._secrets[next(iter(self._secrets))]


class SecretsBySession:
    """`of(session)` gives the secrets of one of the latest conversations."""

    def __init__(self) -> None:
        self._known = lru_cache(MOST_SESSIONS)(lambda session: KnownSecrets())
        self._lock = Lock()

    def of(self, session: str | None) -> KnownSecrets:
        with self._lock:
            return self._known(session) if session else KnownSecrets()


def _shortest(texts: list[str]) -> list[str]:
    """As many as there is room for. The short ones come first, since a file of settings is short."""
    kept, room = [], MOST_TOOL_CHARS
    for text in sorted(filter(None, texts), key=len):
        if room <= 0:
            break
        kept.append(text[:room])
        room -= len(text)
    return kept


def _is_name(word: str, text: str) -> bool:
    """Whether the word also names a user, database or program, so that hiding it everywhere would take the lesson."""
    if word.lower() in _DEFAULTS or ("_" in word and re.search(NAME, word, re.IGNORECASE)):
        return True
    name = re.escape(word)
    return word.lower() in text.lower() and bool(re.search(rf"(?i){name}(?:_|://|:\[RED)|{_NAME_LABEL}{name}\b", text))


def _pattern(secret: str) -> str:
    """The secret as it is, or escaped for a URL, a shell, JSON, Markdown or HTML."""
    pattern = "".join(map(_spellings, secret))
    if secret.isalpha() or secret.isdigit() or len(secret) < 8:
        return rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{{2}})){pattern}(?![A-Za-z0-9])"
    return pattern


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    plain = "[ +]" if character == " " else re.escape(character)
    entity = f"|{escape(character)}" if character in "&<>\"'" else ""
    # An optional backslash before each of a run of backslashes could be matched in exponentially many ways.
    return rf"(?:(?i:{encoded}){entity}|{plain})" if character == "\\" else rf"(?:(?i:{encoded}){entity}|\\?{plain})"
