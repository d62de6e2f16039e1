"""The process that answers the worker's model requests with an agent's headless program, until none is left."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from pipeline.chat.messages import ChatModel, ModelRequest
from pipeline.domain.records import derived_id
from pipeline.errors import Fault
from pipeline.home import Home, open_home
from workers.address import is_running
from workers.client import Client
from workers.hook.model_requests import OpenRequests
from workers.hosts.headless import Job, ask
from workers.hosts.routes import route, route_of_folder

WORKER_SECONDS = 20
"""How long the worker may take to appear. The capture has started it; if it is stopped, it stays stopped."""
HANDOVER_SECONDS = 2
"""A process that has just found nothing to do is about to let go of the lock."""
IDLE_SECONDS = 900
REST_SECONDS = 2


def serve(host: str, model: ChatModel, folder: str) -> None:
    home = open_home()
    (place := home.root / "headless").mkdir(exist_ok=True)
    os.chdir(place)  # On Windows a folder that a process is in cannot be removed.
    with suppress(Timeout, Fault), FileLock(place / f"{derived_id(*model, folder)}.lock", timeout=HANDOVER_SECONDS):
        give_up = time.monotonic() + WORKER_SECONDS
        while not is_running(home) and time.monotonic() < give_up:
            time.sleep(0.1)
        _answer_all(home, host, model, folder, place / host)


def _answer_all(home: Home, host: str, model: ChatModel, folder: str, workspace: Path) -> None:
    requests, provider = OpenRequests(Client(home)), model.provider.rpartition("@")[0]
    give_up = time.monotonic() + IDLE_SECONDS
    while time.monotonic() < give_up:
        waits = []
        for name in (model.provider, provider + route_of_folder(folder)):
            with FileLock(workspace.with_suffix(".lock")):
                # The user may point the agent at another provider at any time.
                if not is_running(home) or model.provider != provider + route(host, folder):
                    return
                reply = requests.next_request(name, model.model)
                while "loan" in reply:
                    request = msgspec.convert(reply["loan"], ModelRequest)
                    answer = ask(host, Job(request, provider.partition(":")[2], model.model, folder, workspace))
                    reply = requests.submit_reply(request.id, msgspec.to_builtins(answer))
                    if answer.cause in ("key", "program", "balance", "model"):
                        return  # Only the user can mend that. The next turn tries again.
                    reply, give_up = {"again": 0} | reply, time.monotonic() + IDLE_SECONDS
            waits += [reply["again"]] if "again" in reply else []
        if not waits:
            return
        time.sleep(min(*waits, REST_SECONDS))


if __name__ == "__main__":
    serve(sys.argv[1], ChatModel(*sys.argv[2:4]), sys.argv[4])
