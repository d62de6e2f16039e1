"""Kills the worker and the hooks at random while users capture, save, revise and delete, then checks the store.

A scripted chat model distils their conversations meanwhile. Every text has a marker, and a lesson has that of its turn.

python -m benchmarks.faults --kills 1000 --seed 1

The seed fixes what each user does and what each kill aims at. How they interleave is up to the system.
"""

import argparse
import json
import math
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

import numpy as np

from pipeline.domain.records import Memory, Version, handoff_id, turn_id
from pipeline.home import Home
from pipeline.tasks import open_queue
from tests.support.endpoint import completion, running_endpoint, turns_in

DISTILLING = {"model call": 1, "model reply": 2, "lesson commit": 2}
AIMS = {"elsewhere": 3, "commit": 4, "acknowledgement": 1, "upkeep": 2, "sealing": 1, "erasure": 2} | DISTILLING
PHASES = tuple(AIMS)
DEEDS = {"capture": 4, "interrupt": 1, "end": 2, "save": 4, "revise": 4, "delete": 4, "replay": 1, "read": 3}
PROJECTS = ("shop", "blog", "shop", "game")
MARKER = re.compile(r"\b([a-z]+)Q\d+x\d+Z")
STUCK_SECONDS = 120


@dataclass
class Story:
    """What one user knows of one memory: each wording that was sent, and whether it was acknowledged."""

    wordings: dict[str, bool]
    id: str | None = None
    turn: dict | None = None
    deleted: str = "no"

    @property
    def is_interrupted(self):
        """Such a turn leaves no episode, only its lesson."""
        return bool(self.turn) and not self.turn["result"]


@dataclass
class Outcome:
    kills: Counter = field(default_factory=Counter)
    acknowledged: Counter = field(default_factory=Counter)
    errors: Counter = field(default_factory=Counter)
    erased: int = 0
    lessons: int = 0
    model_calls: int = 0
    dead_letters: int = 0
    seconds: int = 0
    violations: list[str] = field(default_factory=list)


def lesson_about(marker):
    return f"Ticket {marker} needs a new grammar."


def distil(body):
    """A lesson for each turn, and a handoff note. Both pass on a fact that the turn repeats."""
    lessons, tickets, facts = [], [], []
    for turn in turns_in(body):
        marker, repeated = MARKER.search(turn["user"])[0], turn.get("agent", "").split(". ")[1:]
        lessons.append({"kind": "fact", "text": " ".join([lesson_about(marker), *repeated]), "turns": [turn["turn"]]})
        tickets += [marker] if "agent" in turn else []
        facts += repeated
    handoff = {"about": f"Fix {', '.join(tickets)} in the parser", "done": " ".join(facts)}
    return completion({"lessons": lessons, "handoff": handoff if tickets else None})


def _victim(name, *arguments):
    from benchmarks import victims

    getattr(victims, name)(*arguments)


class Run:
    def __init__(self, folder):
        self.home, self.outcome, self.over = Home(folder), Outcome(), threading.Event()
        self.forks = multiprocessing.get_context("forkserver")
        self.forks.set_forkserver_preload(["benchmarks.victims"])
        self.aim, self.inside = None, self.forks.RawArray("b", len(PHASES))
        self.lengths = self.forks.RawArray("d", [0.02] * len(PHASES))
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
        self.aim, self.inside[:] = aim, bytes(len(PHASES))
        return self.start("worker", aim, seed, PHASES, self.inside, self.lengths)

    def phase(self):
        """The writer and the distiller may each be in one."""
        phases = [phase for phase, is_inside in zip(PHASES, self.inside, strict=True) if is_inside]
        return self.aim if self.aim in phases else next(iter(phases), "elsewhere")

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
        self.rng, self.stories, self.count, self.hook = random.Random(f"{seed}/{number}"), [], 0, None
        self.session = f"talk{number}"

    def work(self):
        while not self.run.over.is_set():
            getattr(self, self.rng.choices(list(DEEDS), DEEDS.values())[0])()
            if self.run.aim in DISTILLING:  # Distilling gives way to every write that somebody waits for.
                self.run.over.wait(0.2)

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
        return self.rng.choice([story for story in self.stories[-30:] if fits(story)] or [None])

    def pick_fact(self):
        return self.pick(lambda story: story.id and not story.turn and story.deleted == "no")

    def turn(self, result):
        request = f"Fix ticket {self.marker()} in the parser"
        return {"op": "capture", "session": self.session, "turn": self.count, "request": request, "result": result}

    def capture(self):
        fact = self.rng.random() < 0.5 and self.pick_fact()
        repeated = f" The locker holds parcel {next(iter(fact.wordings))}." if fact else ""
        turn = self.turn(f"Patched it on branch b{self.count}.{repeated}")
        queued = bool((self.ask("capture", **turn) or {}).get("queued"))
        story = Story({MARKER.search(turn["request"])[0]: queued}, turn_id(self.session, self.count), turn)
        self.stories.append(story)
        if not queued:  # To say the fact anew after it has been deleted would be no replay.
            story.turn = turn | {"result": turn["result"].removesuffix(repeated)}

    def interrupt(self):
        turn = self.turn("")
        self.stories.append(Story({MARKER.search(turn["request"])[0]: bool(self.ask("interrupt", **turn))}, turn=turn))

    def end(self):
        self.ask("end", op="end", session=self.session)
        self.session = f"talk{self.number}-{self.count}"

    def replay(self):
        if story := self.pick(lambda story: story.turn and story.deleted != "maybe"):
            self.ask("replay", **story.turn)

    def save(self):
        marker = self.marker()
        saved = self.tool("save", "memory_save", content=f"The locker holds parcel {marker}", key=f"k{marker[-9:-1]}")
        self.stories.append(Story({marker: bool(saved)}, saved and saved["id"]))

    def revise(self):
        if story := self.pick_fact():
            marker = self.marker()
            content = f"The locker holds parcel {marker}"
            story.wordings[marker] = bool(self.tool("revise", "memory_revise", id=story.id, content=content))

    def delete(self):
        story = self.pick(lambda story: (story.id or story.turn) and story.deleted == "no")
        if story and (target := self.memory_of(story)):
            story.deleted = "yes" if self.tool("delete", "memory_delete", id=target, confirm=True) else "maybe"
            if story.deleted == "yes" and (files := self.run.files_with(story.wordings)):
                self.run.outcome.violations.append(f"erased, but still in {sorted(files)}: {story}")

    def memory_of(self, story):
        """Its id. A turn that is still in the queue has no memory to delete yet."""
        if not story.is_interrupted:
            return (not story.turn or self.tool("get", "memory_get", id=story.id)) and story.id
        lesson = lesson_about(*story.wordings)
        found = self.tool("search", "memory_search", query=lesson) or {"results": []}
        return next((hit["id"] for hit in found["results"] if hit["summary"] == lesson), None)

    def read(self):
        erased = {marker for story in self.stories if story.deleted == "yes" for marker in story.wordings}
        prompt = f"Which ticket or parcel is {self.rng.choice(PROJECTS)}Q{self.number}x{self.count}Z?"
        replies = self.ask("recall", op="recall", prompt=prompt), self.tool("search", "memory_search", query=prompt)
        for found in MARKER.finditer(json.dumps(replies)):
            if found[1] != self.project or found[0] in erased:
                self.run.outcome.violations.append(f"{self.project} was given {found[0]}")


def kill_at_random(run, users, kills, seed, stop):
    rng, outcome = random.Random(seed), run.outcome
    while outcome.kills.total() < kills and not stop(outcome):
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
        outcome.kills[f"worker, {run.phase()}"] += 1


def drain(run):
    """Six kills in one job make it a dead letter, by design. It counts as kept if `queue retry` brings it in."""
    queue = open_queue(run.home)
    for _ in range(2):
        run.outcome.dead_letters += queue.retry(None)
        least, since = math.inf, time.monotonic()
        while left := (status := queue.status()).backlog + status.waiting:
            if left < least:
                least, since = left, time.monotonic()
            elif time.monotonic() > since + STUCK_SECONDS:
                run.outcome.violations.append(f"the queue is stuck: {status}")
                return
            time.sleep(0.05)
    run.outcome.violations += [f"a job fails: {row.error}" for row in queue.rows(100, "failed")]


def audit(run, users):
    from pipeline.store.table import Table
    from pipeline.store.volume import Volume, name_of
    from pipeline.store.volumes import folders, open_volumes

    table = Table(run.home.table, "")
    rows = table.lance.search().select(["id", "record", "memory_id"]).to_list()
    yield from (f"{count} rows have the id {row}" for row, count in Counter(r["id"] for r in rows).items() if count > 1)
    memories = table.records(Memory)
    indexed = Counter({row["memory_id"] for row in rows if row["record"] == "chunk"})
    for volume in (volume for project in set(PROJECTS) for volume in open_volumes(table, project)):
        indexed.update(volume.column("memory_id").filter(volume.used).to_pylist())
    if odd := {memory.id for memory in memories} ^ {memory for memory, times in indexed.items() if times == 1}:
        yield f"memories and chunks disagree: {odd}"
    earlier = [version.was for version in table.records(Version) if isinstance(version.was, Memory)]
    stories = [(story, user.project) for user in users for story in user.stories]
    # Most deletes outlast their hook. One that was not acknowledged must be just as thorough, if it took place.
    unseen = {story.id for story, _ in stories if story.deleted == "maybe"} - {None, *(each.id for each in memories)}
    gone = [story for story, _ in stories if story.deleted == "yes" or story.id in unseen]
    erased = {marker for story in gone for marker in story.wordings}
    run.outcome.erased = len(gone)
    copies = (Volume(folder, "") for folder in folders(table) if name_of(folder))
    sealed = [memory for volume in copies for memory in volume.memories(np.flatnonzero(volume.used))]
    for memory in memories + earlier + sealed:
        for found in MARKER.finditer(repr(memory)):
            if found[0] in erased or found[1] != memory.project:
                yield f"{found[0]} is deleted or of another project, but in {memory}"
    (written, current), (learned, lessons) = (_tally(memories, earlier, kind) for kind in (_is_said, _is_lesson))
    run.outcome.lessons = len(lessons)
    for story, project in stories:
        if not story.is_interrupted and (wrong := _wrong(story, written, current, project)):
            yield f"{wrong}: {story}"
        if story.turn and (wrong := _wrong_lesson(story, current, learned, lessons)):
            yield f"{wrong}: {story}"
    yield from _wrong_handoffs([story for story, _ in stories if story.turn and story.id], memories, earlier)


def _is_said(memory):
    return memory.kind != "pattern" and not memory.is_lesson()


def _is_lesson(memory):
    return memory.is_lesson() and memory.category != "handoff"


def _tally(memories, earlier, fits):
    """By a text's first marker, how often it was written, and the memory that has it now."""
    memories, earlier = list(filter(fits, memories)), list(filter(fits, earlier))
    # Filing in the catalog makes versions too, which say nothing new.
    texts = [m for m in memories + earlier if not m.refiled] + [repeat for m in memories for repeat in m.repeats]
    return Counter(map(_first_marker, texts)), {_first_marker(memory): memory for memory in memories}


def _first_marker(text):
    return (found := MARKER.search(text.content)) and found[0]


def _wrong(story, written, current, project):
    markers = list(story.wordings)
    if not any(written[marker] for marker in markers):
        return "lost" if story.deleted == "no" and any(story.wordings.values()) else None
    if any(written[marker] > 1 for marker in markers):
        return "doubled"
    if any(acknowledged and not written[marker] for marker, acknowledged in story.wordings.items()):
        return "a version is lost"
    latest = max((place for place, marker in enumerate(markers) if story.wordings[marker]), default=0)
    if not (heads := [current[marker] for marker in markers[latest:] if marker in current]):
        return "an earlier write replaced a later one"
    return None if (heads[0].project, heads[0].state) == (project, "active") else "misplaced"


def _wrong_lesson(story, current, learned, lessons):
    [(marker, acknowledged)] = story.wordings.items()
    episode, lesson = current.get(marker), lessons.get(marker)
    if learned[marker] > 1:
        return "distilled twice"
    if not lesson:
        return "not distilled" if episode or (acknowledged and story.deleted == "no") else None
    if not (story.is_interrupted or (episode and episode.distilled)):
        return "a lesson whose turn is gone or unread"
    is_in_place = (lesson.session, lesson.turn, lesson.state) == (story.turn["session"], story.turn["turn"], "active")
    return None if is_in_place else "its lesson is misplaced"


def _wrong_handoffs(turns, memories, earlier):
    """A conversation has a note if it has an episode, unless that went with a deleted turn."""
    ids = {memory.id for memory in memories}
    notes = [memory for memory in memories + earlier if memory.category == "handoff" and not memory.refiled]
    told = Counter((note.session, found[0]) for note in notes for found in MARKER.finditer(note.content))
    cut = {story.turn["session"] for story in turns if story.deleted != "no"}
    for story in turns:
        session = story.turn["session"]
        if story.id in ids and session not in cut and handoff_id(session) not in ids:
            yield f"no handoff note: {story}"
        if told[session, *story.wordings] > 1:
            yield f"handed off twice: {story}"


def run_faults(folder, kills, seed, stop):
    """`stop` is asked about the outcome so far, before each worker starts."""
    run, started = Run(folder), time.monotonic()
    users = [User(run, number, seed) for number in range(len(PROJECTS))]
    with running_endpoint(distil) as endpoint:
        run.home.config.write_text(f"{endpoint.settings}distillDailyTokens = 1_000_000_000")
        _work_and_kill(run, users, kills, seed, stop)
    run.outcome.violations += audit(run, users)
    run.outcome.model_calls, run.outcome.seconds = len(endpoint.bodies), round(time.monotonic() - started)
    return run.outcome


def _work_and_kill(run, users, kills, seed, stop):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=60, help="Stop killing after this long, and check the store.")
    options = parser.parse_args()
    end = time.monotonic() + options.minutes * 60
    with tempfile.TemporaryDirectory() as folder:
        outcome = run_faults(Path(folder), options.kills, options.seed, lambda _: time.monotonic() > end)
    print(json.dumps(vars(outcome), indent=2))
    raise SystemExit(bool(outcome.violations))


if __name__ == "__main__":
    main()
