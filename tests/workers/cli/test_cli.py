"""The commands, as a user types them."""

import json
import re
import stat
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from pipeline.caller import Caller
from pipeline.errors import Fault
from tests.support.filling import fill
from tests.support.product import COMMAND


def short_id(output):
    return re.search(r"\b[0-9a-f]{8}\b", output)[0]


def test_a_memory_is_saved_found_revised_undone_and_deleted(product):
    memory = short_id(product.cli("save", "Staging", "listens", "on", "8080", "--key", "staging.port"))
    assert memory in product.cli("search", "测试环境的端口")
    assert "PARTS" in product.cli("search", "staging", "--explain")
    assert "Staging listens on 8080" in product.cli("recall", "Which port is staging on?")
    assert "given" in product.cli("recall", "Which port is staging on?", "--explain")
    product.cli("revise", memory, "--content", "Staging listens on 9090")
    history = product.cli("history", memory)
    assert "- Staging listens on 8080\n    + Staging listens on 9090" in history
    product.cli("undo", re.findall(r"entry (\w+)", history)[1])
    assert product.cli("get", memory).endswith("Staging listens on 8080\n")
    assert product.cli("archive", memory) == f"{memory} is archived.\n"
    assert memory not in product.cli("list")
    assert memory in product.cli("list", "--state", "archived")
    assert "Nothing was erased" in product.run("delete", memory).stderr
    assert "Erased: 1" in product.cli("delete", memory, input="y\n")
    assert product.memories() == []


def test_conflicts_projects_and_forgetting(product):
    product.cli("save", "The port is 8080", "--key", "port", "--project", "old")
    product.cli("save", "-", "--key", "port", "--project", "new", input="The port is \x1b[2J9090\r\n")
    product.cli("projects", "merge", "old", "new")
    assert product.json("projects")["projects"] == [{"id": "new", "memories": 2}]
    listed = product.cli("conflicts", "--project", "new")
    assert "8080" in listed and "9090" in listed and "\x1b" not in listed
    assert "9090" in product.cli("resolve", short_id(listed), "--keep", "new", "--project", "old")
    assert "either" in product.run("forget").stderr
    assert product.json("forget", "--project", "new")["erased"] is False
    assert product.json("forget", "--project", "new", "--yes")["count"] == 2
    assert product.cli("projects", "list") == "No memories yet.\n"


def test_the_worker_commands_exit_0_whether_or_not_it_runs(product):
    assert product.json("worker", "stop")["pid"] is None
    pid = product.json("worker", "start")["pid"]
    assert product.json("worker", "start")["pid"] == product.json("worker", "status")["pid"] == pid
    assert product.json("status")["pid"] == pid
    assert "already" in product.run("worker", "run").stderr
    assert product.json("worker", "stop")["pid"] is None


def test_the_api_answers_only_to_the_token_and_the_folder_is_private(product):
    product.cli("worker", "start")
    file = product.home / "worker.json"
    if sys.platform != "win32":
        assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(product.home.stat().st_mode)) == (0o600, 0o700)
    request = urllib.request.Request(f"http://127.0.0.1:{json.loads(file.read_text())['port']}/api/list", b"{}")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def test_a_missing_model_is_named_with_its_cure(product):
    product.env["EVOLVING_MEMORY_MODEL_CACHE"] = str(product.root / "empty")
    assert "Run `evolving-memory setup`" in product.run("search", "anything").stderr
    doctor = product.run("doctor")
    assert (doctor.returncode, "FAIL  models" in doctor.stdout) == (1, True)


def test_an_excluded_project_and_the_recall_only_mode_take_no_writes(product):
    product.configure('excludeProjects = ["secret"]')
    assert "excluded" in product.run("save", "A fact", "--project", "secret").stderr
    product.env["EVOLVING_MEMORY_MODE"] = "recall-only"
    assert "read-only" in product.run("save", "A fact").stderr
    assert product.memories() == []


def test_a_users_own_packages_do_not_shadow_ours(product):
    for package in ("pipeline", "workers"):
        (product.cwd / package).mkdir()
        (product.cwd / package / "__init__.py").write_text("raise SystemExit('shadowed')")
    product.env["PYTHONPATH"] = "."
    assert product.json("save", "A fact")["outcome"] == "created"


def test_the_shell_completes_commands(product):
    assert "_evolving_memory_completion" in product.cli("completion", "zsh")
    asking = {"_EVOLVING_MEMORY_COMPLETE": "bash_complete", "COMP_WORDS": "evolving-memory hi", "COMP_CWORD": "1"}
    assert subprocess.check_output([COMMAND], env=product.env | asking, text=True) == "plain,history\n"


def test_no_read_route_shows_another_project(worker):
    a, b = Caller(project="a"), Caller(project="b", session="s")
    fill(worker, "a", [f"Alpha service {n} listens on port {n}" for n in range(5000)])
    hidden = worker.save("Alpha gateway listens on port 1", a, key="port")["id"]
    conflict = worker.save("Alpha gateway listens on port 2", a, key="port")["conflictId"]
    own = {worker.save(f"Beta {part} listens on a port", b, key=part)["id"] for part in ("api", "db", "web")}
    own.add(worker.save("Every service listens on a high port", a, scope="global")["id"])
    query = "Alpha service listens on port"
    assert {hit["id"] for hit in worker.search(query, b, limit=100)} == own
    for name, arguments in [
        ("recall", {"prompt": query, "standing": True, "explain": True}),
        ("recall", {"failure": query}),
        ("memory_search", {"query": query, "deep": True, "includeArchived": True, "includeExpired": True}),
        ("memory_conflicts", {}),
        ("memory_export", {"format": "json"}),
        ("memory_export", {"format": "markdown"}),
        ("list", {"state": "any"}),
        ("session", {}),
    ]:
        assert "Alpha" not in json.dumps(worker.call(name, b, **arguments))
    for name, arguments in [
        *((tool, {"id": hidden}) for tool in ("memory_get", "memory_archive", "memory_delete", "reject")),
        ("memory_revise", {"id": hidden[:8], "title": "x"}),
        ("memory_conflict_resolve", {"conflictId": conflict, "keep": "both"}),
    ]:
        with pytest.raises(Fault, match="This project has no"):
            worker.call(name, b, **arguments)
    assert "Alpha" in worker.search(query, b, includeAllProjects=True)[0]["title"]
