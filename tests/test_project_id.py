import subprocess
from pathlib import Path

import pytest

from pipeline.project import identify, normalise_origin


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "-C", folder, *who, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize(
    "url",
    [
        "git@git.example:Team/shop.git",
        "ssh://git@git.example:2222/team/shop",
        "https://git.example/team/shop/",
        "https://me:t0ken@git.example/team/shop.git",
    ],
)
def test_an_origin_has_one_id(url):
    assert normalise_origin(url, Path()) == "git.example/team/shop"


def test_the_argument_then_the_variable_then_the_origin_then_the_root_then_the_folder(tmp_path, monkeypatch):
    inner = tmp_path.resolve() / "src"
    inner.mkdir()
    assert identify(inner).project == inner.as_posix()
    git(tmp_path, "init", "-b", "trunk")
    assert (identify(inner).project, identify(inner).branch) == (inner.parent.as_posix(), "trunk")
    git(tmp_path, "remote", "add", "origin", "git@git.example:team/shop.git")
    assert (identify(inner).project, identify(inner).former) == ("git.example/team/shop", inner.parent.as_posix())
    monkeypatch.setenv("EVOLVING_MEMORY_PROJECT", "named")
    assert (identify(inner).project, identify(inner, "given").project) == ("named", "given")


def test_case_18_memories_follow_a_repository_and_its_token_is_stored_nowhere(product):
    checkout, worktree = product.root / "checkout", product.root / "worktree"
    (checkout / "src").mkdir(parents=True)
    git(checkout, "init")
    git(checkout, "commit", "--allow-empty", "-m", "Start")
    git(checkout, "remote", "add", "origin", "git@git.example:team/shop.git")
    git(checkout, "worktree", "add", worktree)
    product.cli("save", "Staging listens on 8080", cwd=worktree)
    git(checkout, "worktree", "remove", worktree)
    moved = checkout.rename(product.root / "moved")
    git(moved, "remote", "set-url", "origin", "https://me:made-up-t0ken@git.example/team/shop.git")
    product.cli("save", "The CDN is Fastly", cwd=moved)
    assert "8080" in product.cli("search", "staging", cwd=moved / "src")
    assert {memory["project"] for memory in product.memories()} == {"git.example/team/shop"}
    assert not any(b"t0ken" in file.read_bytes() for file in product.home.rglob("*") if file.is_file())
