"""Other tools' rule files, what an agent is handed of them, and importing them again."""

import os
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline.domain.jobs import Import
from pipeline.domain.records import GLOBAL, new_id, now
from pipeline.exchange import section
from pipeline.exchange.lines import Line, Tracked
from pipeline.exchange.planning import plan
from pipeline.exchange.reading import Destination, Read, imported
from pipeline.exchange.sources import open_source
from pipeline.text import estimate_tokens
from tests.support.exchanging import bring, edit, read, write

LINE = "Wrap handlers in retry."


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    return tmp_path / "repo"


def again(worker, repo, run=None, **options):
    outcomes = bring(worker, repo, run, to=Destination("shop", repo), **options)
    return {outcome: count for outcome, count in outcomes.items() if outcome != "unchanged"}


def planned(worker, repo):
    def tracked(folder, keys):
        return msgspec.convert(worker.call("imported_lines", folder=folder, keys=keys), Tracked)

    with open_source(repo, None, Destination("shop", repo), tracked) as source:
        [file] = source.files
    return file.changed, file.unchanged


def brief(worker, **arguments):
    return worker.recall("", standing=True, **arguments)


@pytest.mark.parametrize(
    ("name", "frontmatter", "applies"),
    [
        (".cursor/rules/a.mdc", "description: Style: strict\nglobs: *.py\nalwaysApply: true", True),
        (".cursor/rules/a.mdc", "description:\nglobs: **/*.py\nalwaysApply: false", ("**/*.py",)),
        (".cursor/rules/b/a.mdc", "globs: *.{ts,tsx}, src/**,!*.d.ts", ("*.{ts,tsx}", "src/**")),
        (".cursor/rules/a.mdc", 'globs: ["a/*.go", *.rs]', ("a/*.go", "*.rs")),
        (".cursor/rules/a.mdc", "globs:\n  - **/*.go\n  - '*.rs'", ("**/*.go", "*.rs")),
        (".cursor/rules/a.mdc", "description: When adding a handler\nglobs:", "When adding a handler"),
        (".cursor/rules/a.mdc", None, False),
        ("api/.cursor/rules/a.mdc", "globs: *.py", ("api/**/*.py",)),
        ("rules/a.mdc", "alwaysApply:\xa0true", True),
        ("api/AGENTS.md", None, ("api/**",)),
        (".clinerules/a.md", "paths:\n  - src/**", ("src/**",)),
        (".clinerules/a.md", "paths: []", False),
        (".claude/rules/a.md", 'paths: "src/**, lib/**"', ("src/**", "lib/**")),
        ("memory-bank/techContext.md", None, False),
        *(
            (name, None, True)
            for name in (".cursorrules", ".clinerules", ".clinerules/a.txt", ".claude/CLAUDE.md", "GEMINI.md")
        ),
    ],
)
def test_a_rule_applies_when_its_own_tool_would_apply_it(repo, name, frontmatter, applies):
    text = f"---\n{frontmatter}\n---\n{LINE}" if frontmatter else LINE
    write(repo / name, "\ufeff" + text.replace("\n", "\r\n"))
    [rule], messages = read(repo)
    cued = rule.cues and (rule.cues.files or rule.cues.requests[0])
    assert (rule.content, rule.source, cued or rule.standing, messages) == (LINE, name, applies, [])
    assert not (rule.standing and cued)
    assert [memory.content for memory in read(repo / name)[0]] == [LINE]


def test_rules_in_json_keep_their_keys(repo):
    banned = [f"Editing the generated client number {n} by hand" for n in range(30)]
    checks = [{"name": "lint", "on": ["push"], "strict": True}]
    write(repo / ".cursorrules", {"语言": "中文", "rules": {"never": banned}, "checks": checks, "none": []})
    assert [memory.content for memory in read(repo)[0]] == [
        "语言: 中文",
        *(f"rules › never › {line}" for line in banned),
        "checks:\n- name: lint\n  - on:\n    - push\n  - strict: true",
    ]


@pytest.mark.parametrize("text", ["AGENTS.md", ".cursor/rules/web.mdc\n", "@.ai/a.md @.ai/b.md\n@.ai/c.md"])
def test_a_file_that_only_points_at_others_is_no_rule(repo, text):
    write(repo / "CLAUDE.md", text)
    write(repo / ".cursorrules", "# Keep current\n- README.md")
    assert [memory.content for memory in read(repo)[0]] == ["Keep current › README.md"]


def test_a_repository_gives_its_rules_once_and_nothing_from_outside(repo, tmp_path):
    write(tmp_path / "private.md", "Outside.")
    write(repo / "AGENTS.md", "Shared.")
    write(repo / "GEMINI.md", "Shared.")
    write(repo / "CLAUDE.md", "# CLAUDE.md\n@AGENTS.md\n@docs/git.md\n@../private.md\n\nSee @.env or `@README.md`.")
    write(repo / "docs/git.md", "Included.\n\n# More\n@../CLAUDE.md")
    for other in (
        ".env",
        "README.md",
        "node_modules/a/AGENTS.md",
        "lib/AGENTS.md",
        "lib/.git",
        ".clinerules/workflows/a.md",
    ):
        write(repo / other, "Not a rule.")
    if os.name != "nt":
        (repo / ".cursorrules").symlink_to(tmp_path / "private.md")
    memories, messages = read(repo)
    assert [(memory.source, memory.content.splitlines()[-1]) for memory in memories] == [
        ("AGENTS.md", "Shared."),
        ("CLAUDE.md", "See @.env or `@README.md`."),
        ("CLAUDE.md", "Included."),
    ]
    assert "../private.md, which lies outside" in messages[0] and "`--format notes`" in messages[-1]


def test_what_always_applies_opens_a_conversation_and_a_glob_reminds(worker, repo, tmp_path):
    write(repo / ".cursor/rules/git.mdc", "---\nalwaysApply: true\n---\n# Git\n- Commits are signed")
    steps = [f"Python › Step {word} of the style" for word in ("one", "two", "three", "four", "five")]
    write(
        repo / ".cursor/rules/py.mdc",
        "---\nglobs: **/*.py\n---\n# Python\n" + "".join(f"- {step[9:]}\n" for step in steps),
    )
    write(tmp_path / "memory/MEMORY.md", "- [Tone](tone.md) — brief\n- [Host](host.md)")
    write(
        tmp_path / "memory/tone.md",
        "---\nname: Tone\ndescription: Why: it is read on a phone\ntype: feedback\n---\nShort answers.",
    )
    write(tmp_path / "memory/host.md", "---\nname: Host\ntype: project\n---\nThe shop runs on Fly.")
    assert not brief(worker)
    assert (again(worker, repo), bring(worker, tmp_path / "memory")) == ({"created": 6}, {"created": 2})
    opening = brief(worker)
    assert "Git › Commits are signed" in opening and "Short answers." in opening
    assert "Python" not in opening and "Fly" not in opening
    assert re.findall(r"only in \*\*/\*\.py\] (.*)", worker.recall("", files=["src/app.py"])) == steps
    assert not worker.recall("", files=["src/app.ts"])


def test_an_agent_is_not_handed_what_it_loads_itself(worker, repo):
    loaded = (
        "# Shop\n## Never do [these](#bans)\n- Edit `db/schema.sql` by hand\n## Staging\n- The gateway port is 8080\n"
    )
    write(repo / "AGENTS.md", loaded)
    write(repo / ".cursorrules", "## Production\n- The gateway port is 8080")
    again(worker, repo)
    for occasion in ({"standing": True}, {"files": ["db/schema.sql"]}, {"prompt": "edit db/schema.sql by hand"}):
        assert "schema.sql" in worker.call("recall", **occasion)["text"]
        assert "schema.sql" not in worker.call("recall", known=loaded, **occasion)["text"]
    assert re.findall(r"\] (.*)", brief(worker, known=loaded)) == ["Production › The gateway port is 8080"]


def test_a_long_rule_file_leaves_room_for_the_users_own_rules_and_the_lessons(worker, repo):
    parts = "".join(f"- Module {number} holds the handlers of area {number}\n" for number in range(40))
    write(repo / "CLAUDE.md", f"# Layout\n{parts}# Git\n- Never force-push main")
    again(worker, repo)
    worker.save("Always answer in German.")
    worker.save("The staging host is called larch.")
    opening = worker.call("recall", standing=True, brief_tokens=400)
    entries = re.findall(r"\] (.*)", opening["text"])
    assert entries[:3] == [
        "Always answer in German.",
        "Git › Never force-push main",
        "Layout › Module 0 holds the handlers of area 0",
    ]
    assert entries[-1] == "The staging host is called larch." and estimate_tokens(opening["text"]) <= 400
    assert "CLAUDE.md" in opening["notice"] and "Module" not in opening["notice"]
    assert "Module 39" in worker.recall("which module holds the handlers of area 39?", standing=True, brief_tokens=400)


def test_importing_again_revises_and_archives_in_one_run(worker, repo):
    notes = write(repo / "AGENTS.md", "# Hosts\n- Port: 8080\n- The logo is green\n# Git\n- Commits are signed")
    write(repo / ".cursorrules", "Tests use SQLite.")
    write(repo / ".clinerules/a.md", "Deploys go out on Monday.")
    again(worker, repo)
    before, ids = worker.active_facts(), {memory.id for memory in worker.memories()}
    write(notes, "# Hosts\n- Backups run at night\n- Port: 9090\n# Version control\n- Commits are signed")
    (repo / ".cursorrules").unlink()
    (repo / ".clinerules/a.md").rename(repo / ".clinerules/b.md")
    run = new_id()
    assert again(worker, repo, run) == {"created": 1, "revised": 3, "archived": 2}
    assert not again(worker, repo)
    assert {memory.content for memory in worker.memories(state="active") if memory.id in ids} == {
        "Hosts › Port: 9090",
        "Version control › Commits are signed",
        "Deploys go out on Monday.",
    }
    assert "9090" in brief(worker) and not re.search("8080|logo|SQLite|Learned", brief(worker))
    worker.call("undo", id=run)
    assert worker.active_facts() == before
    assert again(worker, repo) == {"restored": 1, "revised": 3, "archived": 2}


def test_what_the_user_changed_here_stays(worker, repo):
    rules = write(repo / "AGENTS.md", "- Port: 8080\n- The logo is green\n- Commits are signed")
    again(worker, repo)
    port, logo, commits = (memory.id for memory in sorted(worker.memories(), key=lambda memory: memory.order))
    worker.call("memory_revise", id=port, content="Port: 8081")
    worker.call("memory_archive", id=logo)
    worker.call("set_rule", ids=[commits], rule=False)
    assert not again(worker, repo)
    write(rules, "- The logo is green\n- Commits are always signed")
    assert again(worker, repo) == {"revised": 1, "released": 1}
    assert worker.active_facts() == {"Port: 8081", "Commits are always signed"} and "Commits" not in brief(worker)


def test_a_line_of_two_files_goes_with_the_last(worker, repo):
    first, second = write(repo / ".cursorrules", LINE), write(repo / "AGENTS.md", f"- {LINE}")
    assert (again(worker, repo), again(worker, repo)) == ({"created": 1, "duplicate": 1}, {})
    first.unlink()
    assert (again(worker, repo), again(worker, repo)) == ({"released": 1}, {})
    assert LINE in brief(worker)
    second.unlink()
    write(repo / "README.md", "Not a rule.")
    assert (again(worker, repo), again(worker, repo)) == ({"archived": 1}, {})


def test_only_a_file_that_was_read_or_is_gone_loses_lines(worker, repo, tmp_path):
    rules = write(repo / "AGENTS.md", LINE)
    bring(worker, write(repo / "docs/notes.md", "The logo is green."), to=Destination("shop", repo))
    bring(worker, write(tmp_path / "elsewhere/AGENTS.md", "Tests use SQLite."), to=Destination("shop", repo))
    assert again(worker, repo) == {"created": 1}
    rules.write_text(LINE, encoding="utf-16")
    assert not again(worker, repo, faults=1) and len(worker.active_facts()) == 3
    (repo / "docs/notes.md").unlink()
    assert bring(worker, repo / "docs", to=Destination("shop", repo)) == {"archived": 1}


def test_a_repository_of_notes_is_read_whole_each_time(worker, repo):
    kept, gone = write(repo / "a.md", "The logo is green."), write(repo / "b.md", LINE)
    assert again(worker, repo) == {"created": 2}
    gone.unlink()
    edit(kept, "green", "blue")
    assert again(worker, repo) == {"revised": 1, "archived": 1}


def test_notes_that_the_last_release_imported_gain_their_headings(worker, repo):
    old = imported("shop", "Force-push main", now(), source="notes.md", title="Never: Force-push main")
    worker.writer.submit(Import(run=new_id(), memories=(old,)), new_id()).result()
    assert bring(worker, write(repo / "notes.md", "# Never\n- Force-push main")) == {"revised": 1}
    assert [(memory.id, memory.content, memory.title) for memory in worker.memories()] == [
        (old.id, "Never › Force-push main", "")
    ]


def test_a_line_that_a_correction_superseded_holds_again_once_it_is_reworded(worker, repo):
    rules = write(repo / "AGENTS.md", "# Tools\n- Use npm to install packages.")
    again(worker, repo)
    worker.capture("We moved from npm to pnpm.", "Understood.")
    edit(rules, "Tools", "Tooling")
    again(worker, repo)
    assert "install packages" not in brief(worker)
    edit(rules, "npm", "pnpm")
    assert (again(worker, repo), again(worker, repo)) == ({"restored": 1}, {})
    assert "Use pnpm to install packages." in brief(worker) and not worker.call("memory_conflicts")["conflicts"]


def test_an_edit_in_the_marked_section_revises_its_memory(worker, repo):
    saved = worker.save("Deploys go out on Monday.")["id"]
    items = [
        section.NewItem(saved[:8], "Deploys go out on Monday."),
        section.NewItem("0a1b2c3d", "Reviews are in German."),
    ]
    rules = write(repo / "AGENTS.md", section.rewritten(f"# Shop\n{LINE}\n", {}, items))
    assert again(worker, repo) == {"created": 2}
    edit(rules, "Monday", "Friday")
    edit(rules, "German", "Dutch")
    assert planned(worker, repo) == (2, 1)
    assert (again(worker, repo), again(worker, repo)) == ({"revised": 2}, {})
    assert planned(worker, repo) == (0, 3)
    assert worker.get(saved)["content"] == "Deploys go out on Friday." and len(worker.memories()) == 3


@given(*[st.lists(st.sampled_from(["A › x y", "A › x z", "B › x y", "x y", "w", "B › v w x y"]), unique=True)] * 2)
def test_a_plan_turns_what_a_file_said_into_what_it_says(tmp_path_factory, before, after):
    def lines(texts):
        return [imported("shop", text, now(), source="a.md", in_file=True, order=n) for n, text in enumerate(texts)]

    held, folder = {memory.id: memory for memory in lines(before)}, tmp_path_factory.getbasetemp()
    tracked = Tracked([Line(memory, memory.id, False, True) for memory in held.values()])
    for record in plan([*lines(after), Read("a.md")], folder, Destination("shop", folder), lambda *_: tracked).records:
        if hasattr(record, "line"):
            assert held.pop(record.memory).content not in after
        elif hasattr(record, "fields"):
            held[record.memory] = replace(
                held[record.memory], body=record.fields.get("content", held[record.memory].body)
            )
        else:
            held[record.id] = record
    assert sorted(memory.content for memory in held.values()) == sorted(after)


def test_the_command_shows_its_plan_and_takes_personal_rules(product, tmp_path):
    product.env["CLAUDE_CONFIG_DIR"] = str(tmp_path / "claude")
    notes = tmp_path / "claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(product.cwd.resolve())) / "memory"
    write(notes / "tone.md", "---\ntype: feedback\n---\nShort answers.")
    write(product.cwd / ".git/HEAD", "ref: refs/heads/main")
    write(product.cwd / ".cursor/rules/py.mdc", f"---\nglobs: **/*.py\n---\n{LINE}")
    shown = product.cli("import", ".")
    assert re.search(r"1 +0 +0 +0 +\.cursor/rules/py\.mdc +\*\*/\*\.py\n1 .*tone\.md +always", shown)
    write(tmp_path / "claude/CLAUDE.md", "Answer in German.")
    done = product.json("import", tmp_path / "claude/CLAUDE.md", "--scope", "global")
    assert (done["projects"], done["files"][0]["applies"]) == ({GLOBAL: 1}, "always")
