"""A scripted chat model that borrows and repays as DSH's plugin does."""

import json

from pipeline.domain.jobs import Distill
from pipeline.domain.records import lesson_id, turn_id
from pipeline.queue.broker import DISTILL, Queue

MODEL = {"provider": "deepseek", "model": "flash"}
TURNS = (
    ("The integration tests hang on my machine", "They waited for Redis. Starting it with `make services` fixed them."),
    ("Why is the docker image so large?", "The build copied node_modules. I added it to .dockerignore."),
    ("登录页面为什么一直跳转？", "Cookie 的 SameSite 设成了 Strict，改成 Lax 之后就正常了。"),
)
LESSONS = (
    {
        "title": "Integration tests need Redis",
        "summary": "Run make services before the integration tests.",
        "content": "**When** integration tests hang\n\n**Do** run `make services`, which starts Redis",
        "key": "tests.integration.redis",
        "path": ["Testing", "Integration"],
        "pathSummary": "Running the integration suite",
    },
    {
        "title": "Keep node_modules out of the image",
        "content": "List node_modules in .dockerignore, or the docker image is huge.",
        "key": "docker.size",
        "path": ["Docker"],
    },
    {"title": "登录跳转", "content": "登录页面反复跳转时，把 Cookie 的 SameSite 改成 Lax。", "path": ["登录"]},
)


def create(number=0, turn="t1", **fields):
    return {"turn": turn, "action": "create"} | LESSONS[number] | fields


def finish_turn(worker, request, result, *, model=MODEL, run=True, **fields):
    """Queues both jobs, as the hook does. Returns the episode's id."""
    job = worker.turn(request, result, **fields)
    worker.queue.enqueue_turn(job, Distill(project=job.project, session=job.session, turn=job.turn, **model))
    if run:
        worker.drain()
    return turn_id(job.session, job.turn)


def borrow(worker, model=MODEL):
    return worker.call("borrow", **model).get("loan")


def repay(worker, loan, reply, end="done", **fields):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    repaid = worker.call("repay", loan=loan["id"], answer={"text": text, "end": end} | fields)
    worker.drain()
    return repaid


def learn(worker, number=0, turn=None, **fields):
    """Returns the ids of the episode and its lesson."""
    episode = finish_turn(worker, *(turn or TURNS[number]))
    repay(worker, borrow(worker), [create(number, **fields)])
    return episode, lesson_id(episode)


def skip_back_off(worker):
    Queue(worker.home, DISTILL).storage.sql("update task set retry_at = 0", commit=True)


def spent(worker, purpose="consolidation"):
    return next(total for total in worker.call("usage")["totals"] if total["purpose"] == purpose)
