"""What governance costs after one new memory, by the size of the project: `python -m benchmarks.governance`.

The stored memories have synthetic vectors, in topics and subtopics, and are filed by governance itself.
"""

import statistics
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from pipeline.domain.jobs import Govern, Save
from pipeline.domain.records import Memory, new_id, now
from pipeline.models.calibration import unit
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import upkeep
from pipeline.store.draft import Draft
from tests.support.worker import InProcessWorker

PROJECT, TOPICS, SUBTOPICS, BATCH = "shop", 12, 10, 5000


class Synthetic(Models):
    def __init__(self):
        super().__init__(Settings())
        self._random = np.random.default_rng(0)
        self._width = len(super().embed_document("width"))
        self._centres = self._random.normal(size=(TOPICS, SUBTOPICS + 1, self._width))

    def embed_document(self, text):
        if not text.startswith("Note "):
            return super().embed_document(text)
        number = int(text.split()[1])
        topic = self._centres[number % TOPICS]
        vector = topic[-1] + topic[number // TOPICS % SUBTOPICS] + 1.5 * self._random.normal(size=self._width)
        return unit(vector.astype(np.float32))


def note(number):
    content = f"Note {number} on topic{number % TOPICS} and part{number // TOPICS % SUBTOPICS}"
    return Memory(
        id=new_id(), project=PROJECT, kind="fact", body=content, confidence=0.8, speaker="import", said_at=now()
    )


def fill(worker, size):
    """Returns the seconds that it took to file them all."""
    worker.store.cache(PROJECT)
    for start in range(0, size, BATCH):
        draft = Draft(worker.store, worker.models, {}, lambda: None)
        for number in range(start, min(size, start + BATCH)):
            draft.change("created", "imported", "import", note(number))
        draft.commit()
    upkeep.tidy(worker.table)
    started = time.perf_counter()
    worker.queue.enqueue(Govern(project=PROJECT, thorough=True))
    worker.drain()
    return time.perf_counter() - started


def govern_one(worker, number, examined):
    """The milliseconds of the whole job, its commit included. A lesson is also examined against all other facts."""
    memory = note(number)
    worker.writer.submit(Save(memory=memory), new_id())
    worker.drain()
    started = time.perf_counter()
    worker.writer.submit(Govern(project=PROJECT, noticed=((memory.id,),) * examined, thorough=True), new_id())
    elapsed = time.perf_counter() - started
    assert worker.store.held(memory.id).path
    return elapsed * 1000


@click.command()
@click.option("--sizes", default="1000,100000")
@click.option("--rounds", default=30)
def main(sizes, rounds):
    models = Synthetic()
    with tempfile.TemporaryDirectory() as scratch:
        desks = {int(size): InProcessWorker(Path(scratch) / size, models) for size in sizes.split(",")}
        filling = {size: fill(worker, size) for size, worker in desks.items()}
        times = {(size, examined): [] for size in desks for examined in (False, True)}
        # In turns, so that a busy machine slows every size alike.
        for round_number in range(rounds):
            for (size, examined), taken in times.items():
                taken.append(govern_one(desks[size], size + 2 * round_number + examined, examined))
        print("| Memories | Nodes | Filing them all, s | Filing one more, ms | Filing and examining it, ms |")
        print("|---|---|---|---|---|")
        for size, worker in desks.items():
            medians = " | ".join(f"{statistics.median(times[size, examined]):.0f}" for examined in (False, True))
            print(f"| {size:,} | {len(worker.store.cache(PROJECT).nodes()):,} | {filling[size]:.1f} | {medians} |")


if __name__ == "__main__":
    main()
