"""A scripted chat model that borrows and repays as DSH's plugin does."""

import json

from pipeline.capture.candidate import distill_job, worth_storing
from pipeline.domain.records import new_id, turn_id

MODEL = {"provider": "deepseek", "model": "flash"}
TURNS = (
    ("The integration tests hang on my machine", "They waited for Redis. Starting it with `make services` fixed them."),
    ("Why is the docker image so large?", "The build copied node_modules. I added it to .dockerignore."),
    ("登录页面为什么一直跳转？", "Cookie 的 SameSite 设成了 Strict，改成 Lax 之后就正常了。"),
)
LESSONS = (
    {
        "kind": "fix",
        "text": "When the integration tests hang they wait for Redis: run `make services` first.",
        "topic": "Testing",
        "requests": ["run the integration tests"],
        "commands": ["pytest tests/integration"],
    },
    {"kind": "trap", "text": "List node_modules in .dockerignore, or the docker image is huge.", "topic": "Docker"},
    {"kind": "fix", "text": "登录页面反复跳转时，把 Cookie 的 SameSite 改成 Lax。", "topic": "登录"},
)


def finish_turn(worker, request, result, *, model=MODEL, run=True, **fields):
    """Queues both jobs, as the hook does. Returns the episode's id."""
    job = worker.turn(request, result, **fields)
    worker.queue.enqueue_turn(worth_storing(job), distill_job(job, **model))
    if run:
        worker.drain()
    return turn_id(job.session, job.turn)


def borrow(worker, model=MODEL):
    """As after the end of every conversation that has waiting turns."""
    for row in worker.queue.all_rows():
        if session := getattr(worker.queue.decode(row)[1], "session", None):
            worker.service.pacing.note_end(session)
    return worker.call("borrow", **model).get("loan")


def shown(loan):
    """What the prompt's data holds."""
    return json.loads(loan["text"])


def label_of(loan, text):
    """The id under which the prompt shows the known lesson that has this text."""
    return next(line.split()[0] for line in shown(loan)["known"] if text in line)


def repay(worker, loan, reply, end="done", **fields):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    repaid = worker.call("repay", loan=loan["id"], answer={"text": text, "end": end} | fields)
    worker.drain()
    return repaid


def teach(worker, *turns, session=None, reply=None, branch=None, project="shop", **lesson):
    """Has the model read one conversation. It gives this lesson, from all the turns, or else this reply.

    A reply may be a function of the model's request. Returns the lessons that are new.
    """
    before, session = {memory.id for memory in worker.memories()}, session or new_id()
    for number, (request, result, *steps) in enumerate(turns, 1):
        place = {"project": project, "session": session, "turn": number, "branch": branch}
        finish_turn(worker, request, result, **place, steps=tuple(steps))
    loan = borrow(worker)
    for name in {"replaces", "refines"} & lesson.keys():
        lesson[name] = label_of(loan, lesson[name])
    reply = reply or {"lessons": [{"turns": list(range(1, len(turns) + 1))} | lesson] if lesson else []}
    repay(worker, loan, reply(loan) if callable(reply) else reply)
    return [m for m in worker.memories() if m.is_lesson() and m.category != "handoff" and m.id not in before]


def learn(worker, number=0, turn=None, **fields):
    """Returns the ids of the episode and its lesson."""
    episode = finish_turn(worker, *(turn or TURNS[number]))
    loan = borrow(worker)
    repay(worker, loan, {"lessons": [LESSONS[number] | {"turns": [shown(loan)["new"][-1]["turn"]]} | fields]})
    lessons = (m for m in worker.memories() if m.is_lesson() and any(s.episode == episode for s in m.sources))
    return episode, next((lesson.id for lesson in lessons), None)


def skip_back_off(worker):
    worker.queue.storage.sql("update task set retry_at = 0", commit=True)


def spent(worker, purpose="consolidation"):
    return next(total for total in worker.call("usage")["totals"] if total["purpose"] == purpose)
