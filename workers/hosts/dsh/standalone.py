"""Packs a project's skills and guards as a DSH plugin that needs nothing of ours."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.language.shell import slug
from workers.address import VERSION

_HERE = Path(__file__).parent
# The host is left out of the comparison, since teammates may reach it under an SSH alias.
_ORIGIN = re.compile(r"[\w-]+(?:\.[\w-]+)+/(?P<repository>.+)")


def standalone_plugin(project: str, abilities: list[dict[str, Any]]) -> dict[str, str]:
    """The files, by name. The code is the same for every export, and all text is in `abilities.json`."""
    folder = PurePosixPath(project.replace("\\", "/")).name
    name = slug("abilities", folder)
    repository = origin["repository"] if (origin := _ORIGIN.fullmatch(project)) else None
    data = {
        "abilities.json": {"name": name, "folder": folder, "repository": repository, "abilities": abilities},
        # JSON is YAML, and needs no quoting rules of its own.
        "cordis.patch.yml": [{"insert": [{"id": name, "name": "./index.mjs"}]}],
        "package.json": {
            "name": name,
            "version": VERSION,
            "description": "Skills and guards for one project",
            "type": "module",
            "main": "index.mjs",
            "dsh": {"bundle": {"patch": "./cordis.patch.yml"}},
        },
    }
    code = {"index.mjs": _HERE / "standalone.mjs", "abilities.mjs": _HERE / "plugin" / "abilities.mjs"}
    files = {file: json.dumps(value, indent=2, ensure_ascii=False) + "\n" for file, value in data.items()}
    return files | {file: source.read_text(encoding="utf-8") for file, source in code.items()}
