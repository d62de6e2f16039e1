import tomllib

import msgspec
import pytest

from pipeline.errors import Fault
from pipeline.home import Home
from pipeline.plugin_options import SHARED, share_options
from pipeline.settings import FILE_ONLY, Settings, load_settings, refusal
from tests.support.paths import ROOT

ANNOTATED = ROOT / "config" / "config.toml"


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


def another_value(key, default):
    chosen = {"mode": "off", "recallMode": "navigated", "excludeProjects": ("shop",), "endpointOptions": {"a": 1}}
    chosen |= {"teamRedis": "redis://localhost", "teamStore": "s3://bucket"}
    if isinstance(default, int):
        return not default if isinstance(default, bool) else default + 1
    return chosen.get(key, "http://localhost")


@pytest.mark.parametrize("field", msgspec.structs.fields(Settings), ids=lambda field: field.encode_name)
def test_each_of_the_plugins_options_is_honoured_or_refused_by_name(tmp_path, field):
    home, key = Home(tmp_path), field.encode_name
    options = {key: another_value(key, getattr(Settings(), field.name))}
    in_hook = load_settings(home, options)
    share_options(home, options)
    if key in FILE_ONLY:
        assert f"`{key}`" in refusal(home, options) and "config.toml" in refusal(home, options)
        assert in_hook.captures and not in_hook.distills
        return
    assert getattr(in_hook, field.name) == options[key] and not refusal(home, options)
    if key in SHARED:
        assert getattr(load_settings(home), field.name) == options[key]
    else:
        root = ANNOTATED.parents[1]
        per_turn = [*root.glob("workers/hook/*.py"), *root.glob("pipeline/capture/*.py")]
        name = {"enabled": "reads", "mode": "writes", "auto_capture": "captures"}.get(field.name, field.name)
        assert any(f"settings.{name}" in file.read_text(encoding="utf-8") for file in per_turn), "the hook ignores it"


def test_the_plugins_exclusions_add_to_the_files_and_a_value_already_in_effect_is_not_refused(tmp_path):
    (tmp_path / "config.toml").write_text('excludeProjects = ["a"]\nstaleDays = 9')
    settings = load_settings(Home(tmp_path), {"excludeProjects": ["b"], "staleDays": 9})
    assert (settings.exclude_projects, settings.distills) == (("a", "b"), True)
