"""`make demo`: two conversations in real DSH, with a scripted model, in temporary homes. The second remembers."""

import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from deepseek_harness import DeepSeekHarness

from workers.hosts.dsh.mock_model import Request, mock_model

PROBLEM = "The integration tests hang on CI. Find out why."
FINDING = "They hang because Redis starts too late on CI. Run ./scripts/wait-for-redis.sh before pytest."
QUESTION = "CI 上的集成测试又卡住了，怎么办？"


def recalled(request: Request) -> str:
    return "".join(re.findall(r"<recalled-memories.*?</recalled-memories>", request.text, re.S))


def answer(request: Request) -> str:
    """The script knows the answer only in the first conversation. In the second it has just what it is handed."""
    if not request.is_step:
        return ""
    if QUESTION not in request.text:
        return FINDING
    script = re.search(r"\./scripts/\S+", recalled(request))
    return f"上次查过：Redis 启动太晚。先运行 {script[0]}，再跑 pytest。" if script else "我不知道。"


def command(*arguments: str) -> None:
    subprocess.run([sys.executable, "-P", "-m", "evolving_memory", *arguments], check=True, stdout=subprocess.DEVNULL)


def converse(title: str, prompt: str, project: Path) -> str:
    print(f"\n── {title} ──\nYou:   {prompt}")
    with (
        mock_model(answer) as model,
        DeepSeekHarness(cwd=str(project), dsh_home=os.environ["DSH_HOME"], base_url=model.url, api_key="mock") as dsh,
    ):
        reply = dsh.run(prompt).final_response
    if handed := recalled(next(request for request in model.requests if request.is_step)):
        print(f"\nHanded to the model, before it answers:\n{textwrap.indent(handed, '    ')}\n")
    print(f"Agent: {reply}")
    return str(reply)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "shop")
        project.mkdir()
        homes = {"EVOLVING_MEMORY_HOME": str(Path(scratch, "memory")), "DSH_HOME": str(Path(scratch, "dsh"))}
        os.environ.update(homes, DSH_TELEMETRY_DISABLED="1", EVOLVING_MEMORY_MODE="on")
        try:
            command("setup")
            converse("First conversation", PROBLEM, project)
            command("queue", "wait")
            reply = converse("Second conversation: a new DSH process, and another language", QUESTION, project)
        finally:
            command("worker", "stop")
    if "wait-for-redis" not in reply:
        sys.exit("\nThe second conversation did not remember.")
    print("\nThe second conversation remembered what the first found out.")


if __name__ == "__main__":
    main()
