"""Real DSH, with our plugin installed and a scripted model. It is whichever version this environment has."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import deepseek_harness
import pytest
from deepseek_harness import DeepSeekHarness

from workers.hosts.dsh.mock_model import ToolCall, mock_model

OLD_DSH = version("deepseek-harness-sdk").startswith("0.1.")
needs_new_dsh = pytest.mark.skipif(OLD_DSH, reason="DSH 0.1.5 cannot do this")
SLASH = """
export function apply(ctx) {
  ctx.on('agent/pre-step', async ({ agent, messages, signal }, next) => {
    const text = messages.find((m) => m.source.kind === 'user')?.content[0].text ?? ''
    if (text.startsWith('/')) await ctx.get('commands').execute(agent, text, [], signal)
    return next()
  })
}
"""


def bash(command):
    return ToolCall("bash", {"command": command, "description": "Run it"})


def tool(name, **arguments):
    return ToolCall(name, arguments)


def frames(request):
    """What our plugin has put into this request."""
    return re.findall(r"<recalled-memories.*?</recalled-memories>", request.text, re.S)


class Dsh:
    """`replies` are the model's next steps; `side_call` answers what is no step, such as distilling."""

    def __init__(self, product, model):
        self.product, self.model, self.replies = product, model, []
        self.side_call = lambda request: "Summary."
        self.patches = [{"id": "session-title-llm", "disabled": True}]
        model.script = self._answer

    def _answer(self, request):
        if not request.is_step:
            return self.side_call(request)
        reply = self.replies.pop(0) if self.replies else "Done."
        return reply(request) if callable(reply) else reply

    @property
    def steps(self):
        return [request for request in self.model.requests if request.is_step]

    @property
    def env(self):
        mock = {"DEEPSEEK_API_KEY": "mock", "DEEPSEEK_BASE_URL": self.model.url, "DSH_TELEMETRY_DISABLED": "1"}
        return self.product.env | mock

    def add_plugin(self, name, source):
        file = self.product.root / f"{name}.mjs"
        file.write_text(source, encoding="utf-8")
        self.patches.append({"insert": [{"id": name, "name": str(file)}]})

    def _patch_file(self):
        file = self.product.root / "test.patch.yml"
        file.write_text(json.dumps(self.patches))
        return str(file)

    def headless(self, prompt, *replies, cwd=None, resume=None):
        """One conversation in a process of its own. Returns the finished process."""
        self.replies = list(replies)
        beside_the_sdk = Path(deepseek_harness.__file__).parents[1] / "bin"
        dsh = shutil.which("dsh", path=os.pathsep.join([str(beside_the_sdk), sysconfig.get_path("scripts")]))
        command = [dsh, "--profile", "headless", "--patch", self._patch_file()]
        command += ["--session-id", resume, prompt] if resume else [prompt]
        done = subprocess.run(
            command, env=self.env, cwd=cwd or self.product.cwd, input="", capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stderr
        return done

    @contextmanager
    def running(self, cwd=None, **model):
        """One DSH process. Yields `say(prompt, *replies, session=...)`, with the SDK's object as `say.sdk`."""
        place = {"cwd": str(cwd or self.product.cwd), "dsh_home": self.env["DSH_HOME"], "env": self.env}
        with DeepSeekHarness(patches=(self._patch_file(),), **{"model": "deepseek-flash"} | model, **place) as sdk:

            def say(prompt, *replies, session="talk"):
                self.replies = list(replies)
                result = sdk.run(prompt, session_id=session)
                assert result.finish_reason == "completed"
                return result

            say.sdk = sdk
            yield say


@contextmanager
def installed_dsh(product):
    product.cli("setup")
    with mock_model(str) as model:
        yield Dsh(product, model)
