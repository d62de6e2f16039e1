import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pipeline import git_files
from pipeline.caller import Caller
from pipeline.home import open_home
from pipeline.project import identify, keep_apart, normalise_origin

SHOP, STORE = "git.example/team/shop", "git.example/team/store"
FACT = "Staging listens on port 8080"


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "-C", folder, *who, *arguments], check=True, capture_output=True)


def repository(folder, origin=None, *files):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init")
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
        git(folder, "add", "--force", name)
    git(folder, "commit", "--allow-empty", "-m", f"Start at {time.time()}")
    if origin:
        git(folder, "remote", "add", "origin", f"https://{origin}.git")
    return folder


def clone(source, folder, origin):
    git(source, "clone", source, folder)
    git(folder, "remote", "set-url", "origin", f"https://{origin}.git")


def made(folder):
    folder.mkdir(parents=True)
    return folder


def remove(folder):
    shutil.rmtree(folder)
    time.sleep(0.02)  # The kernel's clock for files moves in steps.


def found(worker, folder):
    return [hit["title"] for hit in worker.search("staging", identify(folder))]


def hints(worker, folder):
    return "\n".join(worker.call("status", identify(folder))["hints"])


@pytest.fixture
def root(tmp_path):
    open_home()
    return made(tmp_path.resolve() / "用户 files")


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
    open_home()
    inner = tmp_path.resolve() / "src"
    inner.mkdir()
    assert identify(inner).project == inner.as_posix()
    git(tmp_path, "init", "-b", "trunk")
    assert (identify(inner).project, identify(inner).branch) == (inner.parent.as_posix(), "trunk")
    git(tmp_path, "remote", "add", "origin", "git@git.example:team/shop.git")
    assert (identify(inner).project, identify(inner).former) == ("git.example/team/shop", inner.parent.as_posix())
    monkeypatch.setenv("EVOLVING_MEMORY_PROJECT", "named")
    assert (identify(inner).project, identify(inner, "given").project) == ("named", "given")


def test_memories_follow_a_repository_and_its_token_is_stored_nowhere(product):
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


@pytest.mark.parametrize("home", [".", "me"])
def test_a_repository_over_the_home_folder_has_only_the_folders_that_it_tracks(root, monkeypatch, home):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(root / home))
    repository(root, "git.example/me/dotfiles", f"{home}/.config/nvim/init.lua", f"{home}/clients/README")
    for client in (made(root / home / "clients/acme"), made(root / home / "clients/globex")):
        assert identify(client).project == client.as_posix()
        assert "git.example/me/dotfiles" not in identify(client).earlier
    assert identify(root / home / ".config/nvim").project == identify(root).project == "git.example/me/dotfiles"


@pytest.mark.parametrize("how", [".gitignore", ".git/info/exclude", "config"])
def test_so_has_a_repository_that_disregards_everything_else(root, how):
    repository(root, SHOP, "bin/sync")
    assert identify(made(root / "acme")).project == SHOP
    if how == "config":
        git(root, "config", "status.showUntrackedFiles", "no")
    else:
        (root / how).write_bytes(b"# All but these\r\n/*\r\n!/bin\r\n")
    assert (identify(root / "acme").project, identify(root / "bin").project) == ((root / "acme").as_posix(), SHOP)
    assert SHOP in identify(root / "acme").earlier


def test_a_folder_that_a_repository_ignores_by_name_is_still_its_own(root):
    (repository(root, SHOP) / ".gitignore").write_text("build/\n*.log\n")
    assert identify(made(root / "build/debug")).project == SHOP


def test_a_folder_that_is_no_longer_part_of_a_repository_says_where_the_memories_are(worker, root):
    (repository(root, SHOP) / ".gitignore").write_text("*\n")
    worker.save(FACT, identify(root))
    assert found(worker, made(root / "acme")) == []
    assert f"list --project {SHOP}" in hints(worker, root / "acme")


NAMES = st.sampled_from(["a", "ab", "文档", "x" * 130])


@settings(max_examples=15)
@given(st.lists(st.lists(NAMES, max_size=3), max_size=5), st.sampled_from("24"), st.sampled_from(["sha1", "sha256"]))
def test_the_index_is_read_as_git_wrote_it(tmp_path_factory, folders, version, hashing):
    top = tmp_path_factory.mktemp("index")
    git(top, "init", f"--object-format={hashing}")
    for parts in folders:
        top.joinpath(*parts).mkdir(parents=True, exist_ok=True)
        top.joinpath(*parts, "file").touch()
    (top / "0").touch()
    git(top, "add", "--intent-to-add", "0")  # Its entry has the longer flags.
    git(top, "add", "--", ".", ":!0")
    git(top, "update-index", "--index-version", version)
    index, config = (top / ".git/index").read_bytes(), (top / ".git/config").read_text()
    for parts in filter(None, folders):
        assert git_files.tracks(index, config, "/".join(parts).encode())
        assert not git_files.tracks(index, config, "/".join([*parts, "fil"]).encode())
    assert not git_files.tracks(index[:20], config, b"a")


@pytest.mark.parametrize("first", [made, repository])
@pytest.mark.parametrize("second", ["folder", "init", "init with an origin", "clone", "clone into the emptied folder"])
def test_what_takes_a_removed_folders_place_starts_empty_and_is_told(worker, root, first, second):
    folder = first(root / "app")
    worker.save(FACT, identify(folder))
    if second == "clone into the emptied folder":
        shutil.rmtree(folder / ".git", ignore_errors=True)
    else:
        remove(folder)
    if second.startswith("clone"):
        clone(repository(root / "source"), folder, SHOP)
    elif second == "folder":
        made(folder)
    else:
        repository(folder, SHOP if "origin" in second else None)
    assert found(worker, folder) == []
    worker.save("The CDN is Fastly", identify(folder))
    assert [memory.project for memory in worker.memories() if memory.content == FACT] == [folder.as_posix()]
    assert "projects merge" in hints(worker, folder)
    assert folder.as_posix() in (identify(folder).project, *identify(folder).earlier)

    worker.call("merge", identify(folder), former=folder.as_posix())
    assert FACT in found(worker, folder)
    assert not hints(worker, folder)


def test_a_local_clone_shares_with_the_repository_that_is_at_the_path_now(root):
    first = identify(repository(root / "app")).project
    remove(root / "app")
    git(repository(root / "app"), "clone", ".", root / "copy")
    assert identify(root / "copy").project == identify(root / "app").project != first


def test_memories_stay_through_git_init_a_restore_and_a_first_origin(worker, root):
    folder = made(root / "app")
    worker.save(FACT, identify(folder))
    assert found(worker, repository(folder)) == [FACT]
    shutil.copytree(folder, root / "backup")
    remove(folder)
    shutil.copytree(root / "backup", folder)
    assert found(worker, folder) == [FACT]
    git(folder, "remote", "add", "origin", f"https://{SHOP}")
    assert (found(worker, folder), hints(worker, folder)) == ([FACT], "")
    assert [memory.project for memory in worker.memories()] == [SHOP]


def test_memories_from_before_folders_were_recorded_stay_at_their_path_and_are_not_merged(worker, root):
    for name in ("plain", "cloned"):
        worker.save(FACT, Caller(project=(root / name).as_posix()))
    assert found(worker, made(root / "plain")) == [FACT]
    clone(repository(root / "source"), root / "cloned", SHOP)
    assert found(worker, root / "cloned") == []
    assert (root / "cloned").as_posix() in hints(worker, root / "cloned")


def test_a_repointed_checkout_merges_nothing_even_after_an_earlier_join(worker, root):
    folder = made(root / "app")
    worker.save(FACT, identify(folder))
    worker.call("merge", Caller(project=SHOP), former=folder.as_posix())
    assert found(worker, repository(folder, SHOP)) == [FACT]
    git(folder, "remote", "set-url", "origin", f"https://{STORE}")
    assert found(worker, folder) == []
    assert [memory.project for memory in worker.memories()] == [SHOP]
    assert f"merge {SHOP} {STORE}" in hints(worker, folder)
    keep_apart(folder)
    assert not hints(worker, folder)


@pytest.mark.parametrize("origin", [None, SHOP])
def test_a_moved_folder_is_told_of_its_memories(worker, root, origin):
    before = identify(repository(root / "shop", origin))
    worker.save(FACT, before)
    moved = (root / "shop").rename(root / "store")
    if origin:
        git(moved, "remote", "set-url", "origin", f"https://{STORE}")
    assert before.project in hints(worker, moved)


def test_status_offers_the_memories_of_a_folder_of_the_same_name_that_has_gone(worker, root):
    gone, there, other = root / "old/Shop", made(root / "new/shop"), root / "old/blog"
    for folder in (gone, there, other):
        worker.save(FACT, Caller(project=folder.as_posix()))
    (hint,) = hints(worker, repository(root / "checkout", SHOP)).splitlines()
    assert gone.as_posix() in hint
    worker.call("merge", identify(root / "checkout"), former=gone.as_posix())
    assert not hints(worker, root / "checkout")


def test_a_new_checkout_of_a_fork_is_told_of_its_upstream_once_a_conversation(worker, root):
    worker.save(FACT, Caller(project=SHOP))
    git(repository(root, STORE), "remote", "add", "upstream", f"https://{SHOP}")
    callers = [replace(identify(root), session=session) for session in ("fork-1", "fork-1", "fork-2")]
    assert ["notice" in worker.call("recall", caller, prompt="Hello") for caller in callers] == [True, False, True]


def test_a_damaged_record_or_a_missing_data_folder_leaves_the_plain_path(root):
    identify(root)
    for file in (open_home().root / "folders").iterdir():
        file.write_text("[{")
    assert identify(root).project == root.as_posix()
    shutil.rmtree(data := open_home().root)
    assert identify(root).project == root.as_posix()
    assert not data.exists()


def test_after_a_rename_the_user_is_told_how_to_join(product):
    repository(product.cwd, SHOP)
    product.cli("save", FACT)
    git(product.cwd, "remote", "set-url", "origin", f"https://me:made-up-t0ken@{STORE}.git")
    reply = product.recall("Which port does staging listen on?")
    assert reply["text"] == ""
    assert reply["notice"] in product.cli("status")

    product.cli(*shlex.split(reply["notice"].split("`")[1])[1:])
    reply = product.recall("Which port does staging listen on?", session="next")
    assert "8080" in reply["text"]
    assert "merge" not in reply.get("notice", "") + product.cli("status")
    assert not any(b"t0ken" in file.read_bytes() for file in product.home.rglob("*") if file.is_file())


@pytest.mark.parametrize("entry", ["origin", "folder"])
def test_an_excluded_project_stays_so_under_a_new_origin(product, entry):
    repository(product.cwd, SHOP)
    product.configure(f'excludeProjects = ["{SHOP if entry == "origin" else product.cwd.as_posix()}"]')
    for origin in (SHOP, STORE):
        git(product.cwd, "remote", "set-url", "origin", f"https://{origin}.git")
        assert not product.capture("Why is the checkout page slow?", "It lacks an index.", wait=False)
    assert "excluded" in product.run("save", FACT).stderr


def test_a_folder_of_a_monorepo_knows_its_package(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "packages/web/src").mkdir(parents=True)
    for folder in (tmp_path, tmp_path / "packages/web"):
        (folder / "package.json").write_text("{}")
    assert [identify(tmp_path / inner).package for inner in ("", "packages", "packages/web/src")] == [
        "",
        "",
        "packages/web",
    ]
