"""Real DSH, driven like the other agents."""

from contextlib import ExitStack, contextmanager

from pipeline.domain.records import new_id
from tests.support.agents.agent import Talk
from tests.support.dsh import OLD_DSH, SLASH, bash, installed_dsh, tool


class DshAgent:
    """It distils only while it runs, so its process stays until the next turn. DSH 0.1.5 cannot resume in another."""

    name = "dsh"

    def __init__(self, dsh, process):
        self.dsh, self.product, self.model, self.env = dsh, dsh.product, dsh.model, dsh.product.env
        self.side_call, self._process, self._sessions = lambda request: "Summary.", process, {}
        dsh.side_call = lambda request: self.side_call(request)
        dsh.add_plugin("slash", SLASH)

    def say(self, prompt, *replies, cwd=None, resume=False):
        cwd, before = cwd or self.product.cwd, len(self.dsh.steps)
        session = self._sessions[cwd] = self._sessions[cwd] if resume else new_id()
        if resume and not OLD_DSH:
            self._process.close()
            output = self.dsh.headless(prompt, *replies, cwd=cwd, resume=session).stdout
        else:
            if not resume:
                self._process.close()
                self._say = self._process.enter_context(self.dsh.running(cwd))
            output = self._say(prompt, *replies, session=session).final_response
        return Talk(output, self.dsh.steps[before:])

    def command(self, words, cwd=None):
        return self.say(f"/memory {words}", cwd=cwd, resume=True)

    def finish(self):
        """What the other agents do by exiting."""
        self.product.ask("end", session=self._sessions[self.product.cwd])

    def cli(self, *args):
        return self.product.cli(*args)

    run, tool = staticmethod(bash), staticmethod(tool)

    def read(self, file):
        return tool("read", file_path=str(file))

    def edit(self, file, old, new):
        return tool("edit", file_path=str(file), old_string=old, new_string=new)

    @property
    def side_calls(self):
        return [request for request in self.model.requests if not request.is_step]


@contextmanager
def running_dsh(product):
    with installed_dsh(product) as dsh, ExitStack() as process:
        yield DshAgent(dsh, process)
