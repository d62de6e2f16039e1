"""Writes the filled data folder of today's format into tests/data/stores: python -m tests.support.released

Run it for a format that has not been released yet. The file of a released format never changes.
"""

import json
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from pipeline.caller import Caller
from pipeline.domain.jobs import Distill, Merge
from pipeline.domain.records import Ability, AnyRecord, Memory, Node, Proposal, Replay, new_id
from pipeline.home import Home
from pipeline.models.serve import Models
from pipeline.settings import Settings
from pipeline.store import upkeep
from pipeline.store.draft import Draft
from pipeline.store.table import FORMAT
from pipeline.tasks import open_queue
from tests.support.paths import DATA
from tests.support.worker import InProcessWorker

STORES = DATA / "stores"
NEVER = datetime(2200, 1, 1, tzinfo=UTC)


def unpack(name, folder):
    shutil.unpack_archive(STORES / f"{name}.zip", folder)
    return Home(folder)


def bodies(table):
    """Each record's JSON, by id, read without today's classes."""
    rows = table.lance.search().select(["id", "body"]).limit(None).to_list()
    return {row["id"]: json.loads(row["body"]) for row in rows if row["body"] and row["id"] != "format"}


def use(worker):
    staging = worker.save("The staging server listens on port 8000", key="staging.port")["id"]
    worker.call("memory_revise", id=staging, content="The staging server listens on port 8080", pinned=True)
    worker.save("CI uses Python 3.12", key="ci.python")
    worker.save("CI uses Python 3.12", key="ci.python")
    worker.save("CI uses Python 3.13", key="ci.python")
    worker.save("I like short answers", scope="global", title="Tone", summary="Short answers")
    worker.save("部署前先改API配置，再重跑 gen-docs 😀")
    worker.call("memory_archive", id=worker.save("The wiki is on Confluence", expiresAt="2020-01-01")["id"])
    worker.call("memory_delete", id=worker.save("The vault marker is zebra-quartz")["id"], confirm=True)
    worker.capture("Never force-push main. Why is the build slow?", "The Docker layer cache was off.")
    worker.save("The blog runs on Hugo", Caller(project="old-blog"))
    worker.writer.submit(Merge(former="old-blog", project="blog"), new_id())
    worker.drain()


def add_what_a_chat_model_makes(worker):
    [turn] = worker.memories("episode")
    made = {"project": "shop", "kind": "pattern", "confidence": 0.7, "speaker": "assistant", "said_at": turn.said_at}
    pattern = Memory(id=new_id(), body="Check the cache first.", members=(turn.id,), path=("Builds",), **made)
    rule = {"command": ("docker", "build"), "unless": ("--pull",), "replay": Replay(calls=9, matched=2, failed=2)}
    records = (
        pattern,
        replace(turn, unhelpful=True),
        Node(id=new_id(), project="shop", path=("Builds",), summary="Slow builds"),
        Proposal(id=new_id(), project="shop", kind="archive", memories=(turn.id,)),
        Ability(id=new_id(), project="shop", kind="guard", pattern=pattern.id, name="cache", text="Use it.", **rule),
    )
    draft = Draft(worker.store, worker.models, {}, lambda: None)
    draft.change("created", "distilled", "assistant", *records)
    draft.commit()


def main():
    with tempfile.TemporaryDirectory() as folder:
        worker = InProcessWorker(Path(folder), Models(Settings()))
        use(worker)
        add_what_a_chat_model_makes(worker)
        upkeep.tidy(worker.table)
        if missing := [kind.__name__ for kind in get_args(AnyRecord) if not worker.table.records(kind)]:
            raise SystemExit(f"The store has no {', '.join(missing)}. Add one here.")
        worker.queue.enqueue(replace(worker.turn("Where do the logs go?", "They go to logs/shop."), expires_at=NEVER))
        distilling = open_queue(worker.home)
        distilling.enqueue(Distill(project="shop", session="talk", turn=1, provider="mock", model="mock"))
        worker.service.activity.set_incognito("private", True)
        for database in (distilling.storage, worker.queue.storage, worker.service.activity, worker.service.usage):
            database.close()
        Path(folder, "expected.json").write_text(json.dumps(bodies(worker.table)), encoding="utf-8")
        print(shutil.make_archive(str(STORES / f"format-{FORMAT}"), "zip", folder))


if __name__ == "__main__":
    main()
