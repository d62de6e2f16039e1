"""Set-up, removal, the health check and shell completion."""

import sqlite3
from contextlib import closing, suppress

import click

from pipeline.home import Home, open_home
from pipeline.settings import Settings, load_settings
from workers import launch
from workers.cli.common import json_option, report, say
from workers.client import Json
from workers.hosts import HOSTS

host_option = click.option(
    "--host", type=click.Choice(["dsh", *HOSTS]), default="dsh", show_default=True, help="The coding agent."
)


@click.command()
@host_option
@json_option
def setup(host: str, as_json: bool) -> None:
    """Prepare the models and connect memory to DSH, or to another agent. Safe to repeat."""
    from pipeline.models.prepare import prepare_models

    home = open_home()
    settings = load_settings(home)
    prepare_models(settings, lambda step: say(step, err=True))
    done, lines = _set_up_dsh(home, settings) if host == "dsh" else _set_up(host, home, settings)
    # A running worker has the settings, and the models, that it started with.
    launch.stop(home)
    home.start_fault.unlink(missing_ok=True)
    report(done | {"home": str(home.root)}, as_json, lambda _: "\n".join(filter(None, lines)))


def _set_up_dsh(home: Home, settings: Settings) -> tuple[Json, list[str]]:
    from workers.hosts.dsh.install import install_plugin
    from workers.hosts.host import load_host
    from workers.operations import tool_schemas

    plugin, distilling = install_plugin(tool_schemas()), _distilling(settings, "the model that each turn ran on")
    found = [host for host in map(load_host, HOSTS) if host.is_present() and not host.installer.is_set_up()]
    return {"plugin": str(plugin), "distilling": distilling, "found": [host.name for host in found]}, [
        f"The models are ready, and the plugin is installed ({plugin}).",
        f"Work in DSH as usual. Memories are kept in {home.root}; `evolving-memory doctor` checks each part.",
        "To remember your earlier DSH conversations too, run `evolving-memory backfill`.",
        distilling,
        *(
            f"{each.title} is here too. To share this memory with it: evolving-memory setup --host {each.name}"
            for each in found
        ),
    ]


def _set_up(name: str, home: Home, settings: Settings) -> tuple[Json, list[str]]:
    from workers.hook.channel import write_tools
    from workers.hosts.host import load_host
    from workers.hosts.installing import own_command

    host = load_host(name)
    files = list(map(str, host.installer.install(own_command())))
    write_tools(home)
    distilling = _distilling(settings, f"your {host.title} account, by running `{host.program}` in the background")
    return {"host": name, "files": files, "approval": host.approval, "distilling": distilling}, [
        f"The models are ready, and {host.title} is set up ({', '.join(files)}). Restart it if it is running.",
        host.approval,
        host.installer.problem() or "",
        f"Memories are kept in {home.root}; `evolving-memory doctor` shows when the hooks last ran.",
        f"All your agents share them, so what was learned in another is sent to the model of {host.title} too.",
        "To keep a conversation out, send `memory off` as a message of its own.",
        f"To remember your earlier conversations too, run `evolving-memory backfill --host {name}`.",
        distilling,
    ]


def _distilling(settings: Settings, payer: str) -> str:
    if not settings.distill:
        return "Distilling is off, so it spends no tokens."
    model = "the endpoint that you configured" if settings.endpoint_url else payer
    return (
        f"Distilling turns into lessons spends tokens of {model}: at most {settings.distill_daily_tokens:,} a day.\n"
        "`evolving-memory usage` counts them, and `distill = false` in config.toml turns it off."
    )


@click.command()
@host_option
@json_option
def uninstall(host: str, as_json: bool) -> None:
    """Take the plugin out of DSH, or our hooks and tools out of another agent. The memories stay."""
    from pipeline.activity.conversations import Conversations
    from workers.hosts.dsh.install import uninstall_plugin
    from workers.hosts.host import load_host

    home = open_home()
    if host == "dsh":
        removed = uninstall_plugin()
        done = f"The plugin {'has been removed' if removed else 'was not installed'}."
    else:
        agent = load_host(host)
        removed, title = agent.installer.uninstall(), agent.title
        done = f"Our hooks and tools have been taken out of {title}." if removed else f"{title} was not set up."
        with suppress(sqlite3.Error), closing(Conversations(home)) as conversations:
            conversations.forget_runs(host)
    launch.stop(home)
    report(
        {"removed": removed, "home": str(home.root)}, as_json, lambda _: f"{done} Your memories stay in {home.root}."
    )


@click.command()
@click.option("--fix", is_flag=True, help="Mend what can be mended. Nothing is discarded.")
@json_option
def doctor(fix: bool, as_json: bool) -> None:
    """Check each part, and say how to mend what fails. Prints no memory."""
    from workers.cli.doctor import examine, report_checks

    report_checks(examine(open_home(), fix=fix), as_json)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script. In your shell's profile: eval "$(evolving-memory completion bash)"."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "evolving-memory", "_EVOLVING_MEMORY_COMPLETE", f"{shell}_source")


COMMANDS = (setup, uninstall, doctor, completion)
