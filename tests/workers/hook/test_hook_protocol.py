"""The hook, driven as the plugin drives it."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pipeline.text import estimate_tokens
from tests.support.product import COMMAND, Product, Refused, eventually
from workers.hook.protocol import MAX_LINE_BYTES

SECRETS = ["sk-" + "a1B2c3D4" * 4, "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2, "hunter2-Tr0ub4dor"]
COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"


def test_a_malformed_line_gets_an_error_and_the_next_line_works(product):
    capture = {"id": "last", "op": "capture", "cwd": str(product.cwd), "session": "s", "turn": 1}
    capture |= {"request": "Why is the build slow? 😀 \ud83d", "result": "The cache was off."}
    bad = [b"{", b"[]", b"\xff\xfe", b"[" * 100_000, b"x" * (MAX_LINE_BYTES + 9), b'{"id": 1, "op": "dance"}']
    bad += [
        json.dumps(capture | {"id": 2, "turn": "one"}).encode(),
        json.dumps(capture | {"id": 3, "events": [{"type": "user/message"}]}).encode(),
    ]
    lines = b"\r\n".join([*bad, b"", json.dumps(capture).encode()])
    output = subprocess.run([COMMAND, "hook"], input=lines, env=product.env, capture_output=True, check=True).stdout
    *errors, last = map(json.loads, output.splitlines())
    assert [bool(reply["error"]) for reply in errors] == [True] * len(bad)
    assert last == {"id": "last", "queued": True}
    eventually(lambda: product.json("queue", "status")["doneLastMinute"])
    assert "😀 \ufffd" in product.memories()[0]["content"]


def test_the_hook_imports_nothing_heavy():
    code = "import sys, workers.cli, workers.hook; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"lancedb", "torch", "onnxruntime", "numpy", "pyarrow"}.isdisjoint(imported)


def test_the_worker_has_no_credentials_and_no_torch(product):
    product.env |= {
        "DEEPSEEK_API_KEY": "made-up",
        "HTTP_PROXY": "http://127.0.0.1:9",
        "http_proxy": "http://127.0.0.1:9",
    }
    product.tool("memory_save", content="We use pnpm")
    worker = psutil.Process(product.json("worker", "status")["pid"])
    assert "made-up" not in worker.environ().values()
    if sys.platform == "linux":
        assert not any("libtorch" in mapped.path for mapped in worker.memory_maps())


def test_twenty_echoes_change_nothing(product):
    product.tool("memory_save", content="Staging listens on port 8080")
    before = product.memories()
    for _ in range(20):
        handed = product.recall("Which port does staging listen on?")["text"]
        assert "8080" in handed
        answer = "As noted earlier, staging listens on port 8080."
        product.capture(f"Which port does staging listen on?\n{handed}", answer, wait=False)
    product.cli("queue", "wait")
    assert product.memories() == before


def test_only_the_decision_is_kept(product):
    for request in (
        "hello",
        "continue",
        "好的",
        "thanks",
        "Thanks a lot, that worked!",
        "好的，继续吧",
        "你好，在吗？",
    ):
        assert not product.capture(request, "You're welcome! Tell me if there is anything else.", wait=False)
    assert product.capture("以后都用 pnpm", "好的。")
    assert sorted(memory["kind"] for memory in product.memories()) == ["episode", "fact"]


def test_the_decision_at_the_end_of_a_long_paste_is_found(product):
    log = "".join(f"2027-01-02 10:{n % 60:02}:00 INFO worker-{n} handled request {n * 7919}\n" for n in range(1400))
    assert len(log) > 80_000
    product.capture(log + "So, decision: session storage goes into Valkey rather than cookies.", "Understood.")
    assert all(len(memory["content"]) < 4100 for memory in product.memories())
    text = product.recall("Where did we decide to put session storage?")["text"]
    assert "Valkey" in text and estimate_tokens(text) <= 800


def test_secrets_reach_no_file_and_the_lesson_survives(product):
    key = f"-----BEGIN PRIVATE KEY-----\n{SECRETS[1]}\n-----END PRIVATE KEY-----"
    told = f"Deploy fails with {SECRETS[0]} and\n{key}\nagainst postgres://app:{SECRETS[2]}@db.example/shop"
    product.env["EVOLVING_MEMORY_MODEL_CACHE"] = str(product.root / "empty")  # So that the job stays in the queue.
    product.capture(told, f"Commit {COMMIT} broke it: the migration must run first.", wait=False)
    product.close()
    queued = b"".join(file.read_bytes() for file in product.home.glob("queue.db*"))
    assert COMMIT.encode() in queued and not any(secret.encode() in queued for secret in SECRETS)
    del product.env["EVOLVING_MEMORY_MODEL_CACHE"]
    eventually(lambda: product.run("worker", "start").returncode == 0)
    saved = product.tool("memory_save", content=told, title=SECRETS[0], summary=told, key=SECRETS[0])
    product.tool("memory_revise", id=saved["id"], content=told + " again")
    product.load([{"content": "Imported: " + told, "source": SECRETS[0]}])
    stored = json.dumps(product.memories())
    assert COMMIT in stored and "the migration must run first" in stored
    assert not any(secret in stored for secret in SECRETS)


def test_chinese_words_and_identifiers_are_found_by_keyword(product):
    product.load({"content": f"第 {n} 号会议讨论了排期和人员安排"} for n in range(30))
    saved = product.tool("memory_save", content="部署前先改API配置，再重跑gen-docs")
    for keyword in ("配置", "部署", "API配置", "gen-docs"):
        assert product.tool("memory_search", query=keyword)["results"][0]["id"] == saved["id"]


def test_many_hooks_share_one_worker_and_leave_nothing_behind(product):
    def workers():
        home = str(product.home)
        found = (process for process in psutil.process_iter(["cmdline", "cwd"]) if process.info["cwd"] == home)
        return [process for process in found if process.info["cmdline"][-2:] == ["worker", "run"]]

    def connect(_):
        dsh = Product(product.root)
        dsh.tool("memory_conflicts")
        dsh.hook.stdin.close()  # All that a hook sees of a killed DSH.
        with dsh.hook:
            return dsh.hook.wait(30)

    product.configure("workerIdleSeconds = 6")
    with ThreadPoolExecutor(5) as pool:
        assert set(pool.map(connect, range(25))) == {0}
    assert len(workers()) == 1
    assert (product.home / "debug" / "runtime.jsonl").read_text().count('"started"') == 1
    eventually(lambda: not workers())


def test_a_stale_port_file_is_not_trusted(product):
    product.tool("memory_save", content="Staging listens on port 8080")
    address = json.loads((product.home / "worker.json").read_text())
    product.close()
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        (product.home / "worker.json").write_text(json.dumps(address | {"port": stranger.getsockname()[1]}))
        assert product.tool("memory_search", query="staging")["results"]
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_incognito_passes_to_forks_of_forks(product):
    product.ask("command", session="first", input="off")
    product.ask("warm", session="second", parent="first")
    assert not product.capture("Why is the build slow?", "The cache was off.", session="third", parent="second")
    assert product.capture("Why is the build slow?", "The cache was off.", session="other")


def test_settings_switch_things_off_and_a_wrong_one_is_named(product):
    product.tool("memory_save", content="Staging listens on port 8080", project="secret")
    ask = {"prompt": "Which port does staging listen on?", "project": "secret"}
    assert "notice" in product.recall(**ask) and "notice" not in product.recall(**ask, options={"recallNotice": False})
    assert product.recall(**ask, options={"autoRecall": False})["text"] == ""
    assert "recalLimit" in product.recall(**ask, options={"recalLimit": 1})["fault"]
    assert not product.capture("Why is the build slow?", "The cache was off.", options={"mode": "recall-only"})
    product.configure('excludeProjects = ["secret"]')
    assert product.recall(**ask)["text"] == ""
    assert not product.capture("Why is the build slow?", "The cache was off.", project="secret")
    with pytest.raises(Refused, match="no tool"):
        product.tool("forget", wholeProject=True, confirm=True)
