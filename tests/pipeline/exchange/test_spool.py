"""The file and index by which an export sorts and joins records."""

from datetime import UTC, datetime
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.records import Entry, Memory, Version, version_id
from pipeline.exchange.spool import Spool

FEW = st.integers(1, 3)
SHAPES = st.tuples(st.sampled_from(["shop", "blog", "商店"]), FEW, FEW, FEW, st.sets(FEW), st.booleans())


def memory(name, project="shop", day=1, **fields):
    said = {"said_at": datetime(2026, 1, day, tzinfo=UTC), "speaker": "user", "confidence": 1}
    return Memory(id=name, project=project, kind="fact", body=name, **said, **fields)


@given(st.lists(SHAPES, max_size=8), st.randoms())
def test_it_sorts_and_joins_as_lists_would(shapes, random):
    histories, records, entries = {}, [], set()
    for number, (project, day, order, latest, kept, has_entry) in enumerate(shapes):
        name, fields = str(number), {"order": order, "entry": f"entry{number}"}
        versions = sorted({version for version in kept if version < latest} | {latest})
        *earlier, head = histories[name] = [memory(name, project, day, version=n, **fields) for n in versions]
        records += [head, *(Version(id=version_id(name, was.version), was=was) for was in earlier)]
        if has_entry:
            records.append(Entry(id=head.entry, at=head.said_at, action="", cause="", actor="", changes=()))
        else:
            entries.add(head.entry)
    records.append(Version(id="moved@1", was=memory("moved", version=1)))
    random.shuffle(records)
    spool = Spool(BytesIO())
    for some in (records[:3], records[3:]):
        spool.add(some)
    heads = [record for record in records if isinstance(record, Memory)]
    assert list(spool.in_order(Memory)) == sorted(heads, key=lambda head: (head.project, head.said_at, head.order))
    assert {name: spool.history(name) for name in histories} == histories
    assert set(spool.with_gaps()) == {head for head in heads if len(histories[head.id]) < head.version}
    assert spool.missing_entries() == entries
    assert all(map(spool.holds, histories)) and not spool.holds("moved")


def test_a_scan_that_fails_leaves_nothing_for_its_second_try_to_repeat():
    def scan():
        yield memory("one")
        raise OSError

    spool = Spool(BytesIO())
    with pytest.raises(OSError):
        spool.add(scan())
    spool.add([memory("one")])
    assert list(spool.in_order(Memory)) == [memory("one")]
