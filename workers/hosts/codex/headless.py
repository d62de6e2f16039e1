"""How Codex answers one prompt, with no tools, hooks or transcript."""

import json
import shutil
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.activity.usage import Tokens
from pipeline.chat.messages import Answer
from workers.hosts.codex.host import HOST
from workers.hosts.codex.options import noted_options
from workers.hosts.headless import Job, Run, failure, json_lines
from workers.hosts.routes import settings_files

_FEATURES = {
    *("hooks", "shell_tool", "shell_snapshot", "view_image", "multi_agent", "multi_agent_v2", "apps", "plugins"),
    *("memories", "goals", "image_generation", "browser_use", "computer_use", "sleep_tool", "tool_suggest"),
    *("model_catalog_lookup", "model_catalog_in_context", "code_mode", "code_mode_only"),
    "unbounded_connection_retries",
}
_WITHOUT_TOOLS: dict[str, object] = {
    "tool_mode": None,
    "multi_agent_version": None,
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}


def plan(job: Job) -> Run:
    """Codex has no one switch for its tools: features bring some, and its list of models the rest."""
    models = [model | _WITHOUT_TOOLS for model in json.loads(_printed("debug", "models"))["models"]]
    settings = {
        "model_provider": job.provider,
        "model_catalog_json": str(job.workspace / "models.json"),
        "model_instructions_file": str(job.workspace / "system.md"),
        "model_reasoning_effort": "low",
        "developer_instructions": "",
        "project_doc_max_bytes": 0,
        "web_search": "disabled",
        "notify": [],
        "tools.experimental_request_user_input.enabled": False,
        "skills.include_instructions": False,
        "include_permissions_instructions": False,
        "include_environment_context": False,
    }
    options = [f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    # It refuses a feature that it doesn't know.
    options += [f"--disable={name}" for name in sorted(_FEATURES.intersection(_printed("features", "list").split()))]
    servers = ",".join(f"{json.dumps(name, ensure_ascii=False)}={{enabled=false}}" for name in set(_servers(job)))
    options += ["--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only", f"--model={job.model}"]
    files = {"system.md": job.request.system, "models.json": json.dumps({"models": models})}
    arguments = ["exec", *noted_options(), *options, f"--config=mcp_servers={{{servers}}}", "-"]
    return Run(arguments, job.request.text, files=files)


def _printed(*arguments: str) -> str:
    command = [shutil.which(HOST.program) or HOST.program, *arguments]
    return subprocess.run(command, input="", capture_output=True, encoding="utf-8", timeout=30, check=False).stdout


def _servers(job: Job) -> Iterator[str]:
    """Codex has no switch for all of them."""
    for file in settings_files("codex", job.folder):
        with suppress(FileNotFoundError):
            yield from tomllib.loads(Path(file).read_text("utf-8-sig")).get("mcp_servers", ())


def read(output: str) -> Answer | None:
    text = ""
    for event in json_lines(output):
        if event["type"] == "item.completed" and event["item"]["type"] == "agent_message":
            text = event["item"]["text"]
        elif event["type"] == "turn.failed":
            return failure(event["error"]["message"])
        elif event["type"] == "turn.completed":
            used = event["usage"]
            cached = used.get("cached_input_tokens", 0)
            tokens = Tokens(uncached=max(used["input_tokens"] - cached, 0), cached=cached, output=used["output_tokens"])
            return Answer(text=text, end="done", tokens=tokens)
    return None
