"""Where an exported plugin applies, in real DSH and real git repositories."""

import subprocess

import pytest

from tests.support.dsh import bash, needs_new_dsh
from workers.hosts.dsh.events import DENIAL
from workers.hosts.dsh.standalone import standalone_plugin

GUARD = {"id": "1", "kind": "guard", "command": ["echo", "hello"], "unless": [], "text": "Say goodbye."}


@pytest.mark.dsh
@needs_new_dsh
def test_it_applies_in_the_repository_and_not_in_another_of_the_same_name(dsh, product, tmp_path, monkeypatch):
    def git(*words):
        identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    for folder, origin in (("clone", "git@work:Acme/API.git"), ("api", "https://example.com/not-acme/api")):
        git("init", folder)
        git("-C", folder, "remote", "add", "origin", origin)
    git("-C", "clone", "commit", "--allow-empty", "-m", "Start")
    git("-C", "clone", "worktree", "add", "../feature")
    (inside := tmp_path / "feature" / "src").mkdir()
    (exported := tmp_path / "exported").mkdir()
    for name, text in standalone_plugin("example.com/acme/api", [GUARD]).items():
        (exported / name).write_text(text, encoding="utf-8")
    monkeypatch.setattr(dsh, "_patch_file", lambda: str(exported / "cordis.patch.yml"))
    product.env["DSH_HOME"] = str(tmp_path / "teammate")
    for cwd, applies in ((inside, True), (tmp_path / "api", False)):
        dsh.headless("hi", bash("echo hello"), cwd=cwd)
        assert (DENIAL in dsh.steps[-1].text) == applies
