"""What the web manager rests on, without a browser."""

import ast
import html
import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.activity.progress import Advance, Progress, Work
from pipeline.caller import Caller
from pipeline.domain.records import Category, Kind, Memory, Node, Origin, State, now
from pipeline.domain.views import state_of
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.recall.filters import Filter, Shown, conversations
from pipeline.recall.rank import PARTS
from pipeline.store.cache import ProjectCache
from tests.support.chat_model import LESSONS, TURNS, teach
from tests.support.filling import fill
from tests.support.worker import model_in
from workers import web_auth
from workers.operations.review import QUESTIONS
from workers.web import app
from workers.web.differences import differences
from workers.web.highlighting import highlighted
from workers.web.language import CHINESE, FIELDS, MESSAGES, reword
from workers.web.plots import bars

PATHS = [(), ("a",), ("a", "b"), ("c",)]
START = now()
traits = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(get_args(Kind)),
        "state": st.sampled_from(get_args(State)),
        "path": st.sampled_from(PATHS),
        "pinned": st.booleans(),
        "session": st.sampled_from([None, "one", "two", "three"]),
        "said_at": st.integers(0, 5).map(lambda days: START - timedelta(days)),
        "expires_at": st.sampled_from([None, START - timedelta(1), START + timedelta(1)]),
    }
)
filters = st.builds(
    Filter,
    kind=st.sampled_from([None, *get_args(Kind)]),
    state=st.sampled_from(get_args(Shown)),
    path=st.sampled_from(PATHS),
    session=st.sampled_from([None, "one"]),
)


def cache_of(described):
    cache = ProjectCache("shop")
    cache.put(Node(id=str(path), path=path) for path in PATHS[1:])
    cache.put(
        Memory(id=str(number), body="", confidence=1, speaker="user", order=number, **fields)
        for number, fields in enumerate(described)
    )
    cache.remove(["0"])
    return cache, sorted(cache.memories.values(), key=lambda memory: (memory.said_at, memory.order), reverse=True)


@given(st.lists(traits, max_size=40), filters, st.integers(1, 8))
def test_a_filter_finds_what_reading_every_memory_would(described, only, most):
    cache, newest = cache_of(described)
    wanted = [
        memory
        for memory in newest
        if only.kind in (None, memory.kind)
        and only.session in (None, memory.session)
        and memory.path[: len(only.path)] == only.path
        and (memory.pinned if only.state == "pinned" else only.state in ("any", state_of(memory)))
    ]
    assert only.newest([cache], most) == (wanted[:most], len(wanted))


@given(st.lists(traits, max_size=60), st.integers(1, 4))
def test_the_latest_conversations_come_once_each(described, most):
    cache, newest = cache_of(described)
    ends = {memory.session: memory.said_at for memory in reversed(newest) if memory.session}
    found = conversations(cache, most)
    assert [memory.said_at for memory in found] == sorted(ends.values(), reverse=True)[:most]
    assert len({memory.session for memory in found if memory.said_at == ends[memory.session]}) == len(found)


@given(st.text("ab 端口\n.", max_size=30), st.text("ab 端口\n.", max_size=30))
def test_differences_keep_both_texts_whole(old, new):
    found = differences(old, new)
    assert ("".join(part.old for part in found), "".join(part.new for part in found)) == (old, new)
    assert all("".join(part.old.split()) == "".join(part.new.split()) for part in found if part.same)


def test_long_texts_are_compared_by_lines():
    lines = [f"line {number} " + "word " * 50 + "\n" for number in range(100)]
    changed = ["first\n", *lines[1:-1], "last\n"]
    assert sum(len(part.new) for part in differences("".join(lines), "".join(changed)) if not part.same) < 20


@given(st.lists(st.lists(st.integers(0, 10**7), max_size=3), max_size=70))
def test_bars_stay_inside_their_plot(columns):
    assert all(box.x >= 0 and box.x + box.width <= 100 and -0.01 <= box.y <= 100 for box in bars(columns).boxes)


@given(st.lists(st.sampled_from([*"`*_\\[]()<>&#|! \na端", "**", "```", "](http://a)"]), max_size=30).map("".join))
def test_highlighting_keeps_every_character(text):
    for whole in (True, False):
        assert html.unescape(re.sub("<[^>]*>", "", highlighted(text, whole=whole))) == text


def test_every_message_that_the_page_rewords_is_one_that_the_code_has():
    """So a message that is changed at its source cannot slip through to the page unnoticed."""
    root = Path(app.__file__).parents[2]
    code = "".join(file.read_text("utf-8") for name in ("pipeline", "workers") for file in (root / name).rglob("*.py"))
    beginnings = {said: next(words for words, *_ in Formatter().parse(said) if len(words) > 4) for said in MESSAGES}
    assert [said for said, words in beginnings.items() if words.strip(" (")[:18] not in code] == []
    assert reword("zh", "weak match: 1.5 is under 3.2") == "相关度不够：1.5，需要 3.2。"


def test_progress_counts_what_has_left_the_queue(tmp_path):
    command, worker = Progress(Home(tmp_path)), Progress(Home(tmp_path))
    job = Work("run", "import", 50)
    with command.running("run"):
        for share in (0.1, 0.2, 0.3):
            command.note_sent("run", job, share)
        assert worker.of_runs([job, job]) == [Advance("import", 50, 500)]
    assert worker.of_runs([]) == []
    counts = [[(each.done, each.total) for each in worker.of_distilling(left)] for left in (10, 4, 6, 0, 2)]
    assert counts == [[(0, 10)], [(6, 10)], [(6, 12)], [], [(0, 2)]]


def test_a_recall_of_the_first_release_is_shown_without_a_version(worker):
    memory = worker.save("The staging server listens on port 8080.")["id"]
    worker.recall("Which port does the staging server listen on?", model_in("talk"))
    with closing(sqlite3.connect(worker.home.activity)) as db, db:
        assert "staging" not in str(db.execute("delete from recall_detail returning *").fetchall())
    [moment] = worker.call("timeline", session="talk")["moments"]
    assert [(given["memory"]["id"], given["version"]) for given in moment["given"]] == [(memory, 0)]


def test_editing_an_old_lesson_does_not_bring_its_conversation_forward(worker):
    [lesson] = teach(worker, TURNS[0], session="old", **LESSONS[0])
    worker.capture(*TURNS[1], session="new")
    worker.call("edit", id=lesson.id, content="Start Redis first.")
    worker.call("edit", id=lesson.sources[0].episode, result="Redis was stopped.")
    assert [talk["session"] for talk in worker.call("conversations")["conversations"]] == ["new", "old"]
    kept = [moment for moment in worker.call("timeline", session="old")["moments"] if moment["since"]]
    assert [moment["since"] for moment in kept] == ["reworded"] * 2
    assert lesson.content in [moment["memory"]["summary"] for moment in kept]


def ledger_phrases():
    """The actions and causes that are written out in a call of `change`."""
    for file in (Path(app.__file__).parents[2] / "pipeline").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "change":
                yield from (given.value for given in node.args[:2] if isinstance(given, ast.Constant))


def test_every_phrase_has_its_chinese_with_the_same_blanks():
    folder = Path(app.__file__).parent
    sources = "".join(file.read_text("utf-8") for file in (*folder.glob("*.py"), *folder.glob("templates/*")))
    written = {double or single for double, single in re.findall(r"""\bt\((?:"([^"]+)"|'([^']+)')""", sources)}
    named = {*PARTS, *QUESTIONS.values(), *(section.title for section in app.SECTIONS), *ledger_phrases()}
    named |= {*FIELDS.values(), *(shown or said for said, shown in MESSAGES.items())}
    named |= {name for names in (Kind, State, Category, Origin) for name in get_args(names)}
    assert (written | named) - CHINESE.keys() == set()

    def blanks(text):
        return {name for _, name, _, _ in Formatter().parse(text) if name}

    assert [english for english, chinese in CHINESE.items() if blanks(english) != blanks(chinese)] == []


def test_an_old_link_is_refused(monkeypatch):
    monkeypatch.setattr(web_auth, "TICKET_SECONDS", -1)
    entrance = web_auth.WebAuth()
    assert entrance.admit(entrance.invite(Caller(project="shop")).partition("=")[2]) is None


def test_project_counts_follow_every_change(worker):
    def counts():
        return {project["id"]: project["memories"] for project in worker.call("projects")["projects"]}

    memory = worker.save("The cache lives in Redis.")["id"]
    assert counts() == {"shop": 1}
    fill(worker, "unopened", ["One note", "Another note"])
    assert counts() == {"shop": 1, "unopened": 2}
    worker.call("memory_revise", id=memory, scope="global")
    worker.call("forget", Caller(project="unopened"), wholeProject=True, confirm=True)
    assert worker.call("projects") == {"projects": [], "globalMemories": 1}


def test_not_useful_lasts_until_the_memory_is_reworded(worker):
    memory = worker.save("The cache lives in Redis.")["id"]
    worker.call("feedback", id=memory)
    with pytest.raises(Fault, match="already"):
        worker.call("feedback", id=memory)
    worker.restart()
    assert worker.call("explain", query="cache")["results"][0]["parts"]["feedback"] < 0
    assert not worker.call("memory_revise", id=memory, content="The cache lives in Valkey.")["unhelpful"]


def test_a_timeline_keeps_to_its_project_and_outlives_an_erasure(worker):
    memory = worker.save("The staging server listens on port 8080.")["id"]
    worker.recall("Which port does the staging server listen on?", model_in("talk"))
    assert worker.call("conversations", Caller(project="other"))["conversations"] == []
    assert [talk["session"] for talk in worker.call("conversations")["conversations"]] == ["talk"]
    worker.call("memory_delete", id=memory, confirm=True)
    [moment] = worker.call("timeline", session="talk")["moments"]
    assert (moment["given"], moment["gone"]) == ([], 1)


def test_a_search_finds_each_memory_that_has_the_typed_words_and_no_unrelated_one(worker):
    fill(worker, "shop", (f"Invoice {number} was sent to the customer in May." for number in range(300)))
    wanted = worker.save("Reawakened pods should be drained before the 数据库迁移 starts.")["id"]
    for query in ("should", "REAWAK before", "库迁"):
        assert wanted in [hit["id"] for hit in worker.call("sift", query=query)["matches"]]
    found = worker.call("sift", query="volcano")
    assert (found["matches"], len(found["rest"])) == ([], 10)
