import tomllib
from pathlib import Path

import msgspec
import pytest

from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.settings import Settings, load_settings

ANNOTATED = Path(__file__).parents[1] / "config" / "config.toml"


def test_the_annotated_file_gives_every_setting_with_its_default(tmp_path):
    text = ANNOTATED.read_text(encoding="utf-8")
    (tmp_path / "config.toml").write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    assert load_settings(Home(tmp_path)) == Settings()
    for name, default in msgspec.to_builtins(Settings()).items():
        assert f"\n# {name} = " in text if default is None else name in tomllib.loads(text)


def test_the_environment_beats_the_plugin_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('recallLimit = 2\ntools = false\nmode = "off"')
    monkeypatch.setenv("EVOLVING_MEMORY_MODE", "recall-only")
    settings = load_settings(Home(tmp_path), {"recallLimit": 3, "mode": "on"})
    assert (settings.recall_limit, settings.tools, settings.mode) == (3, False, "recall-only")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("recall_limit = 3", "Unknown setting `recall_limit` in config.toml. Did you mean `recallLimit`"),
        ("recallLimit = 0", r"config.toml: Expected `int` >= 1 - at `\$.recallLimit`"),
        ('autoRecall = "yes"', "autoRecall"),
        ("recallLimit =", "not valid UTF-8 TOML"),
    ],
)
def test_a_wrong_key_or_value_is_named(tmp_path, written, message):
    (tmp_path / "config.toml").write_text(written)
    with pytest.raises(Fault, match=message):
        load_settings(Home(tmp_path))
