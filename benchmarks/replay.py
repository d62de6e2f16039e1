"""Replays histories through the product and its peers, and scores what each hands over.

python -m benchmarks.replay FOLDER... [--config config.toml] [--system ours|nearest|mem0]...

history.py has the form of a folder, scoring.py the figures, and replay_peers.py how the peers are run.
"""

import shutil
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import click
import msgspec

from benchmarks.history import BadHistory, History
from benchmarks.replay_peers import PEERS, replay_peer
from benchmarks.replay_product import ReplayFailed, replay_product
from benchmarks.scoring import count, count_stored, figures_table
from pipeline.chat.endpoint import KEY_FILE
from pipeline.models.prepare import prepare_models
from pipeline.settings import Settings
from tests.support.product import Product

OURS = "ours"
SYSTEMS = (OURS, *PEERS)


def run_product(history, folder, config):
    """Yields the product's name, its counts, and what is kept for reading."""
    with closing(Product(folder)) as product:
        if config:
            product.configure(config.read_text(encoding="utf-8"))
            if (key := config.with_name(KEY_FILE)).exists():
                shutil.copy(key, product.home)
        product.cli("setup")
        replayed = replay_product(product, history)
    counts = count(history, replayed.handed) + count_stored(history, replayed.rules, replayed.rejected)
    name = "evolving-memory" if config else "evolving-memory, no chat model"
    yield name, counts, {"handed": replayed.handed, "memories": replayed.memories}


def run_peer(history, folder, key):
    prepare_models(Settings(), lambda line: click.echo(line, err=True))
    for name, handed in replay_peer(key, history, folder).items():
        yield name, count(history, handed), {"handed": handed}


def run(histories, systems, config):
    for history in histories:
        for system in systems:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                runs = run_product(history, folder, config) if system == OURS else run_peer(history, folder, system)
                yield from (((history.name, name), counts, kept) for name, counts, kept in runs)


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--system", "systems", type=click.Choice(SYSTEMS), multiple=True, default=SYSTEMS, help="Default: all.")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"Settings with an endpoint that distills. Its key, if any, is in {KEY_FILE} beside them.",
)
@click.option("--keep", type=click.File("wb", lazy=False), help="Write all that was handed over here, as JSON Lines.")
def main(folders, systems, config, keep):
    rows, pooled = {}, defaultdict(Counter)
    try:
        for (history, system), counts, kept in run([History(folder) for folder in folders], systems, config):
            rows[history, system] = counts
            pooled["pooled", system] += counts
            click.echo(figures_table({(history, system): counts}).splitlines()[-1], err=True)
            if keep:
                keep.write(msgspec.json.encode({"history": history, "system": system, "counts": counts} | kept) + b"\n")
    except (BadHistory, ReplayFailed) as error:
        raise click.ClickException(str(error)) from error
    click.echo(figures_table(rows | pooled if len(folders) > 1 else rows))


if __name__ == "__main__":
    main()
