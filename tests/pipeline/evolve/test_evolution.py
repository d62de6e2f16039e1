"""The life of a guard or a skill, and what a guard matches."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.turn import Call, RawTurn
from pipeline.errors import Fault
from pipeline.evolve.firings import queue_firings
from pipeline.language.shell import matches
from tests.support.evolving import SERVICES, abilities, approve, installed, repeat_fix
from tests.support.paths import ROOT
from tests.support.worker import model_in
from workers.hosts.dsh.events import DENIAL

pytestmark = pytest.mark.evolution

MODULE = ROOT / "workers/hosts/dsh/plugin/abilities.mjs"
RULE = {"command": ["npm", "install"], "unless": ["-g"]}
LINES = {
    "npm install": True,
    "cd web && CI=1 sudo npm  install lodash 2>&1 | tail": True,
    'NAME="a b" npm install': True,
    "echo 安装\r\n(npm install)": True,
    "npm install -g pnpm; npm install": True,
    "pnpm install": False,
    "npm install -g pnpm": False,
    "npm installer": False,
    "npm": False,
    "": False,
    "echo npm install": False,
    "git commit -m 'Drop it; npm install is gone'": False,
    "cat > README <<EOF\nnpm install\nEOF": False,
    "'\"(" * 300_000 + "; npm install": False,
}
PARTS = ["npm", "install", "npm install", "-g", "sudo", "A=", "é=", "<<", *" \t\r\n;&|()'\"\u00a0😀"]


def test_what_a_guard_matches():
    assert [matches(**RULE, line=line) for line in LINES] == list(LINES.values())
    assert not matches([], [], "npm install")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@settings(max_examples=5)
@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=8).map("".join), min_size=150, max_size=150))
def test_the_plugin_matches_what_the_replay_does(generated):
    lines = [*LINES, *generated, *(f"{line}npm install" for line in generated)]
    script = f"""import {{ DENIAL, matches }} from {json.dumps(MODULE.as_uri())}
        import {{ json }} from 'node:stream/consumers'
        console.log(JSON.stringify([DENIAL, (await json(process.stdin)).map((l) => matches({json.dumps(RULE)}, l))]))"""
    done = subprocess.run(
        ["node", "--input-type=module", "-e", script], input=json.dumps(lines).encode(), capture_output=True
    )
    assert json.loads(done.stdout) == [DENIAL, [matches(**RULE, line=line) for line in lines]]


def fire(worker, *turns, skill=None, guard=None):
    """A turn is None if nothing was run after the firing, or else whether the command failed. Returns the state."""
    for failed in turns:
        worker.turns += 1
        calls = () if failed is None else (Call("run", "npm install", "", failed),)
        stopped = {guard: "npm install" if calls else ""} if guard else {}
        for _ in range(2):
            turn = RawTurn(request="", result="", calls=calls)
            queue_firings(worker.queue, ("talk", worker.turns), turn, stopped, [skill] if skill else [])
    return abilities(worker)[0]["state"]


def test_a_guard_is_promoted_frozen_and_rolled_back_with_each_step_in_the_ledger(worker):
    repeat_fix(worker)
    (proposal,) = abilities(worker)
    with pytest.raises(Fault, match="replayed before"):
        worker.call("ability_decide", id=proposal["id"], step="approved")
    with pytest.raises(Fault, match="Only the user"):
        worker.call("ability_decide", model_in(), id=proposal["id"], step="approved")
    guard, _ = approve(worker)
    assert fire(worker, None, False, False, True, guard=guard) == "trial"
    assert (fire(worker, None, guard=guard), installed(worker)) == ("promoted", [guard])
    assert (fire(worker, False, False, False, guard=guard), installed(worker)) == ("frozen", [])
    assert [abilities(worker)[0][count] for count in ("heeded", "overridden", "failed")] == [2, 5, 1]
    approve(worker)
    rollback = worker.call("ability_decide", id=guard, step="rolled back")["entry"]
    assert (installed(worker), abilities(worker)) == ([], [])
    actions = [step["action"] for step in worker.call("ability", id=guard)["history"] if step["action"] != "fired"]
    assert actions == ["proposed", "replayed", "approved", "promoted", "frozen", "approved", "rolled back"]
    worker.call("undo", id=rollback)
    worker.restart()
    assert installed(worker) == [guard]


def test_a_skill_after_which_the_work_keeps_failing_freezes(worker):
    repeat_fix(worker, SERVICES)
    skill, _ = approve(worker)
    assert fire(worker, False, None, False, skill=skill) == "promoted"
    assert fire(worker, True, True, True, skill=skill) == "frozen"


def test_a_rejected_proposal_is_not_made_again(worker):
    turns = repeat_fix(worker)
    worker.call("ability_decide", id=abilities(worker)[0]["id"], step="rejected")
    for restore in (False, True):
        worker.call("memory_archive", id=turns[0], restore=restore)
        worker.drain()
    assert [ability["state"] for ability in abilities(worker, all=True)] == ["rejected"]
    with pytest.raises(Fault, match="no approved skill or guard"):
        worker.call("abilities_export")
