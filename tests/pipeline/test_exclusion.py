import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.exclusion import is_excluded
from pipeline.project import identify

ORIGIN = "git.example.com/acme/app"


def repository(folder, url=f"https://{ORIGIN}.git"):
    (folder / ".git").mkdir(parents=True)
    (folder / ".git" / "HEAD").write_text("ref: refs/heads/main\n")
    (folder / ".git" / "config").write_text(f'[remote "origin"]\n\turl = {url}\n')
    return folder


@pytest.mark.parametrize(
    "entry",
    [
        *(f"{ORIGIN}/", ORIGIN.upper(), f" {ORIGIN}.git ", f"https://me:pw@{ORIGIN}.git/", f"https://{ORIGIN}/tree/x"),
        *("git@git.example.com:Acme/App.git", "ssh://git@git.example.com:2222/acme/app", "git@git.example.com:acme"),
        *("git.example.com/acme/*", "https://git.example.com", "git.example.com", "acme/app"),
    ],
)
def test_any_form_of_an_origin_or_its_owner_excludes_it(entry):
    assert is_excluded([entry], ORIGIN)
    assert not is_excluded([entry], "git.example.community/acme2/app", "/acme/app")


@pytest.mark.parametrize("entry", ["~/work/app/", "~/WORK/App", "~\\work\\app", "~/work", "~/link", "~/work/x/../app"])
@pytest.mark.parametrize("has_git", [False, True])
def test_any_form_of_a_folder_or_its_parent_excludes_it(tmp_path, monkeypatch, entry, has_git):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    app = tmp_path / "work" / "app"
    repository(app) if has_git else app.mkdir(parents=True)
    (tmp_path / "link").symlink_to(app)
    entries = [entry, str(tmp_path / "unrelated")]
    assert is_excluded(entries, identify(app).project, app.as_posix())
    assert not is_excluded(entries, identify(tmp_path / "work2" / "app").project)


def test_an_origin_alone_is_excluded_by_the_folder_that_holds_its_clone(tmp_path):
    app = repository(tmp_path / "clients" / "acme" / "app")
    assert is_excluded([str(app)], ORIGIN) and is_excluded([str(tmp_path / "clients")], ORIGIN)
    assert not is_excluded([str(tmp_path / "clients")], f"{ORIGIN}2")


@given(st.from_regex(r"/nowhere(/[a-z]{1,4}){1,3}", fullmatch=True), st.text("ab2-_", min_size=1))
def test_a_folder_excludes_what_is_in_it_and_no_longer_name(folder, more):
    assert is_excluded([folder], f"{folder}/{more}") and not is_excluded([folder], folder + more)


@given(st.text())
def test_any_entry_is_taken_and_a_blank_one_excludes_nothing(entry):
    assert is_excluded([entry], entry.strip()) == bool(entry.strip())
    assert not is_excluded(["", " "], "/work/app", entry)
