"""Kills the worker and the hooks at random while users capture, save, revise and delete, then checks the store.

python -m benchmarks.faults --kills 1000 --seed 1

The seed fixes what each user does and what each kill aims at. How they interleave is up to the system.
"""

import argparse
import json
import multiprocessing
import random
import re
import socket
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.domain.records import Memory, Version, turn_id
from pipeline.home import Home
from pipeline.tasks import open_queue

PHASES = ("elsewhere", "commit", "acknowledgement", "upkeep", "erasure")
AIMS = {"elsewhere": 3, "commit": 4, "acknowledgement": 1, "upkeep": 2, "erasure": 2}
DEEDS = {"capture": 4, "save": 4, "revise": 4, "delete": 3, "replay": 1, "read": 3}
PROJECTS = ("shop", "blog", "shop", "game")
MARKER = re.compile(r"\b([a-z]+)Q\d+x\d+Z")


@dataclass
class Story:
    """What one user knows of one memory: each wording that was sent, and whether it was acknowledged."""

    wordings: dict[str, bool]
    id: str | None = None
    turn: dict | None = None
    deleted: str = "no"


@dataclass
class Outcome:
    kills: Counter = field(default_factory=Counter)
    acknowledged: Counter = field(default_factory=Counter)
    errors: Counter = field(default_factory=Counter)
    dead_letters: int = 0
    violations: list[str] = field(default_factory=list)


def _victim(name, *arguments):
    from benchmarks import victims

    getattr(victims, name)(*arguments)


class Run:
    def __init__(self, folder):
        self.home, self.outcome, self.over = Home(folder), Outcome(), threading.Event()
        self.forks = multiprocessing.get_context("forkserver")
        self.forks.set_forkserver_preload(["benchmarks.victims"])
        self.phase, self.lengths = self.forks.RawValue("i"), self.forks.RawArray("d", [0.02] * len(PHASES))
        self._forking = threading.Lock()

    def start(self, name, *arguments):
        process = self.forks.Process(target=_victim, args=(name, str(self.home.root), *arguments), daemon=True)
        with self._forking:
            process.start()
        return process

    def is_alive(self, process):
        with self._forking:  # A start asks after every child, and only one asker gets the answer.
            return process.is_alive()

    def start_worker(self, aim, seed):
        self.phase.value = 0
        return self.start("worker", aim, seed, PHASES, self.phase, self.lengths)

    def files_with(self, markers):
        found = set()
        for file in self.home.root.rglob("*"):
            with suppress(OSError):
                data = file.read_bytes()
                found |= {file.name for marker in markers if marker.encode() in data}
        return found


class User:
    def __init__(self, run, number, seed):
        self.run, self.number, self.project = run, number, PROJECTS[number]
        self.calibration, self.stories, self.count, self.hook = random.Random(f"{seed}/{number}"), [], 0, None

    def work(self):
        while not self.run.over.is_set():
            getattr(self, self.calibration.choices(list(DEEDS), DEEDS.values())[0])()

    def ask(self, deed, **request):
        """None unless the hook acknowledges it."""
        if self.hook is None:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                self.line, self.hook = ours.makefile("rwb"), self.run.start("hook", theirs)
        try:
            self.line.write(json.dumps({"id": 1, "cwd": "/", "project": self.project} | request).encode() + b"\n")
            self.line.flush()
            reply = json.loads(self.line.readline())
        except (OSError, ValueError):
            self.hook = None
            with suppress(OSError):
                self.line.close()
            return None
        if error := reply.get("error"):
            self.run.outcome.errors[f"{deed}: {re.sub('[0-9a-f]{32}', 'ID', error)}"] += 1
            return None
        self.run.outcome.acknowledged[deed] += 1
        return reply

    def tool(self, deed, name, **arguments):
        return (self.ask(deed, op="tool", name=name, arguments=arguments) or {}).get("result")

    def marker(self):
        self.count += 1
        return f"{self.project}Q{self.number}x{self.count}Z"

    def pick(self, fits):
        return self.calibration.choice([story for story in self.stories[-30:] if story.id and fits(story)] or [None])

    def capture(self):
        marker = self.marker()
        said = {"request": f"Fix ticket {marker} in the parser", "result": f"Patched it on branch b{self.count}."}
        turn = {"op": "capture", "session": f"talk{self.number}", "turn": self.count} | said
        queued = bool((self.ask("capture", **turn) or {}).get("queued"))
        self.stories.append(Story({marker: queued}, turn_id(turn["session"], self.count), turn))

    def replay(self):
        if story := self.pick(lambda story: story.turn and story.deleted != "maybe"):
            self.ask("replay", **story.turn)

    def save(self):
        marker = self.marker()
        saved = self.tool("save", "memory_save", content=f"The locker holds parcel {marker}", key=f"k{marker[-9:-1]}")
        self.stories.append(Story({marker: bool(saved)}, saved and saved["id"]))

    def revise(self):
        if story := self.pick(lambda story: not story.turn and story.deleted == "no"):
            marker = self.marker()
            content = f"The locker holds parcel {marker}"
            story.wordings[marker] = bool(self.tool("revise", "memory_revise", id=story.id, content=content))

    def delete(self):
        story = self.pick(lambda story: story.deleted == "no")
        # A turn that is still in the queue has no memory to delete yet.
        if story and (not story.turn or self.tool("get", "memory_get", id=story.id)):
            story.deleted = "yes" if self.tool("delete", "memory_delete", id=story.id, confirm=True) else "maybe"
            if story.deleted == "yes" and (files := self.run.files_with(story.wordings)):
                self.run.outcome.violations.append(f"erased, but still in {sorted(files)}: {story}")

    def read(self):
        erased = {marker for story in self.stories if story.deleted == "yes" for marker in story.wordings}
        prompt = f"Which ticket or parcel is {self.calibration.choice(PROJECTS)}Q{self.number}x{self.count}Z?"
        replies = self.ask("recall", op="recall", prompt=prompt), self.tool("search", "memory_search", query=prompt)
        for found in MARKER.finditer(json.dumps(replies)):
            if found[1] != self.project or found[0] in erased:
                self.run.outcome.violations.append(f"{self.project} was given {found[0]}")


def kill_at_random(run, users, kills, seed, stop):
    rng, outcome = random.Random(seed), run.outcome
    while outcome.kills.total() < kills and not stop():
        aim = rng.choices(list(AIMS), AIMS.values())[0]
        worker = run.start_worker(aim, rng.random())
        for user in rng.sample(users, min(rng.randint(1, len(users)), kills - outcome.kills.total() - 1)):
            time.sleep(rng.uniform(0, 0.2))
            if (hook := user.hook) and run.is_alive(hook):
                hook.kill()
                outcome.kills["hook"] += 1
        worker.join(rng.uniform(0, 0.4) if aim == "elsewhere" else 10)
        worker.kill()
        worker.join()
        if worker.exitcode in (0, 1):
            outcome.violations.append(f"a worker ended by itself, with status {worker.exitcode}")
        outcome.kills[f"worker, {PHASES[run.phase.value]}"] += 1


def drain(run):
    """Six kills in one job make it a dead letter, by design. It counts as kept if `queue retry` brings it in."""
    queue = open_queue(run.home)
    for _ in range(2):
        run.outcome.dead_letters += queue.retry(None)
        while queue.status().backlog:
            time.sleep(0.05)
    run.outcome.violations += [f"a job fails: {row.error}" for row in queue.rows(100, "failed")]


def audit(home, users):
    from pipeline.store.table import Table

    table = Table(home.table, "")
    rows = table.lance.search().select(["id", "record", "memory_id"]).to_list()
    yield from (f"{count} rows have the id {row}" for row, count in Counter(r["id"] for r in rows).items() if count > 1)
    memories = table.records(Memory)
    if odd := {memory.id for memory in memories} ^ {row["memory_id"] for row in rows if row["record"] == "chunk"}:
        yield f"memories and chunks disagree: {odd}"
    earlier = [version.was for version in table.records(Version) if isinstance(version.was, Memory)]
    memories, earlier = ([memory for memory in some if memory.kind != "pattern"] for some in (memories, earlier))
    # Filing in the catalog makes versions too, which say nothing new.
    written = Counter(MARKER.search(m.content)[0] for m in memories + earlier if not m.refiled)
    written.update(MARKER.search(repeat.content)[0] for memory in memories for repeat in memory.repeats)
    current = {MARKER.search(memory.content)[0]: memory for memory in memories}
    for user in users:
        for story in user.stories:
            if wrong := _wrong(story, written, current, user.project):
                yield f"{wrong}: {story}"


def _wrong(story, written, current, project):
    markers = list(story.wordings)
    if not any(written[marker] for marker in markers):
        return "lost" if story.deleted == "no" and any(story.wordings.values()) else None
    if story.deleted == "yes":
        return "deleted, but back"
    if any(written[marker] > 1 for marker in markers):
        return "doubled"
    if any(acknowledged and not written[marker] for marker, acknowledged in story.wordings.items()):
        return "a version is lost"
    latest = max((place for place, marker in enumerate(markers) if story.wordings[marker]), default=0)
    if not (heads := [current[marker] for marker in markers[latest:] if marker in current]):
        return "an earlier write replaced a later one"
    return None if (heads[0].project, heads[0].state) == (project, "active") else "misplaced"


def run_faults(folder, kills, seed, stop=lambda: False):
    run = Run(folder)
    users = [User(run, number, seed) for number in range(len(PROJECTS))]
    with ThreadPoolExecutor(len(users)) as pool:
        working = [pool.submit(user.work) for user in users]
        try:
            kill_at_random(run, users, kills, seed, stop)
        finally:
            run.over.set()
            worker = run.start_worker(None, 0)
    try:
        for work in working:
            work.result()
        drain(run)
    finally:
        for process in filter(None, [worker, *(user.hook for user in users)]):
            process.kill()
            process.join()
    run.outcome.violations += audit(run.home, users)
    return run.outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=60, help="Stop killing after this long, and check the store.")
    options = parser.parse_args()
    end = time.monotonic() + options.minutes * 60
    with tempfile.TemporaryDirectory() as folder:
        outcome = run_faults(Path(folder), options.kills, options.seed, lambda: time.monotonic() > end)
    print(json.dumps(vars(outcome), indent=2))
    raise SystemExit(bool(outcome.violations))


if __name__ == "__main__":
    main()
