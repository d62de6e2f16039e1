import hashlib
import io
import json
import zipfile
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.records import Node, new_id
from pipeline.errors import Fault
from pipeline.exchange import json_stream
from tests.support.exchanging import bring, edit, read, write

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
NOTES = """# Shop

Orders are kept for seven years.

```sh
# not a heading
make archive
```

## 测试

- 提交前运行 `make test`。
- Flaky tests are quarantined
  - and fixed within a week

Never do these:

- skip the hooks
- push to main
"""


def contents(path):
    memories, messages = read(path)
    assert not messages
    return [memory.content for memory in memories]


@given(st.lists(JSON, max_size=6), st.sampled_from([None, 1]), st.integers(1, 50))
def test_a_document_streams_as_it_would_load(values, indent, step):
    class Trickle(io.StringIO):
        def read(self, size):
            return super().read(step)

    found = json_stream.members(Trickle(json.dumps({"count": 12345, "results": values}, indent=indent)))
    assert [member.value for member in found] == [12345, *values]


def test_json_lines_name_each_bad_line_and_keep_the_rest(tmp_path):
    lines = ['\ufeff{"content": "One.", "created_at": "2026年3月4日"}', "", "{", '{"content": " "}', "[" * 9000]
    lines += [json.dumps({"content": "x" * 2**20}), '{"content": "x", "expires_at": "3/4/2030"}', '{"content": "Two."}']
    memories, messages = read(write(tmp_path / "rows.jsonl", "\r\n".join(lines)))
    assert [memory.content for memory in memories] == ["One.", "Two."]
    assert memories[0].said_at == datetime(2026, 3, 4).astimezone()
    assert [message.split(":")[0] for message in messages] == [f"rows.jsonl, line {n}" for n in range(3, 8)]


def test_a_mem0_dump(worker, tmp_path):
    item = {"id": "5f0c8a52-1c1e-4b0a-9d5e-3f6a7b8c9d0e", "memory": "Prefers tabs", "metadata": None, "user_id": "u1"}
    item |= {"created_at": "2026-03-04T01:00:00-08:00", "updated_at": None, "expiration_date": "2036-01-31"}
    dump = write(tmp_path / "dump.json", {"results": [item], "relations": [{"source": "a", "target": "b"}]})
    assert [bring(worker, dump), bring(worker, dump)] == [{"created": 1}, {"unchanged": 1}]
    [memory] = worker.memories()
    assert (memory.said_at.hour, memory.expires_at) == (9, datetime(2036, 2, 1, tzinfo=UTC))
    assert bring(worker, write(dump, [item | {"memory": "Prefers spaces"}])) == {"revised": 1}
    worker.call("memory_delete", id=memory.id, confirm=True)
    assert bring(worker, dump) == {"deleted": 1}


def test_a_dump_that_is_one_page_bad_or_cut_off_says_so(tmp_path):
    items = [{"memory": f"Note {number}"} for number in range(20)]
    for dump in ({"results": items}, {"next": "page-2", "results": items[:2]}):
        assert "one page" in read(write(tmp_path / "dump.json", dump))[1][0]
    memories, messages = read(write(tmp_path / "dump.json", '[\n{"memory": 1},\n{"memory": "Fine"},\n{"memory": "Cu'))
    assert [memory.content for memory in memories] == ["Fine"]
    assert [message.split(":")[0] for message in messages] == ["dump.json, line 2", "dump.json, line 4"]


def test_the_mcp_memory_servers_file_and_its_graph(tmp_path):
    entity = {"name": "Checkout", "entityType": "service", "observations": ["Written in Go", "每周发布"]}
    relation = {"from": "Checkout", "to": "Redis", "relationType": "depends_on"}
    lines = f"{json.dumps(entity | {'type': 'entity'})}\n\n{json.dumps(relation | {'type': 'relation'})}"
    expected = ["Checkout: Written in Go", "Checkout: 每周发布", "Checkout depends on Redis"]
    assert contents(write(tmp_path / "memory.json", lines)) == expected
    assert contents(write(tmp_path / "graph.json", {"entities": [entity], "relations": [relation]})) == expected


@pytest.mark.parametrize("saved", [NOTES, "\ufeff" + NOTES.replace("\n", "\r\n"), "\n\n" + NOTES.replace("\n", " \n")])
def test_notes_are_cut_at_bullets_and_headings(tmp_path, saved):
    memories, _ = read(write(tmp_path / "notes.md", saved))
    assert [(memory.path, memory.content) for memory in memories] == [
        (("Shop",), "Shop › Orders are kept for seven years.\n\n```sh\n# not a heading\nmake archive\n```"),
        (("Shop", "测试"), "Shop › 测试 › 提交前运行 `make test`。"),
        (("Shop", "测试"), "Shop › 测试 › Flaky tests are quarantined\n- and fixed within a week"),
        (("Shop", "测试"), "Shop › 测试 › Never do these:\n\n- skip the hooks\n- push to main"),
    ]


def test_claude_codes_index_stands_for_the_files_in_its_folder(tmp_path):
    write(tmp_path / "secret.md", "Outside the folder.")
    write(tmp_path / "memory/style.md", "---\nname: Style\nmetadata:\n  type: feedback\n---\nAnswer briefly.")
    index = write(tmp_path / "memory/MEMORY.md", "- [Style](style.md) — tone\n- [Up](../secret.md) — far\n- Uses zsh\n")
    assert contents(index) == contents(index.parent) == ["[Up](../secret.md) — far", "Uses zsh", "Answer briefly."]


def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        archive.writestr("a.md", "Text.")
    (tmp_path / "wide.json").write_text("[]", encoding="utf-16")
    write(tmp_path / "empty/a.csv", "a,b")
    causes = {"bundle.zip": "Unpack", "wide.json": "UTF-8", "empty": "no Markdown", "empty/a.csv": "neither JSON"}
    for name, cause in causes.items():
        with pytest.raises(Fault, match=cause):
            read(tmp_path / name)


def canonical(fields):
    return json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def mnemosyne(project, texts, **manifest):
    """A store in which each memory links to the one before, written for a folder that it is no longer in."""
    store, scope = project / ".dsh-mnemosyne/v2", {"project_scope_id": "sha256_" + "0" * 64}

    def signed(name, fields):
        digest = hashlib.sha256(canonical(fields | scope).encode()).hexdigest()
        write(store / name, canonical(fields | scope | {"content_sha256": f"sha256_{digest}"}))

    def node(name, title, children=(), memories=()):
        return {
            "node_id": name,
            "title": title,
            "summary": f"On {title}",
            "child_node_refs": children,
            "memory_refs": memories,
        }

    ids = [f"mem_{9 - number}" for number in range(len(texts))]
    for number, text in enumerate(texts):
        fields = {"title": f"Lesson {number}", "summary": "In brief.", "content": text}
        fields |= {"related_memory_refs": ids[:number][-1:], "created_at": f"2026-09-1{number}T08:30:00.025Z"}
        signed(f"memories/{ids[number]}.json", fields)
    nodes = [node("node_root", "项目记忆", ["a"]), node("a", "后端", ["b"]), node("b", "SQLite / WAL", [], sorted(ids))]
    catalog, generation = "catalog_" + "1" * 64, "gen_" + "2" * 64
    signed(f"catalogs/{catalog}.json", {"root_node_id": "node_root", "nodes": nodes})
    manifest = {"schema_version": 1, "compiler_version": "dsh-mnemosyne-okf-v2/1", "catalog_id": catalog} | manifest
    write(store / f"generations/{generation}/manifest.json", manifest | scope)
    write(store / "CURRENT", {"generation_id": generation})
    return store


LESSONS = ["Take the write lock first.", "备份要用 VACUUM INTO。", "Checkpoint after a large import."]


def test_a_mnemosyne_store_keeps_its_catalog_and_links_as_it_grows(worker, tmp_path):
    saved = worker.save(LESSONS[1])["id"]
    mnemosyne(tmp_path / "moved", LESSONS[:2])
    assert bring(worker, tmp_path / "moved") == {"created": 1, "duplicate": 1}
    assert bring(worker, mnemosyne(tmp_path / "moved-again", LESSONS)) == {"unchanged": 2, "created": 1}
    first, second, third = (next(m for m in worker.memories() if m.content == text) for text in LESSONS)
    assert (second.id, second.related, third.related) == (saved, (first.id,), (saved,))
    assert (first.path, first.title, first.said_at.day) == (("后端", "SQLite / WAL"), "Lesson 0", 10)
    assert {node.summary for node in worker.table.records(Node)} == {"On 后端", "On SQLite / WAL"}
    worker.call("memory_delete", id=first.id, confirm=True)
    assert bring(worker, tmp_path / "moved")["deleted"] == 1


def test_a_mnemosyne_stores_retired_damaged_and_unfinished_memories(tmp_path):
    governed = {"schema_version": 2, "compiler_version": "dsh-mnemosyne-okf-governance-v1/1"}
    store = mnemosyne(tmp_path, LESSONS, **governed, visible_memory_refs=[{"memory_id": "mem_9"}])
    edit(store / "memories/mem_7.json", "large", "small")
    write(store / "memories/mem_0.json", "{")
    memories, (damaged, unfinished) = read(tmp_path)
    assert [memory.state for memory in memories] == ["active", "archived"]
    assert "memories/mem_7.json" in damaged and "hash" in damaged and "unfinished" in unfinished
    with pytest.raises(Fault, match="unknown format"):
        read(mnemosyne(tmp_path, LESSONS, schema_version=3))


def test_undoing_an_import_takes_its_folds_back_and_it_can_come_in_again(worker, tmp_path):
    saved = worker.save("Deploys go out on Monday.")["id"]
    notes = write(tmp_path / "notes.md", "- Deploys go out on Monday.\n- The logo is green.\n")
    run = new_id()
    assert bring(worker, notes, run) == {"duplicate": 1, "created": 1}
    worker.call("undo", id=run)
    assert [(memory.id, memory.repeats) for memory in worker.memories(state="active")] == [(saved, ())]
    assert bring(worker, notes) == {"duplicate": 1, "restored": 1}


def test_the_command_dry_runs_redacts_excludes_reports_and_repeats(product, tmp_path):
    product.configure('excludeProjects = ["private"]')
    rows = [{"content": "Log in with password=hunter2hunter2 first."}, {"content": "Hidden.", "project": "private"}, {}]
    file = write(tmp_path / "rows.jsonl", text := "\n".join(map(json.dumps, rows)))
    dry = product.run("import", file, "--dry-run", "--json")
    assert [json.loads(dry.stdout)[name] for name in ("run", "imported", "excluded", "bad")] == [None, 1, 1, 1]
    assert not (product.home / "store").exists()
    for outcome in ("1 new", "1 already here"):
        done = product.run("import", file)
        assert done.returncode and outcome in done.stdout and "rows.jsonl, line 3" in done.stderr
    assert len(product.memories()) == 1 and file.read_text() == text
    product.cli("worker", "stop")
    assert not [each for each in product.home.rglob("*") if each.is_file() and b"hunter2" in each.read_bytes()]


@pytest.mark.parametrize("text", ["content", "memory"])
@pytest.mark.parametrize("name", ["memories.json", "memories.jsonl"])
def test_a_deleted_row_is_left_out_and_an_archived_or_paused_one_is_archived(tmp_path, name, text):
    rows = [{text: state, "state": state} for state in ("active", "paused", "archived", "deleted")]
    rows += [{text: "back", "state": "active", "deleted_at": "2026-01-01"}, {text: "gone", "deleted_at": "2026-01-01"}]
    written = "\n".join(map(json.dumps, rows)) if name.endswith("l") else json.dumps({"memories": rows}, indent=2)
    (tmp_path / name).write_text(written)
    memories, messages = read(tmp_path / name)
    states = {memory.content: memory.state for memory in memories}
    assert states == {"active": "active", "paused": "archived", "archived": "archived", "back": "active"}
    assert messages == ["Left out because the file marks them as deleted: 2."]


def test_an_archived_row_is_not_doubled_by_a_second_import(worker, tmp_path):
    row = {"id": "3c1d9a7e-52b4-4f08-9a61-7e2d4b8c0f13", "content": "Staging is on port 81.", "state": "archived"}
    (tmp_path / "memories.jsonl").write_text(json.dumps(row))
    assert [bring(worker, tmp_path / "memories.jsonl") for _ in range(2)] == [{"created": 1}, {"unchanged": 1}]


def test_an_archived_row_without_an_id_comes_in_once(worker, tmp_path):
    rows = write(tmp_path / "rows.jsonl", json.dumps({"content": "The wiki is on Confluence", "state": "archived"}))
    assert [bring(worker, rows), bring(worker, rows)] == [{"created": 1}, {"unchanged": 1}]
