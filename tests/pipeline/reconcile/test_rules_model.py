"""Random saves, revisions, archives, resolutions, undos and deletes, against a simple model of the rules."""

import copy
import random
from dataclasses import dataclass, field

import pytest

from pipeline.caller import Caller
from pipeline.errors import Fault

KEYS = ("port", "host")
STEPS = 70


@dataclass
class Fact:
    key: str
    content: str
    confidence: float
    state: str = "active"


@dataclass
class Model:
    facts: dict = field(default_factory=dict)

    def rivals(self, key):
        return {name: fact for name, fact in self.facts.items() if fact.key == key and fact.state == "active"}

    def open_disputes(self):
        return {frozenset(self.rivals(key)) for key in KEYS if len(self.rivals(key)) > 1}


class Walk:
    def __init__(self, worker, seed):
        self.worker, self.random, self.model, self.values = (
            worker,
            random.Random(seed),
            Model(),
            iter(range(1000, 9999)),
        )
        self.last = None

    def pick(self, *states):
        names = [name for name, fact in self.model.facts.items() if fact.state in states]
        return self.random.choice(names) if names else None

    def save(self):
        key, confidence = self.random.choice(KEYS), self.random.choice((0.4, 0.55, 0.7, 0.8, 0.9, 1.0))
        rivals = self.model.rivals(key)
        twin = self.random.choice([None, None, *rivals])
        content = rivals[twin].content if twin else f"The {key} is {next(self.values)}"
        saved = self.worker.save(content, key=key, confidence=confidence)
        fact = self.model.facts.setdefault(saved["id"], Fact(key, content, confidence))
        fact.confidence = max(fact.confidence, confidence)
        beaten = [old for old in rivals.values() if round(fact.confidence - old.confidence, 6) >= 0.15]
        for old in beaten:
            old.state = "superseded"
        if twin:
            assert (saved["outcome"], saved["id"]) == ("duplicate", twin)
            return None  # Undoing a fold makes a memory, which its own test covers.
        assert saved["outcome"] == ("conflict" if len(beaten) < len(rivals) else "replaced" if beaten else "created")
        return saved["id"]

    def revise(self):
        if name := self.pick("active", "archived"):
            fact = self.model.facts[name]
            fact.content, fact.confidence = f"The {fact.key} is {next(self.values)}", max(fact.confidence, 0.9)
            self.worker.call("memory_revise", id=name, content=fact.content)
        return name

    def archive(self):
        if name := self.pick("active", "archived"):
            fact = self.model.facts[name]
            self.worker.call("memory_archive", id=name, restore=fact.state == "archived")
            fact.state = "active" if fact.state == "archived" else "archived"
        return name

    def resolve(self):
        if conflicts := self.worker.call("memory_conflicts")["conflicts"]:
            conflict, keep = self.random.choice(conflicts), self.random.choice(("old", "new"))
            self.worker.call("memory_conflict_resolve", conflictId=conflict["id"], keep=keep)
            for name, fact in self.model.rivals(conflict[keep]["key"]).items():
                if name != conflict[keep]["id"]:
                    fact.state = "superseded"
            return conflict["new" if keep == "old" else "old"]["id"]
        return None

    def undo(self):
        if self.last:
            entry, before = self.last
            self.worker.call("undo", id=entry)
            for name in self.model.facts.keys() - before.facts.keys():
                before.facts[name] = self.model.facts[name]
                before.facts[name].state = "archived"
            self.model = before

    def delete(self):
        if name := self.pick("active", "archived", "superseded"):
            self.worker.call("memory_delete", id=name, confirm=True)
            del self.model.facts[name]
            with pytest.raises(Fault, match="no memory"):
                self.worker.get(name)

    def step(self):
        before = copy.deepcopy(self.model)
        moves = [self.save, self.revise, self.archive, self.resolve, self.undo, self.delete, self.worker.restart]
        changed = self.random.choices(moves, weights=(8, 3, 3, 3, 4, 1, 1))[0]()
        self.last = (self.worker.get(changed)["entry"], before) if changed else None


@pytest.mark.parametrize("seed", range(4))
def test_the_store_follows_the_model(worker, seed):
    walk = Walk(worker, seed)
    for _ in range(STEPS):
        walk.step()
        stored = worker.memories()
        assert {m.id: Fact(m.key, m.content, m.confidence, m.state) for m in stored} == walk.model.facts
        assert len(stored) == len(walk.model.facts)
        conflicts = worker.call("memory_conflicts")["conflicts"]
        subjects = {frozenset(m["id"] for m in (c["old"], c["new"], *c.get("others", ()))) for c in conflicts}
        assert subjects == walk.model.open_disputes()
        active = {name for name, fact in walk.model.facts.items() if fact.state == "active"}
        assert {hit["id"] for hit in worker.search("The port or the host", limit=100)} == active
        assert worker.search("The port", Caller(project="other")) == []
    for memory in stored:
        assert [step["version"] for step in worker.get(memory.id)["history"]] == list(range(1, memory.version + 1))
