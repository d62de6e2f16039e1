"""OKF bundles and the Markdown export."""

import json
from datetime import UTC, datetime
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from ruamel.yaml import YAML

from pipeline.domain.checks import safe_text
from pipeline.domain.records import GLOBAL, Category, Cues, Memory, Origin, Source, new_id
from pipeline.domain.turn import Step, Turn
from pipeline.exchange.bundle import write_bundle
from pipeline.exchange.listing import write_listing
from tests.support.exchanging import bring, edit, export, read, write
from tests.support.worker import InProcessWorker

AWKWARD = [
    "../../up",
    "/etc/x",
    "C:\\x",
    "index",
    "CON",
    "a\n---\ntype: x",
    "no",
    "12:30",
    "*a",
    "中文/标题",
    "\x85\u2028\x7f",
]
TEXT = (
    st.one_of(st.sampled_from(AWKWARD), st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=90))
    .filter(str.strip)
    .map(lambda text: safe_text("title", text))
)
TIME = st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))
STEP = st.builds(Step, st.just("run"), TEXT, st.booleans(), TEXT)
MEMORIES = st.lists(
    st.builds(
        Memory,
        id=st.uuids().map(lambda value: value.hex),
        project=st.sampled_from(["shop", GLOBAL, "/work/中文", "/other/中文", ".."]),
        version=st.just(1),
        kind=st.sampled_from(["fact", "episode", "pattern"]),
        body=TEXT | st.builds(Turn, request=TEXT, result=TEXT, steps=st.lists(STEP, max_size=2).map(tuple)),
        origin=st.sampled_from(get_args(Origin)),
        category=st.sampled_from([None, *get_args(Category)]),
        cues=st.none() | st.builds(Cues, files=st.tuples(TEXT), error=TEXT),
        sources=st.tuples(st.builds(Source.of, TEXT, st.integers(1, 9), TEXT)),
        title=st.just("") | TEXT,
        summary=st.just("") | TEXT,
        key=st.none() | TEXT,
        confidence=st.floats(0, 1),
        state=st.sampled_from(["active", "superseded", "archived"]),
        expires_at=st.none() | TIME,
        pinned=st.booleans(),
        speaker=st.sampled_from(["user", "assistant", "import"]),
        said_at=TIME,
        source=st.none() | st.just("okf:x/../../index.md") | TEXT,
        path=st.lists(TEXT, max_size=3).map(tuple),
    ),
    min_size=1,
    max_size=5,
    unique_by=lambda memory: memory.id,
)


@settings(max_examples=60)
@given(MEMORIES, st.sampled_from(["shop", None]))
def test_any_memories_come_back_from_a_valid_bundle(tmp_path_factory, memories, project):
    root = tmp_path_factory.mktemp("around") / "a" / "bundle"
    root.mkdir(parents=True)
    write_bundle(root, memories, project, "evolving-memory/1")
    assert all(file.is_relative_to(root) for file in root.parents[1].rglob("*") if file.is_file())
    concepts = [file for file in root.rglob("*.md") if file.name != "index.md"]
    assert len(concepts) == len(memories)
    for file in concepts:
        assert YAML(typ="safe").load(file.read_bytes().decode().split("\n---\n")[0])["type"]
    found, messages = read(root)
    assert ({replace(memory, entry="") for memory in found}, messages) == (set(memories), [])


@settings(max_examples=60)
@given(MEMORIES)
def test_any_memories_come_back_from_the_markdown_export(tmp_path_factory, memories):
    found, messages = read(write(tmp_path_factory.mktemp("listing") / "all.md", "".join(write_listing(memories))))
    assert not messages
    for back, memory in zip(found, memories, strict=True):
        assert (back.category == "handoff") == (memory.category == "handoff" and memory.kind == "fact")
        assert all(
            getattr(back, field) == getattr(memory, field) for field in ("id", "project", "kind", "content", "state")
        )


def test_a_bundle_edited_by_hand_imports_as_revisions(worker, tmp_path):
    ids = [worker.save(text)["id"] for text in ("Deploys go out on Monday.", "The logo is green.", "Tests use SQLite.")]
    bundle = export(worker, tmp_path / "bundle", "okf", every=False)
    assert bring(worker, bundle) == {"unchanged": 3}
    deploys, logo, tests = (next(bundle.rglob(f"*-{each[:8]}.md")) for each in ids)
    edit(deploys, "\nDeploys go out on Monday.", "\nDeploys go out on Friday.")
    edit(logo, "\nevolving_memory:", "\nstatus: deprecated\ntags: [design]\nevolving_memory:")
    (bundle / "Quality").mkdir()
    tests.rename(bundle / "Quality" / tests.name)
    write(bundle / "Quality" / "new.md", "---\ntype: fact\n---\nCoverage must not fall.\n")
    worker.call("memory_revise", id=ids[2], content="Tests use Postgres.")
    run = new_id()
    assert bring(worker, bundle, run) == {"revised": 3, "created": 1}
    assert bring(worker, bundle) == {"unchanged": 4}
    revised, archived, moved = map(worker.get, ids)
    assert (revised["title"], revised["version"], archived["state"]) == ("Deploys go out on Friday.", 2, "archived")
    assert (moved["content"], moved["path"]) == ("Tests use Postgres.", ["Quality"])
    worker.call("undo", id=run)
    assert worker.active_facts() == {"Deploys go out on Monday.", "The logo is green.", "Tests use Postgres."}
    assert bring(worker, bundle) == {"revised": 3, "restored": 1}


@pytest.mark.parametrize("form", ["okf", "markdown"])
def test_an_export_comes_into_another_folder_once_and_respects_later_changes(worker, tmp_path, models, form):
    kept, gone = worker.save("Deploys go out on Monday.")["id"], worker.save("请用中文回答。", scope="global")["id"]
    worker.call("memory_revise", id=kept, content="Deploys go out on Tuesday.")
    exported, other = export(worker, tmp_path / "out.md", form), InProcessWorker(tmp_path / "other", models)
    assert bring(other, exported) == {"created": 2}
    assert other.get(gone)["scope"] == "global"
    for each in (worker, other):
        each.call("memory_revise", id=kept, content="Deploys go out on Friday.")
        each.call("memory_delete", id=gone, confirm=True)
        assert bring(each, exported) == {"unchanged": 1, "deleted": 1}
        assert each.active_facts() == {"Deploys go out on Friday."}


def rewrite_export(exported, memory_id, old, new):
    file = next(exported.rglob(f"*-{memory_id[:8]}.md")) if exported.is_dir() else exported
    before, _, after = file.read_text(encoding="utf-8").rpartition(old)
    write(file, before + new + after)


@pytest.mark.parametrize("form", ["okf", "markdown"])
def test_a_turn_keeps_its_parts_until_its_text_is_edited(worker, tmp_path, form):
    turn = worker.capture("Why is the build slow?", "The cache was off.", steps=(Step("edit", "Dockerfile"),))
    exported = export(worker, tmp_path / "out.md", form)
    assert bring(worker, exported) == {"unchanged": 1}
    assert worker.memories()[0].parts.targets("edit") == ["Dockerfile"]
    rewrite_export(exported, turn, "was off", "was full")
    assert bring(worker, exported) == {"revised": 1}
    assert worker.memories()[0].body == "Request: Why is the build slow?\n\nResult: The cache was full."


@pytest.mark.parametrize("form", ["okf", "markdown"])
def test_an_older_export_puts_no_erased_sentence_back_and_a_newer_one_can_be_edited(worker, tmp_path, form):
    secret = "The vault marker is zebra-quartz."
    turn = worker.capture("Why is the build slow?", f"The Docker layer cache was off. {secret}")
    older = export(worker, tmp_path / "older.md", form)
    worker.call("memory_delete", id=worker.save(secret)["id"], confirm=True)
    assert bring(worker, older) == {"deleted": 1}
    rewrite_export(older, turn, "was off", "was full")
    assert bring(worker, older) == {"deleted": 1}
    assert "zebra" not in repr(worker.memories())
    rewrite_export(newer := export(worker, tmp_path / "newer.md", form), turn, "was off", "was full")
    assert bring(worker, newer) == {"revised": 1}


CONCEPT = """---
type: Metric
title: 1.10
description: no
tags: [sales, 12:30]
verified: {by: "human:owner", at: 2026-05-01T00:00:00Z}
sources:
  - resource: https://example.com/orders
    usage_count: 5
timestamp: 2026-05-28
stale_after: 2036-01-31
---
Revenue is the sum of paid [orders](/tables/orders.md), not of [this](../../../outside.md) or [that](gone.md).
"""


@pytest.fixture
def foreign(tmp_path):
    write(tmp_path / "outside.md", "---\ntype: x\n---\nOutside.")
    write(tmp_path / "kb/log.md", "## 2026-05-28\n* Created")
    write(tmp_path / "kb/tables/orders.md", "---\ntype: Table\n---\nOne row for each order.")
    return write(tmp_path / "kb/metrics/revenue.md", CONCEPT).parents[1]


def test_another_producers_bundle_keeps_its_links_and_unknown_keys(worker, foreign, tmp_path):
    assert bring(worker, foreign) == {"created": 2}
    revenue, orders = sorted(worker.memories(), key=lambda memory: memory.path)
    assert (revenue.title, revenue.summary, revenue.path, revenue.related) == ("1.10", "no", ("metrics",), (orders.id,))
    assert (revenue.said_at.month, revenue.expires_at.year, orders.title) == (5, 2036, "orders")
    again = export(worker, tmp_path / "again", "okf", every=False) / "metrics/revenue.md"
    fields = YAML(typ="safe").load(again.read_text(encoding="utf-8").split("\n---\n")[0])
    assert (fields["type"], fields["tags"], fields["sources"][0]["usage_count"]) == ("Metric", ["sales", "12:30"], 5)
    assert bring(worker, foreign) == bring(worker, tmp_path / "again") == {"unchanged": 2}
    edit(foreign / "tables/orders.md", "each order", "each order line")
    assert bring(worker, foreign) == {"unchanged": 1, "revised": 1}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CONCEPT,
        CONCEPT.replace("\n", "\r\n"),
        "\n\n" + CONCEPT.replace("\n", " \n\n"),
        *(CONCEPT.replace("2036-01-31", date) for date in ("2036/1/31", "31 Jan 2036", "2036年1月31日", "20360131")),
    ],
)
def test_a_concept_reads_the_same_however_it_was_saved(foreign, saved):
    def revenue():
        return replace(read(foreign)[0][0], id="", related=())

    clean = revenue()
    write(foreign / "metrics/revenue.md", saved)
    assert revenue() == clean


@pytest.mark.parametrize(
    ("frontmatter", "message"),
    [
        ("type: x\ntitle: a: b\n---", "line 3: the frontmatter is not valid YAML"),
        ("type: x\nstale_after: 01/02/2036\n---", "line 3: `stale_after` is ambiguous"),
        ("type: x\nstale_after: 2036-02-30\n---", "line 3: `stale_after` is not a date"),
        ("type: x", "line 1: the frontmatter has no closing"),
        ("type: " + "[" * 50 + "]" * 50 + "\n---", "line 2: the frontmatter is nested"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)) + "---",
            "copies too much",
        ),
    ],
    ids=range(6),
)
def test_a_bad_concept_is_named_and_the_rest_come_in(foreign, frontmatter, message):
    write(foreign / "bad.md", f"---\n{frontmatter}\nText.")
    memories, [told] = read(foreign)
    assert len(memories) == 2 and told.startswith("bad.md, line") and message in told


def test_secrets_in_any_part_of_a_concept_are_redacted(tmp_path):
    secret = "ghp_" + "a1B2" * 9
    fields = f"type: x\ntitle: {secret}\ndescription: {secret}\nlogin: {{password: hunter2hunter2, note: {secret}}}"
    [memory], _ = read(write(tmp_path / "kb" / secret / "a.md", f"---\n{fields}\n---\nUse {secret}").parents[1])
    assert secret not in repr(memory) and "hunter2" not in repr(memory)
    assert json.loads(memory.extra)["login"].keys() == {"password", "note"}
