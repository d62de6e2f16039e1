"""How opencode answers one prompt, with no tools, plugins or transcript."""

import json
import os
from contextlib import suppress
from pathlib import Path

from pipeline.activity.usage import Tokens
from pipeline.chat.messages import Answer
from pipeline.errors import Fault
from workers.hosts.headless import Job, Run, failure, json_lines
from workers.hosts.installing import NAME
from workers.hosts.routes import opencode_project_files, settings_files
from workers.hosts.settings_files import CommentedJsonFile


def plan(job: Job) -> Run:
    agent = {
        "mode": "primary",
        "prompt": f"{{file:{(job.workspace / 'system.md').as_posix()}}}",
        "permission": {"*": "deny"},
    }
    servers = {name: {"enabled": False} for name in _names("mcp", settings_files("opencode", job.folder))}
    settings = {"agent": {NAME: agent}, "mcp": servers, "share": "disabled", "snapshot": False, "autoupdate": False}
    own = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    variables = {
        "OPENCODE_CONFIG_CONTENT": json.dumps(own | settings),
        "OPENCODE_DB": ":memory:",
        "OPENCODE_AUTO_SHARE": "",
    }
    variables |= {f"OPENCODE_DISABLE_{name}": "1" for name in ("CLAUDE_CODE", "EXTERNAL_SKILLS", "AUTOCOMPACT")}
    arguments = [
        "run",
        "--pure",
        "--format=json",
        "--title=Memory",
        f"--agent={NAME}",
        f"--model={job.provider}/{job.model}",
    ]
    # Only there does a provider that the project defines mean what it did for the turn.
    folder = job.folder if job.provider in _names("provider", opencode_project_files(job.folder)) else None
    return Run(arguments, job.request.text, variables, {"system.md": job.request.system}, folder)


def _names(section: str, files: list[str]) -> list[str]:
    names: list[str] = []
    for file in files:
        with suppress(Fault, OSError):
            names += CommentedJsonFile(Path(file)).get(section) or ()
    return names


def read(output: str) -> Answer | None:
    text = ""
    for event in json_lines(output):
        if event["type"] == "text":
            text = event["part"]["text"]
        elif event["type"] == "error":
            return failure(json.dumps(event["error"]))
        elif event["type"] == "step_finish":
            used = event["part"]["tokens"]
            uncached, output_tokens = used["input"] + used["cache"]["write"], used["output"] + used["reasoning"]
            tokens = Tokens(uncached=uncached, cached=used["cache"]["read"], output=output_tokens)
            return Answer(text=text, end="cut" if event["part"]["reason"] == "length" else "done", tokens=tokens)
    return None
