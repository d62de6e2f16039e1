"""Looks for erased text on the disk. Lance compresses text, so a test that looks imports `uncompressed` too."""

import pyarrow as pa
import pytest

from pipeline.domain import jobs
from pipeline.domain.records import Memory, new_id, now
from pipeline.store import table, upkeep


@pytest.fixture(autouse=True)
def uncompressed(monkeypatch):
    plain = {"lance-encoding:compression": "none"}
    monkeypatch.setattr(table, "SCHEMA", pa.schema([field.with_metadata(plain) for field in table.SCHEMA]))
    # As in a large store, where ordinary compaction leaves the full fragments alone.
    monkeypatch.setitem(upkeep.COMPACTION, "target_rows_per_fragment", 400)


def imported(*contents):
    fields = {"project": "shop", "kind": "episode", "confidence": 0.55, "speaker": "import", "said_at": now()}
    return jobs.Import(run=new_id(), memories=tuple(Memory(id=new_id(), body=text, **fields) for text in contents))


def traces(worker, needles):
    files = (file for file in worker.home.root.rglob("*") if file.is_file() and not file.name.endswith("-shm"))
    return {file.name for file in files for needle in needles if needle in file.read_bytes()}
