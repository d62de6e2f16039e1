"""Helpers for tests of machines that are linked to a team's server."""

import socket
import threading
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

from pipeline.domain.jobs import IDLE
from pipeline.domain.records import Memory
from pipeline.home import Home
from pipeline.queue.broker import OUTBOX
from pipeline.tasks import open_queue
from tests.support.product import eventually

DEPLOY = "The deploy script is tools/ship.sh"


def shared(team, project):
    return {memory.content: memory for memory in team.table.records(Memory, project=project)}


def send(product):
    """Waits until the running worker has committed and sent everything."""
    with closing(open_queue(Home(product.home), OUTBOX)) as outbox:
        eventually(lambda: not (outbox.status().backlog or outbox.count_unfinished(IDLE)))


def recalled(product, prompt, text, **fields):
    """A busy machine may miss the deadline for shared memories."""
    found = []
    eventually(lambda: found.append(product.recall(prompt, **fields)) or text in found[-1]["text"])
    return found[-1]


def reminded(product, text, **fields):
    """After a missed deadline, it takes an answered prompt before the server is asked about files again."""
    found = [product.recall("", **fields)["text"]]
    eventually(
        lambda: text in found[-1] or (product.recall("Go on") and found.append(product.recall("", **fields)["text"]))
    )
    return found[-1]


@contextmanager
def recording_relay(url):
    """Passes bytes on to the server, and keeps what was sent to it."""
    sent = bytearray()

    def pump(source, target, kept):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                kept += data
                target.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", urlsplit(url).port))
                for ends in ((near, far, sent), (far, near, bytearray())):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", sent
