"""Nothing leaves the machine by our doing, and nothing reaches another user of it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.product import Product

NOBODY = 65534
AS_ANOTHER_USER = f"""
import encodings.idna, http.client, json, os, sys
port, *files = sys.argv[1:]
os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
statuses = set()
for path in ("/api/list", "/api/ping", "/api/web_ticket"):
    for headers in ({{}}, {{"Authorization": "Bearer "}}):
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
        connection.request("POST", path, "{{}}", headers)
        statuses.add(connection.getresponse().status)
print(json.dumps([[file for file in files if os.access(file, os.R_OK) or os.access(file, os.W_OK)], list(statuses)]))
"""
A_DAYS_USE = """
import time
from pathlib import Path
from tests.support.product import Product
product = Product(Path(sys.argv[1]))
product.capture("We use pnpm. Why is the build slow?", "The Docker layer cache was off.")
product.tool("memory_save", content="The staging server listens on port 8080")
memory = product.tool("memory_save", content="The staging server does not listen on port 8080")["id"]
assert product.recall("Why is the build slow?")["text"]
product.tool("memory_search", query="staging", deep=True)
product.tool("memory_delete", id=memory, confirm=True)
product.load([{"content": "See the wiki"}])
product.memories()
product.cli("mcp")
product.run("doctor")
time.sleep(5)  # A store that reports home waits a little first.
product.close()
"""


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can become another user")
def test_another_user_can_read_nothing_and_call_nothing(models):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        product = Product(Path(folder))
        product.home.mkdir(mode=0o755)
        try:
            product.cli("save", "The marker is zebra-quartz")
            address = json.loads((product.home / "worker.json").read_bytes())
            files = [product.cwd, product.home, *product.home.rglob("*")]
            seen = subprocess.check_output([sys.executable, "-c", AS_ANOTHER_USER, str(address["port"]), *files])
            assert json.loads(seen) == [[str(product.cwd)], [401]]
            if sys.platform == "linux":
                assert address["token"] not in Path(f"/proc/{address['pid']}/cmdline").read_text()
        finally:
            product.close()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, which also sees what native libraries do")
def test_after_set_up_no_process_connects_beyond_loopback(product):
    trace = product.root / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto,sendmsg,sendmmsg", "-o", trace]
    if subprocess.run([*strace, "true"], capture_output=True).returncode:
        pytest.skip("tracing is not allowed here")
    product.cli("setup")
    use = [sys.executable, "-c", "import sys" + A_DAYS_USE, product.root]
    subprocess.run([*strace, *use], env=product.env, cwd=ROOT, check=True)
    calls = trace.read_text()
    assert set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', calls)) <= {"127.0.0.1", "::1"}
    assert re.search(r"bind\(.*127\.0\.0\.1", calls), "the worker was not traced"
    assert "htons(53)" not in calls
