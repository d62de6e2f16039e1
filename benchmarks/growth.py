"""How the product grows with use. The documents' vectors are made up; all else is real.

python -m benchmarks.growth years      # 50 turns a day in 20 projects, for one year and for ten
python -m benchmarks.growth wear       # 5,000 single saves and 2,000 revisions, against a fresh import
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from datetime import timedelta
from functools import partial
from pathlib import Path

import psutil

from benchmarks.notes import make_notes, make_prompts
from benchmarks.service import recaller, timed
from benchmarks.timing import cpu_seconds, race
from pipeline.domain.jobs import Import
from pipeline.domain.records import new_id, now
from pipeline.log import start_log
from pipeline.reconcile.turns import candidates
from pipeline.store import upkeep
from tests.support.aged_store import QuickModels, bytes_in, import_afresh, save_and_revise
from tests.support.filling import fill
from tests.support.product import Product
from tests.support.worker import InProcessWorker
from workers.daemon import writer

PROJECTS = [f"project-{number}" for number in range(20)]
TURNS_A_DAY, DAYS, CAPTURED_DAYS = 50, 365, 7
IDLE_SECONDS = 20
PROMPTS = make_prompts(100, 1)


def texts(count, seed):
    return (note["content"] for note in make_notes(count, seed))


def answer(text):
    return (
        f"I read the logs and ran the tests to find the cause. {text} The tests pass now, and I changed nothing else."
    )


def live_a_year(worker):
    """The last days' turns are captured. The earlier ones are imported, which stores and files them alike, faster."""
    notes, turns = texts(TURNS_A_DAY * DAYS, 0), []
    for day in range(DAYS):
        said = now() - timedelta(DAYS - day)
        for number in range(TURNS_A_DAY):
            project = PROJECTS[(day * 5 + number // 10) % len(PROJECTS)]
            place = {"project": project, "session": f"{day}-{project}", "said_at": said}
            turns.append(worker.turn("Find out why the job fails", answer(next(notes)), **place))
        if day >= DAYS - CAPTURED_DAYS:
            for turn in turns:
                worker.queue.enqueue(turn)
        elif (DAYS - CAPTURED_DAYS - 1 - day) % 60 == 0:
            worker.queue.enqueue(Import(run=new_id(), memories=tuple(candidates(turn)[-1] for turn in turns)))
        else:
            continue
        turns.clear()
        worker.drain()


def on_disk(worker):
    bodies, rows = Counter(), Counter()
    for batch in worker.table.lance.search().select(["record", "body"]).limit(None).to_batches(8192):
        for row in batch.to_pylist():
            rows[row["record"]] += 1
            bodies[row["record"]] += len(row["body"] or "")
    sizes = {path.name: bytes_in(path) if path.is_dir() else path.stat().st_size for path in worker.home.root.iterdir()}
    return {"rows": rows, "MB of JSON": _megabytes(bodies), "MB on disk": _megabytes(sizes)}


def _megabytes(sizes):
    return {name: round(size / 1e6, 2) for name, size in sizes.items() if size}


def in_service(product, projects):
    """With the real worker and hook. CPU time, where a busy machine would blur the clock's."""
    worker = psutil.Process(product.json("worker", "start")["pid"])
    figures = {"start, CPU s": cpu_seconds(worker)}

    def spend(name, action, times=1):
        before = cpu_seconds(worker)
        result = action()
        figures[name] = round((cpu_seconds(worker) - before) / times * 1000, 1)
        return result

    def load(project):
        while product.recall(PROMPTS[0], project=project).get("fault"):
            pass

    spend("first recall in a project, CPU ms", partial(load, projects[0]))
    recall = partial(timed, recaller(product, projects[0]), PROMPTS)
    figures["recall, median / p95 ms"] = str(spend("recall, CPU ms", recall, len(PROMPTS)))
    for project in projects:
        load(project)
    time.sleep(writer.IDLE_AFTER_SECONDS + 1)
    figures["resident MB, all projects loaded"] = round(worker.memory_info().rss / 1e6)
    spend("idle, CPU ms a second", partial(time.sleep, IDLE_SECONDS), IDLE_SECONDS)
    save = partial(product.tool, "memory_save", project=projects[0])
    count = upkeep.COMMITS_BETWEEN_UPKEEP
    saved = spend(
        "save with upkeep, CPU ms", lambda: [save(content=f"Locker {n} is L{n}") for n in range(count)], count
    )
    spend(
        "delete, CPU ms", partial(product.tool, "memory_delete", id=saved[0]["id"], confirm=True, project=projects[0])
    )
    return figures


def measure(worker, product, projects):
    try:
        return on_disk(worker) | in_service(product, projects)
    finally:
        product.close()


def years(product):
    worker = InProcessWorker(product.home, QuickModels())
    start_log(worker.home)
    live_a_year(worker)
    yield "one year", measure(worker, product, PROJECTS)
    # The nine years more go straight into the table, with their ledger entries. None of them has expired.
    worker.restart()
    for project in PROJECTS:
        fill(worker, project, map(answer, texts(9 * TURNS_A_DAY * DAYS // len(PROJECTS), project)), kind="episode")
    upkeep.tidy(worker.table)
    yield "ten years", measure(worker, product, PROJECTS)


def wear(product):
    worn, fresh = InProcessWorker(product.home, QuickModels()), InProcessWorker(product.root / "fresh", QuickModels())
    start_log(worn.home)
    held = save_and_revise(worn, texts(5000, 0), 2000)
    yield "worn", on_disk(worn)
    import_afresh(fresh, held)
    yield "fresh", on_disk(fresh)
    times = race({"worn": worn.search, "fresh": fresh.search}, PROMPTS * 2)
    yield "search, median / p95 ms", {name: str(figures) for name, figures in times.items()}


def main():
    runs = {run.__name__: run for run in (years, wear)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", choices=runs)
    writer.RECEIPT_SECONDS = 1  # Time runs faster here.
    with tempfile.TemporaryDirectory() as folder:
        for name, figures in runs[parser.parse_args().run](Product(Path(folder))):
            print(json.dumps({name: figures}), flush=True)


if __name__ == "__main__":
    main()
