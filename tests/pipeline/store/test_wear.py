"""Long use leaves the data folder small. `benchmarks/growth.py` does the same at full size, and times it."""

from benchmarks.notes import make_notes
from pipeline.domain.jobs import Undo
from pipeline.domain.records import Receipt
from pipeline.store import upkeep
from pipeline.store.table import manifests
from tests.support.aged_store import QuickModels, bytes_in, import_afresh, save_and_revise
from tests.support.worker import InProcessWorker
from workers.daemon import writer


def test_single_saves_and_revisions_need_no_manual_upkeep(tmp_path, models, monkeypatch):
    monkeypatch.setattr(writer, "RECEIPT_SECONDS", 0)
    # A fiftieth of the writes, so upkeep must come sooner for the same share of them to wait for it.
    monkeypatch.setattr(upkeep, "COMMITS_BETWEEN_UPKEEP", 10)
    worn, fresh = (InProcessWorker(tmp_path / name, QuickModels()) for name in ("worn", "fresh"))
    import_afresh(fresh, save_and_revise(worn, [note["content"] for note in make_notes(100, 0)], 40))
    assert bytes_in(worn.home.table) < 2 * bytes_in(fresh.home.table)
    assert len(manifests(worn.home.table)) <= upkeep.COMMITS_BETWEEN_UPKEEP
    for worker in (worn, fresh):
        worker.restart()
    worn_rows, fresh_rows = (len(worker.store.cache("shop").index.rows) for worker in (worn, fresh))
    assert worn_rows == fresh_rows


def test_a_dead_letter_keeps_its_own_receipt_and_no_other(worker, monkeypatch):
    monkeypatch.setattr(writer, "RECEIPT_SECONDS", 0)
    monkeypatch.setattr(upkeep, "COMMITS_BETWEEN_UPKEEP", 0)
    with monkeypatch.context() as patch:
        patch.setattr(worker.queue.storage, "ack", lambda *_: None)
        worker.writer.submit(worker.turn("Where do the logs go?", "To logs/shop."), "dead")
    worker.queue.storage.sql("update task set state = 'failed'", commit=True)
    worker.capture("Why is the build slow?", "The cache was off.")
    assert [receipt.id for receipt in worker.table.records(Receipt)] == ["dead"]


def test_the_queues_file_shrinks_after_a_backlog(worker, monkeypatch):
    monkeypatch.setattr(upkeep, "COMMITS_BETWEEN_UPKEEP", 0)
    worker.queue.enqueue(Undo(id="x" * 9_000_000))
    worker.queue.storage.drop(1)
    worker.save("CI uses Python 3.12")
    worker.queue.storage.scrub()
    assert worker.home.queue.stat().st_size < 200_000
