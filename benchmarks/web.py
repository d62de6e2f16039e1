"""Each view of the web manager on a small store and a large one: `python -m benchmarks.web [SMALL LARGE]`."""

import json
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from statistics import median
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from benchmarks.notes import make_notes, make_prompts
from benchmarks.timing import markdown_table, milliseconds
from pipeline.domain.records import now
from pipeline.models.prepare import prepare_models
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import upkeep
from tests.support.filling import fill
from tests.support.product import Product
from tests.support.showcase import FILED, stock
from tests.support.worker import InProcessWorker

ROUNDS, WARM_UP, CONVERSATIONS = 25, 3, 50


def build(product, models, count):
    """Returns a memory's id. Most are turns, of conversations on different days, filed across the catalog."""
    worker, paths = InProcessWorker(product.home, models), list(FILED)
    memory = stock(worker)
    for number in range(CONVERSATIONS):
        texts = (note["content"] for note in make_notes(count // CONVERSATIONS, number))
        said = {"session": f"talk-{number}", "said_at": now() - timedelta(CONVERSATIONS - number)}
        fill(worker, "shop", texts, kind="episode" if number % 5 else "fact", path=paths[number % len(paths)], **said)
    upkeep.tidy(worker.table)
    return memory


def views(memory, prompt):
    """The page, its query, and the part of it that is asked for."""
    return {
        "memories": ("memories", {}, ""),
        "memories, tenth page": ("memories", {"from": 270}, ""),
        "memories, of a kind and a node": ("memories", {"kind": "episode", "path": json.dumps(["Testing"])}, ""),
        "search": ("memories", {"q": prompt}, "results"),
        "search, of a kind": ("memories", {"q": prompt + "?", "kind": "fact"}, "results"),
        "one memory": ("memory", {"id": memory}, ""),
        "edit": ("edit", {"id": memory}, ""),
        "delete": ("delete", {"id": memory}, ""),
        "delete, what would go": ("delete", {"id": memory}, "preview"),
        "inbox": ("inbox", {}, ""),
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


def measure(stores):
    """The stores take turns, so that a slow moment of the machine falls on both alike."""
    samples = defaultdict(lambda: [[] for _ in stores])
    visits = [(visitor(product), memory) for product, memory in stores]
    for prompt in make_prompts(WARM_UP + ROUNDS, 1):
        for name in views("", prompt):
            for place, (visit, memory) in enumerate(visits):
                samples[name][place].append(milliseconds(visit, *views(memory, prompt)[name]))
    return {name: [median(times[WARM_UP:]) for times in both] for name, both in samples.items()}


def main(small=1000, large=100_000):
    prepare_models(Settings(), print)
    models = Models(Settings())
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        products = [Product(Path(folder, name)) for name in ("small", "large")]
        for product in products:
            running.callback(product.close)
        times = measure([(p, build(p, models, count)) for p, count in zip(products, (small, large), strict=True)])
    rows = [(name, f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}") for name, (few, many) in times.items()]
    print(markdown_table(("View", f"{small:,} (ms)", f"{large:,} (ms)", "Ratio"), rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
