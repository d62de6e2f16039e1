"""The product alone: recall under load, capture, the brief, start-up and memory."""

import json
import subprocess
import time
from itertools import cycle
from statistics import median

import psutil

from benchmarks.notes import make_notes
from benchmarks.timing import milliseconds, summarise
from tests.support.product import COMMAND, eventually

REPEATS = 5
LESSONS, LESSONS_AT_ONCE = 96, 8


def recaller(product, project):
    def recall(prompt):
        reply = product.recall(prompt, project=project)
        if reply.get("fault"):
            raise RuntimeError(reply["fault"])

    return recall


def timed(recall, prompts, pause=0.02):
    """With pauses, as prompts really come: the cores go cold, and background work gets going."""
    times = []
    for prompt in prompts:
        time.sleep(pause)
        times.append(milliseconds(recall, prompt))
    return summarise(times)


def under_load(product, project, prompts):
    recall = recaller(product, project)
    recall(prompts[0])
    times = {"idle": timed(recall, prompts)}
    file = product.root / "bulk.jsonl"
    rows = (note | {"kind": "episode", "project": project} for note in make_notes(4000, time.time_ns()))
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    with subprocess.Popen([COMMAND, "import", file, "--json"], env=product.env, stdout=subprocess.PIPE) as bulk:
        time.sleep(1)
        times["while a bulk import runs"] = timed(recall, _until(lambda: bulk.poll() is not None, prompts))
        product.cli("undo", json.load(bulk.stdout)["run"])
    for note in make_notes(200, time.time_ns()):
        product.tool("memory_save", content=note["content"], project=project)
    times["after 200 single saves"] = timed(recall, prompts)
    return times


def _until(done, prompts):
    for prompt in cycle(prompts):
        if done():
            return
        yield prompt


def teach_lessons(product, project):
    """Lessons with cues on files and commands, so that a brief is full and a tool call has cues to pass over."""
    product.close()  # The hook reads the variable when it starts.
    product.env["EVOLVING_MEMORY_PROJECT"] = project
    notes = (note["content"] for note in make_notes(LESSONS, project))
    lessons = [
        {"kind": "trap", "text": text, "files": [f"src/part{number}/*.py"], "commands": [f"make step{number}"]}
        for number, text in enumerate(notes)
    ]
    for start in range(0, LESSONS, LESSONS_AT_ONCE):
        some = lessons[start : start + LESSONS_AT_ONCE]
        product.teach("What went wrong last week?", " ".join(lesson["text"] for lesson in some), *some)
    del product.env["EVOLVING_MEMORY_PROJECT"]
    product.close()


def brief_and_tool_calls(product, project):
    teach_lessons(product, project)

    def ask(expects_text, **fields):
        reply = product.recall("", project=project, turn=1, **fields)
        if reply.get("fault") or bool(reply["text"]) != expects_text:
            raise RuntimeError(f"Not the reply that was to be timed: {reply}")

    product.ask("warm", project=project)
    occasions = {
        "The opening brief": lambda n: ask(True, session=f"opened-{n}", standing=True),
        "A file without a lesson": lambda n: ask(False, session=f"opened-{n}", files=[f"src/other/file{n}.py"]),
        "A command without a lesson": lambda n: ask(False, session=f"opened-{n}", command=f"make other{n} | tail -5"),
    }
    return {name: timed(action, range(100)) for name, action in occasions.items()}


def capture_acknowledgement(product):
    times = []
    for note in make_notes(200, time.time_ns()):
        result = f"I looked into it. {note['content']} " * 5
        times.append(milliseconds(product.capture, "Find out why the job fails", result, wait=False, project="turns"))
        time.sleep(0.05)
    product.cli("queue", "wait")
    return summarise(times)


def cold_start(product, project, prompt):
    """Seconds from starting the hook, with no worker, to the first recall; and the worker's megabytes then."""
    seconds = []
    for _ in range(REPEATS):
        product.close()
        seconds.append(milliseconds(first_recall, product, project, prompt) / 1000)
    return median(seconds), worker_megabytes(product)


def first_recall(product, project, prompt):
    """On a slow machine the hook gives up before the worker is ready, and the next request waits again."""
    eventually(lambda: not product.recall(prompt, project=project).get("fault"))


def worker_megabytes(product):
    return psutil.Process(product.json("worker", "status")["pid"]).memory_info().rss / 1e6
