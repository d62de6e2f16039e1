"""How Claude Code answers one prompt, with no tools, hooks or transcript."""

import json
import os
from contextlib import suppress

from pipeline.activity.usage import Tokens
from pipeline.chat.messages import Answer
from workers.hosts.claude_code.host import HOST
from workers.hosts.headless import Job, Run, failure, json_lines, without_mentions


def plan(job: Job) -> Run:
    """No settings are loaded: they could name another address than the turn's, which is in the environment."""
    off = ["--safe-mode", "--tools=", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"]
    given = ["--setting-sources=", "--settings=settings.json", "--system-prompt-file=system.md"]
    files = {"system.md": job.request.system, "settings.json": json.dumps({"disableAllHooks": True} | _logging_in())}
    variables = {"CLAUDECODE": "", "MAX_THINKING_TOKENS": "0", "CLAUDE_CODE_MAX_RETRIES": "0"}
    arguments = ["--print", f"--model={job.model}", "--output-format=json", *off, *given]
    return Run(arguments, without_mentions(job.request.text), variables, files)


def _logging_in() -> dict[str, object]:
    """The commands by which the user's own settings get a key."""
    with suppress(OSError, ValueError):
        settings = json.loads((HOST.folder(os.environ) / "settings.json").read_bytes())
        return {name: settings[name] for name in ("apiKeyHelper", "awsCredentialExport") if name in settings}
    return {}


def read(output: str) -> Answer | None:
    for result in json_lines(output):
        if result["is_error"]:
            return failure(str(result.get("result")), result.get("api_error_status"))
        used = result["usage"]
        uncached = used["input_tokens"] + used.get("cache_creation_input_tokens", 0)
        tokens = Tokens(uncached=uncached, cached=used.get("cache_read_input_tokens", 0), output=used["output_tokens"])
        return Answer(text=result["result"], end="done", tokens=tokens)
    return None
