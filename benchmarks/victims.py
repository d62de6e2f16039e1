"""The processes that the fault run kills: the real worker and the real hook, forked so that a start is cheap.

The process that they are forked from has imported the libraries and loaded the models. It has opened no file of the
data folder, so each worker still finds the queue and the table as the last kill left them.
"""

import os
import random
import signal
import sys
import time
import warnings
from functools import wraps
from types import SimpleNamespace

import pyarrow as pa

import workers.daemon.serve  # noqa: F401 (imported here, no worker has to)
from pipeline.erase import erase_job
from pipeline.home import open_home
from pipeline.models import serve
from pipeline.queue.storage import LeasedStorage
from pipeline.settings import Settings
from pipeline.store import table, upkeep
from workers import client, launch
from workers.daemon import writer
from workers.daemon.worker import run_worker
from workers.hook.serve import run_hook

warnings.filterwarnings("ignore", message="lancedb fork support")  # It has done no work yet.

MODELS = serve.Models(Settings())
MODELS.embed_query("warm")
MODELS.infer("warm", "warm")


def worker(folder, aim, seed, phases, phase, lengths):
    """`phase` tells the run where the worker is, and `lengths` how long each phase has lately taken."""
    os.environ["EVOLVING_MEMORY_HOME"] = folder
    serve.Models = lambda settings: MODELS
    upkeep.COMMITS_BETWEEN_UPKEEP = 4
    # Compressed text could not be searched for on the disk.
    table.SCHEMA = pa.schema([field.with_metadata({"lance-encoding:compression": "none"}) for field in table.SCHEMA])
    rng = random.Random(seed)

    def watch(owner, attribute, name, odds):
        step, number = getattr(owner, attribute), phases.index(name)

        @wraps(step)
        def watched(*arguments, **named):
            if phase.value:
                return step(*arguments, **named)
            phase.value, started = number, time.monotonic()
            if name == aim and rng.random() < odds:
                # Unhandled, this signal ends the process as SIGKILL does, and the kernel times it, whatever the load.
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, lengths[number]))
            try:
                return step(*arguments, **named)
            finally:
                phase.value, lengths[number] = 0, time.monotonic() - started

        setattr(owner, attribute, watched)

    watch(table.Table, "commit", "commit", 0.4)
    watch(LeasedStorage, "ack", "acknowledgement", 0.4)
    watch(writer.Writer, "_tidy", "upkeep", 0.8)
    watch(erase_job, "clear_disk", "erasure", 0.6)
    run_worker(open_home())


def hook(folder, line):
    os.environ["EVOLVING_MEMORY_HOME"] = folder
    launch.spawn = lambda home: SimpleNamespace(poll=lambda: None)  # The run starts each worker.
    client.POLL_SECONDS = 0.05
    os.dup2(line.fileno(), 1)
    sys.stdin = open(line.fileno(), closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    run_hook()
