"""Runs the product beside its peers on the same data and model, prints the tables and draws a plot."""

import os
import platform
import tempfile
from itertools import chain
from pathlib import Path

import click
import matplotlib.pyplot as plt
import numpy as np

from benchmarks import peers, service
from benchmarks.notes import make_notes, make_prompts, read_texts
from benchmarks.timing import markdown_table, milliseconds, race
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import upkeep
from tests.support import filling
from tests.support.product import Product
from tests.support.worker import InProcessWorker

OURS, FACTS = "evolving-memory, among turns", "evolving-memory, among facts"
PLAIN, TUNED, MEM0 = "plain stack", "tuned LanceDB, in process", "mem0"
USUAL_SIZE, TIMED_IMPORT = 10_000, 4_999  # A project is named by its size, so this one is no round number.
PROMPTS, SLOW_PROMPTS = 200, 40


def fill(product, size, texts):
    """Returns the memories imported a second."""
    notes = make_notes(size, size) if texts is None else ({"content": text} for text in texts[:size])
    rows = [note | {"kind": "episode", "project": str(size)} for note in notes]
    product.cli("worker", "start")
    return len(rows) / milliseconds(product.load, rows) * 1000


def stored_vectors(worker, size):
    sealed = (volume.vectors(np.flatnonzero(volume.used)) for volume in worker.store.cache(str(size)).volumes)
    return dict(chain(worker.table.vectors(str(size)), *sealed))


def compare(product, sizes, prompts, scratch):
    contenders, mem0_times, mem0_rate = {}, {}, None
    product.close()
    worker = InProcessWorker(product.home, Models(Settings()))
    for size in sizes:
        vectors = stored_vectors(worker, size)
        filling.fill(worker, f"facts-{size}", vectors, known=vectors)
        contenders[FACTS, size] = service.recaller(product, f"facts-{size}")
        table = peers.indexed_table(scratch / "lance", f"t{size}", vectors)
        contenders[OURS, size] = service.recaller(product, str(size))
        contenders[PLAIN, size], contenders[TUNED, size] = peers.plain_stack(table), peers.tuned_stack(table)
        if size <= USUAL_SIZE:  # Its embedded Qdrant is not meant for more.
            search, mem0_rate = peers.mem0_stack(scratch / f"mem0-{size}", vectors)
            mem0_times |= race({(MEM0, size): search}, prompts[:SLOW_PROMPTS])
    upkeep.tidy(worker.table)
    product.configure(f"cachedMemories = {2 * sum(sizes)}")  # The projects take turns, and none must be evicted.
    for project in (name for size in sizes for name in (str(size), f"facts-{size}")):
        service.first_recall(product, project, prompts[0])
    return race(contenders, prompts) | mem0_times, mem0_rate


def recall_table(times, sizes):
    def cell(name, size):
        if (name, size) not in times:
            return "not run"
        ratios = ", ".join(f"{times[name, size].median / times[ours, size].median:.1f}x" for ours in (OURS, FACTS))
        return str(times[name, size]) + ("" if name in (OURS, FACTS) else f" ({ratios})")

    rows = [[name, *(cell(name, size) for size in sizes)] for name in (OURS, FACTS, TUNED, PLAIN, MEM0)]
    return markdown_table(["Recall, median / p95 ms", *(f"{size:,} memories" for size in sizes)], rows)


def plot(times, sizes, file):
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for name in (MEM0, PLAIN, TUNED, OURS, FACTS):
        points = [(size, times[name, size].median) for size in sizes if (name, size) in times]
        axes.loglog(*zip(*points, strict=True), marker="o", label=name, linewidth=3 if name in (OURS, FACTS) else 1.5)
    axes.set(xlabel="memories in the project", ylabel="median recall, ms")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    figure.savefig(file, dpi=110)


def product_tables(product, sizes, prompts):
    usual, ends = str(min(max(sizes), USUAL_SIZE)), (min(sizes), max(sizes))
    product.close()
    service.first_recall(product, usual, prompts[0])
    load = service.under_load(product, usual, prompts)
    rows = [[f"Recall at {int(usual):,}, {state}", times] for state, times in load.items()]
    rows.append(["Capture acknowledged", service.capture_acknowledgement(product)])
    openings = [service.brief_and_tool_calls(product, str(size)) for size in sorted(set(ends))]
    return [
        markdown_table(["With 20 ms between prompts", "Median / p95 ms"], rows),
        markdown_table(
            [f"With {service.LESSONS} lessons, median / p95 ms", *(f"{size:,} memories" for size in sorted(set(ends)))],
            [(name, *(times[name] for times in openings)) for name in openings[0]],
        ),
    ]


@click.command()
@click.option("--size", "sizes", type=int, multiple=True, default=(1_000, 10_000, 100_000), show_default=True)
@click.option(
    "--data", type=click.Path(exists=True, path_type=Path), help="A folder with docs.jsonl and queries.jsonl."
)
@click.option("--out", type=click.Path(path_type=Path), default=Path("docs"), show_default=True)
def main(sizes, data, out):
    """Prints the tables for docs/figures.md, and writes speed.png."""
    os.environ["LANCEDB_LOG"] = "error"
    texts = data and read_texts(data / "docs.jsonl")
    prompts = read_texts(data / "queries.jsonl")[:PROMPTS] if data else make_prompts(PROMPTS, 1)
    with tempfile.TemporaryDirectory() as scratch:
        product = Product(Path(scratch))
        try:
            product.cli("setup")
            for size in sizes:
                fill(product, size, texts)
            rate = fill(product, TIMED_IMPORT, None)
            times, mem0_rate = compare(product, sizes, prompts, Path(scratch))
            parts = [
                f"Measured on {platform.system()} {platform.machine()} with {os.cpu_count()} cores.",
                recall_table(times, sizes),
                f"Import: {rate:.0f} memories a second, against mem0's {mem0_rate:.0f} (**{rate / mem0_rate:.1f}x**).",
                *product_tables(product, sizes, prompts),
            ]
        finally:
            product.close()
    out.mkdir(exist_ok=True)
    plot(times, sizes, out / "speed.png")
    click.echo("\n\n".join(parts))


if __name__ == "__main__":
    main()
