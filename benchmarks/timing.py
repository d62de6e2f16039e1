"""Timing and reporting that the benchmarks share."""

import statistics
import time
from collections import defaultdict
from typing import NamedTuple

WARM_UP, BLOCK = 5, 40


class Times(NamedTuple):
    median: float
    p95: float

    def __str__(self):
        return f"{self.median:.1f} / {self.p95:.1f}"


def milliseconds(action, *arguments, **named):
    started = time.perf_counter()
    action(*arguments, **named)
    return (time.perf_counter() - started) * 1000


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def summarise(samples):
    return Times(statistics.median(samples), statistics.quantiles(samples, n=20, method="inclusive")[-1])


def race(contenders, prompts):
    """They take turns in blocks, so that a slow minute of the machine falls on all alike."""
    samples = defaultdict(list)
    for start in range(0, len(prompts), BLOCK):
        for name, ask in contenders.items():
            time.sleep(0.3)  # Lets the last one's threads stop spinning.
            for prompt in prompts[:WARM_UP]:
                ask(prompt + "?")
            samples[name] += [milliseconds(ask, prompt) for prompt in prompts[start : start + BLOCK]]
    return {name: summarise(times) for name, times in samples.items()}


def markdown_table(headings, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (headings, ["---"] * len(headings), *rows))
