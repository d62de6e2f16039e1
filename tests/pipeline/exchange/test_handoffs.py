"""A handoff note that comes from a file."""

from pipeline.domain.records import handoff_id
from tests.support.chat_model import TURNS, borrow, finish_turn, shown, teach
from tests.support.exchanging import bring, export
from tests.support.worker import InProcessWorker


def test_a_conversation_goes_on_after_its_note_was_imported_without_sources(worker, tmp_path):
    teach(worker, TURNS[0], session="talk", reply={"handoff": {"about": TURNS[0][0]}})
    other = InProcessWorker(tmp_path / "other", worker.models)
    bring(other, export(worker, tmp_path / "memories.md", "markdown"))
    assert other.store.find(handoff_id("talk")).sources == ()
    finish_turn(other, *TURNS[1], session="talk", turn=2)
    assert [turn["turn"] for turn in shown(borrow(other))["new"]] == [2]
