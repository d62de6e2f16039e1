"""What memory does in every agent, checked on the five real programs with a scripted model.

They share one worker and one project. Starting an agent is dear, so each run is checked for many things.
"""

import json
import os
import subprocess
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import cache
from pathlib import Path

import psutil
import pytest

from pipeline.caller import Caller
from pipeline.domain.jobs import Capture
from pipeline.domain.records import GLOBAL, now
from pipeline.home import Home
from pipeline.tasks import open_queue
from tests.support.agents import AGENTS, running_agent
from tests.support.agents.agent import PROGRAMS
from tests.support.agents.dsh import running_dsh
from tests.support.evolving import TASKS, steps
from tests.support.product import Product, eventually
from workers.address import is_running
from workers.client import Client
from workers.hosts.dsh.events import DENIAL

NAMES = ["dsh", *AGENTS]
every_agent = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.dsh if name == "dsh" else pytest.mark.agents) for name in NAMES]
)

# A brief this small has room for the rules alone, so each lesson waits for its own occasion.
SETTINGS = "briefTokens = 200\n"
RULE, FACT = "Never force-push main", "The staging database is Postgres 16"
OTHER_RULES = (
    "Always write the subject of a commit in the imperative, and say in its body why the change was needed",
    "Never add a dependency without asking first, however small it is and however well kept it seems to be",
    "Always run the linter before you say that a change is finished",
)
ELSEWHERE = "The staging database of the blog is MariaDB 11"
BROKE = {
    "dsh": "The disk of the runner was full.",
    "claude-code": "A certificate had expired.",
    "codex": "The mirror of the packages was down.",
    "gemini": "A test depended on the time zone.",
    "opencode": "Two jobs wrote to one cache.",
}
LOCKED, NO_LOCKFILE = "Error: SQLSTATE 55P03 lock timeout on orders", "error This project has no yarn.lock"
FILE = {
    "kind": "trap",
    "text": "schema.ts is generated from the proto files, so edits to it are lost.",
    "files": ["schema.ts"],
}
COMMAND = {
    "kind": "trap",
    "text": "deployctl pushes to production unless it is given --dry-run.",
    "commands": ["deployctl"],
}
FAILURE = {"kind": "fix", "text": "When the orders table is locked, pause the billing cron first.", "error": LOCKED}
SCRIPTS = {
    "deployctl": "echo Deployed",
    "migrate": f"echo '{LOCKED}' >&2; exit 3",
    "yarn": f"echo yarn >> ran; echo '{NO_LOCKFILE}'; exit 1",
}
LEARNED = {
    "dsh": ("Why are the invoice PDFs blank?", "Invoice PDFs are blank when the font cache is missing."),
    "claude-code": (
        "Why do webhooks arrive twice?",
        "Webhooks arrive twice when our handler is slower than 5 seconds.",
    ),
    "codex": ("Why is the thumbnail upload rejected?", "A thumbnail upload is rejected if it has an alpha channel."),
    "gemini": ("登录页面为什么一直跳转？", "登录页面一直跳转，是因为 Cookie 的 SameSite 设成了 Strict。"),
    "opencode": (
        "Why does the newsletter land in spam?",
        "The newsletter lands in spam when the DKIM record has lapsed.",
    ),
}
SAVED = {
    "dsh": "We moved the changelog to the wiki",
    "claude-code": "Our release train leaves on Tuesdays",
    "codex": "Feature flags live in LaunchDarkly",
    "gemini": "The design tokens come from Figma",
    "opencode": "Translations are managed in Weblate",
}


class World:
    def __init__(self, product, stack, names):
        self.product, self.other, self._stack = product, product.root / "blog", stack
        self._client = Client(Home(product.home))
        self.agent, self.first, self.without_worker = cache(self._start), cache(self._work), cache(self._crash)
        for folder in (product.cwd, self.other):
            subprocess.run(["git", "init", "--quiet", folder], check=True)
        (product.cwd / "schema.ts").write_text("export type Order = {}\n")
        (programs := product.cwd / "bin").mkdir()
        for name, script in SCRIPTS.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        product.env["PATH"] = f"{programs}{os.pathsep}{product.env['PATH']}"
        for name in names:  # Each `setup` stops the worker, so they come before it starts.
            self.agent(name)
        self._teach()

    def _teach(self):
        product = self.product
        product.configure(SETTINGS)
        for content in (RULE, *OTHER_RULES, FACT):
            product.tool("memory_save", content=content)
        product.ask("tool", name="memory_save", arguments={"content": ELSEWHERE}, cwd=str(self.other))
        topics = (
            "The generated schema.ts, edits to proto files, deployctl in production, and the billing cron for orders."
        )
        product.teach("What should a newcomer know about?", topics, FILE, COMMAND, FAILURE)
        fields = {"project": product.json("catalog")["project"], "said_at": now(), "expires_at": now() + timedelta(1)}
        mended = steps(("yarn install", NO_LOCKFILE), "pnpm install")
        for number, (request, result) in enumerate(TASKS[:3]):
            turn = Capture(**fields, session=f"s{number}", turn=1, request=request, result=result, steps=mended)
            open_queue(Home(product.home)).enqueue(turn)
        product.cli("queue", "wait")
        product.cli("evolve", "approve", product.json("evolve", "list")["abilities"][0]["id"])
        product.configure(f"{SETTINGS}distill = false")

    def _start(self, name):
        agent = self._stack.enter_context(
            running_dsh(self.product) if name == "dsh" else running_agent(name, self.product)
        )
        if name != "dsh":
            agent.setup()
        lesson = {"kind": "fact", "text": LEARNED[name][1], "turns": [1], "requests": [LEARNED[name][0]]}
        agent.side_call = lambda request: json.dumps({"lessons": [lesson]})
        return agent

    def _work(self, name):
        """The agent's first conversation. It returns once that has been distilled."""
        agent, folder = self.agent(name), self.product.cwd
        (folder / "ran").write_text("")
        (notes := folder / f"{name}.txt").write_text("old\n")
        self.product.configure(SETTINGS)
        self.worker()
        talk = agent.say(
            f"{SAVED[name]}. Which staging database do we have?",
            agent.read(folder / "schema.ts"),
            agent.run("deployctl status"),
            agent.run("migrate up"),
            agent.run("yarn install"),
            agent.run("yarn install"),
            agent.tool("memory_save", content=SAVED[name], quote=SAVED[name]),
            agent.tool("memory_save", content=f"The mascot of {name} is a heron", scope="global"),
            agent.read(notes),
            agent.edit(notes, "old", "new"),
            f"It is Postgres. Also, {LEARNED[name][1]}",
        )
        eventually(lambda: self.having(SAVED[name], "episode"))
        if name == "dsh":
            agent.finish()
        eventually(lambda: agent.side_calls)
        eventually(lambda: self.having(LEARNED[name][1], "fact"))
        self.product.configure(f"{SETTINGS}distill = false")
        return talk, (folder / "ran").read_text().split()

    def _crash(self, name):
        """A conversation in the other project, which opens just after the worker was killed."""
        agent = self.agent(name)
        self.worker().kill()
        talk = agent.say(
            f"Why did the nightly {name} build break?", agent.run("echo Checked"), BROKE[name], cwd=self.other
        )
        eventually(lambda: is_running(Home(self.product.home)))
        return talk

    def ask(self, operation, **arguments):
        """Without a process of its own. It starts the worker if need be."""
        return self._client.call(operation, arguments, Caller(project=GLOBAL))

    def memories(self):
        return json.loads(Path(self.ask("export", format="json", all=True)["path"]).read_bytes())["memories"]

    def worker(self):
        self.ask("known", ids=[])
        return psutil.Process(self._client.start().pid)

    def having(self, text, kind):
        return [each for each in self.memories() if each["kind"] == kind and text in each["content"]]


@pytest.fixture(scope="module")
def world(tmp_path_factory, models, request):
    chosen = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    with closing(Product(tmp_path_factory.mktemp("contract"))) as product, ExitStack() as stack:
        yield World(product, stack, chosen if PROGRAMS.is_dir() else [])


@every_agent
def test_each_memory_is_handed_over_once_on_its_occasion(world, name):
    talk, _ = world.first(name)
    occasions = {RULE: 0, FACT: 0, FILE["text"]: 1, COMMAND["text"]: 2, FAILURE["text"]: 3}
    for text, step in occasions.items():
        assert [request.text.count(text) for request in talk.steps] == [0] * step + [1] * (len(talk.steps) - step), text
    assert "MariaDB" not in talk.steps[-1].text


@every_agent
def test_a_guard_stops_a_command_once(world, name):
    talk, ran = world.first(name)
    assert DENIAL in talk.added(4) and "pnpm install" in talk.added(4)
    assert NO_LOCKFILE in talk.added(5) and ran == ["yarn"]


@every_agent
def test_the_tools_have_the_users_authority_only_for_the_users_words(world, name):
    world.first(name)
    (quoted,) = world.having(SAVED[name], "fact")
    assert (quoted["speaker"], quoted["agent"]) == ("user", name)
    assert "*" not in [each["project"] for each in world.having("heron", "fact")]


@every_agent
def test_the_turn_is_kept_once_with_its_steps_and_without_our_context(world, name):
    world.first(name)
    before = world.having(SAVED[name], "episode")
    world.agent(name).cli("backfill", "--host", name)
    (episode,) = world.having(SAVED[name], "episode")
    assert [episode] == before and (episode["turn"], episode["agent"]) == (1, name)
    assert episode["content"].startswith(f"Request: {SAVED[name]}. Which staging database do we have?\n\nResult: It is")
    assert f"`migrate up` failed: {LOCKED}\n" in episode["content"]
    kept = json.dumps(episode)
    assert all(step in kept for step in ("schema.ts", f"{name}.txt", "deployctl status"))
    assert not [ours for ours in (RULE, "recalled-memories", DENIAL, FAILURE["text"]) if ours in kept]


@every_agent
def test_the_turn_is_distilled_by_its_own_agent_which_keeps_nothing_of_that(world, name):
    talk, _ = world.first(name)
    agent = world.agent(name)
    call = next(call for call in agent.side_calls if SAVED[name] in call.text)
    assert call.body["model"] == talk.steps[0].body["model"] and "recalled-memories" not in call.text
    assert not [other for other in NAMES if other != name and f"{SAVED[other]}. Which" in call.text]
    assert not world.having('"new"', "episode")
    files = (file for file in (world.product.root / "user").rglob("*") if file.is_file())
    assert not [file for file in files if b"Never write a known lesson anew" in file.read_bytes()]


@pytest.mark.agents
@pytest.mark.parametrize(("teacher", "name"), list(zip([NAMES[-1], *NAMES], NAMES, strict=False)))
def test_a_resumed_conversation_is_handed_what_another_agent_learned_and_nothing_twice(world, teacher, name):
    world.first(name), world.first(teacher)
    agent, (question, lesson) = world.agent(name), LEARNED[teacher]
    answer = f"I have looked into that with {name}."
    talk = agent.say(question, agent.read(world.product.cwd / "schema.ts"), answer, resume=True)
    assert lesson in talk.steps[0].text
    assert [talk.steps[-1].text.count(text) for text in (RULE, FACT, FILE["text"])] == [1, 1, 1]
    eventually(lambda: world.having(answer, "episode"))
    (first,), (second,) = world.having(SAVED[name], "episode"), world.having(answer, "episode")
    assert (second["session"], second["turn"]) == (first["session"], 2)


@every_agent
def test_a_dead_worker_harms_no_turn_and_the_next_has_no_credentials(world, name):
    talk = world.without_worker(name)
    assert BROKE[name] in talk.output and "Checked" in talk.added(1)
    eventually(lambda: world.having(BROKE[name], "episode"))
    assert "mock" not in world.worker().environ().values()


@every_agent
def test_nothing_crosses_projects_and_an_incognito_conversation_leaves_nothing(world, name):
    world.first(name), world.without_worker(name)
    agent = world.agent(name)
    agent.command("off", cwd=world.other)
    save = agent.tool("memory_save", content="The project is called Falcon")
    search = agent.tool("memory_search", query="staging database")
    talk = agent.say("Which staging database does Falcon use?", save, search, "MariaDB.", cwd=world.other, resume=True)
    assert "incognito" in talk.added(1) and ELSEWHERE in talk.added(2)
    assert not [ours for ours in (RULE, "Postgres", LEARNED[name][1]) if ours in talk.steps[-1].text]
    agent.cli("backfill", "--host", name)
    assert "Falcon" not in json.dumps(world.memories())
