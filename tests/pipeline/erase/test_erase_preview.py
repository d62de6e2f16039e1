"""A delete takes what its preview lists, and nothing else."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.domain.records import new_id
from pipeline.erase.trimming import is_intact
from pipeline.errors import Fault
from pipeline.home import back_up
from pipeline.language.text_matcher import TextMatcher
from pipeline.reconcile.admit import REPEATS_KEPT
from tests.support.exchanging import bring, export
from tests.support.queues import MAX_ATTEMPTS
from tests.support.traces import imported, traces, uncompressed  # noqa: F401 (the fixture applies here too)
from tests.support.worker import USER, model_in
from workers.hook.command import Conversation, run_command
from workers.operations import deletes

FACT = "The relay host is heron-42.internal"
CHINESE = "灰度环境的网关是 heron-42.internal"


def contents(worker):
    return {memory.id: memory.content for memory in worker.memories()}


def ids(memories):
    return {memory["id"] for memory in memories}


def repeat(worker, text=FACT, **fields):
    return worker.capture(f"Why does job {worker.turns} hang?", f"Its lock was stale. {text}. I cleared it.", **fields)


@pytest.mark.parametrize(
    ("fact", "text", "left"),
    [
        (FACT, f"It hung. {FACT.upper()}! It works now.", "It hung. It works now."),
        (FACT, "- One\n- The relay host is `heron-42.internal`\n- Three", "- One\n- Three"),
        (FACT, "First.\n\nThe relay host\nis heron-42.internal. Last.", "First.\n\nLast."),
        ("My desktop is x86_64-linux", "As your desktop is x86_64-linux, I chose gcc. Built.", "Built."),
        ("We use npm for this repo", "As you said, we do use npm for this whole repo.", ""),
        (CHINESE, "锁已经清掉。灰度环境的网关是heron-42.internal。任务恢复了。", "锁已经清掉。任务恢复了。"),
        ("我的笔记本是 M2 芯片", "你的笔记本是M2芯片，所以要换镜像。已经换好。", "已经换好。"),
        (
            "The gate code is 7731. It changes every spring.",
            "The gate code is 7731. Use the back door.",
            "Use the back door.",
        ),
        ("8080", "Which port? 8080.", "Which port?"),
    ],
)
def test_a_sentence_that_repeats_the_text_goes_and_the_rest_stays(fact, text, left):
    assert TextMatcher([fact]).split(text)[0] == left


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        ("My desktop is x86_64-linux", "The wheel for x86_64-linux was missing, so I built it."),
        ("The old log bucket is in ap-south-1", "The queue is in ap-south-1, and the old client missed that."),
        ("The log bucket is in ap-south-1", "The new log bucket is in ap-south-1."),
        ("The log bucket is in ap-south-1", "The log bucket is in ap-south-1-b."),
        ("We use npm for this repo", "We don't use npm for this repo any more."),
        ("We use npm for this repo", "We use yarn, since npm is too slow for this repo."),
        ("Deploy on Fridays", "Never deploy on Fridays."),
        ("周五可以发布", "不是周五可以发布，是周四。"),
        ("先迁移数据库再部署", "原因是脚本先部署，再迁移数据库，导致锁表。"),
        (CHINESE, "heron-42.internal 的证书过期了，已经续上。"),
        ("8080", "The proxy on 8080 was down."),
    ],
)
def test_sharing_a_name_or_some_words_is_not_being_a_copy(fact, text):
    assert TextMatcher([fact]).split(text) == (text, [])


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([FACT, CHINESE, "Ping heron-42.internal", "缓存已清空"]),
            st.sampled_from([". ", "。", "\n", "!\n\n"]),
        )
    )
)
def test_exactly_the_copies_leave_a_text(said):
    matcher = TextMatcher([FACT, CHINESE])
    left, lost = matcher.split("".join(sentence + end for sentence, end in said))
    others = "".join(sentence + end for sentence, end in said if sentence not in (FACT, CHINESE))
    assert "".join(left.split()) == "".join(others.split())
    assert len(lost) == sum(sentence in (FACT, CHINESE) for sentence, _ in said)


@pytest.mark.parametrize("seed", range(4))
def test_the_effect_equals_the_preview(worker, seed):
    rng, text = random.Random(seed), (FACT, CHINESE)[seed % 2]
    target = worker.save(text, scope=rng.choice(["global", "project"]))["id"]

    def work(turns):
        for _ in range(turns):
            said = rng.sample([text, "I restarted heron-42.internal", "缓存已经清空", f"Step {worker.turns} ran"], 2)
            request = rng.choice([f"Look into alarm {worker.turns}", text])
            worker.capture(request, ". ".join(said), project=rng.choice(["shop", "blog"]))

    work(8)
    whole = worker.call("memory_delete", id=target)
    spare = [one for one in sorted(ids(whole["memories"] + whole["trimmed"]) - {target}) if rng.random() < 0.3]
    preview = worker.call("memory_delete", id=target, spare=spare)
    work(3)
    before = contents(worker)
    result = worker.call("memory_delete", id=target, confirm=True)
    worker.restart()
    after = contents(worker)
    assert before.keys() - after.keys() == ids(preview["memories"]) == ids(result["memories"])
    assert {one for one in after if after[one] != before[one]} == ids(preview["trimmed"]) == ids(result["trimmed"])
    assert not ids(preview["memories"] + preview["trimmed"]) & set(spare)
    assert not any(text in after[one] for one in ids(preview["trimmed"]))


def test_the_user_sees_other_projects_and_a_model_only_their_count(worker):
    target = worker.save(FACT, scope="global")["id"]
    theirs = repeat(worker, project="blog")
    naming = worker.capture("Why is mail late?", "The disk of heron-42.internal was full.", project="blog")
    for caller in (model_in(), Caller(project="shop", role="mcp")):
        preview = worker.call("memory_delete", caller, id=target)
        assert (preview["trimmedCount"], preview["trimmed"], "blog" in json.dumps(preview)) == (1, [], False)
    assert ids(worker.call("memory_delete", id=target)["trimmed"]) == {theirs}
    worker.call("memory_delete", id=target, confirm=True)
    assert contents(worker)[theirs].endswith("Result: Its lock was stale. I cleared it.")
    assert "heron-42" in contents(worker)[naming]


def test_a_trimmed_turn_loses_the_sentence_in_its_versions_repeats_and_chunks(worker):
    target = worker.save(FACT)["id"]
    result = f"{'The pool was too small, so I made it larger. ' * 12}{FACT}, as the runbook says at some length."
    job = imported(result, result, f"Once more. {result}")
    memories = tuple(replace(memory, session=f"talk-{number}") for number, memory in enumerate(job.memories))
    worker.writer.submit(replace(job, memories=memories), new_id())
    [turn] = [memory.id for memory in worker.memories("episode") if memory.repeats]
    worker.call("memory_revise", id=turn, title="The pool")
    seen = worker.store.find(turn)
    worker.call("memory_delete", id=target, confirm=True)
    assert traces(worker, [b"heron-42"]) == set()
    assert len(worker.get(turn)["repeats"]) == len(worker.table.ids(record="chunk", memory_id=turn)) == 1
    assert turn in ids(worker.search("small pool"))
    assert not is_intact(seen, worker.store.find(turn))


def test_a_source_turn_loses_the_fact_in_other_words_too(worker):
    worker.save(FACT, model_in(turn=1))
    [target] = worker.memories()
    turn = worker.capture(
        "Find the relay, and mend the cron job", "heron-42.internal is our relay. The job had a typo."
    )
    worker.call("memory_delete", id=target.id, confirm=True)
    assert contents(worker)[turn].endswith("Result: The job had a typo.")


@pytest.mark.parametrize(
    ("gone", "kept"),
    [
        ("We always use pnpm in the billing repository.", "We always use vitest in the billing repository."),
        ("我们的测试环境统一用 MySQL。", "我们的测试环境统一用 Redis。"),
    ],
)
def test_a_source_turn_keeps_a_like_sentence_about_something_else(gone, kept):
    assert TextMatcher([gone]).split(f"{gone} {kept}", paraphrases=True) == (kept, [gone])


def test_another_fact_loses_only_a_sentence_that_is_the_text_alone(worker):
    longer = worker.save(f"Backups run nightly. {FACT}. Ask Mina for access.", key=None)["id"]
    narrower = worker.save(f"{FACT} only during the migration")["id"]
    worker.call("memory_revise", id=(target := worker.save("Tea is at four")["id"]), content=FACT)
    worker.call("memory_delete", id=target, confirm=True)
    assert contents(worker) == {
        longer: "Backups run nightly. Ask Mina for access.",
        narrower: f"{FACT} only during the migration",
    }


def test_a_queued_turn_loses_the_sentence_and_another_projects_is_left(worker):
    target = worker.save(FACT)["id"]
    for project in ("shop", "blog"):
        worker.queue.enqueue(worker.turn("Why does mail hang?", f"A lock was stale. {FACT}.", project=project))
    worker.queue.storage.sql(f"update task set state = 'failed', attempts = {MAX_ATTEMPTS}", commit=True)
    worker.call("memory_delete", id=target, confirm=True)
    worker.queue.retry(None)
    worker.drain()
    assert {m.project: m.content.partition("Result: ")[2] for m in worker.memories()} == {
        "shop": "A lock was stale.",
        "blog": f"A lock was stale. {FACT}.",
    }


def test_what_came_after_the_confirmed_preview_stays_and_is_reported(worker):
    target = worker.save(FACT)["id"]
    preview = worker.call("memory_delete", id=target)["preview"]
    late, export = repeat(worker), Path(worker.call("export", format="json")["path"])
    worker.call("memory_delete", id=target)
    worker.restart()
    with pytest.raises(Fault, match="preview is unknown"):
        worker.call("memory_delete", id=target, confirm=True, preview="another")
    result = worker.call("memory_delete", id=target, confirm=True, preview=preview)
    assert (FACT in contents(worker)[late], export.exists(), ids(result["derived"])) == (True, True, {late})
    assert export.name in result["notes"][-1]


def test_a_memory_that_was_reworded_after_the_preview_is_not_erased(worker):
    target = worker.save(FACT)["id"]
    worker.call("memory_delete", id=target)
    worker.call("memory_revise", id=target, content=CHINESE)
    with pytest.raises(Fault, match="since the preview"):
        worker.call("memory_delete", id=target, confirm=True)


@pytest.mark.parametrize("whole", [{"session": "talk"}, {"wholeProject": True}])
def test_forgetting_leaves_what_is_spared_or_came_later_with_its_history(worker, whole):
    gone, spared = repeat(worker), repeat(worker)
    worker.call("forget", spare=[spared[:8]], **whole)
    late = repeat(worker)
    assert ids(worker.call("forget", confirm=True, **whole)["memories"]) == {gone}
    assert contents(worker).keys() == {spared, late}
    assert worker.get(spared)["history"]
    assert worker.call("forget", confirm=True, **whole)["count"] == 2


def test_neither_the_target_nor_a_mistyped_item_can_be_spared(worker):
    target = worker.save(FACT)["id"]
    for spare in (target, new_id()):
        with pytest.raises(Fault, match="cannot be spared"):
            worker.call("memory_delete", id=target, confirm=True, spare=[spare])
    assert target in contents(worker)


def test_a_long_preview_comes_in_pages(worker, monkeypatch):
    monkeypatch.setattr(deletes, "LISTED_FOR_USER", 2)
    target, turns = worker.save(FACT)["id"], {repeat(worker) for _ in range(3)}
    first = worker.call("memory_delete", id=target)
    second = worker.call("memory_delete", id=target, offset=first["nextOffset"])
    assert (len(first["trimmed"]), ids(first["trimmed"] + second["trimmed"]), second["nextOffset"]) == (2, turns, None)


@pytest.mark.parametrize("linked", [False, True])
def test_only_our_own_files_that_can_hold_the_text_go(worker, tmp_path, linked):
    home = worker.home
    for folder in (home.exports, home.backups) if linked else ():
        (tmp_path / f"linked-{folder.name}").mkdir()
        folder.symlink_to(tmp_path / f"linked-{folder.name}")
    earlier = Path(worker.call("export", format="json")["path"])
    target = worker.save(FACT)["id"]
    *exports, spared = (Path(worker.call("export", format=form)["path"]) for form in ("json", "markdown", "json"))
    backup = back_up(home, "damaged-store", home.table)
    theirs = [home.exports / "mine.json", home.backups / "partial" / "thesis.txt", backup / "why.txt"]
    for file in theirs:
        file.parent.mkdir(exist_ok=True)
        file.write_text(FACT)
    listed = worker.call("memory_delete", id=target, spare=[spared.name])["files"]
    assert {home.root / name for name in listed} == {*exports, backup}
    assert worker.call("memory_delete", id=target, confirm=True, spare=[spared.name])["files"] == listed
    assert all(file.exists() for file in (*theirs, earlier, spared))
    assert not any(file.exists() for file in (*exports, backup / "store"))
    assert worker.save("Tea is at four")["outcome"] == "created"


def test_a_file_that_cannot_be_removed_is_named_and_blocks_no_write(worker, monkeypatch):
    target = worker.save(FACT)["id"]
    export, unlink = Path(worker.call("export", format="json")["path"]), Path.unlink

    def in_use(path, **options):
        if path == export:
            raise PermissionError
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", in_use)
    result = worker.call("memory_delete", id=target, confirm=True)
    assert (result["files"], f"{export.name} in the data folder could not" in result["notes"][0]) == ([], True)
    assert worker.save("Tea is at four")["outcome"] == "created"


def test_the_forget_command_lists_everything_and_spares_what_it_is_told_to(worker):
    class Client:
        def call(self, name, arguments, caller):
            return worker.call(name, caller, **arguments)

    here = Conversation("talk", False, USER, Client(), worker.service.activity)
    target = worker.save(FACT, scope="global")["id"][:8]
    spared, trimmed = repeat(worker), repeat(worker, project="blog")
    export = Path(worker.call("export", format="json")["path"])
    shown = run_command(f"forget {target}", here)
    assert all(item in shown for item in (spared[:8], trimmed[:8], "(blog)", export.name))
    last = run_command(f"forget {target} spare {spared[:8]}", here).splitlines()[-1]
    assert "Erased" in run_command(last.partition("/memory ")[2], here)
    assert [one for one, content in contents(worker).items() if FACT in content] == [spared]


def test_forgetting_a_conversation_reaches_a_repeat_that_later_ones_have_pushed_out(worker):
    kept = worker.save("We deploy with Ansible on Fridays")["id"]
    worker.capture("We deploy with Ansible on Fridays!", session="private", keep=False)
    for _ in range(REPEATS_KEPT):
        worker.capture("We deploy with Ansible on Fridays.", keep=False)
    assert ids(worker.call("forget", session="private", confirm=True)["trimmed"]) == {kept}
    assert traces(worker, [b"Fridays!"]) == set()


def test_an_older_backup_does_not_bring_a_trimmed_sentence_back(worker, tmp_path):
    target, turn = worker.save(FACT)["id"], repeat(worker)
    backup = export(worker, tmp_path / "backup.json")
    worker.call("memory_archive", id=turn)
    worker.call("memory_delete", id=target, confirm=True)
    bring(worker, backup)
    assert not any(FACT in content for content in contents(worker).values())


def test_the_delete_command_shows_what_is_trimmed_and_spares_what_it_is_told_to(product):
    product.load([{"content": f"{job}卡住了。{CHINESE}。", "kind": "episode"} for job in ("邮件", "报表")])
    [spared] = [memory["id"][:8] for memory in product.memories() if "邮件" in memory["content"]]
    shown = product.cli("delete", product.json("save", CHINESE)["id"], "--spare", spared, input="y\n")
    assert ("To be trimmed: 1" in shown, spared in shown) == (True, False)
    assert {memory["content"] for memory in product.memories()} == {f"邮件卡住了。{CHINESE}。", "报表卡住了。"}
