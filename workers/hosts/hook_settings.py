"""Merges our hooks and our MCP server into an agent's settings, and takes exactly those out again."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from pipeline.errors import Fault
from pipeline.home import open_home, write_private
from workers.hosts.dialect import EVENT_TOOL, SERVER, Dialect, Json, Moment
from workers.hosts.settings_files import Keys, SettingsFile

SECONDS: dict[Moment, int] = {"start": 15, "prompt": 15, "before": 5, "after": 5, "stop": 15, "end": 3}
"""When the agent gives up on a hook. We give up sooner by ourselves."""


class Found(msgspec.Struct, frozen=True):
    """What was there before `setup`, as far as `uninstall` cannot tell by looking."""

    present: frozenset[tuple[str, ...]] = frozenset()
    """The files, and the objects and lists in them, that stay even when they are empty."""
    server: Json | None = None
    """The user's own entry under our server's name."""


@dataclass(frozen=True, kw_only=True)
class HookSettings:
    host: str
    dialect: Dialect
    files: Callable[[], tuple[SettingsFile, SettingsFile]]
    """Opens the file for hooks and the one for MCP servers, which may be the same."""
    servers: str = "mcpServers"
    server_fields: Json = field(default_factory=dict)
    channel: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The events that go through the running MCP server, each with the fields that it needs."""
    command_fields: Callable[[Moment], Json] = lambda moment: {}
    ticks: int = 1
    """Of its timeouts, in a second."""
    windows_shell: str = "powershell"
    off_switches: Mapping[Keys, bool] = field(default_factory=dict)
    """The settings that turn all hooks off."""

    def install(self, command: str) -> list[Path]:
        hooks, servers = self.files()
        found, entry = (
            self._found() if self._is_in(hooks, servers) else self._look(hooks, servers),
            self._entry(servers),
        )
        for event in dict.fromkeys([*self.dialect.moments, *self._hooked(hooks)]):
            self._set(hooks, event, self._group(event, command) if event in self.dialect.moments else None)
        ours = {"command": command, "args": ["mcp", "--host", self.host]}
        # What the user has added to our entry stays.
        servers.put((self.servers, SERVER), (ours | self.server_fields) | (entry or {}) | ours)
        write_private(self._note(), msgspec.json.encode(found))
        # The server comes first, since the hooks call it.
        for file in dict.fromkeys((servers, hooks)):
            file.save()
        return list(dict.fromkeys((hooks.file, servers.file)))

    def uninstall(self) -> bool:
        hooks, servers = self.files()
        if not self._is_in(hooks, servers):
            self._note().unlink(missing_ok=True)
            return False
        found, events = self._found(), self._hooked(hooks)
        for event in events:
            self._set(hooks, event, None)
        if self._entry(servers) and found.server:
            servers.put((self.servers, SERVER), found.server)
        elif self._entry(servers):
            servers.remove((self.servers, SERVER))
        for file, keys in self._containers(hooks, servers, events):
            if keys and not file.get(*keys) and (file.file.name, *keys) not in found.present:
                file.remove(keys)
        for file in dict.fromkeys((hooks, servers)):
            if (
                file.save()
                and file.is_blank()
                and (file.file.name,) not in found.present
                and not file.file.is_symlink()
            ):
                file.file.unlink()
        self._note().unlink(missing_ok=True)
        return True

    def is_set_up(self) -> bool:
        """Also if it was, and its settings have been damaged or replaced since."""
        with suppress(Fault, OSError):
            return self._note().exists() or self._is_in(*self.files())
        return False

    def problem(self) -> str | None:
        mend = f"Run `evolving-memory setup --host {self.host}`."
        hooks, servers = self.files()
        if set(self.dialect.moments) - set(self._hooked(hooks)):
            return f"{hooks.file.name} lacks our hooks, or some of them. {mend}"
        if not (entry := self._entry(servers)):
            return f"{servers.file.name} lacks our MCP server. {mend}"
        if not shutil.which(str(entry.get("command"))):
            return f"The command that its hooks run has gone. {mend}"
        for file in (hooks, servers):
            for keys, off in self.off_switches.items():
                if file.get(*keys) is off:
                    return f"`{'.'.join(map(str, keys))}` in {file.file.name} turns all hooks off."
        return None

    def _group(self, event: str, command: str) -> Json:
        moment = self.dialect.moments[event]
        if event in self.channel:
            names = ("hook_event_name", "session_id", "transcript_path", "cwd", "tool_name", *self.channel[event])
            given = {name: f"${{{name}}}" for name in names}
            handler: Json = {"type": "mcp_tool", "server": SERVER, "tool": EVENT_TOOL, "input": given}
        else:
            words = [command, "hook", "--host", self.host, *["--ending"] * (moment in ("stop", "end"))]
            handler = {"type": "command", "command": self._shell_line(words)} | self.command_fields(moment)
        matcher = self.dialect.matcher(moment)
        return ({"matcher": matcher} if matcher else {}) | {
            "hooks": [handler | {"timeout": SECONDS[moment] * self.ticks}]
        }

    def _shell_line(self, words: list[str]) -> str:
        """It succeeds even if the command has gone, or is a release whose usage error would block the prompt."""
        if os.name != "nt":
            return f"{shlex.join(words)}; exit 0"
        if self.windows_shell == "bash":
            return f"{shlex.join([Path(words[0]).as_posix(), *words[1:]])}; exit 0"
        quoted = words[0].replace("'", "''")
        return f"& '{quoted}' {' '.join(words[1:])}; exit 0"

    def _set(self, hooks: SettingsFile, event: str, wanted: Json | None) -> None:
        """Ours keeps its place, since Codex knows an approved hook by that."""
        groups = hooks.get("hooks", event) or []
        if not isinstance(groups, list):
            raise hooks.unusable(f"`hooks.{event}` is not a list")
        for place in reversed(range(len(groups))):
            ours = self._ours(groups[place])
            if not ours or len(ours) < len(groups[place]["hooks"]):
                for handler in reversed(ours):
                    hooks.remove(("hooks", event, place, "hooks", handler))
            elif wanted:
                hooks.put(("hooks", event, place), wanted)
                wanted = None
            else:
                hooks.remove(("hooks", event, place))
            groups = hooks.get("hooks", event)
        if wanted:
            hooks.put(("hooks", event, len(groups)), wanted)

    def _ours(self, group: object) -> list[int]:
        """The places of our handlers in a group."""

        def is_ours(handler: Json) -> bool:
            line = str(handler.get("command"))
            is_ours = SERVER in line and f" hook --host {self.host}" in line
            return is_ours or (handler.get("server"), handler.get("tool")) == (SERVER, EVENT_TOOL)

        handlers = group.get("hooks") if isinstance(group, dict) else None
        listed = handlers if isinstance(handlers, list) else []
        return [place for place, handler in enumerate(listed) if isinstance(handler, dict) and is_ours(handler)]

    def _hooked(self, hooks: SettingsFile) -> list[str]:
        events = hooks.get("hooks")
        listed = events.items() if isinstance(events, dict) else ()
        return [event for event, groups in listed if isinstance(groups, list) and any(map(self._ours, groups))]

    def _entry(self, servers: SettingsFile) -> Json | None:
        """Our server's entry, if `setup` wrote it."""
        entry: Json = servers.get(self.servers, SERVER)
        return entry if servers.get(self.servers, SERVER, "args") == ["mcp", "--host", self.host] else None

    def _is_in(self, hooks: SettingsFile, servers: SettingsFile) -> bool:
        return bool(self._hooked(hooks) or self._entry(servers))

    def _containers(
        self, hooks: SettingsFile, servers: SettingsFile, events: list[str]
    ) -> list[tuple[SettingsFile, tuple[str, ...]]]:
        """What we put things into, from the inside out."""
        lists = [(hooks, ("hooks", event)) for event in events]
        return [*lists, (hooks, ("hooks",)), (servers, (self.servers,)), (hooks, ()), (servers, ())]

    def _look(self, hooks: SettingsFile, servers: SettingsFile) -> Found:
        containers = self._containers(hooks, servers, list(self.dialect.moments))
        present = (
            (file.file.name, *keys) for file, keys in containers if file.file.exists() and file.get(*keys) is not None
        )
        entry = servers.get(self.servers, SERVER)
        return Found(frozenset(present), entry if isinstance(entry, dict) else None)

    def _found(self) -> Found:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._note().read_bytes(), type=Found)
        return Found()

    def _note(self) -> Path:
        return open_home().agents / f"{self.host}.json"
