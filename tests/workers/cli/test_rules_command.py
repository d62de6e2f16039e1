"""`rules` and the commands that find things, as a user types them."""

import stat
import sys

import pytest

OWN = "\ufeff# Shop\r\n\r\nBuild with make.\r\n".encode()


@pytest.mark.skipif(sys.platform == "win32", reason="Links and permissions need privileges there.")
def test_rules_are_set_listed_and_written_into_the_repository(product):
    real = product.cwd / "CLAUDE.md"
    real.write_bytes(OWN)
    real.chmod(0o640)
    (product.cwd / "AGENTS.md").symlink_to("CLAUDE.md")
    first = product.json("rules", "add", "Small commits, please")["id"]
    second = product.json("save", "--standing", "表名用复数")["id"]
    product.cli("rules", "add", "--scope", "global", "Call me by my first name")
    product.cli("rules", "move", second[:8], 1)
    listed = product.cli("rules").splitlines()
    assert [line.split()[:2] for line in listed[1:3]] == [["1", second[:8]], ["2", first[:8]]]
    assert "global" in listed[3] and "of its 1,500 tokens" in listed[4]
    unanswered = product.run("rules", "write")
    assert "+- 表名用复数" in unanswered.stdout and "--yes" in unanswered.stderr and real.read_bytes() == OWN
    product.cli("rules", "write", input="y\n")
    written = real.read_bytes()
    assert written.startswith(OWN) and b"Small commits" in written and b"first name" not in written
    assert (product.cwd / "AGENTS.md").is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert sorted(path.name for path in product.cwd.iterdir()) == ["AGENTS.md", "CLAUDE.md"]
    assert product.json("rules", "write", "--rules", "--yes")["diff"] == ""
    product.cli("rules", "remove", first[:8])
    assert [row["id"] for row in product.json("list", "--rule", "--since", "today")["memories"]][1:] == [second]
