"""Exports a local model folder again when its files change. The earlier export serves until that is done."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import cast

from pipeline.log import log
from pipeline.models.cache import Role
from pipeline.models.prepare import prepare_model
from pipeline.models.weights import has_changed, stamp

CHECK_SECONDS = 10


def watch_model_folders(names: dict[Role, str]) -> None:
    """Runs for the worker's life. An export that fails is tried again once the files change again."""
    checked: dict[Role, str] = {}
    while True:
        for role, name in names.items():
            try:
                if (stamped := stamp(Path(name).expanduser())) != checked.get(role, ""):
                    checked[role] = stamped
                    if has_changed(name):
                        log("model exported", role=role, status=_export_in_subprocess(role, name))
            except OSError as error:  # The folder may be in the middle of being replaced.
                log("model not checked", role=role, fault=type(error).__name__)
        time.sleep(CHECK_SECONDS)


def _export_in_subprocess(role: Role, name: str) -> int:
    """Returns the exit status. The export needs torch, which the worker never imports."""
    return subprocess.call(
        [sys.executable, "-P", "-X", "utf8", "-m", __name__, role, name],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
    )


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(10)
    prepare_model(cast(Role, sys.argv[1]), sys.argv[2], print)
