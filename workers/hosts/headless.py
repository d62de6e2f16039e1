"""Asks a model through an agent's own headless program, with the agent's own account. Each agent says how."""

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from pipeline.chat.endpoint import read_failure
from pipeline.chat.messages import MAX_ANSWER_CHARS, Answer, ModelRequest
from workers.hosts.host import load_host
from workers.hosts.transcripts import WRONG_SHAPE, Json

_STATUS = re.compile(r"""(?:status|code|error)\w*[\\"':= ]{1,6}([45]\d\d)\b""", re.I)
_BROKEN = Answer(end="unavailable", cause="program")


class Job(NamedTuple):
    request: ModelRequest
    provider: str
    """As the agent names it, if it has several."""
    model: str
    folder: str
    """Where the user ran the agent."""
    workspace: Path
    """An empty folder, which is emptied again afterwards."""


class Run(NamedTuple):
    arguments: list[str]
    input: str
    variables: Mapping[str, str] = {}
    files: Mapping[str, str] = {}
    """To be written into the workspace."""
    folder: str | None = None
    """Where it runs, if not in the workspace."""
    clean_up: Callable[[], None] = lambda: None


def ask(name: str, job: Job) -> Answer:
    host = load_host(name)
    if not (program := shutil.which(host.program)):
        return _BROKEN
    try:
        shutil.rmtree(job.workspace, ignore_errors=True)
        output, errors = _run(program, host.headless.plan(job), job)
    except subprocess.TimeoutExpired:
        return Answer(end="unavailable", cause="timeout")
    except (OSError, *WRONG_SHAPE):
        return _BROKEN
    finally:
        shutil.rmtree(job.workspace, ignore_errors=True)
    with suppress(*WRONG_SHAPE):
        if answer := host.headless.read(output):
            return cast(Answer, answer)
    # Output that we cannot read may still have been paid for, so it counts against the cap.
    return Answer(end="aborted", cause="program") if output.strip() else failure(errors)


def _run(program: str, run: Run, job: Job) -> tuple[str, str]:
    (scratch := job.workspace / "tmp").mkdir(parents=True)
    for name, text in run.files.items():
        (job.workspace / name).parent.mkdir(exist_ok=True)
        (job.workspace / name).write_text(text, encoding="utf-8")
    folder = run.folder or str(job.workspace)
    # Should the agent run our hooks after all, they do nothing. Its reports of errors quote the prompt.
    ours = {"EVOLVING_MEMORY_MODE": "off", "PWD": folder} | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch))
    variables = {name: value for name, value in (os.environ | ours | dict(run.variables)).items() if value}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, *run.arguments],
        cwd=folder,
        env=variables,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(run.input.encode(), timeout=job.request.seconds)
        except subprocess.TimeoutExpired:
            _end(process)
            raise
        finally:
            with suppress(OSError):
                run.clean_up()
    return output.decode(errors="replace"), errors.decode(errors="replace")


def _end(process: subprocess.Popen[bytes]) -> None:
    """With its children, since most of these programs start through a wrapper."""
    if os.name == "nt":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def without_mentions(text: str) -> str:
    """These programs attach the file that `@path` names. Users' text is in JSON strings, where this means the same."""
    return text.replace("@", "\\u0040")


def json_lines(output: str) -> Iterator[Json]:
    yield from (json.loads(line) for line in output.split("\n") if line.startswith("{"))


def failure(message: str, status: int | None = None) -> Answer:
    """What a program's report of an error comes to. One without a status never reached a provider."""
    message = message[-MAX_ANSWER_CHARS:]
    if not status and (named := _STATUS.search(message)):
        status = int(named[1])
    return read_failure(status, message.encode(errors="replace")) if status else _BROKEN
