"""Governance does only what is certain, proposes the rest, and can be undone."""

from datetime import timedelta

import pytest

from pipeline.caller import Caller
from pipeline.consolidate import stale
from pipeline.domain.records import now
from pipeline.errors import Fault
from tests.support.chat_model import teach
from tests.support.worker import model_in

OLD = Caller(project="old")


def proposals(worker):
    worker.drain()
    return worker.call("proposals")["proposals"]


def test_look_alikes_are_proposed_for_merging_and_asked_about_once(worker):
    first = worker.save("Run the linter before you open a pull request", key="lint.when")["id"]
    second = worker.save("Run the linter before opening a pull request", key="lint.pull")["id"]
    (proposal,) = proposals(worker)
    assert (proposal["kind"], len(worker.active_facts())) == ("merge", 2)
    accepted = worker.call("proposal_decide", id=proposal["id"][:8], accept=True)
    assert (worker.get(second)["supersededBy"], proposals(worker)) == (first, [])
    worker.call("undo", id=accepted["entry"])
    assert (len(worker.active_facts()), len(proposals(worker))) == (2, 1)
    worker.call("proposal_decide", id=proposal["id"], accept=False)
    worker.call("govern")
    assert (len(worker.active_facts()), proposals(worker)) == (2, [])
    with pytest.raises(Fault, match="no longer open"):
        worker.call("proposal_decide", id=proposal["id"], accept=True)


@pytest.mark.parametrize(
    "pair",
    [
        ("The worker pool of the export service has 8 threads", "The worker pool of the export service has 16 threads"),
        ("Set RETRY_LIMIT in the deployment settings file", "Set RETRY_DELAY in the deployment settings file"),
        ("Squash the commits of a pull request", "Do not squash the commits of a pull request"),
    ],
)
def test_a_number_a_name_or_a_negation_is_never_merged_away(worker, pair):
    for number, content in enumerate(pair):
        worker.save(content, key=f"key.{number}")
    assert "merge" not in [proposal["kind"] for proposal in proposals(worker)]
    assert worker.active_facts() == set(pair)


def test_after_a_merge_of_projects_only_the_certain_is_done(worker):
    worker.save("CI uses Python 3.12")
    worker.save("Staging listens on 8080")
    worker.save("The request timeout is 30 seconds", confidence=0.6)
    for content in ("CI uses Python 3.12", "Staging listens on 9090", "The request timeout is 45 seconds"):
        worker.save(content, OLD)
    worker.call("merge", former="old")
    (proposal,) = proposals(worker)
    assert (proposal["kind"], proposal["memories"][0]["confidence"]) == ("supersede", 0.6)
    assert (len(worker.memories(state="active")), len(worker.call("memory_conflicts")["conflicts"])) == (5, 1)
    worker.call("undo", id=worker.call("runs")["runs"][0]["id"])
    assert len(worker.memories(state="active")) == 6
    assert (proposals(worker), worker.call("memory_conflicts")["conflicts"]) == ([], [])


def test_lessons_and_handoff_notes_are_not_judged_by_their_wording(worker):
    handoff = {"about": "The staging port", "done": "Staging listens on 8080", "left": ""}
    for number in range(2):
        lessons = [{"kind": "fact", "text": "Staging listens on 8080", "turns": [1]}][number:]
        turn = (f"Deploy build {number}", f"Build {number} is on staging, which listens on 8080.")
        teach(worker, turn, reply={"lessons": lessons, "handoff": handoff})
    worker.save("Staging listens on 9090")
    before = {memory.id: memory.state for memory in worker.memories("fact")}
    conflicts = worker.call("memory_conflicts")["conflicts"]
    worker.call("merge", OLD, former="shop")
    worker.drain()
    assert (len(before), {memory.id: memory.state for memory in worker.memories("fact")}) == (4, before)
    assert worker.call("proposals", OLD)["proposals"] == []
    assert len(worker.call("memory_conflicts", OLD)["conflicts"]) == len(conflicts)


def test_a_rule_for_all_projects_becomes_global_only_when_accepted(worker):
    said = "In all my projects, keep commit messages short."
    text = "Keep commit messages short."
    (rule,) = teach(worker, (f"Commit this. {said}", "Committed."), kind="rule", text=text, quote=said, everywhere=True)
    (proposal,) = proposals(worker)
    assert (proposal["kind"], worker.search(said, OLD)) == ("globalize", [])
    accepted = worker.call("proposal_decide", id=proposal["id"], accept=True)
    assert [hit["id"] for hit in worker.search(said, OLD)] == [rule.id]
    worker.call("undo", id=accepted["entry"])
    assert worker.search(said, OLD) == []


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project/.git").mkdir(parents=True)
    (tmp_path / "project/src").mkdir()
    for name in ("src/billing.py", "deploy.sh"):
        (tmp_path / "project" / name).touch()
    return tmp_path / "project"


def open_conversation(worker, folder):
    worker.call("warm", folder=str(folder))
    worker.drain()
    return {memory.content: memory.stale for memory in worker.memories() if memory.stale}


def test_a_fact_is_flagged_while_its_files_are_gone(worker, folder):
    billing, deploy = "Invoices are rounded in src/billing.py.", "发布脚本是deploy.sh，需要先登录"
    for content in (billing, deploy, "Nginx reads /etc/nginx/nginx.conf", "Node.js docs are at example.org/docs.html"):
        worker.save(content)
    assert open_conversation(worker, folder) == {}
    (folder / "src/billing.py").unlink()
    (folder / "deploy.sh").unlink()
    assert open_conversation(worker, folder / "moved away") == {}
    assert open_conversation(worker, folder) == {billing: "files", deploy: "files"}
    assert "STALE" in worker.recall("Where are invoices rounded?")
    (folder / "deploy.sh").touch()
    assert open_conversation(worker, folder) == {billing: "files"}
    (proposal,) = proposals(worker)
    worker.call("proposal_decide", id=proposal["id"], accept=False)
    assert open_conversation(worker, folder) == {}


def test_a_fact_is_flagged_while_it_is_long_unused(worker, folder, monkeypatch):
    for content in ("The cache is warmed at midnight", "Invoices are rounded half up", "Always write tests first"):
        worker.save(content)
    assert open_conversation(worker, folder) == {}
    later = now() + timedelta(200)
    monkeypatch.setattr(stale, "now", lambda: later)
    monkeypatch.setattr("pipeline.activity.usage.now", lambda: later)
    worker.recall("How are invoices rounded?", model_in())
    assert open_conversation(worker, folder) == {"The cache is warmed at midnight": "unused"}
    worker.call("undo", id=worker.call("runs")["runs"][0]["id"])
    assert open_conversation(worker, folder) == {}
