"""What driving one agent has in common with driving another."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from pipeline.models.cache import cache_root
from tests.support.product import COMMAND
from workers.hosts.dsh.mock_model import ToolCall, Wire

PROGRAMS = Path(sys.prefix, "agents", "node_modules", ".bin")
FOLDER_VARIABLES = {
    "CLAUDE_CONFIG_DIR": ".claude",
    "CODEX_HOME": ".codex",
    "GEMINI_CLI_HOME": "",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
}
"""The variables that move an agent's folders, and where those lie in the home folder without them."""
# Nothing else is inherited, so no agent finds a key or an account of whoever runs the tests.
INHERITED = ("LANG", "LC_ALL", "TZ", "TMPDIR", "TEMP", "TMP", "SYSTEMROOT", "COMSPEC", "PATHEXT")


class Talk(NamedTuple):
    """One run of an agent."""

    output: str
    steps: list
    """The model's requests. Each holds the results of the replies before it."""

    def added(self, step):
        """The texts that are new in this step's request."""
        before = self.steps[step - 1].texts if step else []
        return "\n".join(text for text in self.steps[step].texts if text not in before)


class Agent:
    """`side_call` answers the requests that offer no tools, such as distilling's, and `side_calls` keeps them."""

    name = program = tool_prefix = ""
    wire = Wire

    def __init__(self, product, model):
        self.product, self.model, self.home, self.replies = product, model, product.root / "user", []
        self.side_call = lambda request: "Summary."
        self.home.mkdir(exist_ok=True)
        model.script = self._answer
        ours = {name: value for name, value in product.env.items() if name.startswith(("EVOLVING_MEMORY_", "DSH_"))}
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ} | ours
        self.env |= dict.fromkeys(("HOME", "USERPROFILE"), str(self.home))
        self.env["PATH"] = os.pathsep.join([str(PROGRAMS), product.env["PATH"]])
        self.env["EVOLVING_MEMORY_MODEL_CACHE"] = str(cache_root())
        # Whatever an agent still sends elsewhere ends at the mock, which is no proxy.
        self.env |= {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1,localhost"}
        self.env |= self.configure()

    def configure(self):
        """Writes the agent's own settings, and returns its variables."""
        raise NotImplementedError

    def arguments(self, prompt, resume):
        raise NotImplementedError

    def tool(self, name, **arguments):
        """A reply that calls one of our tools, under the name that the agent gave it."""
        return ToolCall(self.tool_prefix + name, arguments)

    def cli(self, *args, cwd=None, input=""):
        """Our command, as this agent's user runs it."""
        return self._run([COMMAND, *args], cwd, input).stdout

    def setup(self):
        return self.cli("setup", "--host", self.name)

    def say(self, prompt, *replies, cwd=None, resume=False):
        """One turn in a process of its own. `resume` goes on with the folder's latest conversation."""
        self.replies, before = list(replies), len(self.steps)
        done = self._run([shutil.which(self.program, path=PROGRAMS), *self.arguments(prompt, resume)], cwd)
        assert not self.replies, done.stdout + done.stderr
        return Talk(done.stdout + done.stderr, self.steps[before:])

    def command(self, words, cwd=None):
        """One of the user's memory commands, in the folder's latest conversation."""
        return self.say(f"memory {words}", cwd=cwd, resume=True)

    @property
    def steps(self):
        return [request for request in self.model.requests if request.is_step]

    @property
    def side_calls(self):
        return [request for request in self.model.requests if not request.is_step]

    def write_settings(self, name, settings):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(settings if isinstance(settings, str) else json.dumps(settings), encoding="utf-8")

    def _run(self, command, cwd, input=""):
        cwd = cwd or self.product.cwd
        env = self.env | {"PWD": str(cwd)}
        done = subprocess.run(
            command, env=env, cwd=cwd, input=input, capture_output=True, encoding="utf-8", timeout=120
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def _answer(self, request):
        if not request.is_step:
            return self.side_call(request)
        reply = self.replies.pop(0) if self.replies else "Done."
        return reply(request) if callable(reply) else reply
