"""`data/dsh-logs` has logs that DSH 0.1.5rc1 (v3) and 0.2.1rc2 (v4) wrote against a scripted model.

Their frames and events are DSH's. The folder's name was replaced, and DSH's own prompts and tool schemas were cut out.
"""

import json
import shutil
from datetime import datetime, timedelta

import pytest
import zstandard
from msgspec.structs import replace

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.domain.jobs import Backfill, Erase
from pipeline.domain.records import new_id, now
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.settings import Settings
from tests.support.paths import DATA
from workers.hosts.backfill import Conversation, candidates, find_conversations
from workers.hosts.dsh.options import settings_in_dsh
from workers.hosts.history import dsh_logs

LOGS = DATA / "dsh-logs"
FIRST = [("first", turn) for turn in (1, 2, 3, 4)]


class History:
    def __init__(self, root, version):
        self.dsh, self.activity = root / "dsh", Activity(Home(root))
        self.folder = shutil.copytree(LOGS / version, self.dsh / "sessions" / "--srv-shop--")
        self.first = next((self.folder / "first").iterdir())

    def read(self, deleted=(), **settings):
        """The turns, and the faults and reasons for leaving a conversation out."""
        settings, found = Settings(**settings), []
        for each in find_conversations(
            dsh_logs(self.dsh), settings, self.activity, lambda folder: Caller(project=folder.name)
        ):
            is_read = isinstance(each, Conversation)
            found += candidates(each, settings, lambda ids: bool(ids & set(deleted))) if is_read else [each]
        told = [str(each) for each in found if isinstance(each, str | Fault)]
        return [each.capture for each in found if not isinstance(each, str | Fault) and each.capture], told

    def events(self):
        with zstandard.ZstdDecompressor().stream_reader(self.first.read_bytes(), read_across_frames=True) as log:
            return [json.loads(line) for line in log.read().splitlines()]

    def rewrite(self, events):
        self.first.write_bytes(b"".join(zstandard.compress(f"{json.dumps(event)}\n".encode()) for event in events))


@pytest.fixture(params=["v3", "v4"])
def history(request, tmp_path):
    return History(tmp_path, request.param)


def own(turns):
    return [(turn.session, turn.turn) for turn in turns if turn.session == "first"]


def take(worker, turns):
    return worker.writer.submit(Backfill(run=new_id(), turns=tuple(turns)), new_id()).result()


def test_real_logs_give_each_turn_once_redacted_and_no_subagents(history):
    turns, told = history.read()
    assert (own(turns), told) == (FIRST, ["subagent"])
    assert (turns[0].project, turns[0].request) == ("shop", "Why does the nightly export fail?")
    assert "replica" in turns[0].result and turns[1].statements and "hunter2" not in repr(turns)
    forked = [(5, "Why is the build cache never hit?")] if (history.folder / "fork").exists() else []
    assert [(turn.turn, turn.request) for turn in turns[4:]] == forked


def test_a_log_torn_anywhere_gives_the_turns_before_the_tear(history):
    whole, seen = history.first.read_bytes(), set()
    for size in range(0, len(whole), 149):
        history.first.write_bytes(whole[:size])
        turns, told = history.read()
        assert told == ["subagent"] and own(turns) == FIRST[: len(own(turns))]
        seen.add(len(own(turns)))
    assert seen >= {0, 1, 2, 3}


def test_damage_and_unknown_versions_are_named_and_the_rest_is_read(history):
    events = history.events()
    history.first.write_bytes(history.first.read_bytes() + b"no frame at all")
    turns, told = history.read()
    assert own(turns) == FIRST and f"{history.first.name}, line {len(events) + 1}: the file is damaged" in told[0]
    history.rewrite([*events[:3], [], {"type": "turn/start"}, *events[3:]])
    turns, told = history.read()
    assert own(turns) == FIRST and ["line 4" in told[0], "line 5" in told[1]] == [True, True]
    history.rewrite([events[0] | {"version": 5}, *events[1:]])
    assert "version 5" in history.read()[1][0]


def test_the_highest_version_counts_compressed_or_not(history):
    history.first.with_suffix("").write_text("".join(f"{json.dumps(event)}\n" for event in history.events()))
    history.first.rename(history.first.with_name("session.v2.jsonl.zstd"))
    assert own(history.read()[0]) == FIRST


@pytest.mark.parametrize(("age", "taken"), [(timedelta(minutes=1), 1), (timedelta(days=2), 2)])
def test_a_turn_with_no_end_is_taken_only_once_it_cannot_be_running(history, age, taken):
    events = history.events()
    end = [number for number, event in enumerate(events) if event["type"] == "turn/end"][1]
    history.rewrite(event | {"time": (now() - age).timestamp() * 1000} for event in events[:end])
    assert own(history.read()[0]) == FIRST[:taken]


@pytest.mark.parametrize("hidden_now", [True, False])
def test_a_conversation_that_was_ever_incognito_stays_out_with_its_forks(history, hidden_now):
    history.activity.set_incognito("first", hidden_now)
    turns, told = history.read()
    assert not turns and "incognito" in told


def test_an_excluded_project_stays_out(history):
    turns, told = history.read(exclude_projects=("shop",))
    assert not turns and "excluded" in told


def test_turns_after_the_model_saw_a_memory_that_is_now_deleted_stay_out(history):
    events, memory = history.events(), new_id()
    third = [number for number, event in enumerate(events) if event["type"] == "turn/start"][2] + 1
    recalled = {"content": [], "source": {"kind": "plugin:evolving-memory", "memories": [{"id": memory}]}}
    history.rewrite([*events[:third], {"type": "user/message", "data": recalled}, *events[third:]])
    assert (own(history.read()[0]), own(history.read([memory])[0])) == (FIRST, FIRST[:2])


@pytest.mark.parametrize("erased", ["fact", "session", "project"])
def test_repeating_doubles_nothing_and_brings_nothing_deleted_back(worker, tmp_path, erased):
    turns = [replace(turn, said_at=now() - timedelta(400)) for turn in History(tmp_path, "v3").read()[0]]
    assert [take(worker, turns[:2]), take(worker, turns)] == [{"kept": 2}, {"unchanged": 2, "kept": 2}]
    assert all(memory.expires_at > now() + timedelta(179) for memory in worker.memories("episode"))
    target = {
        "fact": {"id": worker.memories("fact")[0].id},
        "session": {"session": "first"},
        "project": {"project": "shop"},
    }
    worker.writer.submit(Erase(**target[erased]), new_id()).result()
    assert take(worker, turns) == {"unchanged": 4}
    assert "pnpm" not in repr(worker.memories())


def test_an_old_statement_never_retires_a_newer_one(worker):
    worker.capture("We use yarn to install packages in this project.", "Understood.")
    [newer] = worker.active_facts()
    old = worker.turn("We moved from yarn to pnpm to install packages.", "Understood.", said_at=now() - timedelta(300))
    assert old.statements and take(worker, [old]) == {"kept": 1}
    assert newer in worker.active_facts()


def test_the_command_previews_then_remembers_and_spends_tokens_only_when_asked(product):
    history = History(product.root, "v4")
    product.env["EVOLVING_MEMORY_PROJECT"] = "the-working-folders"
    preview = product.json("backfill", "--dry-run")
    [(project, counts)] = preview["projects"].items()
    assert project.endswith("/srv/shop") and counts == {"conversations": 2, "turns": 5, "new": 5}
    assert not product.memories() and not product.json("backfill", "--project", "other")["projects"]
    fork = (history.folder / "fork").rename(product.root / "fork")
    shown = product.cli("backfill")
    assert shown.index(project) < shown.index("Turns remembered: 4")
    assert product.json("queue", "status")["waiting"] == 0
    fork.rename(history.folder / "fork")
    done = product.json("backfill", "--distill")
    assert (done["kept"], product.json("queue", "status")["waiting"]) == (1, 1)
    assert "Nothing is new" in product.cli("backfill")
    assert "replica" in product.cli("search", "nightly export", "--project", project, "--json")
    product.cli("undo", done["run"][:8])
    episodes = [memory for memory in product.memories() if memory["kind"] == "episode"]
    assert [memory["state"] for memory in episodes] == ["active"] * 4 + ["archived"]
    assert datetime.fromisoformat(episodes[0]["expiresAt"]) > now() + timedelta(179)


def test_an_aborted_turn_waits_for_the_model_once_and_an_earlier_delete_is_pointed_out(product):
    history = History(product.root, "v3")
    events = history.events()
    next(event for event in events if event["type"] == "turn/end")["data"]["reason"] = {"kind": "aborted"}
    history.rewrite(events)
    saved = product.tool("memory_save", content="The vault marker is zebra-quartz", scope="global")
    product.tool("memory_delete", id=saved["id"], confirm=True)
    done = product.json("backfill", "--distill")
    assert (done["kept"], done["distilling"], done["turnsBeforeDelete"]) == (3, 4, 3)
    assert product.json("backfill", "--distill")["distilling"] == 0


def test_a_turn_that_was_kept_out_stays_out_and_so_do_forks(history):
    history.activity.keep_out("first", 2)
    assert [(turn.session, turn.turn) for turn in history.read()[0]] == [FIRST[0], *FIRST[2:]]


@pytest.mark.parametrize(
    ("said", "kept"), [("Off the record: the replica", FIRST[1:]), ("<private>the replica</private> Why", FIRST)]
)
def test_what_was_said_in_private_stays_out(history, said, kept):
    history.rewrite(
        json.loads(json.dumps(history.events()).replace("Why does the nightly", f"{said} does the nightly"))
    )
    turns = history.read()[0]
    assert own(turns) == kept and "replica" not in repr([turn for turn in turns if turn.session == "first"])


@pytest.mark.parametrize("file", ["cordis.patch.yml", "profiles/web/cordis.patch.yml"])
def test_the_plugins_options_are_read_from_dshs_patch_files(tmp_path, file):
    def settings(row):
        (tmp_path / "dsh" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "dsh" / file).write_text(f"- insert: [{{id: evolving-memory}}]\n- {{id: evolving-memory, {row}}}")
        return settings_in_dsh(Home(tmp_path))

    for row in ("disabled: true", "config: {enabled: false}", "config: {autoCapture: false}", "config: {mode: 'off'}"):
        assert not settings(row).captures
    found = settings("config: {excludeProjects: ['/srv'], recallLimit: !!js '1 + 1'}")
    assert (found.captures, found.exclude_projects) == (True, ("/srv",))
    with pytest.raises(Fault, match="`enabled`"):
        settings("config: {enabled: !!js 'process.env.A'}")
