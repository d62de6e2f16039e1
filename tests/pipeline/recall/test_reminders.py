"""What a file, a command or a failure brings."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.records import Cues, Source, now
from pipeline.domain.turn import Step
from pipeline.index.cues import cue_labels, file_labels, file_match
from pipeline.recall.freshness import LATEST_LESSONS
from pipeline.recall.recall import Seen
from tests.support.caches import Store, fact, lesson, turn
from tests.support.worker import model_in


@pytest.mark.parametrize(
    ("cue", "path", "matches"),
    [
        ("src/schema.ts", "src/schema.ts", True),
        ("src/schema.ts", "C:\\repo\\src\\schema.ts", True),
        ("src/schema.ts", "test/schema.ts", False),
        ("schema.ts", "src/old-schema.ts", False),
        ("src/generated/", "src/generated/api/order.ts", True),
        ("**/*.{ts,tsx}", "app.tsx", True),
        ("db/**/*.sql", "db/a.sql", True),
        ("db/**/*.sql", "db/a/b.py", False),
        (".env*", "web/.env.local", True),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
    ],
)
def test_a_file_brings_its_trap_once(models, cue, path, matches):
    trap = lesson("It is generated, so edits are lost.", "trap", cues=Cues(files=(cue,)))
    store = Store(models, trap)
    assert store.given(files=(path,)) == [trap.id] * matches
    assert store.given(files=(path,), seen=(Seen(trap.id, 1),)) == []


@settings(derandomize=True, max_examples=300)
@given(
    *[
        st.lists(st.sampled_from(steps), min_size=1, max_size=3)
        for steps in (["a", "b.c", "*", "**", "*.c", "b*"], ["a", "b.c", "d.c"])
    ]
)
def test_a_cue_that_matches_is_always_found_by_its_label(glob, steps):
    cue, path = "/".join(glob), "/".join(steps)
    if file_match(cue, path):
        assert set(cue_labels(Cues(files=(cue,)))) & set(file_labels(path))


@pytest.mark.parametrize(
    ("line", "matches"),
    [
        ("cd web && CI=1 npm run -s build", True),
        ("/usr/bin/npm run build", True),
        ("npm test", False),
        ("echo 'npm run build'", False),
    ],
)
def test_a_command_brings_its_trap(models, line, matches):
    trap = lesson("The build needs 4 GB of heap.", "trap", cues=Cues(commands=("npm run build",)))
    assert Store(models, trap).given(commands=(line,)) == [trap.id] * matches


def test_lessons_in_the_context_do_not_keep_a_file_s_other_lessons_out(models):
    traps = [lesson(f"Trap {n} of the schema.", "trap", cues=Cues(files=("schema.sql",))) for n in range(5)]
    store = Store(models, *traps)
    first = store.given(files=("schema.sql",))
    rest = store.given(files=("schema.sql",), seen=tuple(Seen(given, 1) for given in first))
    assert (len(first), sorted(first + rest)) == (3, sorted(trap.id for trap in traps))


def test_a_lesson_that_came_up_once_is_no_reminder_after_many_others_but_a_prompt_finds_it(models):
    old = {"cues": Cues(files=("src/cart.py",)), "said_at": now() - timedelta(100)}
    note = lesson("The cart total was off by a cent, and is now rounded once.", "fix", **old)
    trap = lesson("src/cart.py is generated: edit cart.tmpl.", "trap", **old)
    twice = (Source.of("one", 1), Source.of("two", 1))
    repeated = lesson("Keep prices as whole numbers.", "decision", sources=twice, **old)
    store = Store(models, note, trap, repeated)
    assert set(store.given(files=("src/cart.py",))) == {note.id, trap.id, repeated.id}
    store.add(*(lesson(f"Page {number} has a footer.") for number in range(LATEST_LESSONS)))
    reasons = {each.id: each.left_out for each in store.recall(files=("src/cart.py",), explain=True).candidates}
    assert reasons == {trap.id: "", repeated.id: "", note.id: "it came up once, long ago"}
    assert note.id in store.given("Why is the cart total off by a cent?")


def test_a_saved_fact_is_cued_by_the_paths_and_commands_that_it_names(models):
    generated, lock = (
        fact("不要手改src/api/client.ts，它是生成的。"),
        fact("`terraform apply` needs the VPN, e.g. at home."),
    )
    store = Store(models, generated, lock)
    assert store.given(files=("src/api/client.ts",)) == [generated.id]
    assert store.given(commands=("terraform apply -auto-approve",)) == [lock.id]
    assert store.given(files=("src/api/server.ts",), commands=("terraform plan",)) == []


def test_an_action_without_a_lesson_embeds_nothing_and_leaves_no_record(worker, monkeypatch):
    worker.save("Don't edit src/generated/ by hand.")
    monkeypatch.setattr(worker.models, "embed_query", None)
    assert worker.recall("", model_in(), files=["src/app.py"], commands=["ls"]) == ""
    assert "by hand" in worker.recall("", model_in(), files=["src/generated/a.py"])
    with closing(sqlite3.connect(worker.home.activity)) as db:
        assert db.execute("select count(*) from recall").fetchone() == (1,)


def mended(cause, worked):
    steps = Step("run", "python -m unittest", True, cause), Step("run", worked)
    return turn("Run the tests.", f"They pass now, after {worked}.", *steps)


def test_a_failure_brings_only_the_fix_for_the_same_error(models):
    variable = mended("KeyError: 'SHOP_DB_URL'", "SHOP_DB_URL=sqlite:// python -m unittest")
    module = mended("ModuleNotFoundError: No module named 'yaml'", "pip install pyyaml")
    missing = lesson("Use gtimeout on this Mac.", "trap", cues=Cues(error="command not found: timeout"))
    store = Store(models, variable, module, missing)
    recalled = store.recall(
        failure="Traceback (most recent call last):\n  File \"a.py\", line 3\nKeyError: 'SHOP_DB_URL'"
    )
    assert [memory.id for memory in recalled.memories] == [variable.id]
    assert "KeyError: 'SHOP_DB_URL'\n  Then worked: `SHOP_DB_URL=sqlite:// python -m unittest`" in recalled.text
    assert store.given(failure="zsh:1: command not found: timeout") == [missing.id]
    for other in ("KeyError: 'user_id'", "ModuleNotFoundError: No module named 'toml'", "zsh: command not found: jq"):
        assert store.given(failure=other) == []
