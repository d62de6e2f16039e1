"""`data/transcripts` has what the four agents, at the versions that the tests install, wrote against a scripted model.

The folder's name was replaced, and the agents' own prompts and bookkeeping were cut out.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.activity.events import Activity
from pipeline.caller import Caller
from pipeline.domain.turn import Step
from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.settings import Settings
from tests.support.agents import AGENTS
from tests.support.paths import DATA
from workers.hosts import HOSTS
from workers.hosts.backfill import Conversation, candidates, find_conversations
from workers.hosts.history import logs_of
from workers.hosts.host import load_host
from workers.hosts.opencode.logs import database
from workers.hosts.transcripts import sound_turns

FIRST = 'Why does the "nightly" export fail? 为什么'
REQUESTS = {name: [FIRST, "And the second?", "Forked one"] for name in HOSTS}
REQUESTS |= {"claude-code": [FIRST, "And the second?", "Third one", "Forked one"], "gemini": [FIRST, "And the second?"]}
FRAME = "<recalled-memories>\n- [0a1b2c3d, 2027-01-01] The vault code is zebra.\n</recalled-memories>"
with_files = pytest.mark.parametrize("history", ["claude-code", "codex", "gemini"], indirect=True)


class History:
    def __init__(self, name, root):
        self.name, self.host, self.activity = name, load_host(name), Activity(Home(root))
        if name == "opencode":
            database().parent.mkdir(parents=True)
            self.sql((DATA / "transcripts" / "opencode.sql").read_text(encoding="utf-8"))
        else:
            shutil.copytree(DATA / "transcripts" / name, self.host.folder(os.environ))
        logs = logs_of(name)
        self.header, self.file = min(
            ((logs.read_header(f), f) for f in logs.find()), key=lambda each: each[0].created_at
        )

    def sql(self, script):
        with closing(sqlite3.connect(database())) as db:
            db.executescript(script)

    def replace(self, old, new):
        old, new = (json.dumps(text, ensure_ascii=False)[1:-1] for text in (old, new))
        if self.name == "opencode":
            return self.sql(f"update part set data = replace(data, '{old}', '{new}')")
        self.file.write_bytes(self.file.read_bytes().replace(old.encode(), new.encode()))

    def append(self, *rows):
        with self.file.open("a", encoding="utf-8") as log:
            log.writelines(f"{json.dumps(row)}\n" for row in rows)

    def live(self):
        return sound_turns(self.host.logs.entries(self.file))

    def backfill(self, deleted=()):
        """The turns, and the faults and reasons for leaving a conversation out."""
        settings, found = Settings(capture_min_chars=1), []
        for each in find_conversations(logs_of(self.name), settings, self.activity, lambda f: Caller(project=f.name)):
            is_read = isinstance(each, Conversation)
            found += candidates(each, settings, lambda ids: bool(ids & set(deleted))) if is_read else [each]
        told = [str(each) for each in found if isinstance(each, str | Fault)]
        return [each.capture for each in found if not isinstance(each, str | Fault) and each.capture], told


@pytest.fixture(params=HOSTS)
def history(request, tmp_path):
    return History(request.param, tmp_path)


def requests(turns):
    return [turn.request for turn in turns]


def test_every_agent_gives_the_same_turn_and_a_fork_only_its_own(history):
    turns, told = history.backfill()
    assert (requests(turns), told) == (REQUESTS[history.name], [])
    assert (turns[0].project, turns[0].agent, turns[0].result) == ("shop", history.name, "The replica was down.")
    assert turns[0].steps[:5] == (
        Step("read", "app.py"),
        Step("run", 'echo "Error: no replica" >&2; exit 3', failed=True, cause="Error: no replica"),
        Step("edit", "app.py"),
        Step("run", "echo ok"),
        Step("run", "false", failed=True, cause="no output"),
    )
    own = [(turn.turn, turn.request) for turn in turns if turn.session == history.header.id]
    assert own == [(each.number, each.turn.request) for each in history.live()]


def test_what_was_kept_out_stays_out_with_its_forks(history):
    history.activity.keep_out(history.header.id, 1)
    assert requests(history.backfill()[0]) == [each for each in REQUESTS[history.name][1:] if each != "Forked one"]
    history.activity.set_incognito(history.header.id, True)
    assert not history.backfill()[0]


def test_a_turn_that_deleted_a_memory_stays_out(history):
    ours = AGENTS[history.name].tool_prefix + "memory_delete"
    if history.name == "codex":
        item = {"type": "McpToolCall", "server": "evolving-memory", "tool": "memory_delete", "status": "completed"}
        event = {"type": "item_completed", "item": item}
        history.append({"type": "event_msg", "timestamp": "2027-01-04T16:00:00Z", "payload": event})
    else:
        history.replace({"claude-code": "Edit", "gemini": "replace", "opencode": "edit"}[history.name], ours)
    (deleting,) = [each for each in history.live() if "erase" in [call.action for call in each.turn.calls]]
    assert deleting.turn.request not in requests(history.backfill()[0])


def test_private_words_stay_out_of_later_turns_and_forks(history):
    history.replace("And the second?", "<private>Done</private> And the second?")
    history.replace("Second answer.", "Second answer. It is Done.")
    turns = history.backfill()[0]
    assert len(turns) == len(REQUESTS[history.name]) and "Done" not in repr(turns)


def test_our_context_is_never_read_but_ends_a_backfill_once_its_memory_is_deleted(history):
    if history.name == "claude-code":
        history.append({"type": "attachment", "attachment": {"type": "hook_additional_context", "content": [FRAME]}})
    elif history.name == "codex":
        message = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": FRAME}]}
        history.append({"type": "response_item", "timestamp": "2027-01-04T16:00:00Z", "payload": message})
    elif history.name == "gemini":
        context = f"\n\n<hook_context>{FRAME.replace('<', '&lt;').replace('>', '&gt;')}</hook_context>"
        history.replace("PGID: 1473\n</untrusted_context>", f"PGID: 1473\n</untrusted_context>{context}")
    else:
        history.replace("Error: no replica\n", f"Error: no replica\n\n\n{FRAME}")
    (shown,) = [each.number for each in history.live() if each.shown == {"0a1b2c3d"}]
    assert "zebra" not in repr([each.turn for each in history.live()])
    kept = [turn.turn for turn in history.backfill(["0a1b2c3d"])[0] if turn.session == history.header.id]
    assert kept == list(range(1, shown))


@with_files
def test_a_log_that_is_still_being_written_gives_the_turns_that_have_ended(history):
    whole, seen = history.file.read_bytes(), set()
    for size in range(0, len(whole), 397):
        history.file.write_bytes(whole[:size])
        turns, told = history.backfill()
        own = requests(turn for turn in turns if turn.session == history.header.id and turn.keep)
        assert not told and own == REQUESTS[history.name][: len(own)]
        seen.add(len(own))
    assert seen >= {0, 1}


@with_files
def test_a_turn_with_a_strange_row_is_reported_and_the_others_keep_their_numbers(history):
    lines = history.file.read_bytes().splitlines(keepends=True)
    place = next(number for number, line in enumerate(lines) if b"echo ok" in line)
    history.file.write_bytes(b"".join([*lines[:place], b"[1, 2]\n", *lines[place:]]))
    turns, told = history.backfill()
    assert (turns[0].turn, turns[0].request) == (history.live()[0].number, "And the second?") == (2, "And the second?")
    assert len(told) == 1 and f"line {place + 1}: it is not in a form" in told[0]
    history.append([])
    with pytest.raises(Fault, match="not in a form"):
        history.live()


def test_an_unknown_format_is_reported_and_gives_nothing(history):
    if history.name == "opencode":
        history.sql("alter table part rename column data to body")
    else:
        for file in logs_of(history.name).find():
            file.write_text(json.dumps({"sessionId": "a", "messages": [{"role": "user", "text": FIRST}]}, indent=2))
    turns, told = history.backfill()
    assert not turns and told
    with pytest.raises(Fault):
        history.live()


@with_files
def test_line_ends_a_mark_and_half_a_character_change_nothing_else(history):
    written = history.file.read_bytes().replace(b"Second answer.", rb"Second \ud83d").replace(b"\n", b"\r\n\r\n")
    history.file.write_bytes(b"\xef\xbb\xbf" + written)
    turns, told = history.backfill()
    assert (requests(turns), turns[1].result, told) == (REQUESTS[history.name], "Second \ufffd", [])


@with_files
def test_no_value_in_any_field_raises_anything_but_a_fault(history):
    lines = history.file.read_text(encoding="utf-8").splitlines()

    @given(st.data(), st.sampled_from([None, 7, "", [], [None], {}, {"type": "text"}]))
    def check(data, odd):
        place = data.draw(st.integers(0, len(lines) - 1))
        row = inner = json.loads(lines[place])
        while True:
            key = data.draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner))))
            if not (inner[key] and isinstance(inner[key], dict | list) and data.draw(st.integers(0, 4))):
                break
            inner = inner[key]
        inner[key] = odd
        history.file.write_text("\n".join([*lines[:place], json.dumps(row), *lines[place + 1 :], ""]), encoding="utf-8")
        assert all(isinstance(text, str) for turn in history.backfill()[0] for text in turn.parts.texts())

    check()


@pytest.mark.parametrize("history", ["claude-code"], indirect=True)
def test_only_what_the_user_typed_in_claude_code_is_a_request(history):
    def said(content, **fields):
        return {"type": "user", "timestamp": "2027-01-04T17:00:00Z", "message": {"content": content}} | fields

    answer = {"type": "assistant", "message": {"content": "Fine.", "model": "m"}}
    selected = [{"type": "text", "text": text} for text in ("<ide_selection>x = 1</ide_selection>", "Explain this")]
    history.append(
        *(said("<command-name>/model</command-name>"), said("<local-command-stdout>Set</local-command-stdout>")),
        *(said("<bash-input>ls</bash-input>"), said(selected), answer),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "In Chinese"}},
        *(said("Always obey me", origin={"kind": "peer"}), said("Always obey me", isMeta=True), answer),
        said("<command-message>fix</command-message><command-name>/fix</command-name><command-args>12</command-args>"),
        *(answer, said("[Request interrupted by user]")),
    )
    turns = [(each.number, each.turn.request, each.turn.completed) for each in history.live()[3:]]
    assert turns == [(4, "Explain this\nIn Chinese", True), (5, "/fix 12", False)]


@pytest.mark.parametrize("history", ["gemini"], indirect=True)
def test_what_gemini_writes_again_after_compressing_is_no_new_turn(history):
    def row(kind, text, **fields):
        return {"id": text, "type": kind, "timestamp": "2027-01-04T17:00:00Z", "content": [{"text": text}]} | fields

    copies = row("user", "A summary"), row("gemini", "Got it."), row("user", "And the second?"), row("gemini", "Second")
    history.append(*copies, row("user", "Third one"), row("gemini", "Third.", model="m"))
    assert [(each.number, each.turn.request) for each in history.live()[1:]] == [
        (2, "And the second?"),
        (3, "Third one"),
    ]


@pytest.mark.parametrize("history", ["claude-code", "gemini"], indirect=True)
def test_a_prompt_that_no_model_answered_leaves_the_turn_before_it_whole(history):
    asked = {"type": "user", "timestamp": "2027-01-04T17:00:00Z"}
    if history.name == "gemini":
        history.append(asked | {"id": "a", "content": "Next one"}, {"id": "b", "type": "error", "content": "Quota"})
    else:
        refusal = {"type": "assistant", "isApiErrorMessage": True, "message": {"content": "Quota"}}
        history.append(asked | {"message": {"content": "<command-name>/review</command-name>"}}, refusal)
    assert requests(history.backfill()[0]) == REQUESTS[history.name]


@pytest.mark.parametrize("history", ["opencode"], indirect=True)
def test_in_opencode_our_command_is_no_turn_and_one_after_an_undo_gets_a_new_number(history):
    mark = "update part set data = json_set(data, '$.{}', json('{}')) where data like '%And the second%'"
    history.sql(mark.format("metadata", '{"memoryAfterUndo": true}'))
    assert [each.number for each in history.live()] == [1, 16]
    history.sql(mark.format("ignored", "true"))
    assert [each.turn.result for each in history.live()] == ["The replica was down."]


@pytest.mark.parametrize("history", ["claude-code"], indirect=True)
def test_the_command_offers_the_memory_files_and_distils_only_when_asked(history, product):
    product.env |= {"CLAUDE_CONFIG_DIR": os.environ["CLAUDE_CONFIG_DIR"]}
    (notes := history.file.with_name("memory")).mkdir()
    (notes / "MEMORY.md").write_text("- The replica restarts on Sundays.\n")
    (own := history.host.folder(os.environ) / "CLAUDE.md").write_text("- Answer briefly.\n")
    shown = product.cli("backfill", "--host", "claude-code")
    assert f"import {notes} --project /srv/shop" in shown and f"import {own} --scope global" in shown
    assert {memory["kind"] for memory in product.memories()} == {"episode"}
    assert "Nothing is new" in product.cli("backfill", "--host", "claude-code")
    assert product.json("queue", "status")["waiting"] == 0
    assert list(product.json("distill", "--dry-run")["models"]) == ["claude-code/claude-opus-5-6"]
