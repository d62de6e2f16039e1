"""The templates, and how they show text. A memory's text never becomes markup of its own choosing."""

import json
from pathlib import PurePosixPath

from jinja2 import Environment, PackageLoader

from pipeline.times import local_time
from workers.web.differences import differences
from workers.web.highlighting import highlighted
from workers.web.plots import bars, shares

AGENTS = {"dsh": "DSH", "claude-code": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI", "opencode": "opencode"}


def project_name(project: str) -> str:
    return PurePosixPath(project.replace("\\", "/")).name or project


TEMPLATES = Environment(
    loader=PackageLoader("workers.web"), autoescape=True, auto_reload=False, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters |= {
    "text": highlighted,
    "line": lambda text: highlighted(text, whole=False),
    "agent_name": lambda agent: AGENTS.get(agent, agent),
    "as_json": json.dumps,
    # The worker and the browser share a machine, and so a time zone.
    "local": local_time,
    "project_name": project_name,
    "count": "{:,}".format,
}
TEMPLATES.globals |= {"differences": differences, "bars": bars, "shares": shares, "agents": AGENTS}
