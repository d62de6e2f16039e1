"""Data of format 1. Release 0.1.0 itself filled `format-1-used.zip`: a table, a queue, a backup and an export."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.domain.format1 import parse_turn
from pipeline.domain.records import Memory, Version, turn_id
from pipeline.domain.turn import Step, Turn
from pipeline.store import migrate, table
from pipeline.store.history import versions_of
from pipeline.store.versions import in_full
from tests.support.exchanging import bring, export, read, write
from tests.support.released import bodies, unpack
from tests.support.worker import InProcessWorker

GUESSED, MARKED, TAUGHT = turn_id("guess", 1), turn_id("marked", 1), turn_id("talk", 1)


def migrated(tmp_path, models):
    home = unpack("format-1-used", tmp_path / "home")
    before = bodies(table.Table(home.table, ""))
    migrate.open_table(home, "")
    return InProcessWorker(home.root, models), before


def find(worker, text):
    return next(memory for memory in worker.memories() if text in memory.content)


def test_every_record_and_version_keeps_all_that_it_said(tmp_path, models):
    worker, before = migrated(tmp_path, models)
    after, histories = bodies(worker.table), versions_of(worker.table, worker.memories())
    assert worker.table.lance.schema == table.Table(tmp_path / "fresh", "").lance.schema
    for row, body in before.items():
        if (old := body.get("was", body))["record"] != "memory":
            assert after[row] == body
            continue
        new = in_full(histories[old["id"]][old["version"] - 1 :])
        assert new.content == old.pop("content")
        evidence = [(each["episode"], each.get("sentence", "")) for each in old.pop("evidence", [])]
        assert [(source.episode, source.sentence) for source in new.sources] == evidence
        assert all(source.episode == turn_id(source.session, source.turn) for source in new.sources)
        assert [repeat.id for repeat in new.repeats] == [repeat["id"] for repeat in old.pop("repeats", [])]
        assert old.items() <= json.loads(table.row_of(new)["body"]).items()
    earlier = [version.was for version in worker.table.records(Version) if isinstance(version.was, Memory)]
    assert max(len(was.sources) for was in earlier) == 2


@pytest.mark.parametrize("way", ["table", "backup"])
def test_parts_origins_and_marks_are_worked_out(tmp_path, models, way):
    worker, _ = migrated(tmp_path, models)
    if way == "backup":
        backup, worker = worker.home.root / "backup.json", InProcessWorker(tmp_path / "new", models)
        assert bring(worker, backup) == {"restored": 16}
    texts = ("Never force", "WeasyPrint", "The office", "**When** integration", "**When** about to", "changelog")
    origins = ["stated", "saved", "imported", "distilled", "generalized", "captured"]
    assert [find(worker, text).origin for text in texts] == origins
    rule, twin, failed = (find(worker, text) for text in ("Never force", "changelog", "为什么构建失败"))
    assert (rule.conversations(), {repeat.origin for repeat in rule.repeats}) == (25, {"stated"})
    assert [repeat.origin for repeat in twin.repeats] == ["captured"]
    assert (failed.parts.request, failed.parts.targets("edit")) == ("为什么构建失败？", ["src/app.py"])
    assert [step.cause for step in failed.parts.steps if step.failed] == ["error: missing type", "error: bad import"]
    assert [memory.id for memory in worker.memories() if memory.distilled] == [TAUGHT]
    assert [memory.id for memory in worker.memories() if memory.rejected] == [MARKED]
    worker.call("undo", id=worker.get(GUESSED)["history"][-1]["entry"])
    assert worker.get(GUESSED)["rejected"]


def test_old_exports_add_nothing_to_the_store_that_they_came_from(tmp_path, models):
    worker, _ = migrated(tmp_path, models)
    for name in ("backup.json", "listing.md"):
        assert bring(worker, worker.home.root / name) == {"unchanged": 16}


def test_waiting_jobs_and_dead_letters_run(tmp_path, models):
    worker, _ = migrated(tmp_path, models)
    assert worker.queue.retry(None) == 1
    worker.drain()
    assert (worker.queue.status().failed, worker.queue.status().waiting) == (0, 2)
    assert find(worker, "logs/shop").parts.targets("run") == ["make logs", "mkdir logs"]
    assert find(worker, "seed script").parts.steps[0] == Step("run", "make seed", True, "Error: no such table")
    saved, lesson, imported = (find(worker, text) for text in ("Thumbnails", "构建前先", "Parking"))
    assert [(memory.origin, memory.sources[0].session) for memory in (saved, lesson)] == [
        ("saved", "saves"),
        ("distilled", "steps"),
    ]
    assert imported.origin == "imported" and find(worker, "为什么构建失败").distilled


def test_a_backup_names_every_turn_and_comes_back_the_same(tmp_path, models):
    worker, _ = migrated(tmp_path, models)
    parts = find(worker, "changelog").parts
    for number in range(23):
        worker.capture(parts.request, parts.result, steps=parts.steps, session=f"more{number}", turn=1)
    backup, other = export(worker, tmp_path / "backup.json"), InProcessWorker(tmp_path / "other", models)
    shown = json.loads(backup.read_bytes())
    twin = next(memory for memory in shown["memories"] if "changelog" in memory["content"])
    sessions = ["twin-a", "twin-b", *(f"more{number}" for number in range(23))]
    assert (shown["format"], [source["session"] for source in twin["sources"]]) == ("evolving-memory/2", sessions)
    bring(other, backup)
    assert set(other.memories()) == set(worker.memories())


def test_a_damaged_memory_in_an_old_backup_is_named(tmp_path):
    backup = json.loads((unpack("format-1-used", tmp_path).root / "backup.json").read_bytes())
    backup["memories"][0]["evidence"] = [7]
    [message] = read(write(tmp_path / "damaged.json", backup))[1]
    assert "line" in message and "not a memory" in message


def test_a_teams_writer_migrates_its_table_while_a_follower_reads(team, models, tmp_path):
    from tests.support.team_worker import new_follower, new_writer

    old = table.Table(unpack("format-1-used", tmp_path / "old").table, "").lance.to_arrow().to_pylist()
    rows = [*old, {"id": "head", "record": "commit", "number": 0}]
    store = table.connect(team.backends.store, storage_options=team.backends.storage_options)
    store.create_table(table.NAME, rows, schema=table.SCHEMA, on_bad_vectors="null")
    follower = new_follower(team, models)
    before = follower.store.cache("shop").memories[GUESSED]
    new_writer(team, models)
    follower.catch_up()
    after = follower.store.cache("shop").memories[GUESSED]
    assert (after.content, after.origin, isinstance(after.body, Turn)) == (before.content, "captured", True)
    assert new_follower(team, models).store.table.format == table.FORMAT


PIECES = ["Request: ", "\n\nResult: ", "\n\nCommands:\n", "`a`", " failed: ", "\nThen worked: ", "\nThen ran: ", ", "]


@given(st.lists(st.sampled_from([*PIECES, "edited b", "\n", "好", "`"]), max_size=14).map("".join))
def test_any_text_reads_the_same_once_parsed(text):
    assert [str(parse_turn(each)) for each in (text, f"Request: {text}")] == [text, f"Request: {text}"]


def test_commands_that_do_not_parse_stay_in_the_result():
    turn = Turn(request="Why?", result="Because.")
    cut = "\n\nCommands:\n`make` failed: no rule\n[…]"
    assert parse_turn(f"{turn}{cut}") == replace(turn, result=turn.result + cut)
