"""The marked section that `rules write` keeps."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.caller import Caller
from pipeline.domain.records import new_id
from pipeline.errors import Fault
from pipeline.exchange.reading import Destination
from pipeline.exchange.section import BEGIN, END, NewItem, find_section, fingerprint, rewritten, split
from tests.support.exchanging import bring, edit, write

PIECES = [
    "Use pnpm",
    "中文",
    "\n",
    "\n\n",
    "\r",
    "\u2028",
    " ",
    "    ",
    "\t",
    "- ",
    "1. ",
    "# ",
    "> ",
    "```",
    "`",
    "---",
]
PIECES += ["<!--", "-->", "<div>", "<pre>", "\\", "@a", BEGIN, END, "<!-- em:00000000:000000 -->", "[a]: b"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)
FILES = ["", "\ufeff", "# Shop", "\ufeff# Shop\r\n\r\n- One\r\n", "<div>\n", f"```\n{BEGIN}\n{END}\n```\n\n\n"]


@given(st.sampled_from(FILES), st.lists(TEXTS, min_size=1, max_size=3))
def test_any_text_reads_back_as_one_item_and_nothing_else_changes(before, texts):
    pairs = [NewItem(f"{number:08}", text) for number, text in enumerate(texts, start=1)]
    after = "\r\nMy own last line"
    file = rewritten(before, {}, pairs) + after
    outside, items = split(file)
    assert [(item.key, item.text.split()) for item in items] == [(new.key, new.text.split()) for new in pairs]
    assert all(item.written == fingerprint(item.text) for item in items)
    assert outside.replace("\ufeff", "").split() == (before + after).replace("\ufeff", "").split()
    assert file.startswith(before) and file.count(END) == before.count(END) + 1
    assert rewritten(file, dict(zip(items, pairs, strict=True)), []) == file
    assert rewritten(rewritten(file, dict.fromkeys(items), []), {}, pairs) == file
    if "\r\n" in before:
        assert "\n" not in file.replace("\r\n", "")


def test_a_mention_of_a_file_is_no_import_and_a_formatter_makes_no_edit():
    file = rewritten("", {}, [NewItem("0000000a", "Read @secrets.md, mail a@b.org and use `@cache` or ` @wraps`")])
    assert "Read \\@secrets.md, mail a@b.org and use `@cache` or ` @wraps`" in file
    [item] = find_section(file.replace("- Read", "*   Read").replace(" and", "\n    and")).items
    assert fingerprint(item.text) == item.written


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (f"a\n\n{BEGIN}\n- x\n", "`begin` on line 3"),
        (f"{BEGIN}\n{END}\n" * 2, "`end` on line 4"),
        ("```\n", "code block"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(file, cause):
    with pytest.raises(Fault, match=cause):
        rewritten(file, {}, [NewItem("0000000a", "A rule")])


def test_items_follow_their_memories_and_keep_their_places(worker):
    texts = ["Small commits, please", "We use npm", "Tabs in Makefiles", "表名用复数", "Lint before pushing"]
    ids = [worker.call("add", content=text, standing=True)["id"] for text in texts]
    file = worker.call("section", text="")["text"]
    file = file.replace("- Tabs", "- A teammate's rule <!-- em:0000000a:000000 -->\n- My own line\n- Tabs")
    assert worker.call("section", text=file, rules=True)["text"] == file
    worker.call("move_rule", id=ids[4], before=ids[0])
    worker.call("memory_revise", id=ids[0], content="Tiny commits, please")
    worker.save("We moved from npm to pnpm")
    worker.call("memory_archive", id=ids[2])
    worker.call("memory_delete", id=ids[3], confirm=True)
    worker.call("memory_revise", id=ids[4], content="Lint before committing")
    added = worker.save("Drop the table first", title="Never do these")["id"]
    written = worker.call("section", text=file.replace("before pushing", "always"), ids=[added])
    assert [line[2:].partition(" <!--")[0] for line in written["text"].splitlines() if line.startswith("- ")] == [
        "Tiny commits, please",
        "We moved from npm to pnpm",
        "A teammate's rule",
        "My own line",
        "Lint always",
        "**Never do these:** Drop the table first",
    ]
    assert "was edited" in written["notes"][0]
    assert "Lint" not in worker.call("section", text=file, remove=[ids[4]], rules=True)["text"]
    with pytest.raises(Fault, match="still holds"):
        worker.call("section", text=file, ids=[ids[2]])


def test_an_agent_that_loads_the_section_is_not_handed_its_items_again(worker, tmp_path):
    bring(worker, write(tmp_path / "CLAUDE.local.md", "## Never do these\n\n- Edit a shipped migration\n"))
    worker.call("add", content="Drop the table first", title="Avoid", standing=True)
    written = worker.call("section", text="")["text"]
    assert "migration" not in written
    written = worker.call("section", text=written, ids=[worker.search("migration")[0]["id"]])["text"]
    assert [item.text for item in find_section(written).items] == [
        "**Avoid:** Drop the table first",
        "Never do these › Edit a shipped migration",
    ]
    assert worker.recall("", standing=True, known=written) == ""


def test_edits_in_the_file_come_back_as_revisions_and_so_do_a_teammates(worker, tmp_path):
    rule = worker.call("add", content="Small commits, please", standing=True)["id"]
    ban = worker.save("Drop the table first", title="Never do these")["id"]
    gone = worker.save("The vault is in room 412")["id"]
    written = worker.call("section", text="\ufeff# Shop\r\n", ids=[rule, ban, gone])["text"]
    file, run, mate = write(tmp_path / "shop" / "AGENTS.md", written), new_id(), Caller(project="mate")
    worker.call("memory_delete", id=gone, confirm=True)
    assert bring(worker, file) == {"unchanged": 2, "deleted": 1}
    write(file, worker.call("section", text=written)["text"].replace("Small", "Tiny").replace("table", "view"))
    assert bring(worker, file, run) == {"revised": 2}
    assert worker.active_facts() == {"Tiny commits, please", "Drop the view first"}
    assert [worker.get(memory)["standing"] for memory in (rule, ban)] == [True, False]
    edited = file.read_bytes().decode()
    assert worker.call("section", text=edited) == {"text": edited, "notes": []}
    worker.call("undo", id=run)
    assert bring(worker, file) == {"revised": 2}
    worker.call("memory_revise", id=rule, content="One change a commit")
    assert bring(worker, file) == {"unchanged": 2}

    write(file, worker.call("section", text=edited)["text"])
    bring(worker, file, to=Destination("mate"))
    [theirs] = [row["id"] for row in worker.call("rules", mate)["rules"] if row["content"] == "One change a commit"]
    worker.call("memory_revise", mate, id=theirs, content="One idea a commit")
    write(file, worker.call("section", mate, text=file.read_bytes().decode(), ids=[theirs])["text"])
    edit(file, "# Shop", "# The shop")
    assert bring(worker, file) == {"revised": 1, "unchanged": 1}
    assert worker.get(rule)["content"] == "One idea a commit"
