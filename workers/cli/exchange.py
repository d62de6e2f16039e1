"""Backfill, import and export."""

from workers.cli.backfill import backfill
from workers.cli.exporting import export
from workers.cli.importing import import_path

COMMANDS = (backfill, import_path, export)
