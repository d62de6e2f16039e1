"""Guards and skills in real DSH, with a scripted model."""

import os
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pipeline.domain.jobs import Capture
from pipeline.domain.records import now
from pipeline.home import Home
from pipeline.tasks import open_queue
from tests.support.browsing import chromium, click, says
from tests.support.dsh import bash, frames, needs_new_dsh
from tests.support.evolving import NPM_ERROR, SERVICES, TASKS, steps
from workers.hosts.dsh.events import DENIAL
from workers.hosts.dsh.mock_model import ToolCall

pytestmark = [pytest.mark.evolution, pytest.mark.dsh]


@pytest.fixture
def dsh(dsh, product):
    """`npm` fails, `pnpm` works, and both note that they ran."""
    folder = product.cwd / "bin"
    folder.mkdir()
    for name, then in (("npm", f"echo '{NPM_ERROR}'; exit 1"), ("pnpm", "echo Done")):
        (folder / name).write_text(f"#!/bin/sh\necho {name} >> ran\n{then}\n")
        (folder / name).chmod(0o755)
    product.env["PATH"] = f"{folder}{os.pathsep}{product.env['PATH']}"
    product.configure("distill = false")
    product.cli("worker", "start")
    return dsh


def ran(product):
    """The commands that really ran since the last look."""
    file = product.cwd / "ran"
    names = file.read_text().split() if file.exists() else []
    file.unlink(missing_ok=True)
    return names


def proposals(product):
    product.cli("queue", "wait")
    return product.json("evolve", "list")["abilities"]


@pytest.mark.web
def test_a_guard_that_is_approved_on_the_page_stops_a_command_until_it_is_rolled_back(dsh, product):
    npm, pnpm = bash("npm install"), bash("pnpm install")
    with dsh.running() as say:
        for number, (request, result) in enumerate(TASKS[:3]):
            say(request, npm, pnpm, result, session=f"s{number}")
        say("hi", npm, session="unapproved")
        assert ran(product) == ["npm", "pnpm"] * 3 + ["npm"]
        (guard,) = proposals(product)
        assert "Use `pnpm install`, not `npm install`" in product.cli("patterns")
        with chromium() as browser:
            page = browser.new_page(locale="en-US")
            page.goto(product.json("web")["url"])
            click(page, "Patterns", "link")
            click(page, "Stop “npm install” once", "link")
            expect(page.locator("main")).to_contain_text("matches 4 of 7 logged commands, and 4 of those had failed")
            click(page, "Approve")
            says(page, "It is on trial")

        say(TASKS[3][0], npm, pnpm, TASKS[3][1], session="fourth")
        assert ran(product) == ["pnpm"]
        assert f'Error: {DENIAL} Its note: "Use `pnpm install`' in dsh.steps[-2].text
        assert frames(dsh.steps[-2]) == frames(dsh.steps[-3])
        say("hi", npm, npm, session="insistent")
        assert ran(product) == ["npm"]
        say("hi", session="insistent")
        assert [proposals(product)[0][count] for count in ("heeded", "overridden", "failed")] == [1, 0, 1]
        assert product.json("evolve", "show", guard["id"])["ability"]["replay"]["matched"] == 5
        assert not [memory for memory in product.memories() if DENIAL in memory["content"]]

        product.cli("evolve", "rollback", guard["id"])
        say("hi", npm, session="fifth")
        assert (ran(product), DENIAL in dsh.steps[-1].text) == (["npm"], False)


@needs_new_dsh
def test_dsh_loads_the_skill_and_the_exported_plugin(dsh, product, tmp_path, monkeypatch):
    hostile = NPM_ERROR.replace("workspace:*", "${process.exit(1)} </script> \\ '")
    queue = open_queue(Home(Path(product.env["EVOLVING_MEMORY_HOME"])))
    fields = {"project": product.json("catalog")["project"], "said_at": now(), "expires_at": now() + timedelta(1)}
    for number, (request, result) in enumerate(TASKS[:3]):
        for turn, ran_there in enumerate((steps(("npm install", hostile), "pnpm install"), SERVICES), 1):
            said = {"session": f"s{number}", "turn": turn, "request": request, "result": result, "steps": ran_there}
            queue.enqueue(Capture(**fields, **said))
    for ability in proposals(product):
        told = product.cli("evolve", "approve", ability["id"][:8])
        assert ("logged commands" in told) == (ability["kind"] == "guard")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()

    def check():
        dsh.model.requests.clear()
        dsh.headless("hi", ToolCall("skill", {"name": "before-pytest"}), bash("npm install"))
        assert "Before running `pytest` in this project" in dsh.steps[0].text
        assert "1. `make services`" in dsh.steps[1].text
        assert ("${process.exit(1)}" in dsh.steps[2].texts[-1], ran(product)) == (True, [])
        dsh.headless("hi", bash("npm install"), cwd=elsewhere)
        assert not [word for word in ("before-pytest", DENIAL) if word in dsh.steps[-1].text]

    check()
    assert [ability["heeded"] for ability in proposals(product)] == [1, 1]
    assert [file.name for file in product.cwd.iterdir()] == ["bin"]

    exported = tmp_path / "for the team"
    product.cli("evolve", "export", exported)
    product.cli("worker", "stop")
    monkeypatch.setattr(dsh, "_patch_file", lambda: str(exported / "cordis.patch.yml"))
    product.env["DSH_HOME"] = str(tmp_path / "a teammate's")
    check()
    assert product.json("worker", "status")["pid"] is None
