"""Which memories may leave the machine."""

import pytest

from pipeline.team.shared import copy_of
from tests.support.chat_model import LESSONS, TURNS, teach


@pytest.mark.parametrize("turns", [False, True])
def test_a_lesson_is_shared_and_a_handoff_note_never_is(worker, turns):
    reply = {"lessons": [LESSONS[0] | {"turns": [1]}], "handoff": {"about": TURNS[0][0]}}
    [lesson] = teach(worker, TURNS[0], reply=reply)
    [note] = [memory for memory in worker.memories() if memory.category == "handoff"]
    assert copy_of(lesson, turns=turns).content == LESSONS[0]["text"]
    assert copy_of(note, turns=turns) is None
    worker.call("memory_revise", id=note.id, content="The hanging tests are fixed; the login test is next.")
    assert copy_of(worker.store.find(note.id), turns=turns) is None


def test_a_lesson_of_one_package_says_so_and_one_of_an_unmerged_branch_stays_here(worker):
    [aside] = teach(worker, TURNS[0], branch="try-valkey", only="branch", **LESSONS[0])
    [packaged] = teach(worker, TURNS[1], only="apps/web", **LESSONS[1])
    assert (copy_of(aside, turns=True), copy_of(packaged, turns=False).only) == (None, "apps/web")
