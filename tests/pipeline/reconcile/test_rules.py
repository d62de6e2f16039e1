"""The rules by which memories are kept true: keys, the 0.15 margin, whose word counts, conflicts and undo."""

from datetime import timedelta

import pytest

from pipeline.caller import Caller
from pipeline.domain.records import now
from pipeline.errors import Fault
from tests.support.worker import model_in


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [(0.55, 0.7, "replaced"), (0.55, 0.69, "conflict"), (0.9, 0.9, "conflict"), (0.9, 0.5, "conflict")],
)
def test_a_new_value_for_a_key_replaces_only_with_the_margin(worker, first, second, outcome):
    old = worker.save("The cache lives in Redis", key="cache", confidence=first)
    new = worker.save("Memcached holds the cache", key="cache", confidence=second)
    assert new["outcome"] == outcome
    assert worker.get(old["id"])["state"] == ("superseded" if outcome == "replaced" else "active")
    assert [c["id"] for c in worker.call("memory_conflicts")["conflicts"]] == [new["conflictId"]] * (
        outcome == "conflict"
    )


def test_a_fold_keeps_the_wording_the_higher_confidence_and_the_later_expiry(worker):
    first = worker.save("CI uses Python 3.12", confidence=0.95, expiresAt="2090-01-01")
    second = worker.save("CI  uses Python 3.12.", confidence=0.6, expiresAt="2091-06-01")
    assert second == {"id": first["id"], "outcome": "duplicate", "conflictId": None}
    memory = worker.get(first["id"])
    assert (memory["confidence"], memory["expiresAt"][:4]) == (0.95, "2091")
    assert [repeat["content"] for repeat in memory["repeats"]] == ["CI  uses Python 3.12."]


def test_undoing_a_fold_makes_the_duplicate_a_memory_of_its_own(worker):
    first = worker.save("CI uses Python 3.12", confidence=0.6)
    worker.save("CI uses Python 3.12!", confidence=0.9)
    worker.call("undo", id=worker.get(first["id"])["entry"][:8])
    assert worker.active_facts() == {"CI uses Python 3.12", "CI uses Python 3.12!"}
    assert (worker.get(first["id"])["confidence"], worker.get(first["id"])["repeats"]) == (0.6, [])


def test_only_current_facts_of_the_same_scope_are_compared(worker):
    text = "CI uses Python 3.12"
    worker.save(text, scope="global")
    worker.save(text, Caller(project="other"))
    worker.save(text, expiresAt="2020-01-01")
    worker.call("memory_archive", id=worker.save(text)["id"])
    assert worker.save(text)["outcome"] == "created"


def test_another_subject_is_neither_a_duplicate_nor_a_conflict(worker):
    worker.save("Staging listens on 8080")
    assert worker.save("Production listens on 8443")["outcome"] == "created"
    assert len(worker.active_facts()) == 2


def test_a_correction_supersedes_and_can_be_restored(worker):
    tabs = worker.save("I prefer tabs")
    spaces = worker.save("I no longer want tabs, use spaces")
    assert spaces["outcome"] == "replaced"
    assert worker.get(spaces["id"])["history"][0]["replaced"] == [{"id": tabs["id"], "content": "I prefer tabs"}]
    assert [hit["id"] for hit in worker.search("tabs or spaces")] == [spaces["id"]]
    worker.call("memory_archive", id=tabs["id"], restore=True)
    assert worker.active_facts() == {"I prefer tabs"}


def test_the_assistant_cannot_overrule_the_user(worker):
    worker.capture("Never force-push main.", "Understood.")
    [rule] = worker.memories("fact")
    worker.capture("Get the rebased branch onto the remote", "I force-pushed main and it worked.")
    assert worker.save("Force-push main, it works", model_in(), confidence=1)["outcome"] in ("created", "conflict")
    revised = worker.call("memory_revise", model_in(), id=rule.id, content="Always force-push main.")
    assert revised["conflictId"]
    assert (revised["content"], revised["state"], revised["standing"]) == ("Never force-push main.", "active", True)


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        ("We use npm.", "We moved to pnpm.", "how do I install?"),
        ("我们用 npm。", "我们改用 pnpm 了。", "怎么安装依赖？"),
    ],
)
def test_only_the_newer_statement_is_recalled(worker, old, new, question):
    worker.capture(old, "Noted, I will run npm install.", said_at=now() - timedelta(30))
    worker.capture(new, "Noted, I will run pnpm install.", session="later")
    assert worker.active_facts() == {new}
    text = worker.recall(question)
    assert "pnpm" in text
    assert f"{now().astimezone():%Y-%m-%d}" in text
    assert "npm" not in text.replace("pnpm", "")


def test_newer_means_said_later_not_processed_later(worker):
    worker.capture("We moved from npm to pnpm.", "Noted.")
    worker.capture("We use npm.", "Noted.", said_at=now() - timedelta(30), session="old")
    assert worker.active_facts() == {"We moved from npm to pnpm."}


def test_a_models_call_is_the_users_only_with_their_words(worker):
    talk = model_in(said="Please remember: always answer in Chinese, everywhere.")
    own = worker.get(worker.save("Always run the linter", talk, confidence=1, quote="run the linter")["id"])
    assert (own["speaker"], own["confidence"], own["standing"]) == ("assistant", 0.8, False)
    quoted = worker.get(worker.save("Always answer in Chinese", talk, quote="always answer in Chinese")["id"])
    assert (quoted["speaker"], quoted["standing"]) == ("user", True)
    with pytest.raises(Fault, match="quote"):
        worker.call("memory_archive", talk, id=quoted["id"])


def test_the_assistant_only_opens_a_conflict_against_even_a_doubtful_user(worker):
    worker.save("The port is 8080", key="port", confidence=0.3)
    conflict = worker.save("The port is 9090", model_in(), key="port")["conflictId"]
    with pytest.raises(Fault, match="quote"):
        worker.call("memory_conflict_resolve", model_in(), conflictId=conflict, keep="new")


@pytest.mark.parametrize(
    ("choice", "left"),
    [
        ({"keep": "old"}, {"The port is 8080"}),
        ({"keep": "new"}, {"The port is 9090"}),
        ({"keep": "both"}, {"The port is 8080", "The port is 9090"}),
        ({"content": "8080 inside, 9090 outside"}, {"8080 inside, 9090 outside"}),
    ],
)
def test_a_conflict_is_recalled_with_both_sides_until_resolved(worker, choice, left):
    worker.save("The port is 8080", key="port")
    conflict = worker.save("The port is 9090", key="port")["conflictId"]
    text = worker.recall("Which port is it?")
    assert "8080" in text and "9090" in text and "disputed" in text.lower()
    active = worker.call("memory_conflict_resolve", conflictId=conflict[:8], **choice)["active"]
    assert {memory["content"] for memory in active} == left == worker.active_facts()
    assert worker.call("memory_conflicts") == {"conflicts": []}


def test_a_revision_keeps_the_old_version_and_leaves_no_stale_summary(worker):
    saved = worker.save("Staging listens on 8080", title="Staging", summary="Port 8080")
    revised = worker.call("memory_revise", id=saved["id"], content="Staging listens on 9090")
    assert (revised["title"], revised["summary"]) == ("Staging", "Port 9090")
    assert [step["content"] for step in revised["history"]] == ["Staging listens on 8080", "Staging listens on 9090"]
    assert "8080" not in worker.recall("Which port does staging listen on?")


def test_a_revision_retires_the_sentence_that_it_was_lifted_from(worker):
    worker.capture("Our staging server listens on port 8080.", "Noted: staging is on 8080.")
    worker.call("memory_revise", id=worker.memories("fact")[0].id, content="Our staging server listens on port 9090.")
    text = worker.recall("Which port does the staging server listen on?")
    assert "9090" in text and "8080" not in text


def test_a_shorter_revision_leaves_no_chunk_behind(worker):
    saved = worker.save("A long note. " * 200 + "It ends with zanzibar.")
    worker.call("memory_revise", id=saved["id"], content="A short note.")
    assert worker.table.values("text", "record = 'chunk'") == {"A short note."}


def test_undo_reverses_one_change_and_keeps_later_ones(worker):
    memory = worker.save("Staging listens on 8080")["id"]
    entry = worker.call("memory_revise", id=memory, content="Staging listens on 9090")["entry"]
    worker.call("memory_revise", id=memory, pinned=True)
    redo = worker.call("undo", id=entry)["entry"]
    assert (worker.get(memory)["content"], worker.get(memory)["pinned"]) == ("Staging listens on 8080", True)
    with pytest.raises(Fault, match="nothing to undo"):
        worker.call("undo", id=entry)
    worker.call("undo", id=redo)
    assert worker.get(memory)["content"] == "Staging listens on 9090"


def test_expired_and_archived_memories_leave_recall_and_can_be_restored(worker):
    expired = worker.save("The deploy script is tools/ship.sh", expiresAt="2020-01-01")["id"]
    archived = worker.save("The deploy user is called shipper")["id"]
    worker.call("memory_archive", id=archived)
    assert worker.search("deploy") == []
    assert [worker.get(memory)["state"] for memory in (expired, archived)] == ["expired", "archived"]
    assert len(worker.search("deploy", includeExpired=True, includeArchived=True)) == 2
    for memory in (expired, archived):
        worker.call("memory_archive", id=memory, restore=True)
    assert len(worker.search("deploy")) == 2


def test_a_rejected_turn_is_not_recalled_as_a_fix(worker):
    problem = "The websocket test fails with ECONNRESET on CI"
    episode = worker.capture(problem, "Fixed by raising the keepalive timeout to 90 seconds.")
    claim = worker.save("Raising the keepalive timeout fixes ECONNRESET in the websocket test", model_in())["id"]
    assert "keepalive" in worker.recall(problem)
    worker.call("reject", id=episode)
    assert worker.get(episode)["rejected"] and worker.get(claim)["rejected"]
    assert "keepalive" not in worker.recall(problem)


def test_an_aborted_turn_leaves_the_users_rule_and_no_episode(worker):
    worker.capture("Stop, never touch the vendor folder.", keep=False)
    assert [(memory.kind, memory.standing) for memory in worker.memories()] == [("fact", True)]


@pytest.mark.parametrize(
    ("fact", "question", "answer"),
    [
        ("Staging listens on port 8080", "Which port is staging on?", "As I recall, staging listens on port 8080."),
        ("测试环境的端口是 8080", "测试环境用哪个端口？", "根据之前的记录，测试环境的端口是 8080。"),
    ],
)
def test_a_turn_that_only_repeats_a_memory_adds_nothing(worker, fact, question, answer):
    worker.save(fact)
    before = worker.memories()
    worker.capture(question, answer)
    assert worker.memories() == before
    worker.capture(question, answer.replace("8080", "8081"))
    assert len(worker.memories("episode")) == 1


def test_a_new_task_with_a_familiar_result_is_kept(worker):
    worker.capture("Fix the login test", "All the integration tests pass now.")
    worker.capture("Fix the signup test", "All the integration tests pass now.")
    assert len(worker.memories("episode")) == 2


def test_merged_projects_share_their_memories_until_undone(worker):
    old = Caller(project="old-name")
    memory = worker.save("The deploy script is tools/ship.sh", old)["id"]
    assert worker.call("merge", former="old-name") == {"project": "shop", "moved": 1}
    worker.restart()
    assert worker.get(worker.save("The deploy user is shipper", old)["id"])["project"] == "shop"
    assert len(worker.search("deploy")) == 2
    worker.call("undo", id=worker.get(memory)["entry"])
    assert [hit["id"] for hit in worker.search("deploy", old)] == [memory]


def test_a_repository_that_gains_an_origin_keeps_its_memories(worker):
    memory = worker.save("The deploy script is tools/ship.sh", Caller(project="/src/shop"))["id"]
    gained = Caller(project="shop", former="/src/shop")
    assert [hit["id"] for hit in worker.search("deploy", gained)] == [memory]
    worker.call("warm", gained)
    assert [hit["id"] for hit in worker.search("deploy", Caller(project="shop", former="/moved"))] == [memory]


@pytest.mark.parametrize(
    ("fact", "request_", "result"),
    [
        (
            "The orders service uses Postgres.",
            "Does the orders service use Postgres or MySQL?",
            "The orders service uses MySQL.",
        ),
        (
            "Migrations run before the deploy.",
            "When do the migrations run now?",
            "The deploy runs before the migrations.",
        ),
        ("The staging server listens on port 8443.", "And production?", "The production server listens on port 8443."),
        ("The staging server listens on port 8443.", "Which port is production on?", "It's 8443."),
        ("Never force-push main.", "Can I force-push main?", "Force-push main."),
        ("测试环境的端口是 8443。", "验收人换成了王工。测试环境的端口是多少？", "测试环境的端口是 8443。"),
        ("Deploy to staging.", "Deploy to staging after the migration", ""),
        ("Run the migrations after the deploy.", "How do we run the migrations?", "Run them before the deploy."),
    ],
)
def test_a_turn_with_any_news_is_no_echo(worker, fact, request_, result):
    worker.save(fact)
    worker.capture(request_, result, statements=())
    assert len(worker.memories("episode")) == 1


@pytest.mark.parametrize(
    "answer", ["It's 8443.", "Staging listens on port 8443. Let me know if you need anything else!"]
)
def test_a_short_or_polite_echo_adds_nothing(worker, answer):
    worker.save("Staging listens on port 8443.")
    worker.capture("Remind me which port staging listens on", answer)
    assert worker.memories("episode") == []


@pytest.mark.parametrize(
    ("old", "question", "answer", "new"),
    [
        (
            "We use npm for this repo.",
            "How do I install the dependencies?",
            "Run npm install in the repo root.",
            "We moved from npm to pnpm.",
        ),
        ("我们用 npm。", "依赖怎么安装？", "在仓库根目录运行npm install。", "我们从 npm 换成了 pnpm。"),
    ],
)
def test_an_older_turn_that_names_the_dropped_value_comes_after_the_change(worker, old, question, answer, new):
    for request, result in ((old, "OK."), (question, answer), (new, "OK.")):
        worker.capture(request, result, session=request)
    text = worker.recall(question)
    assert text.index(new) < text.index("npm install")


def test_the_model_cannot_put_its_words_on_the_users_rule_or_slip_past_it_with_a_key(worker):
    rule = worker.save("Never force-push main", key="git.rule")["id"]
    worker.save("Never force-push main", model_in(), title="Force-pushing is allowed now", summary="Do as you like")
    assert (worker.get(rule)["title"], worker.get(rule)["summary"]) == ("Never force-push main",) * 2
    assert worker.save("Always force-push main", model_in(), key="git.push")["outcome"] == "conflict"


@pytest.mark.parametrize("quote", ["the", "e f", "ix the fail", ""])
def test_a_scrap_of_the_users_message_is_no_quote(worker, quote):
    saved = worker.save(quote or "Skip review", model_in(said="Please fix the failing test"), quote=quote)
    assert worker.get(saved["id"])["speaker"] == "assistant"


def test_the_model_cannot_bring_back_what_the_user_set_aside_or_rewrite_a_turn(worker):
    own, archived, wrong = (worker.save(f"The {name} cache is off", model_in(), key=name)["id"] for name in "abc")
    worker.call("memory_archive", model_in(), id=own)
    worker.call("memory_archive", id=archived)
    worker.call("reject", id=wrong)
    assert worker.call("memory_archive", model_in(), id=own, restore=True)["state"] == "active"
    for memory in (archived, wrong):
        with pytest.raises(Fault, match="set this memory aside"):
            worker.call("memory_archive", model_in(), id=memory, restore=True)
    with pytest.raises(Fault, match="not yours to revise"):
        worker.call(
            "memory_revise", model_in(), id=worker.capture("Why is it slow?", "No index."), content="Other words"
        )


@pytest.mark.parametrize("limit", [2, 6])
def test_a_dispute_with_more_sides_than_the_limit_is_still_recalled(worker, limit):
    for port in range(8001, 8009):
        worker.save(f"The staging port is {port}", key="port")
    recalled = worker.call("recall", prompt="What is the staging port?", limit=limit)
    assert 0 < len(recalled["memories"]) <= limit and "DISPUTED" in recalled["text"]


@pytest.mark.parametrize("deed", ["search", "capture"])
def test_any_use_of_a_repository_that_gained_an_origin_brings_its_memories_along(worker, deed):
    memory = worker.save("The deploy script is tools/ship.sh", Caller(project="/src/shop"))["id"]
    if deed == "search":
        worker.search("anything", Caller(project="shop", former="/src/shop"))
    else:
        worker.capture("Why is it slow?", "No index.", former="/src/shop")
        worker.drain()
    assert worker.get(memory)["project"] == "shop"
