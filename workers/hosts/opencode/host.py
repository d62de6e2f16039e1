"""opencode's plugin and instruction files.

The file that opencode loads only names the plugin in this package, so an upgrade needs no new copy.
"""

import json
import os
import re
import shutil
from pathlib import Path

from workers.hosts.host import Host, Variables, named_folder
from workers.hosts.installing import NAME, write_if_changed
from workers.hosts.instructions import down_to

_LOADER = """\
// Written by `evolving-memory setup --host opencode`. `evolving-memory uninstall --host opencode` takes it out.
const command = {command}
const plugin = {plugin}

export const EvolvingMemory = (input) =>
  import(plugin).then(({{ connect }}) => connect(input, command)).catch(() => ({{}}))
"""
_MEND = "Run `evolving-memory setup --host opencode`."


def _folder(variables: Variables) -> Path:
    return named_folder(variables, "XDG_CONFIG_HOME", ".config") / "opencode"


def _file() -> Path:
    return _folder(os.environ) / "plugins" / f"{NAME}.js"


def _loader(command: str) -> bytes:
    plugin = Path(__file__).with_name("plugin.mjs").as_uri()
    return _LOADER.format(command=json.dumps(command), plugin=json.dumps(plugin)).encode()


class _PluginFile:
    def install(self, command: str) -> list[Path]:
        write_if_changed(_file(), _loader(command))
        return [_file()]

    def uninstall(self) -> bool:
        found = _file().exists()
        _file().unlink(missing_ok=True)
        return found

    def is_set_up(self) -> bool:
        return _file().exists()

    def problem(self) -> str | None:
        try:
            written = _file().read_bytes()
            command = json.loads(re.findall(rb"const command = (.*)", written)[0])
        except (OSError, ValueError, IndexError):
            return f"The plugin's file is missing or damaged. {_MEND}"
        if written.splitlines() != _loader(command).splitlines():
            return f"The plugin is from another installation. {_MEND}"
        return None if shutil.which(command) else f"The command that the plugin runs has gone. {_MEND}"


def _instructions(variables: Variables, cwd: Path) -> list[Path]:
    """Claude Code's files count only where opencode's own are missing."""
    own = [_folder(variables) / "AGENTS.md"], [named_folder(variables, "", ".claude") / "CLAUDE.md"]
    projects = down_to(cwd, ["AGENTS.md"]), down_to(cwd, ["CLAUDE.md"])
    return [file for first, other in (own, projects) for file in (first if any(map(os.path.isfile, first)) else other)]


HOST = Host(
    name="opencode",
    title="opencode",
    program="opencode",
    folder=_folder,
    instructions=_instructions,
    installer=_PluginFile(),
)
