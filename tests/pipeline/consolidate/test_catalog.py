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


def load(desk, contents, project="shop", **fields):
    fields = {"project": project, "kind": "fact", "confidence": 0.8, "speaker": "import", "said_at": now()} | fields
    memories = tuple(Memory(id=new_id(), content=content, **fields) for content in contents)
    desk.writer.submit(Import(run=new_id(), memories=memories), new_id())
    desk.drain()
    return [memory.id for memory in memories]


def filed(tree):
    found = {}
    for node in tree["nodes"]:
        found |= {tuple(node["path"]): {memory["title"] for memory in node["memories"]}} | filed(node)
    return found


def assert_whole(desk):
    nodes = [(node.project, node.path) for node in desk.table.records(Node) if node.active]
    assert len(nodes) == len(set(nodes))
    assert all(len(path) == 1 or (project, path[:-1]) in nodes for project, path in nodes)
    assert all((m.project, m.path) in nodes for m in desk.memories(state="active") if m.path)


def test_without_a_model_memories_are_filed_by_topic(desk):
    ids = load(desk, [content for topic in TOPICS for content in topic])
    tree = desk.call("catalog", memories=20)
    nodes = filed(tree)
    for word, topic in zip(("postgres", "css", "支付"), TOPICS, strict=True):
        (path,) = (path for path in nodes if word in path[0].lower())
        assert len(nodes[path]) >= 3
        assert nodes[path] <= set(topic)
    assert (tree["unfiled"], tree["generation"]) == (0, 1)
    assert all(node["summary"] for node in tree["nodes"])
    assert {memory.id for memory in desk.memories()} == set(ids)
    newcomer = desk.save("Postgres indexes are created concurrently")["id"]
    assert desk.call("govern")["filed"] == 1
    assert "postgres" in desk.get(newcomer)["path"][0].lower()
    desk.restart()
    assert desk.call("catalog")["generation"] == 2


def test_a_run_can_be_undone_and_stays_undone(desk):
    load(desk, [content for topic in TOPICS for content in topic])
    undone = desk.call("undo", id=desk.call("runs")["runs"][0]["id"])
    desk.drain()
    assert desk.call("govern")["filed"] == 0
    tree = desk.call("catalog")
    assert (tree["nodes"], tree["unfiled"], tree["generation"]) == ([], 12, 2)
    desk.call("undo", id=undone["entry"])
    assert desk.call("catalog")["unfiled"] == 0
    assert_whole(desk)


def test_a_crowded_node_is_split_and_an_empty_one_retired(desk, monkeypatch):
    monkeypatch.setattr(filing, "CROWDED", 6)
    ids = load(desk, TOPICS[0] + TOPICS[1], path=("Notes",))
    _, lesson = learn(desk, path=["notes"])
    nodes = filed(desk.call("catalog", memories=20))
    assert len(nodes) == 3
    assert any(titles == set(TOPICS[1]) for titles in nodes.values())
    assert {memory.id for memory in desk.memories("fact")} == {*ids, lesson}
    for memory_id in ids[4:]:
        desk.call("memory_archive", id=memory_id)
    desk.call("govern")
    assert len([path for path in filed(desk.call("catalog")) if path[0] == "Notes"]) == 2
    desk.call("memory_archive", id=ids[4], restore=True)
    assert_whole(desk)


def test_moving_and_merging_nodes_keeps_each_memory(desk):
    ids = load(desk, TOPICS[0][:2], path=("Data", "Postgres")) + load(desk, TOPICS[1][:2], path=("Web", "Styles"))
    assert desk.call("catalog")["generation"] == 2
    moved = desk.call("catalog_move", former=["Web"], path=["Data", "Postgres"])
    assert set(filed(desk.call("catalog"))) == {("Data",), ("Data", "Postgres"), ("Data", "Postgres", "Styles")}
    assert {memory.id for memory in desk.memories()} == set(ids)
    load(desk, TOPICS[1][2:], path=("Data", "Postgres", "Styles"))
    desk.call("undo", id=moved["entry"])
    assert desk.get(ids[2])["path"] == ["Web", "Styles"]
    assert_whole(desk)
    with pytest.raises(Fault, match="into itself"):
        desk.call("catalog_move", former=["Web"], path=["Web", "Styles"])


def test_merged_projects_have_one_catalog(desk):
    load(desk, TOPICS[0][:2], path=("Data",))
    load(desk, TOPICS[0][2:], "old", path=("Data", "Backups"))
    merged = desk.call("merge", former="old")
    assert [(node["count"], len(node["nodes"])) for node in desk.call("catalog")["nodes"]] == [(4, 1)]
    assert merged["moved"] == 2
    assert_whole(desk)


def test_a_generation_is_one_small_row_and_never_half_seen(desk):
    load(desk, TOPICS[0], path=("A", "Leaf"))
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.001):
            tree = desk.call("catalog", Caller(project="shop"))
            seen.add((tree["generation"] % 2, *((node["title"], node["count"]) for node in tree["nodes"])))

    reader = threading.Thread(target=read)
    reader.start()
    for former, path in ["AB", "BA"] * 3:
        desk.call("catalog_move", former=[former], path=[path])
    done.set()
    reader.join()
    assert seen == {(1, ("A", 4)), (0, ("B", 4))}
    desk.save("Nothing files this one yet")
    assert (desk.call("catalog")["generation"], len(desk.table.ids(record="generation"))) == (7, 1)


def test_an_erasure_takes_its_words_out_of_local_titles(desk):
    ids = load(desk, [f"Zebraquartz: {content}" for content in TOPICS[0][:3]] + list(TOPICS[1] + TOPICS[2]))
    assert "zebraquartz" in str(desk.call("catalog")).lower()
    for memory_id in ids[:3]:
        desk.call("memory_delete", id=memory_id, confirm=True)
    assert traces(desk, [b"ebraquartz"]) == set()
    assert_whole(desk)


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
