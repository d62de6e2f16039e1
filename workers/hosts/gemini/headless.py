"""How Gemini CLI answers one prompt, with no tools or hooks. It always writes a transcript, which is removed."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from pipeline.activity.usage import Tokens
from pipeline.chat.messages import Answer
from pipeline.errors import Fault
from workers.hosts.gemini.host import HOST
from workers.hosts.headless import Job, Run, failure, json_lines, without_mentions
from workers.hosts.settings_files import CommentedJsonFile

_SETTINGS = {
    "hooksConfig": {"enabled": False},
    "tools": {"core": [], "sandbox": False, "discoveryCommand": ""},
    "skills": {"enabled": False},
    "experimental": {"enableAgents": False, "autoMemory": False},
    "context": {"fileName": "none.md", "includeDirectoryTree": False},
    "general": {"maxAttempts": 1, "checkpointing": {"enabled": False}},
    "model": {"skipNextSpeakerCheck": True},
    "ide": {"enabled": False},
    "telemetry": {"logPrompts": False},
}


def plan(job: Job) -> Run:
    # With an empty .env here, it looks for no other, which could name another address than the turn's.
    files = {
        "system.md": job.request.system,
        ".gemini/settings.json": json.dumps(_SETTINGS | _account(job)),
        ".gemini/.env": "",
    }
    variables = {
        "GEMINI_SYSTEM_MD": str(job.workspace / "system.md"),
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "NO_BROWSER": "true",
    }
    off = ["--extensions=none", "--allowed-mcp-server-names=none"]
    arguments = [f"--model={job.model}", "--output-format=stream-json", *off]
    return Run(
        arguments, without_mentions(job.request.text), variables, files, clean_up=lambda: _remove_transcripts(job)
    )


def _account(job: Job) -> dict[str, object]:
    """A project may choose another kind of account than the user's, such as Vertex AI."""
    with suppress(Fault, OSError):
        if kind := CommentedJsonFile(Path(job.folder, ".gemini", "settings.json")).get(
            "security", "auth", "selectedType"
        ):
            return {"security": {"auth": {"selectedType": kind}}}
    return {}


def read(output: str) -> Answer | None:
    text = ""
    for event in json_lines(output):
        if event["type"] == "message" and event["role"] == "assistant":
            text += event["content"]
        elif event["type"] == "result" and event["status"] != "success":
            return failure(json.dumps(event.get("error")))
        elif event["type"] == "result":
            used = event["stats"]
            # Only the total counts its thinking.
            output_tokens = max(used["total_tokens"] - used["input_tokens"], used["output_tokens"])
            tokens = Tokens(uncached=used["input"], cached=used["cached"], output=output_tokens)
            return Answer(text=text, end="done", tokens=tokens)
    return None


def _remove_transcripts(job: Job) -> None:
    for named in HOST.folder(os.environ).glob("tmp/*/.project_root"):
        if Path(os.fsdecode(named.read_bytes().strip())).resolve() == job.workspace.resolve():
            shutil.rmtree(named.with_name("chats"), ignore_errors=True)
