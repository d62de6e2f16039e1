"""From DSH's events to a capture job."""

import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.caller import Caller
from pipeline.capture.candidate import capture_turn
from pipeline.domain.turn import RawTurn
from pipeline.language.cut import share
from pipeline.settings import Settings
from workers.hosts.dsh.events import parse_turn


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def said(words, kind="user"):
    return [{"type": "user/message", "time": 1_800_000_000_000, "data": text(words) | {"source": {"kind": kind}}}]


def ran(command, output, *, name="bash", old=False):
    result = text(output) | {"toolCallId": command, "isError": False}
    return [
        {"type": "tool/call", "data": {"callId": command, "name": name, "arguments": json.dumps({"command": command})}},
        {"type": "tool/result", "data": {"message": {"content": [result]} if old else result}},
    ]


def ended(answer, reason="completed"):
    return [
        {"type": "assistant/message", "data": {"message": text(answer)}},
        {"type": "turn/end", "data": {"reason": {"kind": reason}}},
    ]


def captured(turn):
    turn = turn if isinstance(turn, RawTurn) else parse_turn(turn)
    return capture_turn(turn, Caller(project="shop", session="talk", turn=1), Settings())


@pytest.mark.parametrize("old", [False, True])
def test_a_turn_keeps_the_request_the_result_and_what_failed_and_then_worked(old):
    events = said("Install the dependencies") + said("A recalled note", "plugin:evolving-memory")
    events += ran("npm install", "npm ERR! ERESOLVE\n[exit code: 1]", old=old) + ran("ls", "a b", old=old)
    job = captured(events + ran("npm install --legacy-peer-deps", "ok", old=old) + ended("They are installed."))
    assert (job.request, job.result) == ("Install the dependencies", "They are installed.")
    assert job.fixes == "`npm install` failed: npm ERR! ERESOLVE\nThen worked: `npm install --legacy-peer-deps`"
    assert (job.said_at.year, job.expires_at - job.said_at) == (2027, timedelta(180))


def test_an_aborted_turn_keeps_only_what_the_user_laid_down():
    assert captured(said("Rewrite the parser in Rust") + ended("Starting", "aborted")) is None
    job = captured(said("Stop, never touch that file.") + ended("Editing", "aborted"))
    assert (job.keep, job.result, len(job.statements)) == (False, "", 1)


def test_a_turn_that_asked_for_a_delete_is_not_captured():
    assert captured(said("Forget the vault marker") + ran("", "{}", name="memory_delete") + ended("Erased.")) is None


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
