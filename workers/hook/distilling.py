"""Has an agent's waiting turns distilled by a process that outlives the hook. It imports next to nothing."""

import sys
from contextlib import suppress

from workers.hosts import routes
from workers.hosts.codex.options import note_options


def route(host: str, folder: str) -> str | None:
    """The route of the agent that runs this hook. None if that cannot be told, and then its turn is not distilled."""
    return routes.route(host, folder) if host != "codex" or note_options() else None


def start(host: str, provider: str, model: str, folder: str) -> None:
    """Returns at once. The process gets the agent's environment, credentials included, which the worker never sees."""
    import subprocess

    with suppress(OSError, ValueError):  # The turns wait, and the next one tries again.
        subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", "workers.hook.headless", host, provider, model, folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0)
            | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
