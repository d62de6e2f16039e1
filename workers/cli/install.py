"""Set-up, removal, the health check and shell completion."""

import click

from pipeline.home import open_home
from pipeline.settings import Settings, load_settings
from workers import launch
from workers.cli.common import json_option, report, say


@click.command()
@json_option
def setup(as_json: bool) -> None:
    """Prepare the models and install the plugin into DSH. Safe to repeat."""
    from pipeline.models.prepare import prepare_models
    from workers.hosts.dsh.install import install_plugin
    from workers.operations import tool_schemas

    home = open_home()
    settings = load_settings(home)
    prepare_models(settings, lambda step: say(step, err=True))
    plugin = install_plugin(tool_schemas())
    # A running worker has the settings, and the models, that it started with.
    launch.stop(home)
    home.start_fault.unlink(missing_ok=True)
    done = (
        f"The models are ready, and the plugin is installed ({plugin}).\n"
        f"Work in DSH as usual. Memories are kept in {home.root}; `evolving-memory doctor` checks each part.\n"
        "To remember your earlier DSH conversations too, run `evolving-memory backfill`.\n" + _distilling(settings)
    )
    report(
        {"plugin": str(plugin), "home": str(home.root), "distilling": _distilling(settings)}, as_json, lambda _: done
    )


def _distilling(settings: Settings) -> str:
    if not settings.distill:
        return "Distilling is off, so it spends no tokens."
    model = "the endpoint that you configured" if settings.endpoint_url else "the model that each turn ran on"
    return (
        f"Distilling turns into lessons spends tokens of {model}: at most {settings.distill_daily_tokens:,} a day.\n"
        "`evolving-memory usage` counts them, and `distill = false` in config.toml turns it off."
    )


@click.command()
@json_option
def uninstall(as_json: bool) -> None:
    """Take the plugin out of DSH. The memories stay."""
    from workers.hosts.dsh.install import uninstall_plugin

    home = open_home()
    removed = uninstall_plugin()
    launch.stop(home)
    done = f"The plugin {'has been removed' if removed else 'was not installed'}. Your memories stay in {home.root}."
    report({"removed": removed, "home": str(home.root)}, as_json, lambda _: done)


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
