"""The service units in config/."""

import configparser
import plistlib
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from pipeline.home import Home
from tests.support.faults import posix
from tests.support.paths import ROOT
from tests.support.product import COMMAND
from workers.address import read_address

CONFIG = ROOT / "config"


@posix
def test_both_units_run_the_worker_in_the_foreground_and_it_stops_when_told(product):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(CONFIG / "evolving-memory.service")
    agent = plistlib.loads((CONFIG / "evolving-memory.plist").read_bytes())
    program, *arguments = shlex.split(unit["Service"]["ExecStart"])
    assert agent["ProgramArguments"][1:] == arguments
    assert Path(program).name == Path(agent["ProgramArguments"][0]).name == Path(COMMAND).name
    with subprocess.Popen([COMMAND, *arguments], env=product.env) as worker:
        try:
            while not getattr(read_address(Home(product.home)), "port", None) and worker.poll() is None:
                time.sleep(0.05)
            assert product.json("status")["pid"] == worker.pid
        finally:
            worker.terminate()
    assert worker.returncode == 0


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "evolving-memory.service"
    unit.write_text((CONFIG / unit.name).read_text().replace("%h/.local/bin/evolving-memory", COMMAND))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr
