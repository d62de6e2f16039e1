"""A small made-up store with something in every view of the web manager."""

import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta

from pipeline.domain.records import Memory, new_id, now
from pipeline.store.catalog import missing_nodes
from pipeline.store.draft import Draft
from pipeline.store.proposing import propose
from tests.support.worker import model_in

LESSON = """The integration tests need a **running Postgres**, or they hang for a minute.

1. Start it with `docker compose up -d db`.
2. Run the migrations before the first test.

```sh
make db-up migrate test
```"""
FILED = {
    ("Testing", "Database"): [
        ("Start Postgres before the integration tests", LESSON),
        ("", "Each test runs in its own transaction, which is rolled back."),
    ],
    ("Testing", "Browser"): [("Flaky checkout test", "Wait for the payment frame to load before clicking Pay.")],
    ("Deployment",): [
        ("Release order", "Run the database migrations first, then deploy the API, then the storefront."),
        ("", "生产环境的数据库每天凌晨三点自动备份，保留十四天。"),
    ],
    ("Payments",): [("Webhooks arrive twice", "The provider retries webhooks, so handlers check the event id first.")],
    ("Conventions",): [("", "Money is stored in whole cents."), ("", "Amounts are kept as integer cents, not floats.")],
}


def plant(worker, project, filed, proposals=()):
    """Memories by catalog path, and proposals by the places of their memories. Returns the ids by content."""
    draft, memories = Draft(worker.store, worker.models, {}, lambda: None), []
    for path, notes in filed.items():
        for title, content in notes:
            said = {"speaker": "assistant", "said_at": now() - timedelta(3 * len(memories) + 1), "branch": "main"}
            memory = Memory(
                id=new_id(),
                project=project,
                kind="fact",
                title=title,
                body=content,
                confidence=0.8,
                path=path,
                **said,
            )
            draft.change("created", "distilled", "assistant", memory, *missing_nodes(draft, project, path))
            memories.append(memory)
    for kind, *places in proposals:
        propose(draft, kind, *(memories[place] for place in places))
    draft.commit()
    return {memory.content: memory.id for memory in memories}


def stock(worker):
    """Fills the project "shop". Returns the id of a memory with a history."""
    lesson = plant(worker, "shop", FILED, [("merge", 6, 7)])[LESSON]
    worker.call("memory_revise", id=lesson, content=LESSON.replace("a minute", "two minutes, then time out"))
    worker.save("Always answer with short commit messages.", scope="global")
    worker.save("The staging server listens on port 8080, behind nginx.", key="staging.port")
    worker.save("The staging server listens on port 9090, behind Caddy.", key="staging.port")
    worker.capture(
        "订单导出为什么会乱码？", "CSV 缺少 BOM。改用 `utf-8-sig` 编码后，Excel 可以正常打开。", session="export"
    )
    worker.call("recall", model_in("talk"), prompt="The integration tests hang. Is Postgres running?", standing=True)
    worker.capture(
        "Why do the integration tests hang in CI?",
        "The Postgres service had no health check, so the tests started too early. I added `pg_isready`.",
    )
    worker.call("recall", model_in("talk"), prompt="Write a haiku about autumn")
    worker.drain()
    _invent_figures(worker)
    return lesson


def _invent_figures(worker):
    rng = random.Random(1)
    worker.service.trends.note_backlog(3)
    with closing(sqlite3.connect(worker.home.activity)) as db, db:
        for back in range(40):
            at = now().timestamp() - 900 * (40 - back)
            row = at, rng.uniform(9, 24)
            db.execute("insert into recall values (?, 'other', ?, '', '', 'ranked', 'weak match', '', '{}')", row)
            db.execute(
                "insert or ignore into backlog values (?, ?)",
                (int(now().timestamp() // 60) - back, rng.randrange(5)),
            )
        for back in range(28):
            for purpose, most in (("main", 300_000), ("recall", 9000), ("consolidation", 20_000)):
                row = str(date.today() - timedelta(back)), purpose, rng.randrange(most // 5, most)
                db.execute("insert into call values (null, ?, ?, 'done', 0, ?, 0, 0)", row)


def bury(queue, job, error="OSError: No space left on device"):
    """Puts a job among the dead letters."""
    query = "insert into task (queue, data, state, attempts, error) values (?, ?, 'failed', 6, ?)"
    queue.storage.sql(query, (queue.storage.name, queue.encode(job, new_id()), error), commit=True)
