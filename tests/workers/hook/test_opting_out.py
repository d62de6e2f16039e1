"""What the user keeps out stays out: through the hook, the worker, the commands and real DSH."""

import pytest

from tests.support.dsh import tool
from tests.support.product import Refused

TURN = "Why is the docker image so large?", "The build copied node_modules. I added it to .dockerignore."
MODEL = {"provider": "deepseek", "model": "flash"}


def on_disk(product, word):
    return [file.name for file in product.home.rglob("*") if file.is_file() and word.encode() in file.read_bytes()]


def test_the_plugins_options_reach_the_worker_or_are_refused_and_no_turn_is_lent(product):
    for options in ({"distillDailyTokens": 0}, {"distill": False}, {"endpointUrl": "http://127.0.0.1:1"}):
        assert product.capture(*TURN, wait=False, options=options, **MODEL)
    assert "`endpointUrl`" in product.recall("docker", options=options)["warning"]
    product.ask("end", session="earlier")
    product.cli("queue", "wait")
    assert "loan" not in product.ask("borrow", **MODEL) and product.memories()

    assert product.capture("Why do the tests hang?", "They waited for Redis.", session="other", **MODEL)
    product.ask("end", session="other")
    elsewhere = {"cwd": str(product.root), "options": {"excludeProjects": [f"{product.cwd}/"]}}
    assert "loan" not in product.ask("borrow", **MODEL, **elsewhere)
    assert product.json("queue", "status")["waiting"] == 0

    said = {"session": "talk", "turn": 1, "said": "We use pnpm. <private>The buyer is Globex</private>"}
    with pytest.raises(Refused, match="out of memory"):
        product.ask("tool", name="memory_save", arguments={"content": "Globex will buy us"}, **said)
    assert product.ask("tool", name="memory_save", arguments={"content": "We use pnpm"}, **said)["result"]["id"]
    assert product.capture(said["said"], "Noted, pnpm it is. Globex is a good fit.", session="talk")
    assert not on_disk(product, "Globex")


def test_a_conversation_stays_incognito_when_the_activity_file_is_lost(product):
    (product.root / "dsh").mkdir()
    product.ask("command", session="talk", input="off")
    product.close()
    for file in product.home.glob("activity.db*"):
        file.unlink()
    assert not product.capture(*TURN, wait=False, session="talk")


def test_backfill_leaves_out_what_dsh_kept_out_even_without_the_activity_file(dsh):
    product = dsh.product
    dsh.patches.append({"id": "evolving-memory", "config": {"enabled": False}})
    dsh.headless("Why does the walrus importer crash?", "It read a closed file.")
    dsh.patches[-1]["config"] = {"staleDays": 3}
    save = tool("memory_save", content="A purchase is planned")
    done = dsh.headless("Don't remember this, but we are buying Globex.", save, "Understood: Globex.")
    assert "`staleDays`" in done.stderr and "out of memory" in dsh.steps[-1].text
    dsh.patches.pop()
    product.env["EVOLVING_MEMORY_MODE"] = "off"
    dsh.headless("Why does the heron exporter crash?", "It ran out of disk.")
    del product.env["EVOLVING_MEMORY_MODE"]
    product.cli("worker", "stop")
    for file in product.home.glob("activity.db*"):
        file.unlink()
    done = product.json("backfill")
    assert (done["kept"], done["turnsKeptOut"]) == (0, 2)
    assert not product.memories() and not on_disk(product, "Globex")
