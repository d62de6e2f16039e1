"""The parts of recall that need no model."""

import zlib
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.index.chunking import CHUNK_LENGTH, chunk_texts, cut
from pipeline.index.index import Index, highest
from pipeline.index.postings import Postings
from pipeline.language.gist import GIST_LENGTH, gist
from pipeline.language.keywords import names, terms
from pipeline.language.periods import find_periods
from pipeline.models.calibration import Calibration
from pipeline.recall.query import Query
from pipeline.recall.search import search
from pipeline.store.cache import ProjectCache
from pipeline.text import text_length
from tests.support.caches import columns, fact

WEDNESDAY = datetime(2026, 5, 13, 15, tzinfo=UTC)
WORDS = ["red", "green", "blue", "port", "缓存", "8080"]
PIECES = ["word ", "Stop. ", "\n", "汉字", "。", "x" * 150, " " * 150, "why? ", "error 12 "]
TEXTS = st.lists(st.tuples(st.sampled_from(PIECES), st.integers(1, 90)), max_size=8).map(
    lambda runs: "".join(piece * count for piece, count in runs)
)


def vector_of(text, length=16):
    vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(length).astype(np.float32)
    return vector / np.linalg.norm(vector)


def ranked(cache, text):
    keywords = np.unique(np.array(terms(text), np.uint32))
    rng = Calibration(np.zeros((16, 1), np.float32), 1, 1, 1)
    query = Query(text, vector_of(text), rng, keywords, np.zeros(len(keywords), np.intp), np.array([]), False)
    return {hit.memory.id: hit.score for hit in search([cache], query, limit=20)}


STEPS = st.tuples(
    st.sampled_from(["write", "write", "move", "archive", "remove"]),
    st.integers(0, 7),
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join),
    st.sampled_from([None, "a", "b"]),
    st.sampled_from([1, 60]),
)


@given(st.lists(STEPS, max_size=40))
def test_an_index_kept_up_to_date_equals_a_fresh_one(steps):
    cache = ProjectCache("p")
    for action, number, words, session, repeats in steps:
        known = cache.memories.get(str(number))
        if action == "write":
            said = {"session": session, "said_at": WEDNESDAY, "order": number}
            memory = fact(f"{words}. " * repeats, id=str(number), kind="episode", **said)
            cache.put([memory])
            cache.index.drop_chunks([memory.id])
            cache.index.add_chunks(columns([memory], vector_of))
        elif action == "remove":
            cache.remove([str(number)])
        elif known:
            cache.put([replace(known, session=session) if action == "move" else replace(known, state="archived")])
        ranked(cache, words)
    fresh = ProjectCache("p")
    if memories := sorted(cache.memories.values(), key=lambda memory: memory.id):
        fresh.put(memories)
        fresh.index.add_chunks(columns(memories, vector_of))
    for text in ("red port", "缓存 8080 blue"):
        assert ranked(cache, text) == pytest.approx(ranked(fresh, text), abs=1e-4)
        assert dict(cache.index.nearest(vector_of(text), ["episode"], 9)) == dict(
            fresh.index.nearest(vector_of(text), ["episode"], 9)
        )


@pytest.mark.parametrize("length", [3, 384, 1000])
def test_nearest_gives_current_memories_of_the_kinds_asked_for(length):
    index, asked = Index(), vector_of("asked", length)
    assert index.nearest(asked, ["fact"], 3) == []
    facts = [fact(f"note {n}") for n in range(300)]
    hidden = [
        fact("asked", id="episode", kind="episode"),
        fact("asked", id="archived", state="archived"),
        fact("asked", id="expired", expires_at=WEDNESDAY - timedelta(9000)),
    ]
    index.put(facts + hidden)
    index.add_chunks(columns(facts + hidden, lambda text: vector_of(text, length)))
    exact = {memory.id: float(vector_of(memory.content, length) @ asked) for memory in facts}
    found = dict(index.nearest(asked, ["fact"], 5))
    assert found == pytest.approx({memory_id: exact[memory_id] for memory_id in found}, abs=0.01)
    assert list(found.values()) == pytest.approx(sorted(exact.values(), reverse=True)[:5], abs=0.01)


def test_a_memory_expires_without_a_change_to_the_index():
    index, memory = Index(), fact("soon gone", expires_at=WEDNESDAY)
    index.put([memory])
    index.add_chunks(columns([memory], vector_of))
    assert [index.view(WEDNESDAY.timestamp() + seconds).chunks for seconds in (-1, 0)] == [1, 0]


@given(st.integers(0, 3000), st.integers(1, 40), st.floats(0, 1))
def test_highest_agrees_with_a_full_sort(length, most, barred):
    random = np.random.default_rng(length)
    values = np.where(random.random(length) < barred, -np.inf, random.integers(0, 500, length)).astype(np.float32)
    assert sorted(values[highest(values, most)]) == sorted(values[values > -np.inf])[-most:]


def test_postings_span_many_batches_and_leave_the_commonest_terms_unread():
    postings, first = Postings(), 0
    for size in (20_000, 3000, 1, 1):
        found = np.array([[0xFFFF_FFFF, row % 100] for row in range(first, first + size)], np.uint32)
        postings.add(first, found.ravel(), np.full(size, 2, np.int32))
        first += size
    matches, unread = postings.find(np.array([0xFFFF_FFFF, 1, 777], np.uint32), 200)
    assert matches.rows.tolist() == list(range(1, first, 100))
    assert unread.tolist() == [first, 0, 0]


@given(TEXTS)
def test_cutting_loses_nothing_and_keeps_pieces_small(text):
    pieces = cut(text)
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < text_length(piece) <= 2 * CHUNK_LENGTH for piece in pieces)
    assert chunk_texts(fact(text))


def test_a_given_title_summary_and_key_are_searched():
    text = " ".join(chunk_texts(fact("8443", key="staging.port", title="Listener", summary="Behind the balancer")))
    assert all(word in text for word in ("8443", "staging.port", "Listener", "balancer"))


@given(TEXTS)
def test_a_gist_is_short(text):
    assert text_length(gist(text)) <= GIST_LENGTH + 10


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("getUserName", "get_user_name"),
        ("get-user-name", "GetUserName"),
        ("HTTPServer", "http server"),
        ("see src/api/client.ts:14", "client.ts"),
        (r"C:\shop\api\client.ts", "client.ts"),
        ("9fceb02d0ae598e95dc970b74767f19372d61af8", "9fceb02"),
        ("PostgreSQL", "postgresql"),
        ("retrying", "retries"),
        ("ＡＰＩ配置文件", "api 配置"),
    ],
)
def test_other_spellings_share_their_keywords(written, asked):
    assert set(terms(written)) >= set(terms(asked)) > set()


def test_names():
    assert names("call getUser for the order") == set(terms("getuser"))


@pytest.mark.parametrize(
    ("phrases", "first", "last"),
    [
        (["last week", "上周", "上个星期", "a week ago"], "2026-05-04", "2026-05-10"),
        (["Yesterday", "昨天", "last Tuesday", "这周二"], "2026-05-12", "2026-05-12"),
        (["two days ago", "前天", "2 天前"], "2026-05-11", "2026-05-11"),
        (["last month", "上个月"], "2026-04-01", "2026-04-30"),
        (["the past 3 days", "最近三天"], "2026-05-10", "2026-05-13"),
        (["2026-03-05", "5 March, 2026", "Mar 5th 2026", "2026年3月5日", "3月5号"], "2026-03-05", "2026-03-07"),
        (["in March", "March 2026", "三月份", "2026 年 3 月"], "2026-03-01", "2026-04-02"),
    ],
)
def test_phrases_of_time(phrases, first, last):
    for phrase in phrases:
        start, end = find_periods(f"what broke {phrase}?", WEDNESDAY)[0][-1]
        assert (str(start.date()), str((end - timedelta(seconds=1)).date())) == (first, last), phrase


@pytest.mark.parametrize(
    "text",
    [
        "you may retry",
        "port 2026",
        "2026-02-31",
        "2026-03-05 10:00:01 INFO",
        "a weekly job",
        "shot-2026-03-05-10.00.png",
        "see docs/2026-03-05-plan.md",
        "2026-03-05.log",
    ],
)
def test_other_text_is_no_phrase_of_time(text):
    assert find_periods(text, WEDNESDAY) == ([], text)


def test_a_scan_that_two_threads_share_gives_the_same_products(monkeypatch):
    cache, memories = ProjectCache("shop"), [fact(f"Note {number}") for number in range(101)]
    cache.put(memories)
    cache.index.add_chunks(columns(memories, vector_of))
    alone = cache.index.products(vector_of("Note 7"))
    monkeypatch.setattr("pipeline.index.index.SHARED_SCAN_ROWS", 2)
    assert cache.index.products(vector_of("Note 7")).tolist() == alone.tolist()
    assert alone.argmax() == 7
