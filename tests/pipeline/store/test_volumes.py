"""Sealed turns behave as cached ones do. The bounds are lowered, so that a few hundred turns fill several volumes."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.notes import make_notes, make_prompts
from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.records import Memory, Node, derived_id, new_id, now
from pipeline.errors import Fault
from pipeline.language.keywords import term
from pipeline.language.text_matcher import vocabulary
from pipeline.store import migrate, repair, sealing, store, volumes
from pipeline.store.beside import turn_beside
from pipeline.store.table import Table, connect
from pipeline.store.volume import Volume
from tests.support.released import unpack
from tests.support.worker import InProcessWorker

START = now() - timedelta(100)
NOTES = [note["content"] for note in make_notes(400, 0)]
QUESTION, MARKER = "Which cipher do the old backups use?", "The vault marker is zebra-quartz-4417"
PLANTED = {3: QUESTION, 4: "Camellia, since the audit in spring.", 20: f"I looked it up. {MARKER}.", 21: MARKER}


def turn(number, **fields):
    said = {"session": f"talk-{number // 7}", "turn": number % 7 + 1, "said_at": START + timedelta(hours=number)}
    said |= {"id": derived_id(number), "body": PLANTED.get(number) or NOTES[number], "project": "shop"}
    return Memory(kind="episode", origin="imported", confidence=0.55, speaker="import", **said | fields)


def take_in(worker, turns, run="first"):
    worker.writer.submit(jobs.Import(run=run, memories=tuple(turns)), new_id()).result()
    worker.drain()


def lower_bounds(patch):
    for name, chunks in (("MOST_CACHED", 60), ("LEFT_CACHED", 10), ("VOLUME_CHUNKS", 300)):
        patch.setattr(sealing, name, chunks)


@pytest.fixture(scope="module")
def stores(tmp_path_factory, models):
    """The same turns, all cached and mostly sealed. Tests that change them work on copies."""
    plain = InProcessWorker(tmp_path_factory.mktemp("plain"), models)
    fields = {30: {"expires_at": now() - timedelta(1)}, 31: {"state": "archived"}, 32: {"agent": "codex"}}
    fields |= {33: {"path": ("Lockers",)}, 34: {"path": ("Lockers", "Keys")}}
    take_in(plain, (turn(number, **fields.get(number, {})) for number in range(len(NOTES))))
    sealed = copy_of(plain, tmp_path_factory.mktemp("sealed"))
    with pytest.MonkeyPatch.context() as patch:
        lower_bounds(patch)
        sealed.store.cache("shop")
        sealed.drain()
    sealed.restart()
    return plain, sealed


def copy_of(worker, folder):
    shutil.copytree(worker.home.table, folder / "store")
    return InProcessWorker(folder, worker.models)


@pytest.fixture
def plain(stores, tmp_path):
    return copy_of(stores[0], tmp_path / "plain")


@pytest.fixture
def sealed(stores, tmp_path):
    return copy_of(stores[1], tmp_path / "sealed")


def found(worker, query, **arguments):
    return [hit["id"] for hit in worker.search(query, **arguments)]


def stored_words(worker):
    """The keywords and the words in every volume on the disk, whether it still counts or not."""
    words = set()
    for folder in volumes.folders(worker.table):
        rows = connect(folder.parent).open_table(folder.stem).to_arrow()
        words |= set(pc.list_flatten(rows["vocabulary"]).to_pylist())
        words |= set(pc.list_flatten(pc.split_pattern(rows["words"], " ")).cast(pa.uint32()).to_pylist())
    return words


def test_the_cache_stays_within_its_bound_and_the_volumes_are_indexed(stores):
    cache = stores[1].store.cache("shop")
    assert (len(cache.held) <= 60, len(cache.memories), len(cache.volumes)) == (True, len(NOTES), 2)
    assert len(stores[1].table.ids(record="chunk")) == len(cache.held)
    largest = max(cache.volumes, key=lambda volume: volume.chunks()).folder
    indexes = connect(largest.parent).open_table(largest.stem).list_indices()
    assert sorted(index.columns for index in indexes) == [["vector"], ["words"]]


def test_search_and_recall_find_what_they_would_in_the_cache(stores):
    plain, sealed = stores
    prompts = make_prompts(30, 1)
    assert sum(found(plain, prompt)[0] in found(sealed, prompt, limit=3) for prompt in prompts) == len(prompts)
    assert found(sealed, QUESTION, limit=5) == found(plain, QUESTION, limit=5)
    assert {derived_id(3), derived_id(4)} <= set(found(sealed, QUESTION, limit=5))
    assert found(sealed, "旧备份用的是哪种加密算法？", deep=True)[0] == derived_id(3)
    asked = "Last time, which cipher did we say that the old backups use?"
    assert QUESTION in sealed.recall(asked) == plain.recall(asked)
    assert sealed.recall("Write a haiku about the autumn moon over the lake") == ""


@pytest.mark.parametrize(("number", "option"), [(30, "includeExpired"), (31, "includeArchived")])
def test_what_is_out_of_recall_is_found_only_on_request(stores, number, option):
    assert derived_id(number) not in found(stores[1], NOTES[number])
    assert found(stores[1], NOTES[number], **{option: True})[0] == derived_id(number)


@pytest.mark.parametrize(
    "wanted",
    [
        {},
        {"offset": 200},
        {"state": "expired"},
        {"state": "archived"},
        {"agent": "codex"},
        {"path": ["Lockers"]},
        {"turns": False},
        {"source": "imported", "until": (START + timedelta(3)).date().isoformat()},
        {"file": "*.py"},
    ],
    ids=str,
)
def test_lists_and_filtered_searches_agree(stores, wanted):
    plain, sealed = stores
    assert sealed.call("list", **wanted) == plain.call("list", **wanted)
    if "offset" not in wanted:
        hits = (worker.call("explain", query=NOTES[32], limit=1, **wanted)["results"] for worker in stores)
        assert len({tuple(hit["id"] for hit in each) for each in hits}) == 1


def test_the_other_reads_agree(stores):
    reads = [("catalog", {"memories": 5}), ("conversations", {"limit": 100}), ("memory_get", {"id": derived_id(3)[:8]})]
    for name, arguments in [*reads, ("status", {}), ("projects", {})]:
        assert stores[1].call(name, **arguments) == stores[0].call(name, **arguments)


def test_every_turn_has_the_same_neighbours(plain, sealed):
    for worker in (plain, sealed):
        worker.call("memory_archive", id=derived_id(9))  # It returns to the cache, amid its conversation.
    caches = [worker.store.cache("shop") for worker in (plain, sealed)]
    for memory in caches[0].held.values():
        for side in ("before", "after"):
            assert len({getattr(turn_beside(cache, memory, side), "id", None) for cache in caches}) == 1


@settings(max_examples=25)
@given(st.lists(st.lists(st.sampled_from([*NOTES[50].split(), *NOTES[90].split(), "absent"]), min_size=1, max_size=3)))
def test_a_volume_finds_the_turns_that_have_all_the_words_of_a_phrase(stores, phrases):
    wanted = [words for phrase in phrases if (words := vocabulary(" ".join(phrase)))]
    cache = stores[1].store.cache("shop")
    turns = (memory for memory in cache.memories.every() if memory.id not in cache.held)
    expected = {memory.id for memory in turns if any(words <= vocabulary(memory.content) for words in wanted)}
    assert {memory.id for memory in cache.sealed_saying(wanted)} == expected


def test_a_changed_turn_is_found_as_it_is_now_and_can_be_sealed_again(sealed, monkeypatch):
    sealed.call("memory_revise", id=derived_id(3), content="Who keeps the key to the cellar?")
    sealed.call("memory_archive", id=derived_id(4))
    sealed.call("memory_archive", id=derived_id(4), restore=True)
    for _ in range(3):
        assert QUESTION not in str(sealed.search(QUESTION))
        assert found(sealed, "the cellar's key").count(derived_id(3)) == 1
        assert found(sealed, "山茶花算法 Camellia audit")[0] == derived_id(4)
        assert sealed.call("list", state="any")["total"] == len(NOTES)
        monkeypatch.setattr(sealing, "MOST_CACHED", 2)
        monkeypatch.setattr(sealing, "LEFT_CACHED", 0)
        sealed.restart()
        sealed.store.cache("shop")
        sealed.drain()
    assert derived_id(3) not in sealed.store.cache("shop").held


def test_importing_again_adds_nothing_and_an_undo_needs_no_embedding(sealed, monkeypatch):
    take_in(sealed, [turn(number, id=new_id()) for number in range(20)], run="second")
    assert len(sealed.memories()) == len(NOTES)
    monkeypatch.setattr(sealed.models, "embed_document", None)
    sealed.call("undo", id="first")
    assert (sealed.call("list")["total"], found(sealed, QUESTION)) == (0, [])
    assert found(sealed, QUESTION, includeArchived=True)[0] == derived_id(3)


def test_a_merge_and_a_move_in_the_catalog_take_the_sealed_turns_along(sealed):
    sealed.call("catalog_move", former=["Lockers"], path=["Cellar"])
    assert {memory.path for memory in sealed.memories()} == {(), ("Cellar",), ("Cellar", "Keys")}
    sealed.writer.submit(jobs.Merge(former="shop", project="store"), new_id()).result()
    assert {memory.project for memory in sealed.memories()} == {"store"}
    assert [hit["id"] for hit in sealed.search(QUESTION, Caller(project="store"))].count(derived_id(3)) == 1


def test_a_delete_takes_the_same_and_leaves_no_word_in_a_volume(plain, sealed):
    assert term("zebra") in stored_words(sealed)
    results = []
    for worker in (plain, sealed):
        erased = worker.call("memory_delete", id=worker.save(MARKER)["id"], confirm=True)
        results.append(([memory["id"] for memory in erased["memories"][1:]], erased["trimmed"]))
        assert worker.get(derived_id(20))["content"] == "I looked it up."
    assert (results[1], results[0][0]) == (results[0], [derived_id(21)])
    assert not {term("zebra"), term("zebra-quartz-4417")} & stored_words(sealed)
    assert len(volumes.folders(sealed.table)) == 2
    assert derived_id(21) not in found(sealed, MARKER, includeArchived=True)


def test_a_delete_reaches_the_earlier_words_of_a_sealed_turn(plain, monkeypatch):
    plain.call("memory_revise", id=derived_id(20), content="I looked it up, and will not say.")
    lower_bounds(monkeypatch)
    plain.drain()
    assert derived_id(20) not in plain.store.cache("shop").held
    plain.call("memory_delete", id=derived_id(21), confirm=True)
    assert not [body for body in plain.table.values("body", "body IS NOT NULL") if "zebra" in body]
    assert term("zebra-quartz-4417") not in stored_words(plain)


def test_a_heading_goes_with_its_last_sealed_turn(sealed):
    sealed.call("memory_delete", id=derived_id(34), confirm=True)
    assert {node.path for node in sealed.table.records(Node)} == {("Lockers",)}


def test_forgetting_a_conversation_or_the_project_takes_their_sealed_turns(sealed):
    assert sealed.call("forget", session="talk-0", confirm=True)["count"] == 7
    assert term("camellia") not in stored_words(sealed)
    assert sealed.call("forget", wholeProject=True, confirm=True)["count"] == len(NOTES) - 7
    assert (sealed.memories(), volumes.folders(sealed.table), found(sealed, QUESTION)) == ([], [], [])


class Killed(BaseException):
    pass


def die(*_, **__):
    raise Killed


@pytest.mark.parametrize(("owner", "step"), [(sealing, "_next_folder"), (Table, "seal"), (sealing, "mend")])
def test_a_kill_while_sealing_loses_nothing_and_hides_nothing_from_a_delete(plain, monkeypatch, owner, step):
    lower_bounds(monkeypatch)
    plain.store.cache("shop")
    for _ in range(2):  # The second time, there may be a volume that was to grow.
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(owner, step, die)
            plain.writer.step()
        plain.restart()
        assert (plain.call("list", state="any")["total"], found(plain, QUESTION).count(derived_id(3))) == (400, 1)
        plain.writer.step()
    plain.call("memory_delete", id=derived_id(21), confirm=True)
    assert term("zebra") not in stored_words(plain)


def test_a_kill_before_the_volumes_are_cleared_shows_nothing_erased(sealed, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(sealing, "mend", die)
        sealed.call("memory_delete", id=derived_id(21), confirm=True)
    for _ in range(2):
        assert "zebra" not in str(sealed.search(MARKER, includeArchived=True))
        sealed.restart()
    sealed.drain()
    assert term("zebra") not in stored_words(sealed)


@pytest.mark.parametrize("files", ["data/*.lance", "_indices/*/*.idx", "_indices/*/*.lance"])
def test_a_damaged_volume_is_reported_and_only_its_turns_are_indexed_again(sealed, files):
    damaged = next(folder for folder in volumes.folders(sealed.table) if any(folder.glob("_indices/*/*.idx")))
    sound = set(volumes.folders(sealed.table)) - {damaged}
    for file in damaged.glob(files):
        file.write_bytes(b"")
    with pytest.raises(Fault, match="doctor --fix"):
        sealed.search(QUESTION)
    assert not repair.is_whole(sealed.home)
    repair.repair_table(sealed.home)
    sealed.restart()
    assert sealed.call("list", state="any")["total"] == len(NOTES)
    sealed.drain()
    assert (found(sealed, QUESTION)[0], repair.is_whole(sealed.home)) == (derived_id(3), True)
    assert set(volumes.folders(sealed.table)) == sound


def test_a_volume_that_is_older_than_the_table_is_reported_and_hides_no_turn(plain, monkeypatch, tmp_path):
    lower_bounds(monkeypatch)
    plain.store.cache("shop")
    plain.writer.step()
    shutil.copytree(plain.table.volumes, tmp_path / "early")
    plain.writer.step()
    shutil.rmtree(plain.table.volumes)
    shutil.copytree(tmp_path / "early", plain.table.volumes)
    plain.restart()
    with pytest.raises(Fault, match="doctor --fix"):
        plain.call("list")
    assert not repair.is_whole(plain.home)
    repair.repair_table(plain.home)
    assert plain.call("list", state="any")["total"] == len(NOTES)


@pytest.mark.parametrize(("owner", "step"), [(sealing, "_next_folder"), (sealing, "version_id"), (Table, "seal")])
def test_a_failure_to_seal_holds_up_no_job_and_hides_nothing_from_a_delete(plain, monkeypatch, owner, step):
    plain.call("memory_revise", id=derived_id(70), content="The cellar's key is with Wombat.")
    lower_bounds(monkeypatch)
    plain.writer.step()
    monkeypatch.setattr(owner, step, full_disk := mock.Mock(side_effect=OSError("No space left on device")))
    for text in ("We deploy on Fridays", "The shop runs on port 8443"):
        plain.save(text)
    assert (full_disk.call_count, volumes.folders(plain.table, "partial")) == (1, [])
    plain.call("memory_delete", id=derived_id(70), confirm=True)
    assert (term("wombat") in stored_words(plain), found(plain, QUESTION)[0]) == (False, derived_id(3))


def test_a_turn_is_captured_when_all_of_a_volume_has_expired(worker, monkeypatch):
    lower_bounds(monkeypatch)
    take_in(worker, (turn(number, expires_at=now() - timedelta(1)) for number in range(70)))
    assert worker.store.cache("shop").volumes
    assert worker.get(worker.capture("Why does the walrus importer crash?", "It read a closed file."))


def test_work_on_many_sealed_turns_takes_few_queries_and_no_embedding(sealed, monkeypatch):
    lower_bounds(monkeypatch)
    monkeypatch.setattr(sealed.models, "embed_document", None)
    with mock.patch.object(Volume, "_take", autospec=True, side_effect=Volume._take) as take:
        monkeypatch.setattr("pipeline.store.volume._KEPT_AT_HAND", 0)
        sealed.writer.submit(jobs.Merge(former="shop", project="store"), new_id()).result()
        sealed.drain()
        sealed.call("undo", id=sealed.get(derived_id(3))["history"][-1]["entry"])
        sealed.drain()
        sealed.call("forget", wholeProject=True, confirm=True)
    assert (take.call_count < 60, sealed.memories()) == (True, [])


def test_a_reader_gets_no_cache_that_was_dropped_while_it_waited(sealed, monkeypatch):
    def cache_then_drop(project):
        monkeypatch.undo()
        cache = sealed.store.cache(project)
        sealed.store.drop_caches()
        return cache

    monkeypatch.setattr(sealed.store, "cache", cache_then_drop)
    with sealed.store.reading(["shop"]) as caches:
        assert caches == sealed.store.loaded()


def test_another_thread_finds_a_turn_in_the_midst_of_its_sealing(plain, monkeypatch):
    lower_bounds(monkeypatch)
    cache, lookups = plain.store.cache("shop"), []
    remove = cache.remove

    def remove_and_look(ids):
        remove(ids)
        lookups.append(reader.submit(plain.store.held, derived_id(3)))
        wait(lookups, timeout=0.1)  # It must not end before the sealing has, however long that takes.

    monkeypatch.setattr(cache, "remove", remove_and_look)
    with ThreadPoolExecutor(1) as reader:
        plain.writer.step()
    assert lookups[0].result().content == QUESTION


def test_after_a_change_of_model_keywords_find_the_turns_until_they_are_embedded_again(sealed, monkeypatch):
    monkeypatch.setattr("tests.support.worker.CHUNKING", "next")
    lower_bounds(monkeypatch)
    sealed.restart()
    assert found(sealed, QUESTION)[0] == derived_id(3)
    sealed.drain()
    sealing.mend(sealed.store)
    cache = sealed.store.cache("shop")
    assert (len(cache.held) <= 60, len(cache.memories)) == (True, len(NOTES))
    assert np.all([volume.is_comparable for volume in cache.volumes])
    assert len(volumes.folders(sealed.table)) == len(cache.volumes)
    assert found(sealed, "旧备份用的是哪种加密算法？")[0] == derived_id(3)


def test_the_projects_used_longest_ago_leave_the_cache_and_come_back(worker, monkeypatch):
    worker.home.config.write_text("cachedMemories = 2")
    worker.restart()
    for project in "abcd":
        worker.save(f"Locker {project} is in the hall", Caller(project=project))
    worker.drain()
    assert worker.store.is_loaded("abcd")  # All were used a moment ago.
    worker.search("locker", Caller(project="a"))
    worker.call("projects")
    worker.save("The hall is on the first floor", Caller(project="b"))
    worker.drain()
    monkeypatch.setattr(store, "IN_USE_SECONDS", 0)
    worker.drain()
    assert {cache.project for cache in worker.store.loaded()} <= {"b", "*"}
    assert worker.store.count_by_project() == {"a": 1, "b": 2, "c": 1, "d": 1}
    assert [hit["summary"] for hit in worker.search("locker", Caller(project="c"))] == ["Locker c is in the hall"]


def test_the_turns_of_a_migrated_store_are_sealed_and_stay_as_they_were(tmp_path, models, monkeypatch):
    home = unpack("format-1-used", tmp_path / "home")
    migrate.open_table(home, "")
    worker = InProcessWorker(home.root, models)
    worker.drain()
    before = {memory.id: memory for memory in worker.memories()}
    monkeypatch.setattr(sealing, "MOST_CACHED", 0)
    monkeypatch.setattr(sealing, "LEFT_CACHED", 0)
    caches = list(map(worker.store.cache, worker.store.count_by_project()))
    worker.drain()
    assert any(cache.volumes for cache in caches)
    assert {memory.id: memory for cache in caches for memory in cache.memories.every()} == before


def test_a_store_without_its_volumes_has_every_turn(sealed):
    shutil.rmtree(sealed.table.volumes)
    assert (sealed.call("list", state="any")["total"], repair.is_whole(sealed.home)) == (len(NOTES), True)
    sealed.call("memory_delete", id=derived_id(21), confirm=True)
    sealed.drain()
    assert (found(sealed, QUESTION)[0], "zebra" in str(sealed.memories())) == (derived_id(3), False)
