"""The worker's life: take the lock, load, serve, and leave when told to or long idle."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import msgspec
from filelock import FileLock, Timeout

from pipeline.errors import Fault
from pipeline.home import Home, remove_file, write_private
from pipeline.log import describe, log, start_log
from pipeline.settings import Settings, load_settings
from workers.address import VERSION, Address
from workers.daemon.allocator import be_frugal
from workers.launch import note_start, note_start_fault

if TYPE_CHECKING:
    from workers.daemon.writer import Writer
    from workers.operations.call import Service

# Clients take the lock for an instant, to see whether it is free.
LOCK_WAIT_SECONDS = 0.5
# A recall needs the interpreter dozens of times, and by default waits 5 ms for a busy thread each time.
SWITCH_SECONDS = 0.0002


def run_worker(home: Home) -> bool:
    """Returns False at once if this data folder has a worker already."""
    lock = FileLock(home.lock, timeout=LOCK_WAIT_SECONDS)
    try:
        lock.acquire()
    except Timeout:
        return False
    try:
        write_private(home.address, msgspec.json.encode(Address(os.getpid(), VERSION)))
        note_start(home)
        start_log(home)
        try:
            settings = load_settings(home)
            service, writer = _load(home, settings)
        except Exception as error:
            note_start_fault(home, describe(error))
            raise Fault(f"The worker cannot start. {describe(error)}") from error
        remove_file(home.start_fault)
        from workers.daemon.serve import serve

        sys.setswitchinterval(SWITCH_SECONDS)
        log("started", version=VERSION)
        serve(service, writer, settings.worker_idle_seconds)
        log("stopped")
    finally:
        remove_file(home.address)
        lock.release()
    return True


def _load(home: Home, settings: Settings) -> "tuple[Service, Writer]":
    """The imports are here because they take seconds: the lock comes first, and the embedder loads meanwhile."""
    os.environ.setdefault("LANCEDB_LOG", "error")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    be_frugal()
    gc.disable()  # Loading makes no garbage, and collecting during it costs a quarter of the start.
    from pipeline.models.serve import Models
    from pipeline.recall.query import understand

    models = Models(settings)
    with ThreadPoolExecutor(1) as meanwhile:
        embedded = meanwhile.submit(understand, "warm", models)
        from pipeline.activity.events import Activity
        from pipeline.index.chunking import CHUNKING
        from pipeline.store.migrate import open_table
        from pipeline.store.store import Store
        from workers.daemon.writer import local_writer
        from workers.foreground import Foreground
        from workers.operations.call import Service
        from workers.team.copies import copies_file

        store = Store(open_table(home, f"{models.embedder_id}/{CHUNKING}"))
        embedded.result()
    gc.freeze()
    gc.enable()
    foreground = Foreground()
    if not (home.links.exists() or copies_file(home).exists()):
        writer = local_writer(home, store, models, foreground)
        return Service(home, store, models, writer, Activity(home), foreground), writer
    from workers.team.outbox import Outbox
    from workers.team.sharing import Sharing

    outbox = Outbox(home, store)
    writer = local_writer(home, store, models, foreground, outbox)
    outbox.start_sending(writer)
    return Service(home, store, models, writer, Activity(home), foreground, team=Sharing(outbox)), writer
