"""Tells the worker and the commands those of the plugin's options that they have to honour too."""

import json
from collections.abc import Mapping

from pipeline.home import Home, write_private

SHARED = ("excludeProjects", "distill", "distillDailyTokens")
FILE = "plugin-options.json"


def share_options(home: Home, options: Mapping[str, object]) -> None:
    """The options must be valid. Those of the latest request count."""
    shared = {key: options[key] for key in SHARED if key in options}
    if shared != shared_options(home):
        write_private(home.root / FILE, json.dumps(shared).encode())


def shared_options(home: Home) -> dict[str, object]:
    try:
        shared = json.loads((home.root / FILE).read_bytes())
    except (FileNotFoundError, ValueError):  # The next request writes it again.
        return {}
    return shared if isinstance(shared, dict) else {}
