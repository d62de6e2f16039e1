"""Time and peak memory of export, and of the reading side of import: `python -m benchmarks.exchange [RECORDS]`."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from pipeline.models.serve import Models
from pipeline.settings import Settings
from tests.support.filling import fill
from tests.support.product import COMMAND, Product
from tests.support.worker import InProcessWorker

MEGABYTE = 1e6


def measure(product: Product, label: str, *arguments: object) -> None:
    worker = psutil.Process(product.json("worker", "status")["pid"])
    started, before = time.monotonic(), worker.memory_info().rss
    command = psutil.Popen([COMMAND, *map(str, arguments)], env=product.env, cwd=product.cwd, stdout=subprocess.DEVNULL)
    peak = worker_peak = 0
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak, worker_peak = max(peak, command.memory_info().rss), max(worker_peak, worker.memory_info().rss)
        time.sleep(0.02)
    if command.returncode:
        sys.exit(f"{label} failed.")
    sizes = f"command {peak / MEGABYTE:4.0f} MB, worker {(worker_peak - before) / MEGABYTE:+4.0f} MB"
    print(f"{label:16} {time.monotonic() - started:5.1f} s, {sizes}", flush=True)


def main(count: int) -> None:
    texts = [
        f"Service {n} retries a failed request {n % 9} times. 第 {n} 号服务在发布前先备份数据库。" for n in range(count)
    ]
    with TemporaryDirectory() as scratch:
        product = Product(root := Path(scratch))
        fill(InProcessWorker(product.home, Models(Settings())), "shop", texts)
        files = {"json": root / "backup.json", "markdown": root / "all.md", "okf": root / "bundle"}
        lines, dump = root / "rows.jsonl", root / "mem0.json"
        lines.write_text("".join(json.dumps({"content": text}) + "\n" for text in texts), encoding="utf-8")
        dump.write_text(json.dumps({"results": [{"memory": text} for text in texts]}), encoding="utf-8")
        try:
            product.cli("worker", "start")
            for form, file in files.items():
                measure(product, f"export {form}", "export", "--all", "--format", form, "--output", file)
            for form, file in (files | {"jsonl": lines, "mem0": dump}).items():
                measure(product, f"read {form}", "import", "--dry-run", file)
        finally:
            product.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
