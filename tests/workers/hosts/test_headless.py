"""Distilling through an agent's own program. The contract suite has the path on which all goes well."""

import os
from types import SimpleNamespace

import pytest

from pipeline.chat.messages import Answer, ModelRequest
from pipeline.home import Home
from tests.support.agents import running_agent
from tests.support.chat_model import TURNS, finish_turn
from tests.support.product import COMMAND, eventually
from workers.hook import headless as process
from workers.hosts.codex.options import address_options
from workers.hosts.dsh.mock_model import Failure, mock_model
from workers.hosts.headless import Job, ask, failure
from workers.hosts.host import load_host
from workers.hosts.routes import route, route_of_folder

WALRUS = "Why does the walrus importer crash on Mondays?", "It read a closed file, so I reopen it now."


def job(tmp_path, text="{}", seconds=60):
    request = ModelRequest(id="1", system="Read this.", text=text, max_tokens=100, seconds=seconds)
    return Job(request, "mock", "claude-opus-5-6", str(tmp_path), tmp_path / "workspace")


@pytest.mark.agents
def test_claude_code_attaches_no_file_and_ignores_settings_that_name_another_address(tmp_path, monkeypatch):
    (secret := tmp_path / "secret.txt").write_text("zebra-quartz")
    with (
        running_agent("claude-code", SimpleNamespace(root=tmp_path, env=dict(os.environ))) as agent,
        mock_model(str) as other,
    ):
        agent.write_settings(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": other.url}})
        monkeypatch.setattr(os, "environ", agent.env)
        answer = ask("claude-code", job(tmp_path, f'{{"user": "See @{secret} please"}}'))
        assert (answer.text, answer.end, answer.tokens.output) == ("Summary.", "done", 2)
        assert "secret.txt" in agent.side_calls[0].text and "zebra" not in agent.side_calls[0].text
        agent.side_call = lambda request: Failure(401)
        assert ask("claude-code", job(tmp_path)) == Answer(end="unavailable", cause="key")
    assert not (other.requests or (tmp_path / "workspace").exists())


@pytest.mark.agents
@pytest.mark.parametrize("option", ["--profile", "-c"])
def test_codex_distils_at_the_address_that_its_command_line_or_profile_named(product, option):
    with running_agent("codex", product) as agent, mock_model(lambda request: WALRUS[1], agent.wire) as other:
        address = f'model_providers.mock.base_url="{other.url}/v1"'
        server = f'[mcp_servers.own]\ncommand = "{COMMAND}"\nargs = ["mcp"]'
        agent.write_settings(".codex/work.config.toml", f"{address}\n{server}")
        agent.setup()
        agent.cli("worker", "start")
        usual, given = agent.arguments, [option, address if option == "-c" else "work"]
        agent.arguments = lambda *turn: ["exec", *given, *usual(*turn)[1:]]
        agent.say(WALRUS[0])
        eventually(lambda: agent.model.requests or not all(request.is_step for request in other.requests))
        assert not agent.model.requests and WALRUS[0] in other.requests[-1].text


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("exec -c model=m -s read-only -- -pwork", []),
        ("-pwork exec --ignore-user-config", ["--profile=work", "--ignore-user-config"]),
        ("--profile=work --config openai_base_url=a", ["--profile=work", "--config=openai_base_url=a"]),
        ("-c=model_providers.own={} -c notify=[] -p", ["--config=model_providers.own={}"]),
    ],
)
def test_only_the_options_that_can_name_an_address_are_taken_from_codex(words, options):
    assert address_options(words.split()) == options


@pytest.mark.parametrize(
    ("script", "cause"), [(None, "program"), ("echo '{\"new\": 1}'", "program"), ("sleep 60 & wait", "timeout")]
)
def test_a_program_that_is_missing_strange_or_stuck_leaves_the_turns_waiting(tmp_path, monkeypatch, script, cause):
    (program := tmp_path / "claude").write_text(f"#!/bin/sh\nPATH={os.environ['PATH']}\n{script}\n")
    program.chmod(0o755 if script else 0o644)
    monkeypatch.setenv("PATH", str(tmp_path))
    seconds = 0.2 if cause == "timeout" else 60
    end = "aborted" if "echo" in str(script) else "unavailable"  # Only the first counts against the cap.
    assert ask("claude-code", job(tmp_path, seconds=seconds)) == Answer(end=end, cause=cause)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("unexpected status 401 Unauthorized: no key", "key"),
        ("exceeded retry limit, last status: 429 Too Many Requests", "rate"),
        ('{"name": "APIError", "data": {"statusCode": 400, "message": "context length exceeded"}}', "context"),
        ("error: unknown option at line 404", "program"),
    ],
)
def test_a_programs_error_is_read_as_a_providers(message, cause):
    assert failure(message).cause == cause


@pytest.mark.parametrize(
    ("name", "file", "setting"),
    [
        ("codex", "config.toml", 'base_url = "http://127.0.0.1:{}"'),
        ("gemini", "settings.json", '{{"security": {{"auth": {{"selectedType": "type-{}"}}}}}}'),
        (
            "opencode",
            "opencode.jsonc",
            '{{"provider": {{"own": {{"options": {{"baseURL": "http://127.0.0.1:{}"}}}}}}}}',
        ),
    ],
)
def test_only_another_address_in_the_settings_is_another_route(tmp_path, name, file, setting):
    (folder := load_host(name).folder(os.environ)).mkdir(parents=True)

    def with_settings(text):
        (folder / file).write_text(text)
        return route(name, str(tmp_path))

    assert (
        with_settings(setting.format(1))
        == with_settings(f"{setting.format(1)}\n\n")
        != with_settings(setting.format(2))
    )


def test_an_address_that_opencode_takes_from_a_variable_is_part_of_the_route(tmp_path, monkeypatch):
    (tmp_path / "opencode.json").write_text('{"provider": {"own": {"options": {"baseURL": "{env:OWN_URL}/v1"}}}}')
    monkeypatch.setenv("OWN_URL", "http://127.0.0.1:1")
    first = route("opencode", str(tmp_path))
    monkeypatch.setenv("OWN_URL", "http://127.0.0.1:2")
    assert route("opencode", str(tmp_path)) != first


def test_a_turn_goes_only_where_it_ran_and_a_backfilled_one_only_where_its_folder_does(worker, tmp_path, monkeypatch):
    def provider(address):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
        return "claude-code" + route("claude-code", str(tmp_path))

    asked, elsewhere, here = [], provider("http://127.0.0.1:1"), provider("http://127.0.0.1:2")
    backfilled = ["claude-code" + route_of_folder(str(folder)) for folder in (tmp_path, tmp_path / "other")]
    for number, name in enumerate([here, elsewhere, *backfilled]):
        request, result = f"{TURNS[0][0]} number{number}", f"Job {number} waited for port 80{number}."
        finish_turn(worker, request, result, model={"provider": name, "model": "m"}, session=f"s{number}")
        worker.service.pacing.note_end(f"s{number}")

    def call(name, arguments, caller, **_patience):
        reply = worker.call(name, **arguments)
        worker.drain()
        return reply

    def answer(host, job):
        asked.append(job.request.text)
        return Answer(text='{"lessons": []}', end="done")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(process, "Client", lambda home: SimpleNamespace(call=call, home=Home(tmp_path)))
    monkeypatch.setattr(process, "ask", answer)
    for module in ("headless", "model_requests"):
        monkeypatch.setattr(f"workers.hook.{module}.is_running", lambda home: True)
    for name in (elsewhere, here):  # The first finds that the user has changed the address since.
        process.serve("claude-code", process.ChatModel(name, "m"), str(tmp_path))
    assert [[number for number in range(4) if f"number{number}" in text] for text in asked] == [[0], [2]]
