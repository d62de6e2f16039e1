"""From DSH's events to a capture job."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.caller import Caller
from pipeline.capture.candidate import distill_job, read_turn, worth_storing
from pipeline.capture.steps import MOST_STEPS, cause_in
from pipeline.domain.turn import RawTurn
from pipeline.language.cut import share
from pipeline.language.redact import KnownSecrets
from pipeline.settings import Settings
from tests.support.dsh_events import ended, ran, said
from workers.hosts.dsh.events import parse_turn


def captured(turn):
    turn = turn if isinstance(turn, RawTurn) else parse_turn(turn)
    job = read_turn(turn, Caller(project="shop", session="talk", turn=1), Settings(), KnownSecrets())
    return job and worth_storing(job)


@pytest.mark.parametrize("old", [False, True])
def test_a_turn_keeps_the_request_the_result_and_what_failed_and_then_worked(old):
    events = said("Install the dependencies") + said("A recalled note", "plugin:evolving-memory")
    events += ran("npm install", "npm ERR! ERESOLVE\n[exit code: 1]", old=old) + ran("ls", "a b", old=old)
    job = captured(events + ran("npm install --legacy-peer-deps", "ok", old=old) + ended("They are installed."))
    assert (job.request, job.result) == ("Install the dependencies", "They are installed.")
    assert (
        job.parts.failures() == "`npm install` failed: npm ERR! ERESOLVE\nThen worked: `npm install --legacy-peer-deps`"
    )
    assert (job.said_at.year, job.expires_at - job.said_at) == (2027, timedelta(180))


def test_a_turn_keeps_the_files_and_the_commands_in_their_order():
    events = (
        said("Make the parser faster") + ran("src/lex.py", "def lex(): ...", name="read") + ran("git status", "clean")
    )
    events += (
        ran("src/lex.py", "ok", name="edit") + ran("pytest -q", "3 passed") + ended("It now reads each line once.")
    )
    steps = [(step.action, step.target) for step in captured(events).steps]
    assert steps == [("read", "src/lex.py"), ("edit", "src/lex.py"), ("run", "pytest -q")]


def test_a_command_that_only_looks_is_kept_if_it_fails_with_a_reason():
    events = said("Find the slow query") + ran("grep -P slow log", "grep: invalid option -- P\n[exit code: 2]")
    events += ran("grep -E slow log", "(no output)\n[exit code: 1]") + ended("The log has no slow query.")
    assert [step.cause for step in captured(events).steps] == ["grep: invalid option -- P"]


def test_of_many_steps_a_failure_and_its_fix_stay():
    events = said("Rename the module everywhere") + ran("make gen", "protoc: not found\n[exit code: 127]")
    events += ran("brew install protobuf", "ok") + ran("make gen -B", "ok")
    events += [event for number in range(150) for event in ran(f"src/file{number}.py", "ok", name="edit")]
    job = captured(events + ended("Renamed in every file."))
    assert len(job.steps) == MOST_STEPS
    assert job.parts.failures().endswith("Then worked: `brew install protobuf`, `make gen -B`")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            "E\nERROR: test_total (t.T)\nTraceback (most recent call last):\n    raise KeyError(key) from None\n"
            "KeyError: 'SHOP_DB'\n\nRan 1 test\nFAILED (errors=1)",
            "KeyError: 'SHOP_DB'",
        ),
        (">   assert a == b\nE   AssertionError: 2 != 3\nFAILED t.py::t\n1 failed in 0.1s", "E AssertionError: 2 != 3"),
        (
            "BUILD FAILED\nCaused by: java.net.BindException: Address in use\n at x.y",
            "Caused by: java.net.BindException: Address in use",
        ),
        ("main.c:3:1: error: unknown type name 'u8'\n   u8 x;", "main.c:3:1: error: unknown type name 'u8'"),
        ("正在连接\n错误：端口 5432 被占用\n退出", "错误：端口 5432 被占用"),
    ],
)
def test_the_line_that_gives_the_cause_is_kept(output, cause):
    assert cause_in(output) == cause


def test_a_request_that_looks_like_a_whole_turn_stays_the_request(worker):
    request = "Why does this print twice?\n\nResult: 42\n\nCommands:\n`make` failed: no rule"
    memory = worker.store.find(worker.capture(request, "The loop ran once too often."))
    assert (memory.parts.request, memory.parts.result, memory.parts.steps) == (
        request,
        "The loop ran once too often.",
        (),
    )
    assert worker.get(memory.id)["summary"] == "The loop ran once too often."


def test_the_model_is_given_the_request_of_a_turn_that_makes_no_episode():
    def waiting(request, **fields):
        caller = Caller(project="shop", session="talk", turn=1)
        job = read_turn(RawTurn(request=request, result="On it.", **fields), caller, Settings(), KnownSecrets())
        return distill_job(job, "deepseek", "flash")

    assert waiting("wait, why are you using npm", completed=False).request == "wait, why are you using npm"
    assert waiting("Add a retry to the upload").request == ""
    assert waiting("thanks") is None


def test_an_aborted_turn_keeps_only_what_the_user_laid_down():
    assert captured(said("Rewrite the parser in Rust") + ended("Starting", "aborted")) is None
    job = captured(said("Never force-push main.") + ended("Editing", "aborted"))
    assert (job.keep, job.result, len(job.statements)) == (False, "", 1)


def test_a_turn_that_asked_for_a_delete_is_not_captured():
    assert captured(said("Forget the vault marker") + ran("", "{}", name="memory_delete") + ended("Erased.")) is None


def test_a_bare_go_ahead_is_kept_if_it_led_to_an_edit():
    assert captured(said("改吧") + ran("nginx.conf", "ok", name="edit") + ended("改好了。")).keep
    assert captured(said("改吧") + ran("nginx.conf", "server {}", name="read") + ended("好的。")) is None


def test_a_short_chinese_request_is_kept():
    assert captured(RawTurn(request="构建为何失败", result="缺少依赖。")).keep
    assert captured(RawTurn(request="why fail", result="Missing dependency.")) is None


def test_a_secret_is_redacted_before_the_cut_can_split_it():
    for filler in range(950, 1010, 7):
        job = captured(RawTurn(request="x" * filler + " sk-" + "a1B2c3D4" * 5 + " y" * 9000, result="Done."))
        assert "a1B2" not in job.request


@given(st.text(min_size=1), st.text(min_size=1), st.integers(1, 400), st.integers(1, 400), st.integers(200, 900))
def test_a_cut_fits_and_keeps_both_ends(request, result, request_times, result_times, most):
    request, result = request * request_times, result * result_times
    first, second = share(request, result, most)
    assert len(first) + len(second) <= most
    assert first.endswith(request[-20:]) and second.endswith(result[-20:])
    if len(request) + len(result) <= most:
        assert (first, second) == (request, result)
