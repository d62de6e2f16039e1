"""The page's words. They are written in English, and zh.toml gives each in Chinese."""

import re
import tomllib
from pathlib import Path
from string import Formatter


def _read(name: str) -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _pattern(phrase: str) -> re.Pattern[str]:
    """What the phrase is once its blanks are filled. `{}` stands for anything."""
    parts = (
        re.escape(words) + ("" if blank is None else f"(?P<{blank}>.+?)" if blank else ".*?")
        for words, blank, _, _ in Formatter().parse(phrase)
    )
    return re.compile("".join(parts), re.DOTALL)


CHINESE = _read("zh.toml")
MESSAGES = _read("messages.toml")
"""The operations write for the command line and for models. This has the page's words for what they say."""
_PATTERNS = [(_pattern(said), shown or said) for said, shown in MESSAGES.items()]
_MOST_CHARS = 2000
FIELDS = {
    "content": "Content",
    "title": "Title",
    "summary": "Summary",
    "key": "Key",
    "confidence": "Confidence",
    "expiresAt": "Expires",
    "cue": "When it comes to mind",
    "path": "Topic",
    "project": "Project",
    "since": "From",
    "until": "Until",
    "kind": "Kind",
    "state": "State",
    "file": "File",
    "source": "Source",
    "agent": "Agent",
    "query": "Search",
}


def choose_language(chosen: str | None, accepted: str | None) -> str:
    return "zh" if (chosen or accepted or "").lower().startswith("zh") else "en"


def translate(language: str, text: str, /, **values: object) -> str:
    text = CHINESE.get(text, text) if language == "zh" else text
    return text.format_map(values) if values else text


def reword(language: str, message: str) -> str:
    """An operation's error, note or reason, in the page's words and language."""
    for pattern, shown in _PATTERNS:
        if found := pattern.fullmatch(message[:_MOST_CHARS]):
            values = found.groupdict()
            if "field" in values:
                if not (label := FIELDS.get(re.split(r"\W", values["field"])[0])):
                    continue
                values["field"] = translate(language, label)
            return translate(language, shown, **values)
    return translate(language, message)
