"""Our hooks go into the settings as users save them, and come out again without a trace."""

import json
import os
import subprocess
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import Fault
from workers.hosts.host import load_host
from workers.hosts.installing import own_command
from workers.hosts.settings_files import CommentedJsonFile

COMMAND = "/opt/我的 tools/evolving-memory"
THEIR_HOOK = {"hooks": [{"type": "command", "command": "./notify.sh"}]}
THEIRS = {"hooks": {"SessionStart": [THEIR_HOOK], "SessionEnd": []}, "mcpServers": {"docs": {"command": "文档"}}}
JSON_FILES = {
    "claude-code": (".claude/settings.json", ".claude.json"),
    "codex": (".codex/hooks.json",),
    "gemini": (".gemini/settings.json",),
}
COMMENTED = """// mine
{
  "url": "http://example.com/*", /* a, b */
  "hooks": {
    "AfterTool": [
      {"hooks": [{"type": "command", "command": "lint"}]} // quick, too
    ] // no more
  },
  "mcpServers": { /* none yet */ }
  // the end
}
"""


@pytest.fixture
def user(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    return tmp_path / "user"


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def check_round_trip(name, user):
    host, before = load_host(name), files_in(user)
    host.installer.install(COMMAND)
    installed = files_in(user)
    assert host.installer.is_set_up() and "has gone" in host.installer.problem()
    host.installer.install(COMMAND)
    assert files_in(user) == installed
    assert host.installer.uninstall()
    assert files_in(user) == before
    assert not host.installer.uninstall() and not host.installer.is_set_up()


@pytest.mark.parametrize("name", JSON_FILES)
@pytest.mark.parametrize(
    "text",
    [
        None,
        "{}",
        '{"hooks": {}, "mcpServers": {}}\n',
        json.dumps(THEIRS),
        json.dumps(THEIRS, indent="\t", ensure_ascii=False),
        "\ufeff\r\n" + json.dumps(THEIRS, indent=4).replace("\n", "\r\n") + "\r\n\r\n",
    ],
)
def test_uninstall_gives_back_the_same_bytes(user, name, text):
    for file in JSON_FILES[name] if text else ():
        write(user / file, text)
    check_round_trip(name, user)


def test_comments_stay(user):
    write(user / ".gemini/settings.json", COMMENTED)
    check_round_trip("gemini", user)


@pytest.mark.parametrize(
    "text",
    [
        'model = "m"',
        '\ufeff# mine\r\nmodel = "m"\r\n\r\n[features]\r\napps = false # off\r\n',
        '[mcp_servers.docs]\ncommand = "d"\n\n# about the next\n[tui]\nlist = [\n  ["a"],\n]\n',
        'mcp_servers = { docs = {command = "d"} }\n',
        'mcp_servers.docs.command = "d"\n[tui]\nx = 1\n',
        "[mcp_servers]\n",
    ],
)
def test_codex_config_in_each_way_of_writing_toml(user, text):
    write(user / ".codex/config.toml", text)
    check_round_trip("codex", user)


def test_what_was_added_since_stays_and_our_hooks_keep_their_places(user):
    host, hooks, config = load_host("codex"), user / ".codex/hooks.json", user / ".codex/config.toml"
    host.installer.install("/old/evolving-memory")
    written = json.loads(hooks.read_text())
    written["hooks"]["Stop"].append(THEIR_HOOK)
    written["hooks"]["SessionEnd"][0]["hooks"] += THEIR_HOOK["hooks"]
    write(hooks, json.dumps(written))
    allowed = '\n[mcp_servers.evolving-memory.tools.memory_save]\napproval_mode = "approve"\n'
    write(config, config.read_text() + allowed + "\n# my screen\n[tui]\nx = 1\n")

    host.installer.install(COMMAND)
    ours, theirs = json.loads(hooks.read_bytes())["hooks"]["Stop"]
    server = tomllib.loads(config.read_text("utf-8"))["mcp_servers"]["evolving-memory"]
    assert COMMAND in ours["hooks"][0]["command"] and theirs == THEIR_HOOK and b"/old/" not in hooks.read_bytes()
    assert (server["command"], list(server["tools"])) == (COMMAND, ["memory_save"])

    host.installer.uninstall()
    assert json.loads(hooks.read_text()) == {"hooks": {"Stop": [THEIR_HOOK], "SessionEnd": [THEIR_HOOK]}}
    assert config.read_text().strip() == "# my screen\n[tui]\nx = 1"


def test_the_users_own_entry_for_our_plain_server_comes_back(user):
    servers = {"mcpServers": {"evolving-memory": {"command": "evolving-memory", "args": ["mcp"]}}}
    write(user / ".claude.json", json.dumps(servers, indent=2))
    check_round_trip("claude-code", user)


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude-code", ".claude.json", '{"a": 1,}'),
        ("claude-code", ".claude/settings.json", "[]"),
        ("claude-code", ".claude/settings.json", '{"hooks": {"Stop": {"a": 1}}}'),
        ("claude-code", ".claude/settings.json", '{"hooks": ["a"]}'),
        ("codex", ".codex/config.toml", "model = "),
        ("codex", ".codex/config.toml", "mcp_servers = 3"),
        ("gemini", ".gemini/settings.json", "{}".encode("utf-16")),
        ("gemini", ".gemini/settings.json", "[" * 100_000),
    ],
    ids=lambda value: str(value)[:24],
)
def test_nothing_is_written_if_a_file_cannot_be_read(user, name, file, text):
    write(user / file, text)
    before = files_in(user)
    with pytest.raises(Fault, match=(user / file).name):
        load_host(name).installer.install(COMMAND)
    assert files_in(user) == before and not load_host(name).installer.is_set_up()


@pytest.mark.skipif(os.name == "nt", reason="Links and modes are POSIX's.")
def test_a_link_stays_a_link_with_its_mode(user):
    write(real := user / "dotfiles/gemini.json", "{}")
    real.chmod(0o644)
    (user / ".gemini").mkdir()
    (link := user / ".gemini/settings.json").symlink_to(real)
    check_round_trip("gemini", user)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o644


@pytest.mark.skipif(os.name == "nt", reason="It runs a POSIX shell.")
def test_a_hook_whose_command_fails_or_has_gone_blocks_nothing(user):
    write(old := user / "it's old/evolving-memory", "#!/bin/sh\necho ran; exit 2\n")
    old.chmod(0o700)
    for command, printed in ((old, b"ran\n"), (COMMAND, b"")):
        load_host("claude-code").installer.install(str(command))
        (group,) = json.loads((user / ".claude/settings.json").read_bytes())["hooks"]["UserPromptSubmit"]
        done = subprocess.run(["sh", "-c", group["hooks"][0]["command"]], capture_output=True)
        assert (done.returncode, done.stdout) == (0, printed)


def test_a_switch_that_turns_hooks_off_is_named(user):
    write(user / ".claude/settings.json", '{"disableAllHooks": true}')
    load_host("claude-code").installer.install(own_command())
    assert "disableAllHooks" in load_host("claude-code").installer.problem()


VALUES = st.recursive(
    st.integers() | st.text('a"\\/*,]}\n中', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('ab"/', max_size=2), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(
    st.dictionaries(st.text("ab", max_size=2), VALUES, min_size=1), VALUES, st.sampled_from([None, 2, "\t"]), st.data()
)
def test_any_member_can_be_added_or_removed(tmp_path_factory, values, added, indent, data):
    file, text = tmp_path_factory.getbasetemp() / "any.json", json.dumps(values, indent=indent)
    write(file, text := text.replace("\n", data.draw(st.sampled_from(["\n", " // a, }\n", "\r\n"]))))
    edited = CommentedJsonFile(file)
    edited.put(("new",), added)
    assert edited.values == values | {"new": added}
    edited.remove(("new",))
    assert not edited.save()
    edited.remove((gone := data.draw(st.sampled_from(sorted(values))),))
    edited.save()
    assert CommentedJsonFile(file).values == {name: value for name, value in values.items() if name != gone}
    assert file.read_text().count("// a, }") == text.count("// a, }") or isinstance(values[gone], dict | list)
