"""Edits another program's settings in place. Comments, order, indentation, line ends and a BOM stay as they are."""

import copy
import json
import re
import tomllib
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from pipeline.errors import Fault
from workers.hosts.installing import write_if_changed

Keys = tuple[str | int, ...]
"""The way to a value: names in objects, and places in lists."""

BOM = "\ufeff"
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(//[^\r\n]*|/\*.*?\*/)', re.S)
_NOT_SPACE = re.compile(r"\S")
_BEFORE_HEADER = re.compile(r"^(?=[ \t]*\[)", re.M)
_DECODER = json.JSONDecoder()


class SettingsFile(ABC):
    """Nothing is written before `save`. A file that cannot be read is a Fault at once."""

    format = ""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            written = file.read_bytes().decode() if file.exists() else ""
            self._bom = BOM if written.startswith(BOM) else ""
            self._text = self._original = written.removeprefix(BOM)
            self._newline = "\r\n" if "\r\n" in written else "\n"
            self.values = self._parse()
        except (ValueError, RecursionError) as error:
            raise self.unusable(f"it is not valid UTF-8 {self.format} ({error})") from error
        if not isinstance(self.values, dict):
            raise self.unusable("it must hold an object")

    def get(self, *keys: str | int) -> Any:
        return _find(self.values, keys)

    def put(self, keys: Keys, value: object) -> None:
        """Makes the objects and lists on the way. The place after a list's last appends to it."""
        if self.get(*keys) == value:
            return
        while (parent := self.get(*keys[:-1])) is None:
            keys, value = keys[:-1], {keys[-1]: value} if isinstance(keys[-1], str) else [value]
        if not isinstance(parent, dict if isinstance(keys[-1], str) else list):
            raise self.unusable(f"`{'.'.join(map(str, keys[:-1]))}` has a form that is not known")
        self._edit(keys, value)

    def remove(self, keys: Keys) -> None:
        if self.get(*keys) is not None:
            self._edit(keys, None)

    def is_blank(self) -> bool:
        return self._text.strip() in ("", "{}")

    def save(self) -> bool:
        """Returns whether anything had changed."""
        if changed := self._text != self._original:
            write_if_changed(self.file, (self._bom + self._text).encode())
        return changed

    def unusable(self, cause: str) -> Fault:
        return Fault(f"{self.file} was left as it is, because {cause}. Mend it first.")

    def _edit(self, keys: Keys, value: object) -> None:
        """The edited text must read as the old values with this one change. None removes."""
        try:
            self._text = self._without(keys) if value is None else self._with(keys, value)
            parent, key = self.get(*keys[:-1]), keys[-1]
            if value is None:
                del parent[key]
            elif isinstance(key, str):
                parent[key] = copy.deepcopy(value)
            else:
                parent[key : key + 1] = [copy.deepcopy(value)]
            expected, self.values = _filled(self.values), self._parse()
        except (ValueError, TOMLKitError):
            expected = None
        if _filled(self.values) != expected:
            raise self.unusable(f"`{'.'.join(map(str, keys))}` cannot be edited safely in the way it is written")

    @abstractmethod
    def _parse(self) -> Any: ...

    @abstractmethod
    def _with(self, keys: Keys, value: object) -> str: ...

    @abstractmethod
    def _without(self, keys: Keys) -> str: ...


class _Member(NamedTuple):
    start: int
    value: int
    end: int


class JsonFile(SettingsFile):
    """No library writes JSON back as it was found, so this splices the text."""

    format = "JSON"

    def _code(self, text: str) -> str:
        """The text with every character in its place, and nothing in it but JSON."""
        return text

    def _parse(self) -> Any:
        return json.loads(self._code(self._text).strip() or "{}")

    def _with(self, keys: Keys, value: object) -> str:
        if not self._code(self._text).strip():
            self._text += "{}" + self._newline
        text, (_, members, closer) = self._text, self._container(keys[:-1])
        unit = next(iter(re.findall(r'^([ \t]+)"', self._code(self._text), re.M)), "  ")
        line = self._newline + unit * len(keys)
        written = json.dumps(value, indent=unit, ensure_ascii=False).replace("\n", line)
        if old := members.get(keys[-1]):
            return text[: old.value] + written + text[old.end :]
        added = line + (f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else "") + written
        at = len(text[:closer].rstrip())
        if not members:
            return text[:at] + added + (text[at:closer] or line.removesuffix(unit)) + text[closer:]
        comma = max(member.end for member in members.values())
        return f"{text[:comma]},{text[comma:at]}{added}{text[at:]}"

    def _without(self, keys: Keys) -> str:
        text, code, (opener, members, closer) = self._text, self._code(self._text), self._container(keys[:-1])
        start, _, end = members[keys[-1]]
        comma = code.find(",", end) if "," in code[end:closer] else code.rfind(",", opener, start)
        before, after = text[:start], text[end:]
        if comma >= end:
            after = text[end:comma] + text[comma + 1 :]
        elif comma >= 0:
            before = text[:comma] + text[comma + 1 : start]
        elif not (text[opener + 1 : start] + text[end:closer]).strip():
            return text[: opener + 1] + text[closer:]
        # A comment on the line above must not swallow what follows.
        is_after_comment = not self._code(before.rstrip() + "x").endswith("x")
        return (before if is_after_comment and after[0] not in "\r\n" else before.rstrip()) + after

    def _container(self, keys: Keys) -> tuple[int, dict[str | int, _Member], int]:
        """Where an object or a list opens, where its members are, and where it closes."""
        code = self._code(self._text)

        def skip(at: int) -> int:
            return next(_NOT_SPACE.finditer(code, at)).start()

        opener = self._container(keys[:-1])[1][keys[-1]].value if keys else skip(0)
        members: dict[str | int, _Member] = {}
        at = skip(opener + 1)
        while code[at] not in "]}":
            start, key = at, len(members)
            if code[opener] == "{":
                key, at = _DECODER.raw_decode(code, at)
                at = skip(skip(at) + 1)
            end = _DECODER.raw_decode(code, at)[1]
            members[key] = _Member(start, at, end)
            at = skip(end)
            at = skip(at + 1) if code[at] == "," else at
        return opener, members, at


class CommentedJsonFile(JsonFile):
    def _code(self, text: str) -> str:
        return _STRING_OR_COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text)


class TomlFile(SettingsFile):
    """Takes and gives up whole tables. `tomlkit` would leave blank lines behind, and take the next table's comment."""

    format = "TOML"

    def _parse(self) -> Any:
        return tomllib.loads(self._text)

    def _with(self, keys: Keys, value: object) -> str:
        text = self._text if self.get(*keys) is None else self._without(keys)
        nested: Any = reduce(lambda inner, key: {key: inner}, reversed(keys), value)
        table = tomlkit.dumps(nested)
        appended = text + self._newline * bool(text) + table.replace("\n", self._newline)
        with suppress(ValueError):
            tomllib.loads(appended)
            return appended
        document = tomlkit.parse(text)  # The table that holds it is an inline one.
        _find(document, keys[:-1])[keys[-1]] = value
        return tomlkit.dumps(document)

    def _without(self, keys: Keys) -> str:
        text, tables = "", _BEFORE_HEADER.split(self._text)
        for number, table in enumerate(tables, 1):
            if not _is_within(table, keys):
                text += table
                continue
            # The comments and blank lines after it belong to what follows.
            lines = table.splitlines(keepends=True)
            rest = "".join(lines[max(at for at, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")) :])
            is_set_off = rest.startswith(self._newline) or (not rest and number == len(tables))
            text = (text.removesuffix(self._newline) if is_set_off else text) + rest
        if text != self._text:
            return text
        document = tomlkit.parse(text)
        del _find(document, keys[:-1])[keys[-1]]
        return tomlkit.dumps(document)


def _is_within(table: str, keys: Keys) -> bool:
    with suppress(ValueError):
        return table.lstrip(" \t").startswith("[") and _find(tomllib.loads(table.splitlines()[0]), keys) is not None
    return False


def _find(value: Any, keys: Keys) -> Any:
    with suppress(LookupError, TypeError):
        return reduce(getitem, keys, value)
    return None


def _filled(values: Any) -> Any:
    """In TOML a table goes with the last one inside it."""
    return {name: value for name, value in values.items() if value != {}}
