"""Real Claude Code, Codex, Gemini CLI and opencode, each with a scripted model on loopback and a home of its own."""

import os
from contextlib import contextmanager

import pytest

from tests.support.agents.agent import FOLDER_VARIABLES, PROGRAMS
from tests.support.agents.programs import ClaudeCode, Codex, Gemini, Opencode
from workers.hosts.dsh.mock_model import mock_model

__all__ = ["AGENTS", "FOLDER_VARIABLES", "running_agent"]

AGENTS = {kind.name: kind for kind in (ClaudeCode, Codex, Gemini, Opencode)}


@contextmanager
def running_agent(name, product):
    if not PROGRAMS.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "The agents are missing. With npm, `make test` gets them."
        )
    with mock_model(str, AGENTS[name].wire) as model:
        yield AGENTS[name](product, model)
