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
from tests.support.worker import Desk


def fill(desk, size):
    desk.library.shelf(PROJECT)
    for start in range(0, size, BATCH):
        draft = Draft(desk.library, desk.models, {}, lambda: None)
        draft.change("created", "imported", "import", *map(note, range(start, min(size, start + BATCH))))
        draft.commit()
    upkeep.tidy(desk.table)


def examine_one(desk, number):
    """The milliseconds of the whole job, its commit included. Every third one makes a pattern and a proposal."""
    commands = fixes((f"old{number // 3} install", NPM_ERROR), f"new{number // 3} install")
    turn = desk.capture(*TASKS[number % 3], fixes=commands, session=new_id())
    desk.queue.storage.sql("delete from task", commit=True)
    started = time.perf_counter()
    desk.writer.submit(Examine(project=PROJECT, ids=(turn,)), new_id())
    return (time.perf_counter() - started) * 1000


@click.command()
@click.option("--sizes", default="1000,100000")
def main(sizes):
    models = Synthetic()
    with tempfile.TemporaryDirectory() as scratch:
        desks = {int(size): Desk(Path(scratch) / size, models) for size in sizes.split(",")}
        for size, desk in desks.items():
            fill(desk, size)
        # In turns, so that a busy machine slows every size alike.
        rounds = [{size: examine_one(desk, number) for size, desk in desks.items()} for number in range(24)]
        print("| Memories | Patterns | Finding none, ms | Making one, ms |\n|---|---|---|---|")
        for size, desk in desks.items():
            none, one = (statistics.median(times[size] for times in rounds[start::3]) for start in (1, 2))
            print(f"| {size:,} | {desk.library.shelf(PROJECT).links.count('pattern')} | {none:.0f} | {one:.0f} |")


if __name__ == "__main__":
    main()
