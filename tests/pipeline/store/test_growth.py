"""Long, repetitive histories: what they cost, and that nothing of them is lost."""

import json
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.domain import jobs
from pipeline.domain.records import Conflict, Entry, Memory, Repeat, Source, Version, new_id, now, turn_id
from pipeline.domain.views import every_field
from pipeline.errors import Refused
from pipeline.exchange import json_stream
from pipeline.reconcile.admit import REPEATS_KEPT
from pipeline.store.history import versions_of
from pipeline.store.versions import abridged_history, in_full
from tests.pipeline.exchange.test_backup import BLOG, act, stored, submit
from tests.support.exchanging import bring, export, write
from tests.support.worker import InProcessWorker, model_in
from workers.operations.pages import PAGE_CHARS
from workers.paging import all_pages, with_all_history

RULE = "Never force-push to the main branch."
OLD, CORRECTION = "We use npm for this project.", "We moved from npm to pnpm."


def say(worker, texts):
    turns = tuple(worker.turn(text, "Understood.") for text in texts)
    submit(worker, jobs.Backfill(run=new_id(), turns=turns))
    return turns


def rule_of(worker):
    (rule,) = worker.memories("fact", "active")
    return rule


def size(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def test_a_repeated_rule_costs_the_same_each_time_and_keeps_every_turn(worker, tmp_path):
    sizes, turns = [], ()
    for _ in range(3):
        turns += say(worker, [RULE] * 30)
        table = len(msgspec.json.encode(worker.table.records(Memory, Version, Entry)))
        sizes.append((table, export(worker, tmp_path / "backup.json").stat().st_size))
    for first, second, third in zip(*sizes, strict=True):
        assert third - second < 1.05 * (second - first)
    rule = rule_of(worker)
    assert [each.episode for each in rule.sources] == [turn_id(turn.session, turn.turn) for turn in turns]
    versions = versions_of(worker.table, [rule])[rule.id]
    assert {said.turn for version in versions for said in version.sayings()} == {turn.turn for turn in turns}
    shown = worker.get(rule.id)
    assert (shown["sourceCount"], size(shown) < PAGE_CHARS) == (90, True)
    steps = with_all_history(worker.call, id=rule.id)["history"]
    assert [step["version"] for step in steps] == list(range(1, rule.version + 1))


def test_a_turn_folded_long_ago_takes_effect_once_and_its_fold_can_be_undone(worker):
    turns = say(worker, [RULE] * (REPEATS_KEPT + 6))
    before, rule = stored(worker), rule_of(worker)
    submit(worker, turns[2])
    assert stored(worker) == before
    worker.call("undo", id=versions_of(worker.table, [rule])[rule.id][2].entry)
    kept, unfolded = sorted(worker.memories("fact"), key=lambda memory: -memory.version)
    assert unfolded.turn == turns[2].turn
    assert (kept.sources, unfolded.sources) == (rule.sources[:2] + rule.sources[3:], rule.sources[2:3])


def fact(**fields):
    return Memory(id="f" * 32, kind="fact", body=RULE, confidence=0.9, speaker="user", said_at=now(), **fields)


def repeat(number):
    return Repeat(id=f"r{number}", content=RULE, speaker="user", confidence=0.9, said_at=fact().said_at, turn=number)


REPEATS = [repeat(number) for number in range(40)]


@given(
    st.lists(st.tuples(st.sets(st.tuples(st.integers(0, 6), st.booleans())), st.sets(st.integers(0, 6))), min_size=1)
)
def test_any_abridged_version_can_be_made_whole_again(states):
    history = [
        fact(
            sources=tuple(Source(episode=str(turn), outdated=outdated) for turn, outdated in turns),
            repeats=tuple(REPEATS[number] for number in repeats),
        )
        for turns, repeats in states
    ]
    short = list(abridged_history(history))
    for place, version in enumerate(history):
        full = in_full(short[place:])
        assert (set(full.sources), set(full.repeats)) == (set(version.sources), set(version.repeats))


def in_full_history(length):
    """As release 0.1.0 kept it."""
    evidence = tuple(Source(episode=f"turn{number}", sentence=RULE) for number in range(length))
    first = fact(project="shop")
    return [
        replace(first, version=n, entry=f"entry{n:04}", sources=evidence[:n], repeats=(*REPEATS[1:n],)[-REPEATS_KEPT:])
        for n in range(1, length + 1)
    ]


def test_an_older_backup_with_a_record_of_any_length_restores_whole(worker, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "WHOLE_CHARS", 1000)
    monkeypatch.setattr(json_stream, "MAX_VALUE_CHARS", 70_000)
    *earlier, head = history = in_full_history(40)
    shown = [msgspec.to_builtins(every_field(version)) | {"derived": ["title", "summary"]} for version in history]
    backup = write(tmp_path / "old.json", {"memories": [shown[-1] | {"versions": shown[:-1]}]})
    assert backup.stat().st_size > 2 * json_stream.MAX_VALUE_CHARS
    assert bring(worker, backup) == {"restored": 1}
    versions = versions_of(worker.table, [rule_of(worker)])[head.id]
    assert [in_full(versions[place:]) for place in range(len(history))] == [*earlier, head]


def test_the_last_fold_that_an_older_release_stored_can_be_undone_after_newer_ones(worker):
    *earlier, head = in_full_history(5)
    submit(worker, jobs.Restore(run=new_id(), records=(*(Version(id="v", was=was) for was in earlier), head)))
    say(worker, [RULE] * 2)
    before = rule_of(worker)
    worker.call("undo", id=head.entry)
    assert worker.store.find(head.id).sources == before.sources[:4] + before.sources[5:]


TEXTS = [RULE, "The build version is 4.1.0.", "The build version is 4.2.0.", "发布前先备份数据库。\n" * 400]
ACTIONS = st.sampled_from(["repeat", "repeat", "save", "revise", "archive", "undo", "undo", "delete", "resolve"])


@settings(max_examples=5, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.tuples(ACTIONS, st.sampled_from(TEXTS), st.integers(0, 3)), min_size=6, max_size=10))
def test_a_long_repetitive_history_comes_back_whole(tmp_path_factory, models, steps):
    folder = tmp_path_factory.mktemp("trip")
    first, second = InProcessWorker(folder / "first", models), InProcessWorker(folder / "second", models)
    say(first, [RULE] * (REPEATS_KEPT + 3))
    for action, text, pick in steps:
        with suppress(Refused):
            if action == "repeat":
                say(first, [text[:200]] * (1 + 3 * pick))
            elif action == "resolve":
                for conflict in first.call("memory_conflicts")["conflicts"]:
                    first.call("memory_conflict_resolve", conflictId=conflict["id"], keep=("old", "new")[pick % 2])
            else:
                act(first, action, text, pick)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "WHOLE_CHARS", 1000)
        bring(second, export(first, folder / "backup.json"))
    assert stored(second) == stored(first)


def versions(count):
    return [f"The build version is 4.{number}.0." for number in range(count)]


@pytest.mark.parametrize("key", [None, "build.version"])
def test_many_values_are_one_conflict_and_settling_it_leaves_one(worker, key):
    for text in versions(16):
        worker.save(text, key=key)
    (conflict,) = worker.call("memory_conflicts")["conflicts"]
    assert (conflict["new"]["content"], conflict["otherCount"]) == (versions(16)[-1], 14)
    assert len(worker.table.records(Conflict)) <= 6 * 16
    recalled = worker.recall("Is the build version 4.1.0?")
    assert ("DISPUTED" in recalled, versions(16)[-1] in recalled) == (True, True)
    assert worker.get(conflict["others"][-1]["id"])["conflicts"] == [conflict["id"]]
    settled = worker.call("memory_conflict_resolve", conflictId=conflict["id"], keep="new")
    assert (worker.active_facts(), worker.call("memory_conflicts")["conflicts"]) == ({versions(16)[-1]}, [])
    worker.call("undo", id=settled["entry"])
    assert (len(worker.active_facts()), len(worker.call("memory_conflicts")["conflicts"])) == (16, 1)


def test_a_surer_value_replaces_every_disputed_one(worker):
    for text in versions(12):
        worker.save(text, confidence=0.7)
    assert worker.save("The build version is 5.0.0.")["outcome"] == "replaced"
    assert worker.active_facts() == {"The build version is 5.0.0."}


def test_settling_spares_a_value_that_was_said_after_both_sides(worker):
    saved = [worker.save(text) for text in versions(3)]
    worker.call("memory_conflict_resolve", conflictId=saved[1]["conflictId"], keep="new")
    assert worker.active_facts() == set(versions(3)[1:])
    assert len(worker.call("memory_conflicts")["conflicts"]) == 1


@pytest.mark.parametrize("correction_first", [False, True])
@pytest.mark.parametrize("way", ["import", "capture"])
def test_a_correction_wins_over_a_fact_dated_in_the_future(worker, tmp_path, way, correction_first):
    ahead = now() + timedelta(days=365)
    if correction_first:
        worker.capture(CORRECTION)
    if way == "import":
        bring(worker, write(tmp_path / "a.jsonl", json.dumps({"content": OLD, "created_at": ahead.isoformat()})))
    else:
        worker.capture(OLD, said_at=ahead, statements=(OLD,))
    if not correction_first:
        worker.save(CORRECTION)
    assert (worker.active_facts(), worker.call("memory_conflicts")["conflicts"]) == ({CORRECTION}, [])


def test_long_results_come_in_pages_that_leave_nothing_out(worker):
    for number in range(14):
        worker.save(f"Note {number}.", key=f"note.{number // 2}", summary=f"Summary {number}. " + "words " * 600)
    for name, field, arguments, count in [
        ("memory_search", "results", {"query": "note", "limit": 100}, 14),
        ("memory_conflicts", "conflicts", {}, 7),
    ]:
        first = worker.call(name, **arguments)
        assert (first["nextPage"], size(first[field]) <= PAGE_CHARS + 1) == (2, True)
        assert len({item["id"] for item in all_pages(worker.call, name, field, **arguments)[field]}) == count


def test_a_long_memory_comes_once_and_its_earlier_texts_in_pages(worker):
    texts = [f"Draft {number}.\n" + "-" * (PAGE_CHARS + 1) for number in range(3)]
    memory_id = worker.save(texts[0])["id"]
    for _, text in pairwise(texts):
        assert size(worker.call("memory_revise", id=memory_id, content=text)) < len(text) + 2000
    assert [step["content"] for step in with_all_history(worker.call, id=memory_id)["history"]] == texts


def test_a_model_sees_nothing_of_the_project_that_a_global_memory_came_from(worker, tmp_path, models):
    moved = worker.save("The client Acme wants tabs.", BLOG)["id"]
    worker.call("memory_revise", BLOG, id=moved, content="Indent with tabs.")
    worker.call("memory_revise", BLOG, id=moved, scope="global")
    text = worker.call("memory_export", model_in(), format="json")["text"]
    for shown in (text, json.dumps(worker.get(moved, model_in()))):
        assert ("Indent with tabs." in shown, "Acme" in shown, "blog" in shown) == (True, False, False)
    assert "Acme" in json.dumps(worker.get(moved))
    assert bring(InProcessWorker(tmp_path / "other", models), write(tmp_path / "model.json", text)) == {"restored": 1}
