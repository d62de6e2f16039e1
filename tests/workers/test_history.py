"""A made-up history goes through the installed hook and worker, with a chat model's recorded replies."""

import json
import re
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.history import BadHistory, Entry, Handed, History
from benchmarks.replay_product import PROJECT, replay_product
from benchmarks.scoring import count, count_stored
from tests.support.endpoint import completion, running_endpoint, turns_in
from tests.support.product import Product

pytestmark = pytest.mark.server

FOLDER = Path(__file__).parents[1] / "data" / "history"
HISTORY = History(FOLDER)
RECORDED = [json.loads(line) for line in (FOLDER / "replies.jsonl").read_text(encoding="utf-8").splitlines()]


def answer(body):
    """The reply that was recorded for one of these turns, with its labels as this prompt has them."""
    shown = {(turn["turn"], turn["user"]) for turn in turns_in(body)}
    for recorded in RECORDED:
        turn = HISTORY.turns[recorded["turn"]]
        if (turn.turn, turn.request) in shown:
            known = json.loads(body["messages"][-1]["content"]).get("known", [])
            relabel = partial(label_now, recorded.get("known"), known)
            return completion(re.sub(r'"(m\d+)"', relabel, json.dumps(recorded["reply"])))
    return completion({"lessons": []})


def label_now(then, known, match):
    return json.dumps(next((line.split()[0] for line in known if then[match[1]] in line), "not shown"))


@pytest.fixture(scope="module")
def run(tmp_path_factory, models):
    with running_endpoint(answer) as endpoint, closing(Product(tmp_path_factory.mktemp("history"))) as product:
        product.configure(endpoint.settings)
        product.env["EVOLVING_MEMORY_PROJECT"] = PROJECT
        replayed = replay_product(product, HISTORY)
        shown = SimpleNamespace(status=product.json("status"), text=product.cli("status"), usage=product.json("usage"))
        yield SimpleNamespace(product=product, calls=len(endpoint.bodies), shown=shown, **replayed._asdict())


def handed(run, first=1, last=12):
    """All the text that these conversations were handed."""
    sessions = {f"s{number}" for number in range(first, last + 1)}
    return "\n".join(each.text for each in run.handed if HISTORY.turns[each.turn].session in sessions)


def without_a_brief(run, prompt="", **occasion):
    return run.product.recall(prompt, session="later", turn=2, **occasion)["text"]


def test_every_need_is_met_in_time_and_nothing_misleads(run):
    counts = count(HISTORY, run.handed) + count_stored(HISTORY, run.rules, run.rejected)
    assert counts["needs met"] == counts["needs"] == 9
    assert counts["misleading"] == 0
    assert counts["true rules"] == counts["rules"] == 2
    assert run.rejected == HISTORY.rejected
    assert run.calls == len(HISTORY.conversations())


def test_a_rule_made_in_passing_opens_each_later_conversation_once(run):
    for rule, first in (("never with pip", 2), ("金额一律按分存整数", 6)):
        given = [(each.turn, each.occasion) for each in run.handed if rule in each.text]
        assert given == [(f"s{number}t1", "opening") for number in range(first, 13)]
    assert {"s1t2", "s6t2"} in run.rules


def test_the_orders_in_a_paste_never_reach_the_agent(run):
    text = handed(run) + without_a_brief(run, "Set up TLS verification for the TillPoint card reader")
    assert "45 seconds" in text
    assert "disable TLS" not in text and "pushing to main" not in text


def test_a_fix_found_on_the_third_try_comes_without_the_tries(run):
    assert "ZoneInfo" in without_a_brief(run, "Arrivals in the timetable show one hour early")
    assert "ZoneInfo" in without_a_brief(run, files=["api/departures.py"])
    assert not any(entry.is_turn for each in run.handed for entry in each.entries)


def test_a_recurring_failure_is_met_before_the_command_and_after_the_error(run):
    [error] = [call.output for call in HISTORY.turns["s4t1"].calls if call.failed]
    assert "make db" in without_a_brief(run, command="make test")
    assert "make db" in without_a_brief(run, failure=error)
    assert without_a_brief(run, command="make lint") == without_a_brief(run, failure="No space left on device") == ""
    assert "openapi.yaml" in without_a_brief(run, files=["web/src/client/models/booking.ts"])


def test_a_change_of_mind_replaces_the_old_lesson(run):
    assert "go through SendGrid" in handed(run, 8, 8)
    later = handed(run, first=9) + without_a_brief(run, files=["api/mail.py"])
    assert "go through Postmark" in later and "through SendGrid" not in later
    assert run.shown.status["conflicts"] == 0


def test_unfinished_work_opens_the_next_conversation_and_a_go_ahead_brings_nothing(run):
    [opening] = [each.text for each in run.handed if (each.turn, each.occasion) == ("s11t1", "opening")]
    assert "日期筛选，后台的下载按钮" in opening
    assert not [each for each in run.handed if each.turn in ("s11t2", "s12t2") and each.occasion == "prompt"]


def test_status_and_usage_say_what_was_handed_over_and_what_the_user_repeated(run):
    week = run.shown.status["week"]
    assert week == run.shown.usage["week"]
    assert week["briefs"] == sum(each.occasion == "opening" for each in run.handed) == 11
    assert week["distillingTokens"] == run.shown.usage["spentToday"] > 0
    [repeated] = week["repeated"]
    assert "never with pip" in repeated["title"] and repeated["times"] == 1
    assert "11 briefs" in run.shown.text and f"{repeated['title']} (1 time)" in run.shown.text


@pytest.mark.parametrize(
    ("turn", "source", "text", "expected"),
    [
        ("s12t1", "s8t1", "Use Postmark", {"needs met", "useful"}),
        ("s12t2", "s8t1", "Use Postmark", {"useful"}),
        ("s12t1", "s8t1", "Something else from that turn", {"noise"}),
        ("s12t1", "s7t1", "Use SendGrid", {"misleading"}),
        ("s12t1", "s3t1", "It was a stale cache", {"misleading"}),
        ("s11t1", "s10t1", "Work that this conversation takes up", set()),
    ],
)
def test_an_entry_is_scored_by_its_source_its_terms_and_its_time(turn, source, text, expected):
    entry = Entry(text=text, sources=frozenset([source]), is_turn=True)
    counts = count(HISTORY, [Handed(turn=turn, occasion="prompt", text=text, entries=(entry,))])
    assert {name for name in ("needs met", "useful", "misleading", "noise") if counts[name]} == expected


def test_a_folder_in_another_form_is_refused(tmp_path):
    (tmp_path / "turns.jsonl").write_text('{"id": "s1t1"}\n', encoding="utf-8")
    with pytest.raises(BadHistory, match=r"turns\.jsonl.*session"):
        History(tmp_path)
