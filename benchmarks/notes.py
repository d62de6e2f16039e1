"""Seeded notes about made-up code bases, and prompts that ask about them. One in five is Chinese."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

PARTS = [
    "auth",
    "billing",
    "cache",
    "catalog",
    "checkout",
    "cron",
    "export",
    "gateway",
    "import",
    "inventory",
    "invoice",
    "ledger",
    "login",
    "mailer",
    "metrics",
    "migration",
    "orders",
    "parser",
    "payments",
    "profile",
    "queue",
    "reports",
    "router",
    "scheduler",
    "search",
    "session",
    "shipping",
    "storage",
    "sync",
    "upload",
    "webhook",
    "worker",
]
TOOLS = [
    "Ansible",
    "Bazel",
    "Celery",
    "Django",
    "Docker",
    "ESLint",
    "FastAPI",
    "Flask",
    "Gradle",
    "GraphQL",
    "Helm",
    "Jest",
    "Kafka",
    "Kubernetes",
    "MySQL",
    "Nginx",
    "pnpm",
    "Postgres",
    "Prisma",
    "pytest",
    "RabbitMQ",
    "React",
    "Redis",
    "Ruff",
    "SQLite",
    "Terraform",
    "Tokio",
    "Vite",
    "Vue",
    "webpack",
]
FAULTS = [
    ("times out", "超时"),
    ("leaks memory", "内存泄漏"),
    ("returns stale data", "返回旧数据"),
    ("crashes on start", "启动时崩溃"),
    ("drops messages", "丢消息"),
    ("deadlocks under load", "高负载下死锁"),
    ("rejects valid input", "拒绝合法输入"),
    ("fails on Windows", "在 Windows 上失败"),
    ("logs every request twice", "每个请求记两次日志"),
    ("is slow after a deploy", "部署后变慢"),
]
FIXES = [
    ("raising the pool size", "调大连接池"),
    ("pinning the version", "固定版本"),
    ("adding an index", "加索引"),
    ("closing the cursor", "关闭游标"),
    ("retrying with back-off", "加退避重试"),
    ("clearing the build cache", "清理构建缓存"),
    ("moving the lock outside the loop", "把锁移到循环外"),
    ("setting the time zone to UTC", "把时区设为 UTC"),
]
START = datetime(2026, 1, 1, tzinfo=UTC)


def _incident(rng):
    part, tool = rng.choice(PARTS), rng.choice(TOOLS)
    name = f"{rng.choice(PARTS)}_{rng.choice(PARTS)}_{rng.randrange(1000)}"
    return part, tool, name, rng.choice(FAULTS), rng.choice(FIXES), rng.random() < 0.2


def make_notes(count, seed):
    rng = random.Random(seed)
    for number in range(count):
        part, tool, name, fault, fix, chinese = _incident(rng)
        text = (
            f"{part} 服务里的 {tool} {fault[1]}，在 {name}.py 里{fix[1]}后解决。"
            if chinese
            else f"{tool} in the {part} service {fault[0]}. Solved by {fix[0]} in {name}.py."
        )
        said = START + timedelta(days=300 * number / count)
        yield {"content": text, "session": f"{seed}-{number // 12}", "created_at": said.isoformat()}


def make_prompts(count, seed):
    rng = random.Random(seed)
    return [
        f"{part} 的 {tool} 又{fault[1]}了，上次怎么修的？"
        if chinese
        else f"Our {part} {tool} {fault[0]} again, how did we fix that?"
        for part, tool, _, fault, _, chinese in (_incident(rng) for _ in range(count))
    ]


def read_texts(file: Path):
    """The `text` of each line of a retrieval set's docs.jsonl or queries.jsonl."""
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]
