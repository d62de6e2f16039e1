"""Markdown files that begin with YAML."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pipeline.errors import Fault
from pipeline.exchange.reading import MAX_DEPTH, BadLine

MAX_FILE_BYTES = 4 << 20
MAX_FRONTMATTER_CHARS = 128 * 1024
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.M)
_LOOSE_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*(?:[\w-]+[ \t]*:|---)")
_LOOSE_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?:[ \t-].*)?$)*)", re.M)
_LITERAL = re.compile(r"true|false|-?\d{1,18}(\.\d+)?(e-\d+)?")
# JSON leaves these bare, and YAML refuses them or takes them for line breaks.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_BARE_KEY = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z_]+", re.I)
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Document(NamedTuple):
    fields: dict[str, Any]
    lines: dict[str, int]
    """The line of each key."""
    body: str
    body_line: int


def load(file: Path, *, loosely: bool = False) -> Document:
    """Coding tools take frontmatter that is not YAML, such as `globs: *.py`. So does `loosely`."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise Fault(f"the file has more than {MAX_FILE_BYTES:,} bytes. Split it up.")
    text = file.read_text(encoding="utf-8-sig")
    if "\0" in text and not _OPENING.match(text):
        raise Fault("it is not UTF-8 text. Save the file as UTF-8.")
    text = text.replace("\N{NO-BREAK SPACE}", " ") if loosely else text
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not opening or (loosely and not (closing and _LOOSE_START.match(text, opening.end()))):
        return Document({}, {}, text, 1)
    if not closing:
        raise Fault("the frontmatter has no closing `---` line.")
    if closing.start() > MAX_FRONTMATTER_CHARS:
        raise Fault(f"the frontmatter has more than {MAX_FRONTMATTER_CHARS:,} characters.")
    # The blank lines keep the parser's line numbers true.
    parser = _Parser("\n" * opening[0].count("\n") + text[opening.end() : closing.start()])
    body, body_line = text[closing.end() :], text.count("\n", 0, closing.end()) + 1
    try:
        return Document(parser.fields(), parser.lines, body, body_line)
    except Fault:
        if not loosely:
            raise
    fields = {found[1]: _loose_value(found) for found in _LOOSE_FIELD.finditer(text, opening.end(), closing.start())}
    return Document(fields, dict.fromkeys(fields, 1), body, body_line)


def _loose_value(field: re.Match[str]) -> Any:
    try:
        return _Parser(field[0]).fields().get(field[1])
    except Fault:
        return field[2].strip()


class _Parser:
    """Builds values from YAML's events: its loaders turn `no` and `12:30` into other things, and have no limits."""

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._anchors: dict[str, Any] = {}
        self._copied = 0
        self.lines: dict[str, int] = {}

    def fields(self) -> dict[str, Any]:
        try:
            values = [self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]
        except yaml.YAMLError as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "a control character")
            cause = f"the frontmatter is not valid YAML ({problem}). Put text that has a `:` or `#` in double quotes."
            raise BadLine(mark.line + 1 if mark else 1, cause) from error
        if values and not isinstance(values[0], dict):
            raise Fault("the frontmatter is not a list of `name: value` lines.")
        return values[0] if values else {}

    def _value(self, event: Any, depth: int) -> Any:
        line = event.start_mark.line + 1
        if depth > MAX_DEPTH:
            raise BadLine(line, f"the frontmatter is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(event, yaml.AliasEvent):
            self._copied += len(json.dumps(self._anchors.get(str(event.anchor))))
            if event.anchor not in self._anchors or self._copied > MAX_FRONTMATTER_CHARS:
                raise BadLine(
                    line, "a YAML alias is unknown, or copies too much. Put text that starts with * in quotes."
                )
            return self._anchors[event.anchor]
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._inside()]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key in self._inside():
            if not isinstance(key, yaml.ScalarEvent) or key.value in mapping:
                raise BadLine(key.start_mark.line + 1, "a key of the frontmatter is repeated, or is not a name.")
            if not depth and key.start_mark:
                self.lines[key.value] = key.start_mark.line + 1
            mapping[key.value] = self._value(next(self._events), depth + 1)
        return mapping

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


def _plain(text: str) -> Any:
    """A number or a truth value only if it would be written the same again."""
    with suppress(ValueError):
        if _LITERAL.fullmatch(text) and json.dumps(value := json.loads(text)) == text:
            return value
    return None if text in ("", "~", "null") else text


def dump(fields: dict[str, Any], body: str) -> str:
    """Each value is JSON, which is YAML too, and stays on its line whatever it holds."""
    lines = ["---"]
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            lines += [f"{_key(name)}:", *(f"  {_key(inner)}: {_json(item)}" for inner, item in value.items())]
        else:
            lines.append(f"{_key(name)}: {_json(value)}")
    return "\n".join([*lines, "---", "", body, ""])


def _key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else _json(name)


def _json(value: object) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
