"""Commands that run or control the long-lived programs."""

import click

from pipeline.home import Home, open_home
from workers import launch
from workers.address import is_running, read_address
from workers.cli.common import NOWHERE, ask, json_option, report, say
from workers.cli.queue import open_queue, show_status
from workers.cli.week import show_week
from workers.client import Client, Json
from workers.hosts import HOSTS


@click.group()
def worker() -> None:
    """Control the worker. It also starts by itself when needed, and leaves when long idle."""


@worker.command()
@json_option
def start(as_json: bool) -> None:
    """Start the worker, and return once it serves recall."""
    home = open_home()
    home.start_fault.unlink(missing_ok=True)
    Client(home).call("warm", {}, NOWHERE)
    report(worker_state(home), as_json, _show_worker)


@worker.command()
@json_option
def stop(as_json: bool) -> None:
    """Stop the worker, and return once it has gone. Queued jobs wait for the next one."""
    home = open_home()
    launch.stop(home)
    report(worker_state(home), as_json, _show_worker)


@worker.command("status")
@json_option
def worker_status(as_json: bool) -> None:
    """Say whether the worker is running."""
    report(worker_state(open_home()), as_json, _show_worker)


@worker.command("run")
def run_in_foreground() -> None:
    """Run the worker in the foreground."""
    from workers.daemon.worker import run_worker

    if not run_worker(open_home()):
        say("This data folder has a worker already.", err=True)


def worker_state(home: Home) -> Json:
    address = read_address(home) if is_running(home) else None
    return {"pid": address and address.pid, "serving": bool(address and address.port)}


def _show_worker(state: Json) -> str:
    if state["pid"] is None:
        return "The worker is stopped."
    return f"The worker is {'running' if state['serving'] else 'starting'}, as process {state['pid']}."


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show this project's memories, the worker, the queue, and what memory has done this week."""
    home = open_home()

    def show(state: Json) -> str:
        lines = {
            "Project": state["project"],
            "Memories": "{memories:,} here and global (rules: {rules:,}, lessons: {lessons:,})".format_map(state),
            "Turns": f"{state['turns']:,} (handoff notes included)",
            "Review": _waiting(state),
            "Worker": f"process {state['pid']}, version {state['version']}",
            "Queue": show_status(state["queue"]),
            "Embedder": state["embedder"],
            "Data": state["home"],
            "Fault": state["fault"],
        }
        rows = [*lines.items(), *(("Hint", hint) for hint in state["hints"])]
        glance = "\n".join(f"{name:<10}{value}" for name, value in rows if value)
        return f"{glance}\n\n{show_week(state['week'], 'in this project')}"

    state = ask("status") | {"queue": open_queue(home).status(), "home": str(home.root), "week": ask("week")}
    report(state, as_json, show)


def _waiting(state: Json) -> str:
    commands = {"conflicts": "conflicts", "proposals": "review"}
    waiting = [f"{what}: {state[what]:,} (`evolving-memory {name}`)" for what, name in commands.items() if state[what]]
    return "; ".join(waiting) or "nothing waits for you"


@click.command()
@click.option("--host", type=click.Choice(HOSTS), help="Answer one event of this agent's hooks instead.")
@click.option("--ending", is_flag=True, help="That event ends a turn or a conversation.")
def hook(host: str | None, ending: bool) -> None:
    """Serve an agent's plugin: JSON Lines on standard input and output."""
    from workers.hook.entry import run_event
    from workers.hook.serve import run_hook

    run_event(host, is_ending=ending) if host else run_hook()


@click.command()
@click.option("--require-project", is_flag=True, help="For a client whose working folder is not the project's.")
@click.option("--host", type=click.Choice(HOSTS), help="For this agent, as `setup --host` installs it.")
def mcp(require_project: bool, host: str | None) -> None:
    """Serve the memory tools to an MCP client, on standard input and output."""
    from workers.hook.channel import run_channel
    from workers.mcp_server import run_mcp

    run_channel(host) if host else run_mcp(open_home(), require_project=require_project)


COMMANDS = (worker, status, hook, mcp)
