"""What the table promises, in a folder and in a bucket."""

import pytest

from pipeline.domain.records import Memory, now
from pipeline.store import upkeep
from pipeline.store.table import Table


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.team)])
def open_table(request, tmp_path):
    if request.param == "folder":
        return lambda: Table(tmp_path / "store", "")
    team = request.getfixturevalue("team")
    from pipeline.team.lease import Lease
    from pipeline.team.table import TeamTable

    lease = Lease(team.backends, 600)
    assert lease.take()
    return lambda: TeamTable(team.backends, "", lease)


def fact(memory_id, text):
    return Memory(id=memory_id, project="shop", kind="fact", body=text, confidence=1, speaker="user", said_at=now())


def test_one_commit_adds_replaces_and_deletes_and_upkeep_leaves_only_that(open_table):
    table = open_table()
    table.commit([fact("a", "one"), fact("b", "two")], {}, all_new=True)
    version = table.lance.version
    table.commit([fact("a", "three"), fact("c", "four")], {}, deleted=["b"])
    assert table.lance.version == version + 1
    assert table.files.commits_since_upkeep() >= 2
    upkeep.drop_old_versions(table)
    assert len(table.lance.list_versions()) == 1 >= table.files.commits_since_upkeep()
    assert {memory.id: memory.content for memory in open_table().records(Memory)} == {"a": "three", "c": "four"}
