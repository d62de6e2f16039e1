"""Which program the plugin starts as its hook."""

import json
import shutil
import subprocess

import pytest

from tests.support.paths import ROOT


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_on_windows_the_hook_runs_in_the_python_that_has_no_console(tmp_path):
    (windowless := tmp_path / "pythonw.exe").touch()
    command, elsewhere = str(tmp_path / "evolving-memory.exe"), str(tmp_path / "other" / "evolving-memory.exe")
    cases = [[command, "win32"], [command, "linux"], [elsewhere, "win32"]]
    script = f"""import {{ hookCommand }} from '{(ROOT / "workers/hosts/dsh/plugin/hook.mjs").as_uri()}'
        console.log(JSON.stringify({json.dumps(cases)}.map((each) => hookCommand(...each))))"""
    assert json.loads(subprocess.check_output(["node", "--input-type=module", "--eval", script])) == [
        [str(windowless), ["-P", "-m", "evolving_memory", "hook"]],
        [command, ["hook"]],
        [elsewhere, ["hook"]],
    ]
