"""Drives the installed command from outside, as users and DSH do, in temporary folders."""

import itertools
import json
import os
import shutil
import subprocess
import sysconfig
import time

COMMAND = shutil.which("evolving-memory", path=sysconfig.get_path("scripts"))


def eventually(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.1)


class Refused(Exception):
    """The hook answered with an error."""


class Product:
    def __init__(self, root):
        self.root, self.home, self.cwd = root, root / "home", root / "project"
        self.cwd.mkdir(parents=True, exist_ok=True)
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("EVOLVING_MEMORY_PROJECT", "EVOLVING_MEMORY_MODE")
        }
        self.env = inherited | {"EVOLVING_MEMORY_HOME": str(self.home), "DSH_HOME": str(root / "dsh")}
        self.hook = None
        self._numbers = itertools.count(1)

    def run(self, *args, cwd=None, input=""):
        command = [COMMAND, *map(str, args)]
        return subprocess.run(
            command, env=self.env, cwd=cwd or self.cwd, input=input, capture_output=True, encoding="utf-8"
        )

    def cli(self, *args, **options):
        done = self.run(*args, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options))

    def configure(self, text):
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(text, encoding="utf-8")

    def ask(self, op, **fields):
        if self.hook is None:
            pipe = subprocess.PIPE
            self.hook = subprocess.Popen(
                [COMMAND, "hook"], env=self.env, cwd=self.cwd, stdin=pipe, stdout=pipe, encoding="utf-8"
            )
        request = {"id": next(self._numbers), "op": op, "cwd": str(self.cwd)} | fields
        print(json.dumps(request), file=self.hook.stdin, flush=True)
        reply = json.loads(self.hook.stdout.readline())
        assert reply["id"] == request["id"]
        if "error" in reply:
            raise Refused(reply["error"])
        return reply

    def tool(self, name, **arguments):
        return self.ask("tool", name=name, arguments=arguments)["result"]

    def recall(self, prompt, **fields):
        return self.ask("recall", **{"session": "fresh", "prompt": prompt, "seen": []} | fields)

    def capture(self, request, result, *, wait=True, **fields):
        turn = {"session": "earlier", "turn": next(self._numbers), "request": request, "result": result}
        queued = self.ask("capture", **turn | fields)["queued"]
        if wait:
            self.cli("queue", "wait")
        return queued

    def teach(self, request, result, *lessons):
        """Has a chat model draw these lessons from a conversation of one turn."""
        session, model = f"taught-{next(self._numbers)}", {"provider": "teacher", "model": "scripted"}
        self.ask("capture", session=session, turn=1, request=request, result=result, **model)
        self.ask("end", session=session)
        while "loan" not in (offer := self.ask("borrow", **model)):
            time.sleep(offer["again"])
        reply = json.dumps({"lessons": [lesson | {"turns": [1]} for lesson in lessons]})
        self.ask("repay", loan=offer["loan"]["id"], answer={"text": reply, "end": "done"})
        self.cli("queue", "wait")

    def load(self, rows):
        file = self.root / "import.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return self.json("import", file)

    def memories(self):
        """Of every project, in any state."""
        return json.loads(self.cli("export", "--format", "json", "--all"))["memories"]

    def close(self):
        if self.hook:
            self.hook.communicate(timeout=30)
            self.hook = None
        self.cli("worker", "stop")
