"""The catalog: filing without a model, rebalancing, moving and generations."""

import threading

import pytest

from pipeline.caller import Caller
from pipeline.consolidate import filing
from pipeline.domain.jobs import Import
from pipeline.domain.records import Memory, Node, new_id, now
from pipeline.errors import Fault
from tests.pipeline.erase.test_erase import traces, uncompressed  # noqa: F401
from tests.support.chat_model import learn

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


def test_without_a_model_memories_are_filed_by_topic(worker):
    ids = load(worker, [content for topic in TOPICS for content in topic])
    tree = worker.call("catalog", memories=20)
    nodes = filed(tree)
    for word, topic in zip(("postgres", "css", "支付"), TOPICS, strict=True):
        (path,) = (path for path in nodes if word in path[0].lower())
        assert len(nodes[path]) >= 3
        assert nodes[path] <= set(topic)
    assert (tree["unfiled"], tree["generation"]) == (0, 1)
    assert all(node["summary"] for node in tree["nodes"])
    assert {memory.id for memory in worker.memories()} == set(ids)
    newcomer = worker.save("Postgres indexes are created concurrently")["id"]
    assert worker.call("govern")["filed"] == 1
    assert "postgres" in worker.get(newcomer)["path"][0].lower()
    worker.restart()
    assert worker.call("catalog")["generation"] == 2


def test_a_run_can_be_undone_and_stays_undone(worker):
    load(worker, [content for topic in TOPICS for content in topic])
    undone = worker.call("undo", id=worker.call("runs")["runs"][0]["id"])
    worker.drain()
    assert worker.call("govern")["filed"] == 0
    tree = worker.call("catalog")
    assert (tree["nodes"], tree["unfiled"], tree["generation"]) == ([], 12, 2)
    worker.call("undo", id=undone["entry"])
    assert worker.call("catalog")["unfiled"] == 0
    assert_whole(worker)


def test_a_crowded_node_is_split_and_an_empty_one_retired(worker, monkeypatch):
    monkeypatch.setattr(filing, "CROWDED", 6)
    ids = load(worker, TOPICS[0] + TOPICS[1], path=("Notes",))
    _, lesson = learn(worker, path=["notes"])
    nodes = filed(worker.call("catalog", memories=20))
    assert len(nodes) == 3
    assert any(titles == set(TOPICS[1]) for titles in nodes.values())
    assert {memory.id for memory in worker.memories("fact")} == {*ids, lesson}
    for memory_id in ids[4:]:
        worker.call("memory_archive", id=memory_id)
    worker.call("govern")
    assert len([path for path in filed(worker.call("catalog")) if path[0] == "Notes"]) == 2
    worker.call("memory_archive", id=ids[4], restore=True)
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
    done.set()
    reader.join()
    assert seen == {(1, ("A", 4)), (0, ("B", 4))}
    worker.save("Nothing files this one yet")
    assert (worker.call("catalog")["generation"], len(worker.table.ids(record="generation"))) == (7, 1)


def test_an_erasure_takes_its_words_out_of_local_titles(worker):
    ids = load(worker, [f"Zebraquartz: {content}" for content in TOPICS[0][:3]] + list(TOPICS[1] + TOPICS[2]))
    assert "zebraquartz" in str(worker.call("catalog")).lower()
    for memory_id in ids[:3]:
        worker.call("memory_delete", id=memory_id, confirm=True)
    assert traces(worker, [b"ebraquartz"]) == set()
    assert_whole(worker)


def test_the_commands_print_the_tree_the_proposals_and_the_usage(product):
    product.load([{"content": content} for topic in TOPICS for content in topic])
    product.cli("save", "I prefer short answers")
    product.cli("queue", "wait")
    assert TOPICS[2][0] in product.cli("catalog", "--memories")
    title = product.json("catalog")["nodes"][0]["title"]
    product.cli("catalog", "move", title, "Notes > 旧")
    assert "\n  旧 (" in product.cli("catalog")
    assert "To review: 1" in product.cli("govern")
    assert "filed" in product.cli("govern", "--runs")
    assert "short answers" in product.cli("review")
    product.cli("review", input="y\n")
    assert product.json("review") == {"proposals": []}
    assert [memory["content"] for memory in product.memories() if not memory["project"]] == ["I prefer short answers"]
    assert "0 of at most 200,000" in product.cli("usage")
