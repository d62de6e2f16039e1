"""What looking for a pattern costs after one new memory, by the project's size: `python -m benchmarks.patterns`."""

import statistics
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from pipeline.domain.records import Memory, new_id, now
from pipeline.domain.turn import Turn
from pipeline.models.calibration import unit
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import upkeep
from pipeline.store.draft import Draft
from tests.support.evolving import NPM_ERROR, TASKS, steps
from tests.support.worker import InProcessWorker

PROJECT, BATCH = "shop", 5000


class Synthetic(Models):
    """Gives the stored turns random vectors, which saves embedding them."""

    def __init__(self):
        super().__init__(Settings())
        self._random = np.random.default_rng(0)
        self._width = len(super().embed_document("width"))

    def embed_document(self, text):
        return unit(self._random.normal(size=self._width).astype(np.float32))


def note(number):
    """A turn that ran two commands. In every third, one of them failed."""
    commands = steps("make lint", (f"pytest test_{number}.py", "1 failed") if number % 3 == 0 else "pytest")
    body = Turn(request=f"Task {number}", result="Done", steps=commands)
    return Memory(
        id=new_id(), project=PROJECT, kind="episode", body=body, confidence=0.55, speaker="assistant", said_at=now()
    )


def fill(worker, size):
    worker.store.cache(PROJECT)
    for start in range(0, size, BATCH):
        draft = Draft(worker.store, worker.models, {}, lambda: None)
        draft.change("created", "imported", "import", *map(note, range(start, min(size, start + BATCH))))
        draft.commit()
    upkeep.tidy(worker.table)


def examine_one(worker, number):
    """The milliseconds of the whole job, its commit included. Every third one makes a pattern and a proposal."""
    commands = steps((f"old{number // 3} install", NPM_ERROR), f"new{number // 3} install")
    worker.capture(*TASKS[number % 3], steps=commands, session=new_id())
    started = time.perf_counter()
    worker.drain()
    return (time.perf_counter() - started) * 1000


@click.command()
@click.option("--sizes", default="1000,100000")
def main(sizes):
    models = Synthetic()
    with tempfile.TemporaryDirectory() as scratch:
        workers = {int(size): InProcessWorker(Path(scratch) / size, models) for size in sizes.split(",")}
        for size, worker in workers.items():
            fill(worker, size)
        # In turns, so that a busy machine slows every size alike.
        rounds = [{size: examine_one(worker, number) for size, worker in workers.items()} for number in range(24)]
        print("| Memories | Patterns | Finding none, ms | Making one, ms |\n|---|---|---|---|")
        for size, worker in workers.items():
            none, one = (statistics.median(times[size] for times in rounds[start::3]) for start in (1, 2))
            print(f"| {size:,} | {worker.store.cache(PROJECT).links.count('pattern')} | {none:.0f} | {one:.0f} |")


if __name__ == "__main__":
    main()
