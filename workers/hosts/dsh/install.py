"""Copies the plugin into DSH's home and adds its row to the patch file, leaving all else there as it is."""

import io
import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import YAMLError

from pipeline import plugin_options
from pipeline.errors import Fault
from pipeline.home import open_home
from workers.address import VERSION
from workers.hosts.dsh.home import dsh_home
from workers.hosts.installing import NAME, own_command, write_if_changed

ENTRY = f"./plugins/{NAME}/index.mjs"
SOURCE = Path(__file__).with_name("plugin")
MEND = "Run `evolving-memory setup`."


def install_plugin(tool_schemas: list[dict[str, Any]]) -> Path:
    """Returns the plugin's folder. The row comes last: one that names a missing file stops DSH 0.1.5 from booting."""
    patch = Patch()
    copy_plugin(tool_schemas)
    rows = patch.our_rows()
    if not rows:
        patch.add({"insert": [{"id": NAME, "name": ENTRY}]})
    elif len(rows) > 1 or rows[0].get("name") != ENTRY:
        patch.remove(rows[:-1])
        rows[-1]["name"] = ENTRY
        patch.save()
    return _folder()


def copy_plugin(tool_schemas: list[dict[str, Any]]) -> None:
    """The file with the version comes last, so a copy that was cut short still counts as old."""
    manifest = {"command": own_command(), "tools": tool_schemas}
    for name, data in ({"installed.json": json.dumps(manifest, indent=2).encode()} | _shipped_files()).items():
        write_if_changed(_folder() / name, data)


def uninstall_plugin() -> bool:
    """Returns whether there was anything to take out."""
    patch = Patch()
    if rows := patch.our_rows() + patch.our_overrides():
        patch.remove(rows)
        patch.save()
    if installed := _folder().is_dir():
        shutil.rmtree(_folder())
        (open_home().root / plugin_options.FILE).unlink(missing_ok=True)
    return installed or bool(rows)


def is_installed() -> bool:
    """Whether any part of it is."""
    with suppress(Fault):
        return _folder().exists() or bool(Patch().our_rows())
    return False


def plugin_problem() -> str | None:
    try:
        patch = Patch()
    except Fault as fault:
        return str(fault)
    rows = patch.our_rows()
    if [row.get("name") for row in rows] != [ENTRY]:
        return f"DSH's {patch.file.name} does not load the plugin{' properly' if rows else ''}. {MEND}"
    if any(row.get("disabled") is True for row in rows + patch.our_overrides()):
        return f"The plugin is disabled in DSH's {patch.file.name}. Take `disabled` out of its row."
    try:
        if any((_folder() / name).read_bytes() != data for name, data in _shipped_files().items()):
            return f"The plugin in DSH's home is from another version. {MEND}"
        command = json.loads((_folder() / "installed.json").read_bytes())["command"]
    except (OSError, ValueError, LookupError, TypeError):
        return f"The plugin's files in DSH's home are missing or damaged. {MEND}"
    return None if shutil.which(command) else f"The command that the plugin runs has gone. {MEND}"


def _folder() -> Path:
    return dsh_home() / "plugins" / NAME


def _shipped_files() -> dict[str, bytes]:
    # DSH 0.1.5 fails every model request if a plugin's package has no version.
    package = json.loads((SOURCE / "package.json").read_bytes()) | {"version": VERSION}
    code = {file.name: file.read_bytes() for file in SOURCE.glob("*.mjs")}
    return code | {"package.json": json.dumps(package, indent=2).encode()}


class Patch:
    """A `cordis.patch.yml`, by default the one in DSH's home, which serves every profile."""

    def __init__(self, file: Path | None = None) -> None:
        self.file = file or dsh_home() / "cordis.patch.yml"
        self._yaml = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = sys.maxsize
        try:
            written = self.file.read_bytes().decode("utf-8-sig") if self.file.exists() else ""
            self._text = written.replace("\r\n", "\n")
            entries = self._yaml.load(self._text)
        except (YAMLError, ValueError) as error:
            raise Fault(f"DSH's {self.file.name} is not valid UTF-8 YAML. Mend it first: {error}") from error
        if entries is not None and not isinstance(entries, list):
            raise Fault(f"DSH's {self.file.name} must be a YAML list. Mend it first.")
        self._newline = "\r\n" if "\r\n" in written else "\n"
        self._entries: Any = entries or CommentedSeq()

    def our_rows(self) -> list[Any]:
        return [row for rows in self._inserts() for row in rows if _is_ours(row)]

    def our_overrides(self) -> list[Any]:
        return [entry for entry in self._entries if _is_ours(entry)]

    def add(self, entry: dict[str, Any]) -> None:
        self._entries.append(entry)
        self.save()

    def remove(self, unwanted: list[Any]) -> None:
        for rows in self._inserts():
            had_rows = bool(rows)
            _drop(rows, unwanted)
            if had_rows and not rows:
                unwanted = unwanted + [e for e in self._entries if isinstance(e, dict) and e.get("insert") is rows]
        _drop(self._entries, unwanted)

    def save(self) -> None:
        self._entries.fa.set_block_style()
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        stream = io.StringIO()
        self._yaml.dump(self._entries, stream, transform=_outdent) if self._entries else stream.write("[]\n")
        text = stream.getvalue()
        # The library drops the comments of an empty list, and those beside a removed row.
        kept = {line.strip() for line in text.splitlines()}
        lost = [line for raw in self._text.splitlines() if (line := raw.strip()).startswith("#") and line not in kept]
        write_if_changed(self.file, "\n".join([*lost, text]).replace("\n", self._newline).encode())

    def _inserts(self) -> list[Any]:
        return [e["insert"] for e in self._entries if isinstance(e, dict) and isinstance(e.get("insert"), list)]


def _is_ours(row: object) -> bool:
    return isinstance(row, dict) and row.get("id") == NAME


def _drop(items: list[Any], unwanted: list[Any]) -> None:
    for index in reversed(range(len(items))):
        if any(items[index] is item for item in unwanted):
            del items[index]


def _outdent(text: str) -> str:
    """The library indents the outermost list like the inner ones, which DSH's own files don't."""
    return "".join(line.removeprefix("  ") for line in text.splitlines(keepends=True))
