import pytest
from ruamel.yaml import YAML

from pipeline.errors import Fault
from pipeline.home import open_home
from pipeline.settings import Settings, load_settings
from tests.support.paths import ROOT
from workers.hosts.dsh.home import dsh_home
from workers.hosts.dsh.install import install_plugin, plugin_problem, uninstall_plugin

THEIRS = """\
# My own rows
- insert:
    - id: other # keep me
      name: './plugins/other/index.mjs'
      config: {socket: !!js "dshHomePath('other/worker.sock')"}
- id: session-title-llm
  disabled: true
- id: persona
  config:
    text: |
      Two lines,
        one indented.
# 最后一行注释
"""


@pytest.fixture
def patch():
    dsh_home().mkdir()
    return dsh_home() / "cordis.patch.yml"


@pytest.mark.parametrize("saved", [THEIRS, THEIRS.replace("\n", "\r\n")])
def test_one_row_goes_in_and_out_and_all_else_stays(patch, saved):
    patch.write_bytes(saved.encode())
    for _ in range(2):
        install_plugin([])
    assert patch.read_bytes().decode().startswith(saved)
    assert patch.read_text(encoding="utf-8").count("id: evolving-memory") == 1
    assert plugin_problem() is None
    assert uninstall_plugin() and not uninstall_plugin()
    assert patch.read_bytes().decode() == saved
    assert "setup" in plugin_problem()


def test_an_indented_comment_stays(patch):
    patch.write_text("- id: other\n  # Why it is off\n  disabled: true\n")
    install_plugin([])
    assert "# Why it is off" in patch.read_text() and YAML().load(patch)[0] == {"id": "other", "disabled": True}


@pytest.mark.parametrize("saved", ["", "# A comment\n", "# A comment\n[]\n", "\ufeff# A comment\n[]"])
def test_an_empty_patch_file_stays_a_list(patch, saved):
    patch.write_text(saved, encoding="utf-8")
    install_plugin([])
    assert YAML().load(patch)[0]["insert"][0]["id"] == "evolving-memory"
    uninstall_plugin()
    assert YAML().load(patch) == []
    assert ("# A comment" in patch.read_text()) == bool(saved)


@pytest.mark.parametrize("saved", ["key: value\n", "- [unclosed\n"])
def test_a_broken_patch_file_is_named_and_left_alone(patch, saved):
    patch.write_text(saved)
    with pytest.raises(Fault, match=r"cordis\.patch\.yml"):
        install_plugin([])
    assert patch.read_text() == saved


def test_the_example_patch_is_what_setup_writes_with_the_default_options(patch):
    patch.write_bytes((ROOT / "config" / "cordis.patch.yml").read_bytes())
    before = patch.read_bytes()
    install_plugin([])
    assert patch.read_bytes() == before
    assert load_settings(open_home(), YAML().load(patch)[0]["insert"][0]["config"]) == Settings()
