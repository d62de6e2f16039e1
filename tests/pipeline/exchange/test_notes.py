"""What Markdown is read as: a line with all that it stands under, a decision record, or nothing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.depths import title_of
from pipeline.domain.records import Conflict
from pipeline.language.headed import split_headings, with_headings
from pipeline.reconcile.compare import compare
from tests.support.exchanging import bring, edit, export, read, write
from tests.support.worker import InProcessWorker

WORDY = "Touch the generated client by hand" + ", whatever the reason may be" * 11
RECORD = "# {}\n\nDate: {}\n\n## Status\n\n{}\n\n## Context\n\nOrders need a store.\n\n"
RECORD += "## Decision\n\nWe will keep orders in {}.\n"


def contents(tmp_path, text, name="notes.md"):
    return [memory.content for memory in read(write(tmp_path / name, text))[0]]


def test_a_ban_travels_with_its_line(worker, tmp_path):
    long = "Squash the migrations that have shipped. " + "It makes the history of the schema shorter. " * 30
    bring(
        worker, write(tmp_path / "notes.md", f"## Never do these\n### Migrations\n- Drop a column in place\n- {long}")
    )
    assert "Never do these › Migrations › Drop a column in place" in worker.recall("drop a column in a migration")
    assert "Never do these › Migrations › Squash the" in worker.recall("squash the migrations that have shipped")
    assert all(title_of(memory).startswith("Never do these › Migrations › ") for memory in worker.memories())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Never:\n- {WORDY}\n- Skip hooks", [f"Never › {WORDY}", "Never › Skip hooks"]),
        (
            f"Avoid the following.\n\n- {WORDY}\n- Skip hooks",
            [f"Avoid the following. › {each}" for each in (WORDY, "Skip hooks")],
        ),
        (f"Do\n- {WORDY}\n- rebase\nDon't\n- merge", [f"Do › {WORDY}", "Do › rebase", "Don't\n- merge"]),
        ("- deploy with\nthe script\n- rebase", ["deploy with\nthe script", "rebase"]),
        (f"- {WORDY} in\nGitHub\n- rebase", [f"{WORDY} in\nGitHub", "rebase"]),
        ("Never:\n" + "".join(f"• {WORDY} {n}.\n" for n in range(3)), [f"Never › {WORDY} {n}." for n in range(3)]),
        ("禁止\n" + "".join(f"{n}、{WORDY}\n" for n in (1, 2, 3)), [f"禁止 › {n}、 {WORDY}" for n in (1, 2, 3)]),
        ("Never:\n" + "".join(f"{WORDY * 2} {n}.\n" for n in (1, 2)), [f"Never › {WORDY * 2} {n}." for n in (1, 2)]),
        ("Do:\n- rebase\nDon't:\n- merge", ["Do:\n- rebase", "Don't:\n- merge"]),
        ("- rebase\n**禁止**\n- 强制推送\n\n**允许**\n- 变基", ["rebase", "禁止 › 强制推送", "允许 › 变基"]),
        ("<forbidden>\n- merge\n</forbidden>\n- rebase", ["forbidden › merge", "rebase"]),
        ("- Never\n" + "".join(f"  - {WORDY} {n}\n" for n in range(3)), [f"Never › {WORDY} {n}" for n in range(3)]),
        ("> Never:\n" + "".join(f"> - {WORDY} {n}\n" for n in range(3)), [f"Never › {WORDY} {n}" for n in range(3)]),
        (
            "| Don't | Do |\n|-|-|\n" + "".join(f"| {WORDY} | {n} |\n" for n in range(3)),
            [f"| Don't | Do |\n| {WORDY} | {n} |" for n in range(3)],
        ),
        (
            "Do not edit:\n- [API](api.md)\n# Never edit\n- [DB](db.md)",
            ["Do not edit:\n- [API](api.md)", "Never edit › [DB](db.md)"],
        ),
        (
            "Tags are signed.\n---\n- rebase\n\n**Two people review each change**",
            ["Tags are signed.", "rebase", "Two people review each change"],
        ),
        ("    Git\n    - rebase\n", ["Git\n- rebase"]),
        (
            "# Git\n## Never push to main\n## Tags\n## Hooks\n- Run them",
            ["Git › Never push to main", "Git › Hooks › Run them"],
        ),
        ("```\n**bold**\n<tag>\n```", ["```\n**bold**\n<tag>\n```"]),
    ],
    ids=range(19),
)
def test_a_line_keeps_whatever_introduces_it(tmp_path, text, expected):
    assert contents(tmp_path, text) == expected


@given(st.lists(st.sampled_from(["# ", "### ", "- ", "  - ", "1. ", "> ", "", "    "]), max_size=14), st.data())
def test_no_line_that_says_something_is_lost(tmp_path_factory, starts, data):
    ends = st.sampled_from(["", ":", ".", "\n", f" {WORDY}."])
    lines = [f"{start}word{number}x{data.draw(ends)}" for number, start in enumerate(starts)]
    found = " ".join(contents(tmp_path_factory.getbasetemp(), "\n".join(lines)))
    assert all(f"word{number}x" in found for number, start in enumerate(starts) if "#" not in start)


@given(
    st.lists(st.text("ab 中", min_size=1).filter(str.strip)),
    st.sampled_from(["Use it.", "```\na › b\n```", "- a\n- b"]),
)
def test_headings_come_off_as_they_went_on(headings, text):
    assert split_headings(with_headings(headings, text)) == (tuple(headings), text)


def test_lines_under_other_headings_and_lines_of_one_file_all_stand(worker, tmp_path):
    sections = {"Allowed on feature branches": "Force-push", "Forbidden on main": "Force-push", "Staging": "Port: 8080"}
    sections |= {"Production": "Port: 8443", "Limits": "The timeout is 30 seconds.\n- The timeout is 60 seconds."}
    notes = write(tmp_path / "notes.md", "".join(f"## {title}\n- {line}\n" for title, line in sections.items()))
    assert bring(worker, notes) == {"created": 6}
    worker.drain()
    assert len(worker.active_facts()) == 6 and not worker.table.records(Conflict)
    assert bring(worker, write(tmp_path / "other.md", "## Staging\n- Port: 9090")) == {"conflict": 1}


@pytest.mark.parametrize(
    ("line", "said", "verdict"),
    [
        ("Tools › We use npm.", "We moved from npm to pnpm.", "corrects"),
        ("Forbidden › Use npm.", "We moved from npm to pnpm.", "different"),
        ("Never do these › Force-push main.", "Force-push main.", "different"),
        ("Hosts › Staging listens on port 8080.", "Staging listens on port 8443.", "conflicts"),
    ],
)
def test_a_statement_meets_a_line_as_its_headings_mean_it(models, line, said, verdict):
    assert compare(line, said, models) == verdict


def test_a_decision_record_is_one_memory_and_a_later_one_supersedes_it(worker, tmp_path):
    first = write(tmp_path / "adr/0001-mysql.md", RECORD.format("1. Use MySQL", "2024-01-05", "Accepted", "MySQL"))
    write(tmp_path / "adr/0009-draft.md", RECORD.format("{title}", "{date}", "proposed | accepted | rejected", "{x}"))
    assert bring(worker, first.parent) == {"created": 1}
    edit(first, "Accepted", "Superseded by [2. Use Postgres](0002-postgres.md)")
    status = "Accepted\n\nSupersedes [1. Use MySQL](0001-mysql.md)"
    write(tmp_path / "adr/0002-postgres.md", RECORD.format("2. Use Postgres", "2025-03-09", status, "Postgres"))
    assert bring(worker, first.parent) == {"created": 1, "revised": 1}
    assert bring(worker, first.parent) == {"unchanged": 2}
    old, new = sorted(worker.memories(), key=lambda memory: memory.said_at)
    assert (old.state, old.superseded_by, new.title) == ("superseded", new.id, "2. Use Postgres (Accepted, 2025-03-09)")
    recalled = worker.recall("which database do we keep orders in?")
    assert "orders in Postgres" in recalled and "orders in MySQL" not in recalled and "DISPUTED" not in recalled


@pytest.mark.parametrize(
    ("status", "state"),
    [
        ("Superceded by [3](0003-c.md)", "superseded"),
        ("Accepted, partially superseded by [3](0003-c.md)", "active"),
        ("Accepted\n\nSupersedes [Deprecated flags](0001-a.md)", "active"),
        ("- [x] Accepted\n- [ ] Deprecated\n- [ ] Superseded by 3", "active"),
        ("**Rejected**", "archived"),
        ("可选：提议/通过/已弃用/已取代\n\n2024-01-05 通过", "active"),
        ("已被 ADR-3 取代", "superseded"),
    ],
)
def test_a_record_has_the_state_that_its_status_gives(tmp_path, status, state):
    [record], _ = read(write(tmp_path / "0002-b.md", RECORD.format("2. B", "2024-01-05", status, "Redis")))
    assert record.state == state


def test_records_in_one_file_and_with_frontmatter(tmp_path):
    entry = "## ADR-{}: Queue\n**Status:** {}\n\n**Decision:** Use {}.\n\n"
    log = (
        "# Log\n- Ask before you add one\n\n"
        + entry.format(1, "Deprecated", "Redis")
        + entry.format(2, "Accepted", "SQS")
    )
    write(tmp_path / "a.md", log)
    write(tmp_path / "b.md", "---\nstatus: proposed\ndate: 2025-02-01\n---\n# Cache\n## Decision Outcome\nUse none.")
    assert [(memory.title or memory.content, memory.state) for memory in read(tmp_path)[0]] == [
        ("Log › Ask before you add one", "active"),
        ("ADR-1: Queue (Deprecated)", "archived"),
        ("ADR-2: Queue (Accepted)", "active"),
        ("Cache (proposed, 2025-02-01)", "active"),
    ]


def test_template_text_changelogs_and_bare_headings_stay_out(tmp_path):
    kept = ["Format: <type>(<scope>): <subject>", "Ports: [80, 443]", "Always add an entry for a fix"]
    text = f"""# Shop
This file tracks the state of the shop. It is updated often.
## Contents
- [Goals](#goals)
## Goals
- [Describe the goal]
- **Owner:** {{name}}
- {kept[0]}
- {kept[1]}
## Risks
## Recent changes
- New cart page
## Changelog
- {kept[2]}
- Fixed the cart
### [1.2.0] - 2025-01-31
- A faster cart

Last updated: 2025-02-01
"""
    write(tmp_path / "CHANGELOG.md", "- A cart")
    write(tmp_path / "notes.md", text)
    memories, [told] = read(tmp_path)
    assert [split_headings(memory.content)[1] for memory in memories] == kept
    assert "changelog or signposts: 9 (CHANGELOG.md, notes.md:2, notes.md:4" in told


def test_a_secret_is_not_parted_from_its_name(tmp_path):
    assert "hunter2" not in str(contents(tmp_path, f"## password: hunter2hunter2\n- {WORDY}"))


@pytest.mark.parametrize("name", ["items", "data"])
def test_a_json_document_may_call_its_list_anything(tmp_path, name):
    rows = {"total": 2, name: [{"content": "One."}, {"memory": "Two."}]}
    assert contents(tmp_path, rows, "dump.json") == ["One.", "Two."]
    assert "no list of memories" in read(write(tmp_path / "dump.json", {"page": rows}))[1][0]


@pytest.mark.parametrize("typed", [1, 3])
def test_files_with_and_without_a_type_come_in_together(tmp_path, typed):
    for number in range(typed):
        write(tmp_path / f"{number}.md", f"---\ntype: fact\n---\nFact {number}.")
    write(tmp_path / "plain.md", "- A note.")
    memories, messages = read(tmp_path)
    assert (len(memories), messages) == (typed + 1, [])


def test_the_markdown_export_keeps_pins_and_rules(worker, tmp_path, models):
    worker.call("add", content="The logo is green.", pinned=True)
    worker.call("add", content="Reviews are in German.", standing=True, expiresAt="2090-01-01")
    other = InProcessWorker(tmp_path / "other", models)
    assert bring(other, export(worker, tmp_path / "out.md", "markdown")) == {"created": 2}
    marks = {(memory.content, memory.pinned, memory.standing) for memory in other.memories()}
    assert marks == {("The logo is green.", True, False), ("Reviews are in German.", False, True)}
