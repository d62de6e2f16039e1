"""One project of 1,000 to a million turns: start, memory, and each tool, command, hook event and page.

python -m benchmarks.sizes [--size N]... [--keep FOLDER]

The stored turns' vectors are made up; all else is real. The sizes take turns, so that a slow minute falls on all alike.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from datetime import timedelta
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import click

from benchmarks import service
from benchmarks.notes import make_notes, make_prompts
from benchmarks.timing import markdown_table, milliseconds
from pipeline.domain.records import now
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import upkeep
from tests.support.aged_store import bytes_in
from tests.support.filling import fill
from tests.support.product import Product
from tests.support.worker import InProcessWorker

PROJECT, ROUNDS, TURNS_A_CONVERSATION = "shop", 3, 12
PROMPTS = make_prompts(100, 1)
LONG_AGO = now() - timedelta(1000)


def build(home, size):
    def place(number):
        session, turn = divmod(number, TURNS_A_CONVERSATION)
        return {"session": f"talk-{session}", "turn": turn + 1, "said_at": LONG_AGO + timedelta(minutes=number)}

    worker = InProcessWorker(home, Models(Settings()))
    fill(worker, PROJECT, (note["content"] for note in make_notes(size, 0)), place, kind="episode")
    upkeep.tidy(worker.table)


def start_and_recall(product):
    seconds, megabytes = service.cold_start(product, PROJECT, PROMPTS[0])
    recall = service.timed(service.recaller(product, PROJECT), PROMPTS)
    return {
        "Cold start to first recall": seconds * 1000,
        "The worker's RAM then, MB": megabytes,
        "Recall on a prompt": recall.median,
        "The worker's RAM after 100 recalls, MB": service.worker_megabytes(product),
    }


def views(memory, prompt):
    """The page, its query, and the part of it that is asked for."""
    return {
        "what the agent knows": ("brief", {}, ""),
        "memories": ("memories", {}, ""),
        "turns, tenth page": ("turns", {"from": 270}, ""),
        "search of turns": ("turns", {"q": prompt}, "results"),
        "search of facts": ("memories", {"q": prompt + "?", "kind": "fact"}, "results"),
        "one memory": ("memory", {"id": memory}, ""),
        "edit": ("edit", {"id": memory}, ""),
        "delete": ("delete", {"id": memory}, ""),
        "delete, what would go": ("delete", {"id": memory}, "preview"),
        "inbox": ("inbox", {}, ""),
        "patterns": ("patterns", {}, ""),
        "timeline": ("timeline", {}, ""),
        "activity": ("activity", {}, ""),
    }


def visitor(product):
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    with opener.open(product.json("web", "--project", "shop")["url"]) as entered:
        folder = entered.url.rpartition("/")[0]

    def visit(page, query, part):
        with opener.open(Request(f"{folder}/{page}?{urlencode(query)}", headers={"HX-Target": part})) as reply:
            reply.read()

    return visit


def one_round(product, number):
    """Milliseconds, by name."""
    times, prompt, key = {}, PROMPTS[number], f"port-{time.time_ns()}"

    def clock(label, action, *arguments, **named):
        started = time.perf_counter()
        result = action(*arguments, **named)
        times[label] = (time.perf_counter() - started) * 1000
        return result

    def tool(name, label="", **arguments):
        return clock(f"`{name}`{label}", product.tool, name, **arguments)

    clock("The opening brief", product.recall, "", session=key, turn=1, standing=True)
    clock("A file being read", product.recall, "", session=key, turn=1, files=["src/app.py"])
    clock("A command about to run", product.recall, "", session=key, turn=1, command="make test | tail -5")
    clock("A failure", product.recall, "", session=key, turn=1, failure=f"ConnectionError: {prompt}")
    clock("Capture acknowledged", product.capture, f"Why is {key} slow?", "Its pool was too small.", wait=False)
    product.cli("queue", "wait")
    memory = tool("memory_save", content=f"The {key} gateway listens on 8080")["id"]
    tool("memory_search", query=prompt)
    tool("memory_search", ", deep", query=prompt, deep=True)
    tool("memory_get", id=memory)
    tool("memory_revise", id=memory, content=f"The {key} gateway listens on 8081", key=key)
    conflict = product.tool("memory_save", content=f"{key} is closed", key=key)["conflictId"]
    tool("memory_conflicts")
    tool("memory_conflict_resolve", conflictId=conflict, keep="old")
    visit = visitor(product)
    for name, view in views(memory, prompt).items():
        clock(f"Page: {name}", visit, *view)
    clock("`recall --explain` command", product.cli, "recall", "--explain", prompt)
    entry = tool("memory_archive", id=memory)["entry"]
    clock("A bare Python start", subprocess.run, [sys.executable, "-c", "pass"])
    commands = ["search", prompt], ["recall", prompt], ["history", memory[:8]], ["save", key], ["undo", entry[:8]]
    listings = "list", "rules", "review", "catalog", "projects", "status", "usage"
    for command in (*commands, *([name] for name in listings)):
        clock(f"`{command[0]}` command", product.cli, *command)
    clock("`list --file` command", product.cli, "list", "--kind", "episode", "--file", "src/app.py")
    tool("memory_delete", ", preview", id=memory)
    tool("memory_delete", id=memory, confirm=True)
    oldest = product.json("list", "--kind", "episode", "--until", (LONG_AGO + timedelta(2)).date())["memories"][-1]
    tool("memory_delete", ", of an old turn", id=oldest["id"], confirm=True)
    return times


def measure(products):
    columns = [start_and_recall(product) for product in products]
    samples = [defaultdict(list) for _ in products]
    for number in range(ROUNDS):
        for product, taken in zip(products, samples, strict=True):
            for name, value in one_round(product, number).items():
                taken[name].append(value)
    for product, taken in zip(products, samples, strict=True):
        taken["`memory_export` as JSON"].append(milliseconds(product.tool, "memory_export", format="json"))
        shutil.rmtree(product.home / "exports", ignore_errors=True)
    time.sleep(3)  # A worker gives memory back once it is idle.
    for product, column, taken in zip(products, columns, samples, strict=True):
        column |= {name: median(values) for name, values in taken.items()}
        column["The worker's RAM after all of these, MB"] = service.worker_megabytes(product)
        column["The store on disk, MB"] = bytes_in(product.home / "store") / 1e6
    return columns


@click.command()
@click.option("--size", "sizes", type=int, multiple=True, default=(1000, 10_000, 100_000, 1_000_000), show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the stores there, and use those that are there.")
def main(sizes, keep):
    """Prints the table for docs/figures.md."""
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        products = [Product(Path(folder, str(size))) for size in sizes]
        for product, size in zip(products, sizes, strict=True):
            product.env["EVOLVING_MEMORY_PROJECT"] = PROJECT
            running.callback(product.close)
            if not product.home.exists():
                with ProcessPoolExecutor(1, get_context("spawn")) as apart:
                    apart.submit(build, product.home, size).result()
        columns = measure(products)
    rows = [(name, *(f"{column[name]:,.{int(column[name] < 20)}f}" for column in columns)) for name in columns[0]]
    click.echo(markdown_table(["Median ms", *(f"{size:,} turns" for size in sizes)], rows))


if __name__ == "__main__":
    main()
