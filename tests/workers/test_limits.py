"""Input past a limit is refused, within a cap on memory and CPU time, and no input trips up a parser of ours."""

import http.client
import json
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.caller import Caller
from pipeline.capture.candidate import read_turn
from pipeline.chat.replies import objects_with
from pipeline.domain.jobs import Erase
from pipeline.domain.turn import Turn
from pipeline.errors import Fault
from pipeline.index.chunking import passages
from pipeline.language.keywords import terms
from pipeline.language.periods import find_periods
from pipeline.language.redact import KnownSecrets, redact
from pipeline.language.statements import lasting_statements
from pipeline.project import normalise_origin
from pipeline.queue import broker
from pipeline.settings import Settings
from pipeline.times import parse_time
from tests.support.dsh_events import ended, ran, said
from tests.support.exchanging import read
from tests.support.paths import DATA
from tests.support.product import COMMAND
from workers.daemon.api import MAX_BODY_BYTES
from workers.hook.protocol import decode_line, to_request
from workers.hosts.dsh import logs
from workers.hosts.dsh.events import parse_turn

CAP_BYTES, CAP_CPU_SECONDS = 256 << 20, 10
capped = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def run_capped(product, *arguments, parts):
    """`parts` are written to its input. Together they are larger than the memory that it may have."""
    limits = f'ulimit -d {CAP_BYTES >> 10}; ulimit -t {CAP_CPU_SECONDS}; exec "$@"'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["sh", "-c", limits, "sh", COMMAND, *arguments], env=product.env, **pipes) as process:
        process.stdin.writelines(parts)
        return process.communicate()[0].decode()


def huge_and_deep(field):
    yield from (b'{"%s": "' % field, *[b"x" * (1 << 20)] * 300, b'"}\n')
    for depth in (100, 400_000):
        yield b'{"%s": "x", "more": ' % field + b"[" * depth + b"]" * depth + b"}\n"


@capped
def test_the_hook_refuses_a_huge_or_deep_line(product):
    errors = [
        json.loads(line)["error"] for line in run_capped(product, "hook", parts=huge_and_deep(b"op")).splitlines()
    ]
    assert errors == ["A request may be at most 16 MiB long.", *["A request may be nested at most 64 levels deep."] * 2]


@capped
def test_import_refuses_a_huge_or_deep_record(product):
    told = run_capped(
        product, "import", "/dev/stdin", "--format", "jsonl", "--dry-run", parts=huge_and_deep(b"content")
    )
    assert "line 1: " in told and "1,048,576 bytes" in told, told
    assert "line 3: it is nested" in told, told


def test_the_api_refuses_a_huge_deep_or_endless_body_unread(product):
    product.cli("worker", "start")
    address = json.loads((product.home / "worker.json").read_bytes())

    def status(body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", address["port"], timeout=20)) as connection:
            connection.request("POST", "/api/list", body, {"Authorization": f"Bearer {address['token']}"} | headers)
            return connection.getresponse().status

    assert status(**{"Content-Length": str(MAX_BODY_BYTES + 1)}) == 413
    assert status(**{"Transfer-Encoding": "chunked"}) == 413
    assert status(b'{"arguments": {"a": ' + b"[" * 1_000_000) == 400
    assert status(b'{"id": "\xff"}') == 400
    assert status(b'{"id": "1", "caller": {"project": "shop"}, "arguments": {}}') == 200


def test_a_full_queue_takes_no_more_text_but_still_a_delete(worker, monkeypatch):
    monkeypatch.setattr(broker, "MOST_JOBS", 2)
    for _ in range(2):
        worker.queue.enqueue(worker.turn("Where do the logs go?"))
    for add in (lambda: worker.queue.enqueue(worker.turn("And then?")), lambda: worker.save("CI uses Python 3.12")):
        with pytest.raises(Fault, match="The queue is full, with 2 jobs"):
            add()
    worker.queue.enqueue(Erase(session="talk"))
    worker.drain()
    assert worker.save("CI uses Python 3.12")["outcome"] == "created"


# Random bytes stop at a parser's first check, so these tests start from sound input and damage it.
PIECES = [
    *'{}[]":,\\-#`*&!|>@/.0',
    *("null", "true", "-1", "1e999", "NaN", "9" * 20, "\\ud83d", "\\u0000"),
    *(
        "\n",
        "\r\n",
        " ",
        "\t",
        "---\n",
        "\n## ",
        "```",
        "\0",
        "\ufeff",
        "😀",
        "年",
        "0000-00-00",
        "9999-12-31T23:59-23:59",
    ),
]
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(PIECES)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), scalars)
fuzz = settings(max_examples=settings.default.max_examples * 2, suppress_health_check=list(HealthCheck))


@st.composite
def garbled(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(["", *PIECES])) + text[start + draw(st.integers(0, 6)) :]
    return text


@st.composite
def retyped(draw, value):
    """With some value, at any depth, swapped for one of any type."""
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 7))):
        return draw(values)
    place, changed = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))), value.copy()
    changed[place] = draw(retyped(value[place]))
    return changed


def damaged(sound):
    return garbled(sound) if isinstance(sound, str) else garbled(json.dumps(sound)) | retyped(sound).map(json.dumps)


EVENTS = (
    said("We use pnpm. Why does it fail?") + ran("make", "[exit code: 2]") + ran("make all", "ok") + ended("Fixed.")
)
LINE = {
    "content": "Use pnpm",
    "kind": "fact",
    "key": "k",
    "confidence": 0.5,
    "created_at": "2027-01-02",
    "session": "s",
}
FRONT = "---\ntype: fact\ntitle: Tools\ntags: [a, b]\ntimestamp: 2027-01-02\nconfidence: 0.5\n---\n"
FILES = [
    ("a.jsonl", LINE),
    ("a.json", {"results": [{"id": "1", "memory": "Use pnpm", "created_at": "2027-01-02", "metadata": {"a": [1]}}]}),
    ("a.json", {"entities": [{"name": "CI", "entityType": "tool", "observations": ["slow"]}], "relations": [{}]}),
    ("a.md", FRONT + "# Tools\n\n- Use [pnpm](b.md)\n  - always\n\n## CI\n\n```sh\nmake\n```\n"),
]


@fuzz
@given(damaged({"id": 1, "op": "capture", "cwd": "/", "session": "s", "turn": 1, "events": EVENTS}))
def test_any_hook_line_is_understood_or_refused(line):
    with suppress(Fault):
        request = to_request(decode_line(line.encode()))
        turn = parse_turn(getattr(request, "events", None) or [])
        job = read_turn(turn, Caller(project="shop", session="s", turn=1), Settings(), KnownSecrets())
        assert job is None or len(job.request + job.result) <= Settings().capture_max_chars


@pytest.mark.parametrize(("name", "sound"), FILES, ids=["lines", "mem0", "graph", "notes"])
@fuzz
@given(data=st.data())
def test_any_file_is_imported_or_refused(tmp_path, name, sound, data):
    (tmp_path / name).write_bytes(data.draw(damaged(sound)).encode())
    with suppress(Fault):
        memories, _ = read(tmp_path / name)
        assert all(memory.content.encode() and 0 <= memory.confidence <= 1 for memory in memories)


@fuzz
@given(data=st.data())
def test_any_dsh_log_is_read_or_refused(tmp_path, data):
    with zstandard.open(DATA / "dsh-logs/v4/first/session.v4.jsonl.zstd", "rb") as log:
        lines = log.read().decode().splitlines()
    place = data.draw(st.integers(0, len(lines) - 1))
    lines[place] = data.draw(damaged(json.loads(lines[place])))
    file = tmp_path / "session.v4.jsonl"
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    with suppress(Fault, ValueError):
        if logs.read_header(file):
            assert len(list(logs.read_turns(file))) < len(lines)


TEXTS = [
    "What did we do 3 weeks ago, on 2026-02-28, last Friday or in March 2025? 上周三和2026年2月28日，三天前",
    'Always use pnpm. 以后都用中文。password: "hunter22" https://app:p4ss@db.example/x',
    '{"decisions": [{"turn": "A", "action": "create"}]}',
    "ssh://git@git.example:22/team/shop.git",
    "2027-01-31T09:30:00+08:00",
]


@fuzz
@given(st.sampled_from(TEXTS).flatmap(garbled))
def test_any_text_can_be_parsed(text):
    now = datetime(2027, 1, 2, tzinfo=UTC)
    assert len(find_periods(text, now)[1]) <= len(text)
    assert all(map(str.strip, lasting_statements(text)))
    assert redact(redact(text)) == redact(text)
    assert all(0 <= term < 2**32 for passage in passages(Turn(request=text)) for term in terms(passage))
    assert all("action" in found for found in objects_with("action", text))
    assert isinstance(normalise_origin(text.replace("\0", ""), Path("/shop")), str)
    with suppress(Fault):
        assert parse_time(text, "date").tzinfo == UTC
