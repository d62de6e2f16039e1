"""Tells apart the places that one agent may send a turn to, since a transcript names the model but not its address.

A hook calls this at the end of each turn, so it imports next to nothing.
"""

import os
import re
import zlib
from contextlib import suppress

from workers.hosts.codex import options as codex

_VARIABLES = {
    "claude-code": r"ANTHROPIC_\w*(?:BASE_URL|RESOURCE)|CLAUDE_CODE_USE_\w+|CLAUDE_CONFIG_DIR",
    "codex": rf"(?:OPENAI|CODEX_OSS)_BASE_URL|CODEX_OSS_PORT|CODEX_HOME|{codex.VARIABLE}",
    "gemini": r"GOOGLE_\w+_BASE_URL|GOOGLE_GENAI_USE_\w+|CODE_ASSIST_ENDPOINT|GEMINI_CLI_HOME",
    "opencode": r"(?:ANTHROPIC|OPENAI)_BASE_URL|OPENCODE_CONFIG\w*|XDG_CONFIG_HOME",
}
_ADDRESS = rb"""(?i)(?:base_?url|selectedType)["']?\s*[:=]\s*["'][^"'\n]*"""


def route(host: str, folder: str) -> str:
    """A mark of the addresses that this process's environment and the agent's settings name. It holds none of them."""
    named = [
        os.fsencode(f"{name}={os.environ[name]}") for name in sorted(os.environ) if re.fullmatch(_VARIABLES[host], name)
    ]
    for file in settings_files(host, folder):
        with suppress(OSError), open(file, "rb") as settings:
            named += re.findall(_ADDRESS, settings.read())
    # In opencode's settings, an address may be taken from any variable.
    return _mark(re.sub(rb"\{env:(\w+)\}", _value, b"\0".join(named)))


def route_of_folder(folder: str) -> str:
    """For a turn whose route was never seen. It goes where the agent next runs that model in the same folder."""
    return _mark(os.fsencode(os.path.realpath(folder)))


def settings_files(host: str, folder: str) -> list[str]:
    """Those that can name an address. Claude Code puts all of its own into a hook's environment."""
    if host == "codex":
        return [_inside("CODEX_HOME", "~/.codex", name) for name in codex.settings_names()]
    if host == "gemini":
        return [_inside("GEMINI_CLI_HOME", "~", ".gemini/settings.json"), os.path.join(folder, ".gemini/settings.json")]
    if host == "opencode":
        names = ("config.json", "opencode.json", "opencode.jsonc")
        own = [_inside("XDG_CONFIG_HOME", "~/.config", f"opencode/{name}") for name in names]
        return [*own, os.environ.get("OPENCODE_CONFIG", ""), *opencode_project_files(folder)]
    return []


def opencode_project_files(folder: str) -> list[str]:
    files = [
        os.path.join(folder, inner, f"opencode.{kind}") for inner in ("", ".opencode") for kind in ("json", "jsonc")
    ]
    above = os.path.dirname(folder)
    is_top = above == folder or os.path.lexists(os.path.join(folder, ".git"))
    return [*filter(os.path.isfile, files), *([] if is_top else opencode_project_files(above))]


def _value(variable: re.Match[bytes]) -> bytes:
    return os.fsencode(os.environ.get(variable[1].decode(), ""))


def _inside(variable: str, otherwise: str, name: str) -> str:
    return os.path.join(os.environ.get(variable) or os.path.expanduser(otherwise), name)


def _mark(data: bytes) -> str:
    return f"@{zlib.crc32(data):08x}"
