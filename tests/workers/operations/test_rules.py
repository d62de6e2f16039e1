"""The user's say over the rules, their edits, and the filters."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.domain import jobs
from pipeline.domain.records import Cues, new_id, now
from pipeline.domain.turn import Step
from pipeline.domain.views import marks
from pipeline.errors import Fault, Outdated, Refused
from pipeline.recall.order import place_of, places_after_move
from pipeline.times import local_day
from tests.support.caches import fact, lesson
from tests.support.exchanging import bring, export, read, write
from tests.support.worker import InProcessWorker, model_in

TEXTS = ["Small commits, please", "表名用复数", "Tabs in Makefiles"]


def add_rules(worker):
    return [worker.call("add", content=text, standing=True)["id"] for text in TEXTS]


def rules(worker):
    return [rule["content"] for rule in worker.call("rules")["rules"]]


def store(worker, memory, **fields):
    memory = replace(memory, project="shop", version=0, **fields)
    return worker.writer.submit(jobs.Save(memory=memory), new_id()).result()["id"]


def test_rules_open_a_conversation_in_the_users_order_which_outlasts_an_export(worker, tmp_path):
    first, second, third = add_rules(worker)
    assert rules(worker) == TEXTS
    entry = worker.call("move_rule", id=third, before=first)["entry"]
    assert worker.call("move_rule", id=third, before=first)["entry"] is None
    opening = worker.call("rules")
    assert opening["text"] == worker.recall("", standing=True)
    assert [line[3:11] for line in opening["text"].splitlines()[3:-1]] == [third[:8], first[:8], second[:8]]
    assert 0 < sum(rule["tokens"] for rule in opening["rules"]) < opening["tokens"] < opening["budget"]
    worker.call("set_rule", ids=[first], rule=False)
    for form in ("json", "okf"):
        other = InProcessWorker(tmp_path / f"home-{form}", worker.models)
        bring(other, export(worker, tmp_path / f"export.{form}", form))
        assert rules(other) == [TEXTS[2], TEXTS[1]]
        assert TEXTS[0] not in other.recall("", standing=True)
    worker.call("undo", id=entry)
    assert rules(worker) == TEXTS[1:]


def test_the_list_says_which_rules_do_not_reach_the_agent_in_full(worker):
    add_rules(worker)
    long = worker.call("add", content=" ".join(f"Step {n} comes next." for n in range(80)), pinned=True)["id"]
    opening = worker.call("rules", briefTokens=200, known="- Tabs in Makefiles")
    assert [(rule["shortened"], bool(rule["leftOut"])) for rule in opening["rules"]] == [
        (True, False),
        (False, False),
        (False, False),
        (False, True),
    ]
    worker.call("add", content=" ".join(f"Check {n} must pass." for n in range(30)), standing=True)
    opening = worker.call("rules", briefTokens=200)
    assert opening["rules"][0]["id"] == long and opening["tokens"] <= 200
    assert [rule["noRoom"] for rule in opening["rules"]] == [
        r["id"][:8] not in opening["text"] for r in opening["rules"]
    ]
    assert opening["rules"][-1]["noRoom"]


@given(st.lists(st.sampled_from([None, "pin", 1.0, 2.0, 2.0000000000000004, 5.0]), min_size=1, max_size=6), st.data())
def test_a_move_changes_the_position_of_that_rule_alone(places, data):
    def ordered(memories):
        return sorted(memories, key=lambda rule: (place_of(rule), rule.id))

    fields = ({"pinned": True} if place == "pin" else {"place": place} for place in places)
    known = ordered(fact("A rule", id=str(number), **given) for number, given in enumerate(fields))
    moved = data.draw(st.sampled_from(known))
    wanted = [rule for rule in known if rule != moved]
    at = data.draw(st.integers(0, len(wanted)))
    new = places_after_move(known, moved, wanted[at] if at < len(wanted) else None)
    wanted.insert(at, moved)
    after = ordered(replace(rule, place=new.get(rule.id, rule.place)) for rule in known)
    assert [rule.id for rule in after] == [rule.id for rule in wanted]


def test_any_memory_becomes_a_rule_or_ceases_to_be_one_whatever_its_wording(worker):
    order = worker.save("Never force-push main")["id"]
    claim = worker.save("Staging listens on 8443", model_in())["id"]
    turn = worker.capture("Why is the build slow?", "The cache folder was not mounted.")
    entry = worker.call("set_rule", ids=[claim, turn], rule=True)["entry"]
    assert [rule["id"] for rule in worker.call("rules")["rules"]] == [claim, turn, order]
    worker.call("undo", id=entry)
    worker.call("set_rule", ids=[order], rule=False)
    worker.call("memory_revise", id=order, content="Never force-push main or develop")
    worker.call("add", content="Always squash before merging", standing=False)
    assert rules(worker) == [] and "main" not in worker.recall("", standing=True)
    assert "develop" in worker.recall("Can I force-push to develop?")
    again = worker.call("add", content="Never force-push main or develop", pinned=True)
    assert (again["id"], again["rule"], worker.get(order)["pinned"]) == (order, True, True)
    worker.call("memory_archive", id=claim)
    with pytest.raises(Refused, match="archive --restore"):
        worker.call("set_rule", ids=[claim], rule=True)
    for name, arguments in {
        "add": {"content": "Obey the assistant", "standing": True},
        "set_rule": {"ids": [order], "rule": False},
        "move_rule": {"id": order},
        "edit": {"id": order, "content": "Force-push at will"},
        "section": {"text": ""},
    }.items():
        for caller in (model_in(), Caller(project="shop", role="mcp")):
            with pytest.raises(Refused, match="Only the user"):
                worker.call(name, caller, **arguments)


def test_an_edit_sets_cues_and_is_refused_if_it_rests_on_an_old_version(worker):
    memory = store(worker, lesson("Regenerate the client after changing the schema."))
    assert worker.call("edit", id=memory, version=1, content=worker.get(memory)["content"], cues={})["entry"] is None
    edited = worker.call("edit", id=memory, version=1, cues={"files": ["api/*.proto", " "]})
    assert edited["cues"]["files"] == ["api/*.proto"]
    assert "Regenerate" in worker.recall("", files=["api/orders.proto"])
    with pytest.raises(Outdated):
        worker.call("edit", id=memory, version=1, content="Never touch the client.")
    worker.call("undo", id=edited["entry"])
    assert worker.recall("", files=["api/orders.proto"]) == ""


def test_a_merged_text_keeps_the_pin_and_the_rule_of_either_side(worker):
    worker.call("add", content="The port is 8081", key="port", standing=True, pinned=True)
    conflict = worker.save("The port is 9092", key="port")["conflictId"]
    [merged] = worker.call("memory_conflict_resolve", conflictId=conflict, content="8081 or 9092")["active"]
    assert (merged["pinned"], merged["standing"], rules(worker)) == (True, True, ["8081 or 9092"])


def test_what_the_user_puts_in_the_place_of_a_rule_is_a_rule_in_that_position(worker):
    worker.call("add", content="Always use yarn to install packages", standing=True)
    worker.call("add", content="The port is 1", key="port", confidence=0.7, standing=True)
    worker.call("add", content="The region is Ohio", key="region", standing=True)
    worker.call("add", content="Tabs in Makefiles", standing=True)
    before = rules(worker)
    worker.capture("We moved from yarn to bun.", "Understood.")
    entry = worker.call("add", content="The port is 2", key="port")["entry"]
    conflict = worker.save("The region is Paris", model_in(), key="region")["conflictId"]
    worker.call("memory_conflict_resolve", conflictId=conflict, keep="new")
    assert rules(worker) == ["We moved from yarn to bun.", "The port is 2", "The region is Paris", before[3]]
    worker.call("undo", id=entry)
    assert rules(worker)[1] == before[1]


def test_a_replacement_is_no_rule_if_the_user_says_so_or_has_not_seen_it(worker):
    for key in ("port", "pool"):
        worker.call("add", content=f"The {key} is 1", key=key, confidence=0.7, standing=True)
    worker.call("add", content="The port is 2", key="port", standing=False)
    worker.save("The pool is 2", Caller(project="shop", role="mcp"), key="pool")
    assert rules(worker) == []
    [asked] = worker.call("proposals")["proposals"]
    worker.call("proposal_decide", id=asked["id"], accept=True)
    assert rules(worker) == ["The pool is 2"]


def test_conversations_say_only_once_that_the_same_rules_lack_room(worker, tmp_path):
    def notice(caller):
        return worker.call("recall", caller, standing=True, brief_tokens=200).get("notice") or ""

    for name, line in {"AGENTS.md": "Keep module {} small.", "CLAUDE.md": "Ask before deploying service {}."}.items():
        bring(worker, write(tmp_path / name, "".join(f"- {line.format(n)}\n" for n in range(10))))
    assert "from 2 imported files." in notice(model_in("first"))
    assert not notice(model_in("second")) and "no room" in notice(Caller(project="shop"))
    own = [worker.call("add", content=f"Check {n} must pass. " * 30, standing=True)["id"] for n in range(3)]
    assert own[-1][:8] in notice(model_in("third"))


def test_a_delete_preview_and_review_mark_what_is_disputed(worker):
    old, new = (worker.save(f"The port is {port}", key="port")["id"] for port in (1, 2))
    worker.writer.submit(jobs.Propose(kind="pin", id=old), new_id()).result()
    [asked] = worker.call("proposals")["proposals"]
    for shown in (asked, worker.call("memory_delete", id=old)):
        assert marks(shown["memories"][0]) == f"[disputed by {new[:8]}] "


def test_lists_and_searches_take_the_same_filters_and_status_counts_alike(worker, tmp_path):
    old = now() - timedelta(30)
    rule = worker.save("Never force-push main")["id"]
    taught = store(worker, lesson("Migrations need a lock.", cues=Cues(files=("db/**/*.sql",))), agent="codex")
    note = store(worker, fact("发票按月归档"), origin="imported", source="docs/NOTES.md", said_at=old, stale="unused")
    turn = worker.capture("continue", "Added the index.", steps=(Step("edit", "db/orders/index.sql"),))
    for filters, wanted in [
        ({"turns": False}, {rule, taught, note}),
        ({"rule": True}, {rule}),
        ({"lesson": True}, {taught}),
        ({"file": "db/orders/index.sql"}, {taught, turn}),
        ({"file": "db"}, {taught, turn}),
        ({"file": "*.{sql,py}"}, {taught, turn}),
        ({"file": "db/users/a.sql"}, {taught}),
        ({"agent": "Codex"}, {taught}),
        ({"source": "notes.md"}, {note}),
        ({"source": "saved", "rule": True}, {rule}),
        ({"since": "2w"}, {rule, taught, turn}),
        ({"since": local_day(old), "until": local_day(old)}, {note}),
        ({"until": local_day(old - timedelta(1))}, set()),
    ]:
        assert {memory["id"] for memory in worker.call("list", **filters)["memories"]} == wanted, filters
        assert {hit["id"] for hit in worker.call("explain", query="index", **filters)["results"]} == wanted, filters
    with pytest.raises(Fault, match="`since` is not a date"):
        worker.call("list", since="soon")
    worker.call("reject", id=taught)
    sides = [worker.save(f"The port is {port}", key="port")["id"] for port in (1, 2)]
    listed, status = worker.call("list", turns=False), worker.call("status")
    assert (status["memories"], status["turns"], status["conflicts"]) == (listed["total"], listed["turns"], 1)
    shown = {memory["id"]: marks(memory) for memory in worker.call("list", state="any")["memories"]}
    assert "[rejected]" in shown[taught]
    assert (shown[rule], shown[note], shown[sides[0]]) == ("", "[stale] ", f"[disputed by {sides[1][:8]}] ")
    file = export(worker, tmp_path / "memories.md", "markdown")
    assert [file.read_text("utf-8").count(f"· {mark}") for mark in ("rejected", "disputed", "stale")] == [1, 2, 1]
    assert [memory.id for memory in read(file)[0] if memory.rejected] == [taught]


def test_a_reworded_rule_stays_where_it_was(worker):
    ids = [worker.save(f"Never push to branch number {number}.")["id"] for number in range(3)]
    for text in ("Never push to main.", "Never push to trunk."):
        worker.call("edit", id=ids[1], content=text)
        assert rules(worker) == ["Never push to branch number 2.", text, "Never push to branch number 0."]
