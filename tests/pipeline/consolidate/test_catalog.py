"""The catalog: filing by topic, moving and generations."""

import threading

import pytest

from pipeline.caller import Caller
from pipeline.domain.jobs import Import
from pipeline.domain.records import Memory, Node, new_id, now
from pipeline.errors import Fault
from tests.support.chat_model import LESSONS, learn
from tests.support.product import eventually
from tests.support.traces import traces, uncompressed  # noqa: F401

TOPICS = (
    (
        "Postgres migrations run with alembic upgrade",
        "The Postgres connection pool holds twenty connections",
        "Slow Postgres queries are found with explain analyze",
        "Postgres backups are dumped every night",
    ),
    (
        "CSS colours come from the theme variables",
        "Buttons get their CSS from the shared stylesheet",
        "The CSS grid collapses to one column on phones",
        "Fonts are loaded in the base CSS file",
    ),
    ("支付回调必须校验签名", "支付失败后三分钟自动重试", "退款通过原支付渠道退回", "支付订单超时未付款会自动关闭"),
)


def load(worker, contents, project="shop", **fields):
    fields = {"project": project, "kind": "fact", "confidence": 0.8, "speaker": "import", "said_at": now()} | fields
    memories = tuple(Memory(id=new_id(), body=content, **fields) for content in contents)
    worker.writer.submit(Import(run=new_id(), memories=memories), new_id())
    worker.drain()
    return [memory.id for memory in memories]


def filed(tree):
    found = {}
    for node in tree["nodes"]:
        found |= {tuple(node["path"]): {memory["title"] for memory in node["memories"]}} | filed(node)
    return found


def assert_whole(worker):
    nodes = [(node.project, node.path) for node in worker.table.records(Node) if node.active]
    assert len(nodes) == len(set(nodes))
    assert all(len(path) == 1 or (project, path[:-1]) in nodes for project, path in nodes)
    assert all((m.project, m.path) in nodes for m in worker.memories(state="active") if m.path)


def test_lessons_are_filed_by_topic_and_nothing_else_names_a_node(worker):
    load(worker, [content for topic in TOPICS for content in topic])
    load(worker, [f"Step {number}: the load test reached its target" for number in range(9)], kind="episode")
    learn(worker, 0)
    learn(worker, 1, topic="testing")
    learn(worker, 2)
    worker.call("govern")
    tree = worker.call("catalog", memories=20)
    texts = [lesson["text"] for lesson in LESSONS]
    assert {node["title"]: node["count"] for node in tree["nodes"]} == {"Testing": 2, "登录": 1}
    assert (tree["nodes"][1]["summary"], tree["unfiled"], len(tree["memories"])) == (texts[2], 12, 12)
    assert_whole(worker)


def test_an_empty_node_is_hidden_then_retired_and_comes_back_with_its_memory(worker):
    load(worker, TOPICS[0][:1], path=("Data",))
    (memory,) = load(worker, TOPICS[1][:1], path=("Web", "Styles"))
    worker.call("memory_archive", id=memory)
    assert set(filed(worker.call("catalog"))) == {("Data",)}
    worker.call("govern")
    assert [node.path for node in worker.table.records(Node) if node.active] == [("Data",)]
    worker.call("memory_archive", id=memory, restore=True)
    assert len(filed(worker.call("catalog"))) == 3
    assert_whole(worker)


def test_moving_and_merging_nodes_keeps_each_memory(worker):
    ids = load(worker, TOPICS[0][:2], path=("Data", "Postgres")) + load(worker, TOPICS[1][:2], path=("Web", "Styles"))
    assert worker.call("catalog")["generation"] == 2
    moved = worker.call("catalog_move", former=["Web"], path=["Data", "Postgres"])
    assert set(filed(worker.call("catalog"))) == {("Data",), ("Data", "Postgres"), ("Data", "Postgres", "Styles")}
    assert {memory.id for memory in worker.memories()} == set(ids)
    load(worker, TOPICS[1][2:], path=("Data", "Postgres", "Styles"))
    worker.call("undo", id=moved["entry"])
    assert worker.get(ids[2])["path"] == ["Web", "Styles"]
    assert_whole(worker)
    with pytest.raises(Fault, match="into itself"):
        worker.call("catalog_move", former=["Web"], path=["Web", "Styles"])


def test_merged_projects_have_one_catalog(worker):
    load(worker, TOPICS[0][:2], path=("Data",))
    load(worker, TOPICS[0][2:], "old", path=("Data", "Backups"))
    merged = worker.call("merge", former="old")
    assert [(node["count"], len(node["nodes"])) for node in worker.call("catalog")["nodes"]] == [(4, 1)]
    assert merged["moved"] == 2
    assert_whole(worker)


def test_a_generation_is_one_small_row_and_never_half_seen(worker):
    load(worker, TOPICS[0], path=("A", "Leaf"))
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.001):
            tree = worker.call("catalog", Caller(project="shop"))
            seen.add((tree["generation"] % 2, *((node["title"], node["count"]) for node in tree["nodes"])))

    reader = threading.Thread(target=read)
    reader.start()
    for former, path in ["AB", "BA"] * 3:
        worker.call("catalog_move", former=[former], path=[path])
        eventually(lambda path=path: any((path, 4) in tree for tree in seen.copy()))
    done.set()
    reader.join()
    assert seen == {(1, ("A", 4)), (0, ("B", 4))}
    worker.save("Nothing files this one yet")
    assert (worker.call("catalog")["generation"], len(worker.table.ids(record="generation"))) == (7, 1)


def test_an_erasure_takes_its_words_out_of_the_titles(worker):
    ids = load(worker, [f"Zebraquartz: {content}" for content in TOPICS[0][:3]], path=("Zebraquartz",))
    load(worker, TOPICS[1], path=("Zebraquartz",))
    assert "zebraquartz" in str(worker.call("catalog")).lower()
    for memory_id in ids[:3]:
        worker.call("memory_delete", id=memory_id, confirm=True)
    assert traces(worker, [b"ebraquartz"]) == set()
    assert_whole(worker)


def test_the_commands_print_the_tree_the_proposals_and_the_usage(worker, product):
    load(worker, TOPICS[2], path=("支付",))
    for key, content in enumerate(f"Run the linter before {verb} a pull request" for verb in ("you open", "opening")):
        worker.save(content, key=f"lint.{key}")
    product.env["EVOLVING_MEMORY_PROJECT"] = "shop"
    product.cli("queue", "wait")
    assert TOPICS[2][0] in product.cli("catalog", "--memories")
    product.cli("catalog", "move", "支付", "Notes > 旧")
    assert "\n  旧 (" in product.cli("catalog")
    assert "To review: 1" in product.cli("govern")
    assert "proposed" in product.cli("govern", "--runs")
    assert "opening a pull request" in product.cli("review")
    product.cli("review", input="y\n")
    assert product.json("review") == {"proposals": []}
    assert "0 of at most 200,000" in product.cli("usage")
