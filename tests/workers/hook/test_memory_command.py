"""`/memory wrong` and `/memory everywhere`, which the line about a newly learned rule offers."""

from types import SimpleNamespace

import pytest

from pipeline.errors import Fault
from tests.support.chat_model import teach
from workers.hook.command import Conversation, run_command

OLD, NEW = "Install packages with npm.", "Install packages with bun, not npm."


def command(worker, line):
    client = SimpleNamespace(call=lambda name, arguments, _caller: worker.call(name, **arguments))
    return run_command(line, Conversation("talk", False, None, client, None))


def learn_rule(worker, said, text, **fields):
    [rule] = teach(worker, (said, "Understood, I will."), kind="rule", text=text, quote=said, **fields)
    return rule


def brief(worker):
    return worker.call("recall", standing=True)["text"]


@pytest.mark.parametrize("made_global", [False, True])
def test_a_wrong_rule_goes_and_what_it_replaced_holds_again(worker, made_global):
    old = learn_rule(worker, "hm, packages get installed with npm here", OLD)
    new = learn_rule(worker, "why npm?? install packages with bun", NEW, replaces=OLD)
    if made_global:
        command(worker, f"everywhere {new.id[:8]}")
    assert NEW in brief(worker) and OLD not in brief(worker)
    told = command(worker, f"wrong {new.id[:8]}")
    assert old.id[:8] in told.partition("holds again")[2]
    assert OLD in brief(worker) and NEW not in brief(worker)
    with pytest.raises(Fault, match="no longer holds"):
        command(worker, f"everywhere {new.id[:8]}")


def test_a_rule_is_made_global_but_a_turn_is_not(worker):
    rule = learn_rule(worker, "why npm?? install packages with bun", NEW, everywhere=True)
    assert "every project" in command(worker, f"everywhere {rule.id[:8]}")
    made = worker.call("memory_get", id=rule.id)
    assert (made["scope"], made["standing"], made["speaker"]) == ("global", True, "user")
    assert worker.call("proposals")["proposals"] == []
    with pytest.raises(Fault, match="record of a conversation"):
        command(worker, f"everywhere {rule.sources[0].episode}")
