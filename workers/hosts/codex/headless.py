"""How Codex answers one prompt, with no tools, hooks or transcript."""

import json
import os
import tomllib
from contextlib import suppress

from pipeline.activity.usage import Tokens
from pipeline.chat.messages import Answer
from workers.hosts.codex.host import HOST
from workers.hosts.headless import Job, Run, failure, json_lines

_FEATURES = (
    *("hooks", "shell_tool", "unified_exec", "shell_snapshot", "view_image", "multi_agent", "apps", "plugins"),
    *("memories", "goals", "image_generation", "browser_use", "computer_use", "sleep_tool", "tool_suggest"),
    *("model_catalog_lookup", "code_mode", "unbounded_connection_retries"),
)
_CONTEXTS = ("permissions_instructions", "apps_instructions", "environment_context", "collaboration_mode_instructions")


def plan(job: Job) -> Run:
    settings = {
        "model_provider": job.provider,
        "model_instructions_file": str(job.workspace / "system.md"),
        "model_reasoning_effort": "low",
        "developer_instructions": "",
        "project_doc_max_bytes": 0,
        "web_search": "disabled",
        "approval_policy": "never",
        "notify": [],
        "history.persistence": "none",
        "skills.include_instructions": False,
        "tools.experimental_request_user_input.enabled": False,
        **{f"features.{name}": False for name in _FEATURES},
        **{f"include_{name}": False for name in _CONTEXTS},
    }
    options = [f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    servers = ",".join(f"{json.dumps(name, ensure_ascii=False)}={{enabled=false}}" for name in _servers())
    arguments = [
        "exec",
        "--json",
        "--ephemeral",
        "--skip-git-repo-check",
        "--sandbox=read-only",
        f"--model={job.model}",
    ]
    return Run(
        [*arguments, *options, f"--config=mcp_servers={{{servers}}}", "-"],
        job.request.text,
        files={"system.md": job.request.system},
    )


def _servers() -> list[str]:
    """Codex has no switch for all of them."""
    with suppress(FileNotFoundError):
        return list(
            tomllib.loads((HOST.folder(os.environ) / "config.toml").read_text("utf-8-sig")).get("mcp_servers", ())
        )
    return []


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
