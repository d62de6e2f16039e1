"""Recall on two model-labelled sets of coding turns and facts. `pytest -s` prints the figures."""

import tomllib
from statistics import mean

import pytest

from pipeline.domain.turn import Step
from tests.support.caches import Store, fact, turn
from tests.support.paths import DATA


@pytest.fixture(scope="module", params=["coding_recall", "coding_recall_held_out"])
def labelled(request):
    labelled = tomllib.loads((DATA / f"{request.param}.toml").read_text(encoding="utf-8"))
    for row in labelled["memories"]:
        steps = (Step("run", row["failed"], True, row["cause"]), Step("run", row["worked"])) if "failed" in row else ()
        row["memory"] = fact(row["fact"]) if "fact" in row else turn(row["request"], row["result"], *steps)
    return labelled


def measure(models, labelled, size):
    rows = labelled["memories"]
    count = max(1, len(rows) // size)
    found, given, needless = [], [], []
    for number in range(count):
        part = rows[number::count]
        store = Store(models, *(row["memory"] for row in part))
        for row in part:
            for prompt in row["asked"]:
                found.append(row["memory"] in [hit.memory for hit in store.search(prompt, limit=6)])
                given.append(row["memory"].id in store.given(prompt))
        needless += [bool(store.given(prompt)) for prompt in labelled["unrelated"]]
    figures = mean(found), mean(given), mean(given[::2]), mean(given[1::2]), mean(needless)
    print("\nrecall@6 {:.2f}, injected {:.2f} (same language {:.2f}, other {:.2f}), needless {:.3f}".format(*figures))
    return mean(found), mean(given), mean(needless)


def test_a_whole_project(models, labelled):
    found, given, needless = measure(models, labelled, 100)
    assert found >= 0.9
    assert given >= 0.5
    assert needless <= 0.1


def test_stores_of_five(models, labelled):
    _, given, needless = measure(models, labelled, 5)
    assert given >= 0.8
    assert needless <= 0.07


def test_a_failure_brings_its_own_fix_and_no_other(models, labelled):
    store = Store(models, *(row["memory"] for row in labelled["memories"]))
    failures = [row for row in labelled["memories"] if "failure" in row]
    assert [store.given(failure=row["failure"]) for row in failures] == [[row["memory"].id] for row in failures]
    assert [error for error in labelled["unrelated_failures"] if store.given(failure=error)] == []
