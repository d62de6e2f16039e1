import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.records import Entry, Generation, Node, new_id
from pipeline.errors import Refused
from pipeline.exchange.snapshot import KINDS
from tests.support.exchanging import bring, export, jobs_from, read, write
from tests.support.worker import InProcessWorker
from workers.cli import bulk

BLOG = Caller(project="blog")
TEXTS = [
    "The API listens on port 8080.",
    "The API listens on port 9090.",
    "发布前先备份数据库。",
    "Use pnpm.\n\n---\n# 😀",
]


@pytest.fixture
def other(tmp_path, models):
    return InProcessWorker(tmp_path / "other", models)


def stored(worker):
    """Every record, without those that tell of the restore itself."""
    records = worker.table.records(*KINDS)
    assert len({record.id for record in records}) == len(records)
    return {r.id: r for r in records if not isinstance(r, Generation) and getattr(r, "cause", "") != "from a backup"}


def submit(worker, job):
    return worker.writer.submit(job, new_id()).result()


def act(worker, action, text, pick):
    memories = sorted(worker.memories(), key=lambda memory: memory.said_at)
    target = memories[pick % len(memories)] if memories else None
    caller = Caller(project=target.project) if target else None
    match action:
        case "save":
            worker.save(text, BLOG if pick == 0 else Caller(project="shop"), key="port" if pick == 1 else None)
        case "global":
            worker.save(text, scope="global", title="A title", expiresAt="2020-01-01" if pick == 0 else None)
        case "turn":
            worker.capture(f"We always keep to this: {text}", "Understood, and the settings now say so.")
        case "revise" if target:
            worker.call("memory_revise", caller, id=target.id, content=text)
        case "archive" if target:
            worker.call("memory_archive", caller, id=target.id)
        case "delete" if target:
            worker.call("memory_delete", caller, id=target.id, confirm=True)
        case "undo" if target:
            submit(worker, jobs.Undo(id=target.entry))
        case "merge":
            submit(worker, jobs.Merge(former="blog", project="shop"))


ACTIONS = st.sampled_from(["save", "save", "global", "turn", "revise", "archive", "delete", "undo", "merge"])


@settings(max_examples=10, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.tuples(ACTIONS, st.sampled_from(TEXTS), st.integers(0, 3)), min_size=5, max_size=10))
def test_any_store_comes_back_whole_in_another_folder(tmp_path_factory, models, steps):
    folder = tmp_path_factory.mktemp("trip")
    first, second = InProcessWorker(folder / "first", models), InProcessWorker(folder / "second", models)
    for step in steps:
        try:
            act(first, *step)
        except Refused:
            continue
    backup = export(first, folder / "backup.json")
    before = stored(first)
    for worker in (second, second, first):
        bring(worker, backup)
        assert stored(worker) == before


def test_a_restored_store_has_its_history_conflicts_and_catalog_and_is_searchable(worker, other, tmp_path):
    bring(worker, write(tmp_path / "notes.md", "# Ops\n- Deploys go out on Tuesdays.\n"))
    old = worker.save(TEXTS[0], key="port")
    worker.save(TEXTS[1], key="port")
    worker.call("memory_revise", id=old["id"], title="Port")
    assert bring(other, export(worker, tmp_path / "backup.json")) == {"restored": 3}
    assert other.get(old["id"]) == worker.get(old["id"])
    assert other.call("memory_conflicts") == worker.call("memory_conflicts") != {"conflicts": []}
    assert ("Ops",) in {node.path for node in other.table.records(Node)}
    assert "Tuesdays" in other.search("When do deploys go out?")[0]["summary"]


def test_a_restore_that_stops_after_any_job_is_sound_and_can_be_repeated(worker, tmp_path, models, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH_BYTES", 200)
    for text in TEXTS:
        worker.call("memory_revise", id=worker.save(text, key="one")["id"], title="Kept")
    backup = export(worker, tmp_path / "backup.json")
    queued = jobs_from(worker, backup, new_id())
    assert len(queued) > 4
    for stop in range(1, len(queued), 3):
        other = InProcessWorker(tmp_path / f"stopped-{stop}", models)
        for job in queued[:stop]:
            submit(other, job)
        assert all(len(other.get(memory.id)["history"]) == memory.version for memory in other.memories())
        bring(other, backup)
        assert stored(other) == stored(worker)


def test_a_backup_of_one_project_has_the_history_that_a_memory_had_elsewhere(worker, other, tmp_path):
    moved = worker.save("The blog is built with Hugo.", BLOG)["id"]
    for change in ({"title": "Hugo"}, {"content": "The blog is built with Zola."}, {"scope": "global"}):
        worker.call("memory_revise", BLOG, id=moved, **change)
    bring(other, export(worker, tmp_path / "shop.json", every=False))
    assert other.get(moved) == worker.get(moved)
    assert len(other.get(moved)["history"]) == 4


def test_a_backup_of_one_project_holds_nothing_of_another(worker, tmp_path):
    worker.save("The shop takes cards.")
    worker.save("Answer briefly.", scope="global")
    theirs = worker.save("The blog is built with Hugo.", BLOG)["id"]
    worker.call("memory_revise", BLOG, id=theirs, content="The blog is built with Zola.")
    gone = worker.capture("Why is the feed empty today?", "The feed had no items.", project="blog", session="feeds")
    worker.call("memory_delete", BLOG, id=gone, confirm=True)
    text = export(worker, tmp_path / "shop.json", every=False).read_text(encoding="utf-8")
    assert {memory["content"] for memory in json.loads(text)["memories"]} == {
        "The shop takes cards.",
        "Answer briefly.",
    }
    assert not [word for word in ("blog", "Hugo", theirs, "feeds") if word in text]


@pytest.mark.parametrize("whole", [{}, {"project": "shop"}, {"session": "talk"}])
def test_an_old_backup_brings_nothing_deleted_back(worker, tmp_path, whole):
    rows = [{"content": "Zebracorn launches in May.", "session": "talk", "key": "launch"}]
    rows += [{"content": "Zebracorn launches in June.", "session": "talk", "key": "launch"}]
    bring(worker, write(tmp_path / "rows.jsonl", "\n".join(map(json.dumps, rows))))
    ids = [memory.id for memory in worker.memories()]
    submit(
        worker,
        jobs.Revise(id=ids[0], fields={"title": "Zebracorn"}, actor="user", said_at=worker.memories()[0].said_at),
    )
    backup = export(worker, tmp_path / "backup.json")
    for job in [jobs.Erase(**whole)] if whole else [jobs.Erase(id=each) for each in ids]:
        submit(worker, job)
    assert bring(worker, backup) == {"deleted": 2}
    assert "Zebracorn" not in repr(stored(worker))
    assert "Conflict" not in repr(stored(worker))


def test_the_catalog_of_a_deleted_memory_stays_away_too(worker, other, tmp_path):
    bring(worker, write(tmp_path / "notes.md", "# Zebracorn\n- It launches in May.\n# Ops\n- Deploys are weekly.\n"))
    backup = export(worker, tmp_path / "backup.json")
    submit(worker, jobs.Erase(id=next(memory.id for memory in worker.memories() if "May" in memory.content)))
    bring(other, export(worker, tmp_path / "later.json"))
    bring(other, backup)
    assert ("Ops",) in {node.path for node in other.table.records(Node)}
    assert "Zebracorn" not in repr(stored(other))


def test_tombstones_travel_but_erase_nothing(worker, other, tmp_path, models):
    turn = worker.turn("Why does the build fail on Windows?", "A path was longer than 260 characters.")
    for each in (worker, other):
        submit(each, turn)
    submit(worker, jobs.Erase(id=worker.memories()[0].id))
    fresh = InProcessWorker(tmp_path / "fresh", models)
    for each in (other, fresh):
        bring(each, export(worker, tmp_path / "backup.json"))
        submit(each, turn)
    assert (len(other.memories()), len(fresh.memories())) == (1, 0)


def test_what_both_folders_were_told_is_not_doubled_and_rival_values_are_disputed(worker, other, tmp_path):
    for each, port in ((worker, TEXTS[0]), (other, TEXTS[1])):
        each.save(TEXTS[2])
        each.call("memory_revise", id=each.save("Use pnpm.")["id"], title="Packages")
        each.save(port, key="port")
    backup = export(worker, tmp_path / "backup.json")
    assert bring(other, backup) == {"duplicate": 2, "conflict": 1}
    assert bring(other, backup) == {"unchanged": 3}
    assert sorted(m.content for m in other.memories(state="active")) == sorted([*TEXTS[:3], "Use pnpm."])
    assert len(other.call("memory_conflicts")["conflicts"]) == 1


def test_a_later_backup_catches_up_and_one_that_diverged_keeps_both(worker, other, tmp_path):
    memory = worker.save("Deploys go out on Monday.")["id"]
    early = export(worker, tmp_path / "early.json")
    bring(other, early)
    for day in ("Tuesday", "Wednesday"):
        worker.call("memory_revise", id=memory, content=f"Deploys go out on {day}.")
    run = new_id()
    assert bring(other, export(worker, tmp_path / "later.json"), run) == {"revised": 1}
    assert bring(other, early) == {"unchanged": 1}
    assert other.get(memory) == worker.get(memory)
    other.call("undo", id=run)
    assert other.active_facts() == {"Deploys go out on Monday."}
    worker.call("memory_revise", id=memory, content="Deploys go out on Friday.")
    diverged = export(worker, tmp_path / "diverged.json")
    assert [bring(other, diverged), bring(other, diverged)] == [{"conflict": 1}, {"unchanged": 1}]
    assert other.active_facts() == {"Deploys go out on Monday.", "Deploys go out on Friday."}


def test_a_restored_merge_does_not_hide_what_is_here_under_the_former_id(worker, other, tmp_path):
    worker.save("The blog is built with Hugo.", BLOG)
    submit(worker, jobs.Merge(former="blog", project="shop"))
    other.save("Comments are moderated by hand.", BLOG)
    bring(other, export(worker, tmp_path / "backup.json"))
    assert len(other.search("blog comments", BLOG)) == 2


def test_a_restore_is_undone_as_a_whole(worker, other, tmp_path):
    worker.call("memory_revise", id=worker.save(TEXTS[0])["id"], content=TEXTS[1])
    other.save(TEXTS[2])
    bring(other, export(worker, tmp_path / "backup.json"), run := new_id())
    other.call("undo", id=run)
    assert other.active_facts() == {TEXTS[2]}


def test_a_backup_is_redacted_and_its_bad_records_are_named(worker, other, tmp_path):
    memory = worker.save("The staging login is below.")["id"]
    backup = json.loads(export(worker, tmp_path / "backup.json").read_bytes())
    backup["memories"][0]["content"] += " password=hunter2hunter2"
    bring(other, write(tmp_path / "trimmed.json", {"memories": backup["memories"]}))
    assert "hunter2" not in repr(stored(other))
    assert other.get(memory)["history"] and other.table.records(Entry, id=backup["memories"][0]["entry"])
    for change, cause in [({"version": 3}, "not complete"), ({"saidAt": "2026-01-01T00:00:00"}, "time zone")]:
        _, [message] = read(write(tmp_path / "bad.json", {"memories": [backup["memories"][0] | change]}))
        assert message.startswith("bad.json, line 3:") and cause in message
    assert "newer release" in read(write(tmp_path / "new.json", backup | {"format": "evolving-memory/3"}))[1][0]


def test_the_commands_back_up_and_restore(product, tmp_path):
    product.load([{"content": TEXTS[2], "project": "blog"}, {"content": TEXTS[0], "kind": "episode"}])
    before = product.memories()
    product.cli("export", "--format", "json", "--all", "--output", tmp_path / "backup.json")
    product.cli("export", "--format", "okf", "--output", tmp_path / "bundle")
    assert "not an empty folder" in product.run("export", "--format", "okf", "-o", tmp_path / "bundle").stderr
    assert product.json("import", tmp_path / "bundle")["outcomes"] == {"unchanged": 1}
    assert not list((product.home / "exports").iterdir())
    product.cli("worker", "stop")
    shutil.rmtree(product.home)
    assert product.json("import", tmp_path / "backup.json")["outcomes"] == {"restored": 2}
    assert product.memories() == before
