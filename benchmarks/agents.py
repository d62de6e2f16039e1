"""What a hook's event costs inside each real agent: `python -m benchmarks.agents [MEMORIES [AGENT ...]]`.

The time of a step is the gap between two requests to a mock model. Runs with and without our hooks take turns, and
the difference is ours. The other events come once a turn, which an agent's own start would drown, so for those the
command in the agent's settings is timed, through a shell as the agent runs it.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.notes import make_notes, make_prompts
from benchmarks.timing import markdown_table, milliseconds, summarise
from tests.support.agents import running_agent
from tests.support.product import Product
from workers.hosts import HOSTS
from workers.hosts.host import load_host

STEPS, ROUNDS, EVENTS = 25, 3, 30
"""From 30 steps on, Gemini CLI asks its model whether it is in a loop."""
SETTINGS = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
TRANSCRIPTS = {"claude-code": "**/projects/*/*.jsonl", "codex": "**/rollout-*.jsonl", "gemini": "**/chats/*.jsonl"}
EVENTS_A_STEP = 2
"""One before a command and one after it."""


def step_times(agent):
    times = []

    def step(request):
        times.append(time.perf_counter())
        return agent.run(f"echo step {len(times)}")

    agent.say("Print the steps one by one.", *[step] * STEPS, "Done.")
    return [(later - earlier) * 1000 for earlier, later in pairwise(times[3:])]


def tool_event(agent):
    bare, hooked = [], []
    for _ in range(ROUNDS):
        agent.cli("uninstall", "--host", agent.name)
        bare += step_times(agent)
        agent.setup()
        agent.cli("worker", "start")
        hooked += step_times(agent)
    return f"{median(bare):.1f}", f"{(median(hooked) - median(bare)) / EVENTS_A_STEP:.1f}"


def command_events(agent):
    """A prompt, and the end of a turn, for which the transcript of the last run is read again."""
    if agent.name not in SETTINGS:
        return "no process starts", "not waited for"
    hooks, host = json.loads((agent.home / SETTINGS[agent.name]).read_bytes())["hooks"], load_host(agent.name)
    names = {moment: name for name, moment in host.dialect.moments.items()}
    transcript = max(agent.home.glob(TRANSCRIPTS[agent.name]), key=lambda file: file.stat().st_mtime)

    def send(moment, session, **fields):
        place = {"session_id": session, "cwd": str(agent.product.cwd), "hook_event_name": names[moment]}
        command = hooks[names[moment]][0]["hooks"][0]["command"]
        subprocess.run(
            command, shell=True, env=agent.env, input=json.dumps(place | fields).encode(), capture_output=True
        )

    prompts, ends = [], []
    for number, prompt in enumerate(make_prompts(EVENTS, 1)):
        send("prompt", f"timed-{number}", prompt="Hello")
        prompts.append(milliseconds(send, "prompt", f"timed-{number}", prompt=prompt))
        ends.append(milliseconds(send, "stop", f"timed-{number}", transcript_path=str(transcript)))
        time.sleep(0.2)  # The worker commits that turn, as it would while the user reads the answer.
    return summarise(prompts), summarise(ends)


def main(count="1000", *names):
    rows = []
    for name in names or HOSTS:
        with tempfile.TemporaryDirectory() as folder, closing(Product(Path(folder))) as product:
            product.configure("distill = false")
            product.load(note | {"kind": "episode"} for note in make_notes(int(count), 0))
            with running_agent(name, product) as agent:
                rows.append((load_host(name).title, *tool_event(agent), *command_events(agent)))
    headings = (
        "Agent",
        "A step without us",
        "A tool's event",
        "A prompt (median / p95)",
        "A turn's end (median / p95)",
    )
    print(f"Milliseconds, with {int(count):,} memories\n\n{markdown_table(headings, rows)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
