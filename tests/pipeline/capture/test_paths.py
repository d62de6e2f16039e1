import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.capture.paths import from_root

NAMES = st.lists(st.text("ab文 -", min_size=1, max_size=3).map(lambda name: f"x{name}x"), max_size=3)


@given(folder=NAMES, file=NAMES.filter(bool))
def test_a_file_has_one_name_from_every_folder(tmp_path_factory, folder, file):
    root = tmp_path_factory.getbasetemp() / "worktree"
    root.mkdir(exist_ok=True)
    (root / ".git").touch()
    here, path = root.joinpath(*folder), root.joinpath(*file)
    assert from_root(str(path), here) == from_root(os.path.relpath(path, here), here) == "/".join(file)


def test_a_repository_of_dotfiles_is_no_root_and_a_file_outside_stays_absolute(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / ".git").mkdir()
    assert from_root("a.py", tmp_path / "scratch") == "a.py"
    assert from_root("../.bashrc", tmp_path / "scratch") == (tmp_path / ".bashrc").as_posix()


@pytest.mark.skipif(os.name == "nt", reason="Making a link needs a privilege there")
def test_the_root_may_be_reached_through_a_link(tmp_path):
    (tmp_path / "real" / ".git").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    assert from_root(str(tmp_path / "real" / "a.py"), tmp_path / "link") == "a.py"
