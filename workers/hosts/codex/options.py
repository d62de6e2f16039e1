"""The options on Codex's command line that can name its provider's address. No event or transcript tells of them.

A hook reads them from the process above it, and hands them to the process that distils in a variable.
"""

import json
import os
import re

VARIABLE = "EVOLVING_MEMORY_CODEX_OPTIONS"
IGNORE_SETTINGS = "--ignore-user-config"
_WITH_VALUE = re.compile(r"(?:(-c|--config)|-p|--profile)=?(.*)", re.S)
_ADDRESS_KEY = re.compile(r"[^=]*(?:model_providers|base_url)")


def note_options() -> bool:
    """Puts the options of the Codex that runs this hook into the variable. False if they cannot be read."""
    import psutil

    try:
        codex = next((each for each in psutil.Process().parents() if each.name().lower().startswith("codex")), None)
        options = address_options(codex.cmdline()[1:] if codex else [])
    except psutil.Error:
        return False
    os.environ[VARIABLE] = json.dumps(options)
    return True


def address_options(arguments: list[str]) -> list[str]:
    """Each as one word, in its long form."""
    words, options = iter(arguments), []
    while (word := next(words, "--")) != "--":
        if word == IGNORE_SETTINGS:
            options.append(word)
        elif (option := _WITH_VALUE.fullmatch(word)) and (value := option[2] or next(words, "")):
            if not option[1]:
                options.append(f"--profile={value}")
            elif _ADDRESS_KEY.match(value):
                options.append(f"--config={value}")
    return options


def noted_options() -> list[str]:
    return list(json.loads(os.environ.get(VARIABLE) or "[]"))


def settings_names() -> list[str]:
    """The files in Codex's folder that it loads under those options."""
    options = noted_options()
    profiles = [f"{each.partition('=')[2]}.config.toml" for each in options if each.startswith("--profile=")]
    return profiles if IGNORE_SETTINGS in options else ["config.toml", *profiles]
