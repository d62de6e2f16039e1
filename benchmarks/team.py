"""A team's server on one machine: jobs a second with 0, 1 and 2 workers, and recall for 50 clients at once.

python -m benchmarks.team [--size N]...

A store has projects of 10,000 memories; `--size 10000000` needs 35 GB of disk. It needs the servers that `make test`
installs. The stored memories' vectors are made up; all else is real.
"""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import click
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.notes import make_notes, make_prompts
from benchmarks.timing import cpu_seconds, markdown_table, milliseconds, summarise
from pipeline.domain.jobs import Share
from pipeline.domain.records import new_id
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import upkeep
from pipeline.store.store import IN_USE_SECONDS, Store
from pipeline.store.table import SCHEMA
from tests.support.filling import fill
from tests.support.product import eventually
from tests.support.servers import Team, insist, running_servers
from tests.support.team_worker import copy, fact, new_writer

JOBS, PROJECTS, CLIENTS, PROMPTS_EACH = 600, 20, 50, 20
IN_A_PROJECT, PROJECTS_VISITED = 10_000, 20
MEAN_PAUSE_SECONDS = 1


def lessons(count, seed):
    """About 300 characters each."""
    notes = (note["content"] for note in make_notes(3 * count, seed))
    return map(" ".join, zip(notes, notes, notes, strict=True))


def throughput(team, workers):
    writer = psutil.Process(team.start("team", "writer").pid)
    helpers = [psutil.Process(team.start("team", "worker").pid) for _ in range(workers)]

    def share(count, seed):
        for number, text in enumerate(lessons(count, seed)):
            team.queue.enqueue(Share(memory=fact(text, str(number % PROJECTS)), by="a"))
        eventually(lambda: not team.queue.storage.queue_size(), 600)

    def spent():
        return cpu_seconds(writer), sum(map(cpu_seconds, helpers))

    share(2 * PROJECTS, 0)
    before = spent()
    seconds = milliseconds(share, JOBS, 1) / 1000
    each = (f"{(late - early) / JOBS * 1000:.0f}" for early, late in zip(before, spent(), strict=True))
    return workers, f"{JOBS / seconds:.0f}", *each


def ask_together(remotes, pause):
    """The times, and the recalls a second."""

    def client(number):
        rng, times = random.Random(number), []
        for prompt in make_prompts(PROMPTS_EACH, number):
            time.sleep(rng.uniform(0, 2 * pause))
            times.append(milliseconds(remotes[number].call, "relevant", {"prompt": prompt}))
        return times

    started = time.perf_counter()
    with ThreadPoolExecutor(len(remotes)) as pool:
        times = [each for some in pool.map(client, range(len(remotes))) for each in some]
    return summarise(times), len(times) / (time.perf_counter() - started)


def stock(team, models, size):
    """Fills one project, and copies its rows into others under new ids. Returns the projects' names."""
    filler, names = new_writer(team, models), [f"shop{number}" for number in range(size // IN_A_PROJECT)]
    fill(SimpleNamespace(models=models, store=Store(filler.table)), names[0], lessons(IN_A_PROJECT, 0))
    first = filler.table.rows(SCHEMA.names, project=names[0])
    for number, name in enumerate(names[1:]):
        rows = {column: first[column] for column in SCHEMA.names}
        for column in ("id", "memory_id", "project", "body"):
            renamed = pc.replace_substring(rows[column], names[0], name)
            rows[column] = pc.replace_substring_regex(renamed, r"\b[0-9a-f]{4}([0-9a-f]{28})\b", rf"\1{number:04x}")
        filler.table.lance.add(pa.table(rows, schema=SCHEMA), on_bad_vectors="null")
        filler.lease.renew()
    upkeep.tidy(filler.table)
    upkeep.drop_old_versions(filler.table)
    filler.lease.give_up()
    return names


def serving(team, models, size):
    names = stock(team, models, size)
    stored = sum(team.servers.sizes(team.prefix).values())
    team.tokens.add("root", names[:1], [])
    server = team.serve()
    process = psutil.Process(server.pid)
    remotes = [team.remote(server.url, f"person{number}", names[0]) for number in range(CLIENTS)]
    empty = process.memory_info().rss
    loading = milliseconds(insist, remotes[0], "access", {})
    paced, _ = ask_together(remotes, MEAN_PAUSE_SECONDS)
    grown = process.memory_info().rss - empty
    _, rate = ask_together(remotes, 0)
    for name in names[1:PROJECTS_VISITED]:
        insist(team.remote(server.url, f"visitor-{name}", name), "access", {})
        time.sleep(IN_USE_SECONDS / 4)
    bounded = process.memory_info().rss
    writer = psutil.Process(team.start("team", "writer").pid)
    shares = []
    for number in range(upkeep.COMMITS_BETWEEN_UPKEEP + 5):
        arguments = {"id": f"locker{number}", "copy": copy(f"Locker {number} is in hall {number}", key=f"l{number}")}
        shares.append(milliseconds(insist, remotes[0], "share", arguments))
    erasing = milliseconds(insist, remotes[0], "unshare", {"id": "locker0"})
    writing = writer.memory_info().rss
    return {
        "Recall, each client once a second: median / p95 ms": paced,
        "Recalls a second, with no pause": f"{rate:.0f}",
        "Loading a project, s": f"{loading / 1000:.1f}",
        "The server's RAM before that, MB": f"{empty / 1e6:.0f}",
        "RAM for each cached memory, KB": f"{grown / IN_A_PROJECT / 1e3:.1f}",
        f"The server's RAM after up to {PROJECTS_VISITED} projects, MB": f"{bounded / 1e6:.0f}",
        "The writer's RAM, MB": f"{writing / 1e6:.0f}",
        "Storage for each memory, KB": f"{stored / size / 1e3:.1f}",
        "A share until it is committed, median s": f"{median(shares) / 1000:.2f}",
        "The share that waits for upkeep, s": f"{max(shares[1:]) / 1000:.1f}",
        "A delete, s": f"{erasing / 1000:.1f}",
    }


@click.command()
@click.option("--size", "sizes", type=int, multiple=True, default=(100_000, 1_000_000), show_default=True)
def main(sizes):
    """Prints the tables for docs/figures.md."""
    models = Models(Settings())
    with tempfile.TemporaryDirectory() as folder, running_servers(Path(folder)) as servers:

        def on_a_new_store(measure, *arguments):
            with closing(Team(Path(folder, new_id()), servers, lease_seconds=60)) as team:
                return measure(team, *arguments)

        rows = [on_a_new_store(throughput, workers) for workers in range(3)]
        print(markdown_table(["Workers", "Jobs a second", "Writer's CPU ms a job", "Workers' CPU ms a job"], rows))
        columns = [on_a_new_store(serving, models, size) for size in sizes]
        rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
        print("\n" + markdown_table([f"{CLIENTS} clients", *(f"{size:,} memories" for size in sizes)], rows))


if __name__ == "__main__":
    main()
