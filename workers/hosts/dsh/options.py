"""Reads the plugin's options out of DSH's patch files, for what has to honour them while DSH isn't running."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pipeline import plugin_options
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.settings import Settings, load_settings, refusal
from workers.hosts.dsh.home import dsh_home
from workers.hosts.dsh.install import Patch

_FOR_CAPTURE = ("enabled", "mode", "autoCapture", "excludeProjects", "projectRoot", "distill", "distillDailyTokens")


def settings_in_dsh(home: Home) -> Settings:
    """A log doesn't say which profile it ran under, so what any of the files keeps out stays out."""
    files = _patch_files()
    layers = [options for file in files if (options := _options(file)) is not None]
    # Options from a `--patch` file are known only from the last run, which says nothing once a file is edited.
    shared = home.root / plugin_options.FILE
    if shared.exists() and all(file.stat().st_mtime <= shared.stat().st_mtime for file in files):
        layers.insert(0, (layers[-1] if layers else {}) | plugin_options.shared_options(home))
    every = [load_settings(home, options) for options in layers or [{}]]
    return replace(
        every[-1],
        auto_capture=all(each.captures for each in every),
        distill=all(each.distills for each in every),
        exclude_projects=tuple(entry for each in every for entry in each.exclude_projects),
    )


def check_options(home: Home) -> None:
    """Raises a fault that names an option which is wrong or refused."""
    for file in _patch_files():
        try:
            options = _options(file) or {}
        except Fault:  # The hook checks what only DSH can work out.
            continue
        load_settings(home, options)
        if refused := refusal(home, options):
            raise Fault(refused)


def _patch_files() -> list[Path]:
    return [*sorted(dsh_home().glob("profiles/*/cordis.patch.yml")), *dsh_home().glob("cordis.patch.yml")]


def _options(file: Path) -> dict[str, Any] | None:
    """None if the file doesn't mention the plugin. A later row's `config` replaces an earlier one's whole."""
    patch = Patch(file)
    if not (rows := patch.our_rows() + patch.our_overrides()):
        return None
    row = {key: value for each in rows for key, value in each.items()}
    config, disabled = row.get("config") or {}, row.get("disabled") or False
    if not isinstance(config, dict) or not isinstance(disabled, int):
        raise _computed("`config` or `disabled`", file)
    options = {}
    for key, value in config.items():
        try:
            options[str(key)] = _plain(value)
        except TypeError:
            if key in _FOR_CAPTURE:
                raise _computed(f"`{key}`", file) from None
    return options | ({"enabled": False} if disabled else {})


def _computed(what: str, file: Path) -> Fault:
    return Fault(f"Only DSH can work out the plugin's {what} in {file}. Write it as a plain value, without `!!js`.")


def _plain(value: object) -> object:
    """The YAML store has types of its own, which keep the file's layout."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    if value is not None:
        raise TypeError(type(value).__name__)
    return None
