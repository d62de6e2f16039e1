"""What looking for a pattern costs after one new memory, by the project's size: `python -m benchmarks.patterns`."""

import statistics
import tempfile
import time
from pathlib import Path

import click

from benchmarks.governance import BATCH, PROJECT, Synthetic, note
from pipeline.domain.jobs import Examine
from pipeline.domain.records import new_id
from pipeline.store import upkeep
from pipeline.store.draft import Draft
from tests.support.evolving import NPM_ERROR, TASKS, fixes
from tests.support.worker import InProcessWorker


def fill(worker, size):
    worker.store.cache(PROJECT)
    for start in range(0, size, BATCH):
        draft = Draft(worker.store, worker.models, {}, lambda: None)
        draft.change("created", "imported", "import", *map(note, range(start, min(size, start + BATCH))))
        draft.commit()
    upkeep.tidy(worker.table)


def examine_one(worker, number):
    """The milliseconds of the whole job, its commit included. Every third one makes a pattern and a proposal."""
    commands = fixes((f"old{number // 3} install", NPM_ERROR), f"new{number // 3} install")
    turn = worker.capture(*TASKS[number % 3], fixes=commands, session=new_id())
    worker.queue.storage.sql("delete from task", commit=True)
    started = time.perf_counter()
    worker.writer.submit(Examine(project=PROJECT, ids=(turn,)), new_id())
    return (time.perf_counter() - started) * 1000


@click.command()
@click.option("--sizes", default="1000,100000")
def main(sizes):
    models = Synthetic()
    with tempfile.TemporaryDirectory() as scratch:
        desks = {int(size): InProcessWorker(Path(scratch) / size, models) for size in sizes.split(",")}
        for size, worker in desks.items():
            fill(worker, size)
        # In turns, so that a busy machine slows every size alike.
        rounds = [{size: examine_one(worker, number) for size, worker in desks.items()} for number in range(24)]
        print("| Memories | Patterns | Finding none, ms | Making one, ms |\n|---|---|---|---|")
        for size, worker in desks.items():
            none, one = (statistics.median(times[size] for times in rounds[start::3]) for start in (1, 2))
            print(f"| {size:,} | {worker.store.cache(PROJECT).links.count('pattern')} | {none:.0f} | {one:.0f} |")


if __name__ == "__main__":
    main()
