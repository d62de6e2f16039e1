"""The files in which coding tools keep their rules, and when each tool applies them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from pipeline.domain.checks import safe_text
from pipeline.domain.records import Cues

INCLUDING = ("CLAUDE.md", "CLAUDE.local.md", "GEMINI.md")
"""In these, `@path` stands for that file."""
NAMES = (
    *("AGENTS.md", "AGENTS.override.md", "AGENTS.local.md", *INCLUDING),
    *(".cursorrules", ".clinerules", ".windsurfrules", "copilot-instructions.md"),
)
FOLDERS = (".cursor/rules", ".claude/rules", ".cline/rules", ".clinerules", "Cline/Rules")
TOOL_FOLDERS = (".cursor", ".claude", ".cline", ".clinerules", ".github", ".gemini", ".codex")
MEMORY_BANKS = ("memory-bank", "memory_bank", ".memory-bank", "cline_docs")
_ON_DEMAND = re.compile(r"/\.clinerules/(?:workflows|hooks|skills)/")
_MOST_GLOBS = 40
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,\n])+")
_INCLUDED = re.compile(r"(?<!\S)@([\w./~-]+\.(?:md|mdc|markdown|txt))\b", re.I | re.ASCII)
_parse = MarkdownIt("commonmark").parse


class Reach(NamedTuple):
    """When a file's lines apply, as the fields of their memories."""

    standing: bool = False
    only: str = ""
    cues: Cues | None = None


def is_rule_file(path: PurePosixPath) -> bool:
    """The path must be whole, since a folder above may be what makes it one."""
    return path.name in NAMES or path.suffix == ".mdc" or any(f"/{folder}/" in str(path) for folder in FOLDERS)


def is_on_demand(path: PurePosixPath) -> bool:
    """Cline keeps these beside its rules, and runs them only when asked to."""
    return bool(_ON_DEMAND.search(str(path)))


def reach_of(path: PurePosixPath, fields: Mapping[str, Any], folder: PurePosixPath) -> Reach:
    """`fields` are the rule file's frontmatter, and `folder` is the one that holds it, from the project's root."""
    hidden = next((at for at, name in enumerate(folder.parts) if name in TOOL_FOLDERS), None)
    # A loose `.mdc` file is not for the folder that it happens to lie in.
    package = "/".join(folder.parts[:hidden]) if hidden is not None or path.name in NAMES else ""
    globs = _globs(fields.get("globs") or fields.get("paths"))
    flag = str(fields.get("alwaysApply")).strip().lower()
    waits_to_be_asked = path.suffix == ".mdc" or "/.cursor/rules/" in str(path) or flag == "false"
    if flag == "true" or not (globs or waits_to_be_asked or fields.get("paths") == []):
        return _within(package, [f"{package}/**"]) if package else Reach(standing=True)
    if globs:
        globs = [glob if not package or glob.startswith(package) else _below(package, glob) for glob in globs]
        return _within(", ".join(globs), globs)
    purpose = safe_text("summary", str(fields.get("description") or "")[:1000])
    return Reach(only=safe_text("folder", package), cues=Cues(requests=(purpose,)) if purpose else None)


def as_markdown(text: str) -> str:
    """Rules that are written as one JSON object become nested bullets, so that each keeps the keys above it."""
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return "\n".join(_bullets(json.loads(text, object_pairs_hook=tuple, parse_float=str)))
    return text


def _bullets(value: tuple[Any, ...] | list[Any], indent: str = "") -> Iterator[str]:
    for key, inner in value if isinstance(value, tuple) else (("", item) for item in value):
        if not isinstance(inner, tuple | list):
            text = inner if isinstance(inner, str) else json.dumps(inner)
            yield f"{indent}- " + (f"{key}: {text}" if key else text).replace("\n", f"\n{indent}  ")
        elif key:
            yield from [f"{indent}- {key}:", *_bullets(inner, f"{indent}  ")] if inner else []
        else:  # The fields of one entry of a list belong together.
            first, *rest = list(_bullets(inner, indent)) or [""]
            yield from [first, *(f"  {line}" for line in rest)]


def included_files(text: str) -> list[str]:
    """The paths behind `@`, outside of code, that name text files."""
    if "@" not in text:
        return []
    said = (child.content for token in _parse(text) for child in token.children or () if child.type == "text")
    return list(dict.fromkeys(path for piece in said for path in _INCLUDED.findall(piece)))


def _within(only: str, globs: list[str]) -> Reach:
    return Reach(only=safe_text("summary", only), cues=Cues(files=tuple(safe_text("glob", glob) for glob in globs)))


def _below(package: str, glob: str) -> str:
    return f"{package}/{glob}" if "/" in glob else f"{package}/**/{glob}"


def _globs(written: Any) -> list[str]:
    """Cursor writes them with commas between, and other tools as a list. A cue cannot exclude, as `!` does."""
    text = "\n".join(map(str, written)) if isinstance(written, list) else str(written or "").strip()
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    globs = (glob.strip().removeprefix("- ").strip("\"' ") for glob in _GLOB.findall(text))
    return [glob for glob in dict.fromkeys(globs) if glob and not glob.startswith("!")][:_MOST_GLOBS]
