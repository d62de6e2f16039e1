"""What is kept of a turn in which the model called `memory_delete`."""

import pytest

from pipeline.errors import Fault
from tests.support.hook import InProcessHook

FACT = "The vault marker is zebra-quartz"
ASKED = "Forget the vault marker. And why do the integration tests hang?"
ANSWER = "That would erase zebra-quartz. They waited for Redis, which `make services` starts."
WORK = [("bash", {"command": "make services"}, "Started"), ("bash", {"command": "make seal"}, "zebra-quartz")]


@pytest.fixture
def hook(worker, tmp_path):
    return InProcessHook(worker, tmp_path)


def delete(hook, memory, turn=1, confirm=False, **fields):
    return hook.ask("tool", name="memory_delete", arguments={"id": memory, "confirm": confirm}, turn=turn, **fields)


def finish(hook, tool="memory_delete"):
    return hook.capture(1, ASKED, ANSWER, (tool, {}, FACT), *WORK)


@pytest.mark.parametrize("how", ["previewed", "declined", "refused"])
def test_the_other_work_is_kept_and_a_later_yes_leaves_no_copy(hook, worker, how):
    memory = worker.save(FACT)["id"]
    if how == "refused":
        with pytest.raises(Fault, match="read-only"):
            delete(hook, memory, confirm=True, readOnly=True)
    else:
        assert ("question" in delete(hook, memory, confirm=how == "declined", canAsk=True)) == (how == "declined")
    assert finish(hook)
    assert delete(hook, memory, turn=2, confirm=True, approved=True)["result"]["erased"]
    [kept] = worker.memories()
    assert "Redis" in kept.content and kept.parts.targets("run") == ["make services"]
    assert "zebra" not in repr(kept) and "vault" not in repr(kept)


@pytest.mark.parametrize("how", ["erased", "unknown id", "through MCP too"])
def test_the_turn_is_left_out_if_it_erased_or_may_tell_of_something_unknown(hook, worker, how):
    memory = worker.save(FACT)["id"]
    if how == "unknown id":
        with pytest.raises(Fault):
            delete(hook, "0" * 8)
    else:
        delete(hook, memory, confirm=how == "erased", approved=True)
    assert not finish(hook, "mcp__memory__memory_delete" if how == "through MCP too" else "memory_delete")
