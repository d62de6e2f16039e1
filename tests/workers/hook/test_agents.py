"""The events of the agents beside DSH, with the worker in this process. The contract suite runs the real programs."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters, types

from pipeline import activity
from pipeline.activity.conversations import Conversations
from tests.support.evolving import abilities, approve, repeat_fix
from tests.support.hook import InProcessHook
from tests.support.product import COMMAND
from workers.hook.context import Context
from workers.hook.native import Native
from workers.hosts.dsh.events import DENIAL
from workers.hosts.host import load_host

RULE = "Always answer in British English."
WALRUS = "Why does the walrus importer crash on Mondays?", "It read a closed file, so I reopen it now."
TOOL = "mcp__evolving-memory__"


class Claude:
    """Sends Claude Code's events, and writes its transcript."""

    def __init__(self, worker, folder):
        self.worker, self.folder, self.transcript = worker, folder / "shop", folder / "talk.jsonl"
        self.variables = {"EVOLVING_MEMORY_PROJECT": "shop", "HOME": str(folder), "USERPROFILE": str(folder)}
        self.folder.mkdir()
        self.restart()

    def restart(self):
        context = Context()
        context.client = InProcessHook(self.worker, self.folder)
        context.client.start = lambda: True
        self._native = Native(context)

    def send(self, event=None, **more):
        sender = {"agent": "claude-code", "variables": self.variables, "folder": str(self.folder), "route": ""} | more
        return self._native.answer(f"{json.dumps(sender)}\n{json.dumps(event)}".encode())

    def native(self, name, **fields):
        place = {"session_id": "talk", "cwd": str(self.folder), "transcript_path": str(self.transcript)}
        return place | {"hook_event_name": name} | fields

    def event(self, name, **fields):
        return self.send(self.native(name, **fields)).get("output", {})

    def context(self, name, **fields):
        return self.event(name, **fields).get("hookSpecificOutput", {}).get("additionalContext", "")

    def log(self, role, text):
        row = {"type": role, "timestamp": "2027-01-04T10:00:00Z", "message": {"content": text, "model": "m"}}
        with self.transcript.open("a") as file:
            print(json.dumps(row), file=file)

    def prompt(self, text):
        context = self.context("UserPromptSubmit", prompt=text)
        self.log("user", text)
        return context

    def answer(self, text):
        self.log("assistant", text)
        self.event("Stop", last_assistant_message=text)
        self.worker.drain()

    def turn(self, request, result):
        context = self.prompt(request)
        self.answer(result)
        return context

    def call(self, tool, announced=True, by="", **arguments):
        if announced:
            self.event("PreToolUse", tool_name=TOOL + tool, tool_input=json.dumps(arguments), agent_id=by)
        return self.send(call={"tool": tool, "arguments": arguments}, process="server")

    def stored(self):
        return "\n".join(memory.content for memory in self.worker.memories())

    def faults(self):
        with closing(Conversations(self.worker.home)) as conversations:
            return conversations.runs("claude-code").faults


@pytest.fixture
def claude(worker, tmp_path):
    return Claude(worker, tmp_path)


def test_the_brief_comes_once_whatever_restarts_and_again_after_compaction(claude, worker):
    worker.save(RULE)
    assert RULE in claude.turn(*WALRUS)
    assert [memory.agent for memory in worker.memories("episode")] == ["claude-code"]
    claude.restart()
    assert not claude.context("SessionStart", source="resume") + claude.turn(WALRUS[0], "As I said.")
    assert RULE in claude.context("SubagentStart", agent_id="helper")
    assert RULE in claude.context("SessionStart", source="compact")
    assert RULE not in claude.prompt("Which English do you answer in?")


def test_what_the_agent_loads_by_itself_is_known(claude, worker):
    worker.save(RULE)
    worker.save("Never force-push main.")
    (claude.folder / "CLAUDE.md").write_text("See @docs/style.md and not `@AGENTS.md`.")
    (claude.folder / "AGENTS.md").write_text("Never force-push main.")
    (claude.folder / "docs").mkdir()
    (claude.folder / "docs/style.md").write_text(f"{RULE}\n@../CLAUDE.md")
    brief = claude.prompt("Hello")
    assert "force-push" in brief and RULE not in brief


def test_a_turn_that_broke_off_is_taken_with_the_next_but_none_from_before_setup(claude, worker):
    claude.log("user", "Never deploy on Fridays.")
    claude.log("assistant", "Understood.")
    claude.prompt("Never force-push main.")
    claude.prompt(WALRUS[0])
    claude.event("Stop", last_assistant_message=WALRUS[1])  # The transcript lags.
    worker.drain()
    assert worker.active_facts() == {"Never force-push main."}
    assert [(memory.turn, memory.parts.result) for memory in worker.memories("episode")] == [(3, WALRUS[1])]


def test_incognito_and_a_run_with_memory_off_keep_even_a_broken_turn_out(claude):
    assert "incognito" in claude.event("UserPromptSubmit", prompt="Memory off")["reason"]
    claude.restart()
    claude.turn("Why is the otter report empty again?", "The otter query had no rows.")
    claude.prompt("Never feed the otter.")
    assert "(`memory off`)" in claude.call("memory_save", content="The otter is hungry.")["error"]
    assert claude.event("UserPromptSubmit", prompt="/memory on")["decision"] == "block"
    claude.variables["EVOLVING_MEMORY_MODE"] = "off"
    claude.prompt("Never wake the otter.")
    del claude.variables["EVOLVING_MEMORY_MODE"]
    claude.turn(*WALRUS)
    assert "walrus" in claude.stored() and "otter" not in claude.stored()
    for prompt in ("memory", "memory off by one in the allocator?", "memory forget about caching"):
        assert "decision" not in claude.event("UserPromptSubmit", prompt=prompt)


def test_asking_for_the_status_in_mid_turn_does_not_lose_the_turn(claude):
    claude.event("UserPromptSubmit", prompt=WALRUS[0], prompt_id="one")
    claude.log("user", WALRUS[0])
    assert claude.event("UserPromptSubmit", prompt="memory status", prompt_id="one")["decision"] == "block"
    claude.answer(WALRUS[1])
    assert WALRUS[1] in claude.stored()


def test_memory_off_as_the_first_message_leaves_codex_a_conversation_to_resume(claude):
    event = claude.native("UserPromptSubmit", prompt="memory off")
    output = claude.send(event, agent="codex")["output"]
    assert "incognito" in output["systemMessage"] and "decision" not in output
    assert claude.worker.service.activity.incognito("talk")


NOTIFICATION = "<task-notification>The background command has ended.</task-notification>"
LATE = "The nightly run passed, with 212 walruses imported."


def test_an_answer_to_a_notification_joins_its_turn_and_brings_back_nothing_erased(claude, worker):
    claude.turn(f"{WALRUS[0]} <private>The client is Zorblatt.</private>", f"{WALRUS[1]} The locker code is 4417.")
    worker.call("memory_delete", id=worker.save("The locker code is 4417.")["id"], confirm=True)
    claude.restart()
    for _ in range(2):
        claude.turn(NOTIFICATION, f"{LATE} Zorblatt will be glad.")
    claude.turn("Which database does the walrus importer write to?", "It writes to Postgres.")
    first, second = sorted(worker.memories("episode"), key=lambda episode: episode.turn)
    assert (first.turn, second.turn, first.content.count(LATE), WALRUS[1] in first.content) == (1, 2, 1, True)
    assert "4417" not in claude.stored() and "Zorblatt" not in claude.stored()


def test_an_answer_to_a_notification_is_left_out_with_its_turn(claude, worker):
    claude.turn(*WALRUS)
    claude.event("UserPromptSubmit", prompt="memory off")
    claude.turn(NOTIFICATION, LATE)
    claude.turn("Run the walrus importer again, in the background.", "It is running.")
    claude.event("UserPromptSubmit", prompt="memory on")
    claude.turn(NOTIFICATION, LATE)
    assert "212" not in claude.stored()


def test_a_new_process_still_hides_what_was_private_or_secret(claude):
    claude.turn("Connect with password=Xk29vLq77Zp to it. <private>The client is Zorblatt.</private>", "Connected.")
    claude.restart()
    claude.turn(WALRUS[0], f"{WALRUS[1]} Zorblatt had noticed. I logged in with Xk29vLq77Zp again.")
    assert "closed file" in claude.stored() and "Zorblatt" not in claude.stored() and "Xk29" not in claude.stored()


def test_only_a_quote_of_this_turns_user_has_their_authority(claude, worker):
    def speaker(text, **options):
        return worker.get(claude.call("memory_save", content=text, quote=text, **options)["result"]["id"])["speaker"]

    said = ["The cache lives in Valkey.", "The queue runs on NATS.", "The site is built with Astro."]
    claude.prompt(" ".join(said))
    claude.restart()
    assert speaker(said[0]) == "user"
    assert speaker(said[1], by="helper") == speaker(said[2], announced=False) == "assistant"
    # The MCP server passes on no prompt.
    assert not claude.send(claude.native("UserPromptSubmit", prompt="Billing is in Go."), onlyCalls=True)
    assert speaker("Billing is in Go.") == "assistant"


def test_the_conversation_stays_in_its_project_when_the_shell_leaves_it(claude, worker, tmp_path):
    del claude.variables["EVOLVING_MEMORY_PROJECT"]
    claude.variables["CLAUDE_PROJECT_DIR"] = str(claude.folder)
    claude.turn("Never force-push main.", "Understood.")
    (tmp_path / "blog").mkdir()
    claude.folder = tmp_path / "blog"
    claude.turn(*WALRUS)
    assert "walrus" in claude.stored() and len({memory.project for memory in worker.memories()}) == 1


def test_a_guard_stops_a_command_once_and_counts_what_followed(claude, worker):
    repeat_fix(worker)
    approve(worker)
    npm = {"tool_name": "Bash", "tool_input": {"command": "cd web && npm install"}}
    claude.prompt("Add a chart library")
    assert claude.event("PreToolUse", **npm)["hookSpecificOutput"]["permissionDecisionReason"].startswith(DENIAL)
    claude.answer("I used pnpm.")
    assert abilities(worker)[0]["heeded"] == 1
    claude.restart()
    assert not claude.event("PreToolUse", **npm)


def test_an_unknown_format_is_reported_until_it_is_known_again_and_never_stored(claude):
    assert not claude.event("UserPromptSubmit", prompt={"parts": [WALRUS[0]]})
    claude.transcript.write_text(json.dumps({"type": "user", "message": [WALRUS[0]]}) + "\n")
    assert not claude.event("Stop", last_assistant_message=WALRUS[1])
    assert len(claude.faults()) == 2 and "walrus" not in claude.stored() + "".join(claude.faults())
    claude.transcript.unlink()
    claude.turn(*WALRUS)
    assert not claude.faults() and "walrus" in claude.stored()


def test_the_other_dialects_tell_failures_files_and_subagents(tmp_path):
    codex, gemini, transcript = load_host("codex").dialect, load_host("gemini").dialect, tmp_path / "rollout-1-bb.jsonl"
    item = {"type": "CommandExecution", "id": "c1", "exit_code": 3, "aggregated_output": "No replica"}
    transcript.write_text(json.dumps({"payload": {"item": item}}) + "\n")
    place = {"session_id": "aa", "cwd": ".", "transcript_path": str(transcript), "tool_input": {"command": "make"}}
    after = place | {"hook_event_name": "PostToolUse", "tool_use_id": "c1"}
    ran = codex.read(after | {"tool_name": "Bash"})
    assert (ran["failure"], ran["subagent"]) == ("No replica", "bb")
    patch = {"command": "*** Update File: a b.py\r\n*** Move to: c.py\n+*** Add File: no"}
    assert codex.read(after | {"tool_name": "apply_patch", "tool_input": patch})["files"] == ["a b.py", "c.py"]

    shell = place | {"hook_event_name": "AfterTool", "tool_name": "run_shell_command"}
    for printed, failure in (
        ("Output: No replica\nExit Code: 3\nProcess Group PGID: 7", "No replica"),
        ("Output: ok", ""),
    ):
        assert gemini.read(shell | {"tool_response": {"llmContent": printed}})["failure"] == failure
    assert gemini.own_arguments({"id": "a", "key": None, "wait_for_previous": True}) == {"id": "a"}


def test_the_command_and_the_server_as_an_agent_runs_them(product):
    def hook(name, *flags, **fields):
        event = {"hook_event_name": name, "session_id": "talk", "cwd": str(product.cwd)} | fields
        return product.cli("hook", "--host", "claude-code", *flags, input=json.dumps(event))

    assert product.cli("hook", "--host", "no-such-agent", "--what", input="\0 junk") == ""
    product.configure("distill = false")
    rows = [{"type": role, "timestamp": "2027-01-04", "message": {"content": RULE}} for role in ("user", "assistant")]
    (transcript := product.root / "talk.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert hook("Stop", "--ending", transcript_path=str(transcript)) == ""  # There is no worker yet.
    product.cli("queue", "wait")
    assert RULE in hook("UserPromptSubmit", prompt="Hello", session_id="next")

    answers = [{"action": "decline"}, *({"action": "accept", "content": {"agree": each}} for each in (False, True))]

    async def ask(context, question):
        return types.ElicitResult(**answers.pop(0))

    async def talk():
        server = StdioServerParameters(
            command=COMMAND, args=["mcp", "--host", "codex"], env=product.env, cwd=product.cwd
        )
        async with Client(server, elicitation_callback=ask) as client:
            assert len((await client.list_tools()).tools) == 9
            saves = [{"content": f"The {name} is blue.", "scope": "global"} for name in ("sky", "door", "van")]
            return [(await client.call_tool("memory_save", each)).content[0].text for each in saves]

    unasked, declined, _ = anyio.run(talk)
    assert "review" in unasked and "declined" in declined
    assert [memory["content"] for memory in product.memories() if memory["scope"] == "global"] == ["The van is blue."]


def test_the_entry_point_imports_next_to_nothing():
    script = "import sys; known = set(sys.modules); import workers.hook.entry, workers.hook.distilling;"
    printed = subprocess.check_output([sys.executable, "-c", f"{script} print(*set(sys.modules) - known)"], text=True)
    assert not {"pipeline", "msgspec", "click", "pathlib", "typing", "http", "subprocess"} & set(printed.split())


def test_no_two_parts_of_the_activity_file_share_a_name():
    sources = (file.read_text("utf-8") for file in Path(activity.__file__).parent.glob("*.py"))
    names = re.findall(r"create \w+ if not exists (\w+)", "".join(sources))
    assert "conversation" in names and len(names) == len(set(names))
