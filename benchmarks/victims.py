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
from threading import get_ident
from types import SimpleNamespace

import pyarrow as pa

import workers.daemon.serve  # noqa: F401 (imported here, no worker has to)
from pipeline.consolidate import pacing
from pipeline.consolidate.distiller import Distiller
from pipeline.domain.jobs import Learn
from pipeline.erase import erase_job
from pipeline.home import open_home
from pipeline.models import serve
from pipeline.queue.storage import LeasedStorage
from pipeline.settings import Settings
from pipeline.store import sealing, table, upkeep
from workers import client, launch
from workers.daemon import endpoint, writer
from workers.daemon import worker as life
from workers.hook.serve import run_hook

warnings.filterwarnings("ignore", message="lancedb fork support")  # It has done no work yet.

MODELS = serve.Models(Settings())
MODELS.embed_query("warm")
MODELS.infer("warm", "warm")


def worker(folder, aim, seed, phases, inside, lengths):
    """`inside` tells the run which phases the worker is in, and `lengths` how long each has lately taken."""
    os.environ["EVOLVING_MEMORY_HOME"] = folder
    serve.Models = lambda settings: MODELS
    upkeep.COMMITS_BETWEEN_UPKEEP = 4
    sealing.MOST_CACHED, sealing.LEFT_CACHED, sealing.VOLUME_CHUNKS = 4, 1, 40
    life.LOCK_WAIT_SECONDS = 60  # No hook starts another if this one finds the lock taken for a moment.
    # A worker lives for a second or so, and forgets which conversations have ended.
    pacing.IDLE_SECONDS, endpoint.IDLE_SECONDS = 1, 0.02
    # Compressed text could not be searched for on the disk.
    table.SCHEMA = pa.schema([field.with_metadata({"lance-encoding:compression": "none"}) for field in table.SCHEMA])
    rng, watching = random.Random(seed), set()

    def watch(owner, attribute, name, odds, applies=lambda *_: True):
        step, number = getattr(owner, attribute), phases.index(name)

        @wraps(step)
        def watched(*arguments, **named):
            if get_ident() in watching or not applies(*arguments):
                return step(*arguments, **named)
            watching.add(get_ident())
            inside[number], started = True, time.monotonic()
            if name == aim and rng.random() < odds:
                # Unhandled, this signal ends the process as SIGKILL does, and the kernel times it, whatever the load.
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, lengths[number]))
            try:
                return step(*arguments, **named)
            finally:
                inside[number], lengths[number] = False, time.monotonic() - started
                watching.remove(get_ident())

        setattr(owner, attribute, watched)

    watch(table.Table, "commit", "commit", 0.4)
    watch(LeasedStorage, "ack", "acknowledgement", 0.4)
    watch(writer.Writer, "_tidy", "upkeep", 0.8)
    watch(sealing, "_seal", "sealing", 0.8)
    watch(erase_job, "clear_disk", "erasure", 0.6)
    watch(endpoint, "ask_endpoint", "model call", 0.8)
    watch(Distiller, "_take_answer", "model reply", 0.8)
    watch(writer.Writer, "_run", "lesson commit", 0.8, lambda _, batch: isinstance(batch[0].job, Learn))
    life.run_worker(open_home())


def hook(folder, line):
    os.environ["EVOLVING_MEMORY_HOME"] = folder
    launch.spawn = lambda home: SimpleNamespace(poll=lambda: None)  # The run starts each worker.
    client.POLL_SECONDS = 0.05
    os.dup2(line.fileno(), 1)
    sys.stdin = open(line.fileno(), closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    run_hook()
